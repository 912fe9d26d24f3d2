"""`cbir search`."""

import inspect
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbir_dist.cli.common import ConfigOption, IndexOption, JsonOption, MilvusOption, open_index, piped
from cbir_dist.cli.hits import hit_printer
from cbir_dist.cli.output import say
from cbir_dist.cli.terminal import image_protocol, print_image
from cbir_dist.cli.within import for_words, index_with
from cbir_dist.errors import (
    CbirError,
    NotFoundError,
    OverloadedError,
    ReadError,
    TooLargeError,
    UnreachableError,
    UsageError,
)
from cbir_dist.queries import Options, Palette, Query, SearchCalls, Words, text_options
from cbir_dist.results import Answer

if TYPE_CHECKING:
    from cbir_dist.index import Index

_THUMBNAIL_QUERIES, _THUMBNAIL_HITS, _THUMBNAIL_COLUMNS = 10, 20, 5
_NOTHING_VERIFIED = 3


def _with_option_flags(command: Any) -> Any:
    """Declare a flag for each field of `Options`, in place of the command's `**flags`."""
    images, *others, _ = inspect.signature(command).parameters.values()
    flags = []
    for option, kind in text_options():
        name = f"-{option.name}" if len(option.name) == 1 else f"--{option.name.replace('_', '-')}"
        flag = typer.Option(f"{name}/--no-{name[2:]}" if option.default is True else name, **option.metadata)
        # `Options` refuses a wrong choice itself, in one line.
        annotation = Annotated[str if isinstance(option.default, str) else kind, flag]  # type: ignore[valid-type]
        if option.name != "folder":  # --in gives it
            flags.append(images.replace(name=option.name, default=option.default, annotation=annotation))
    command.__signature__ = inspect.Signature([images, *flags, *others])
    command.__annotations__ = {p.name: p.annotation for p in command.__signature__.parameters.values()}
    return command


@_with_option_flags
def search(
    images: Annotated[
        list[str] | None,
        typer.Argument(metavar="IMAGE...", help="Pictures, folders of them, or - for standard input."),
    ] = None,
    within: Annotated[
        list[str] | None,
        typer.Option(
            "--in",
            metavar="FOLDER",
            help="Index what is new there, and search only there. It may be repeated.",
        ),
    ] = None,
    color: Annotated[
        list[str] | None, typer.Option(metavar="COLOR[:SHARE]", help="Search by one to five colours instead.")
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="WORDS", help="Search by words, alone or with a picture. It may be repeated."),
    ] = None,
    sheet: Annotated[Path | None, typer.Option(metavar="OUT.png", help="Also draw a contact sheet.")] = None,
    paths: Annotated[bool, typer.Option("--paths", help="Print only the paths, one a line.")] = False,
    null: Annotated[bool, typer.Option("-0", "--print0", help="As --paths, each ended by NUL.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    thumbnails: Annotated[bool, typer.Option(help="Show the hits, if the terminal can.")] = True,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help=f"Exit with {_NOTHING_VERIFIED} if no hit is verified.")
    ] = False,
    milvus_uri: MilvusOption = None,
    index: IndexOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
    **flags: Any,
) -> None:
    """Show the best matches for each picture, for words, or for a palette."""
    if bool(images or text) == bool(color):
        raise UsageError(
            "Give a picture, --text or both, or else --color, as in `cbir search photo.jpg --in ~/Pictures`."
        )
    options = Options.parse(**flags)
    if exit_code and (color or text or not options.verify):
        raise UsageError("--exit-code needs the geometric check: leave out --color, --text and --no-verify.")
    queries: list[Query] = [Palette(tuple(color))] if color else _queries(images or ())
    if text:
        pictures: list[Any] = [*queries] if queries else [None]
        queries = [Words(words, picture) for picture in pictures for words in text]
    show = hit_printer(options, len(queries), json=json, csv=as_csv, paths=paths, null=null)
    table = not (json or as_csv or paths or null)
    protocol = image_protocol() if thumbnails and table and len(queries) <= _THUMBNAIL_QUERIES else None
    if sheet is not None:
        from cbir_dist.cli.sheet import check_sheet

        check_sheet(sheet, len(queries) * options.k)
    failed, verified, rows = False, False, []
    with open_index(index, config, milvus_uri=milvus_uri) as opened, ExitStack() as stack:
        if within and text:
            opened = stack.enter_context(for_words(opened))
        if within:
            _fail_early(queries)
            opened, sources = stack.enter_context(index_with(opened, within))
            options = replace(options, folder=sources)
        for query, answer in zip(queries, _ServerFirst(opened).answer_each(queries, options), strict=True):
            opened.progress.close()
            if isinstance(answer, UsageError | NotFoundError):  # the fault of the options or the index
                raise answer
            if isinstance(answer, CbirError):
                say(f"Error: {answer}")
                failed = True
                continue
            show(query, answer.hits)
            verified = verified or any(hit.verified for hit in answer.hits)
            if protocol and answer.hits:
                from cbir_dist.cli.sheet import draw_sheet

                row = query, answer.hits[:_THUMBNAIL_HITS]
                print_image(draw_sheet(opened, [row], options.region, _THUMBNAIL_COLUMNS), protocol)
            if sheet is not None:
                rows.append((query, answer.hits))
        if sheet is not None and rows:
            from cbir_dist.cli.sheet import draw_sheet, save_sheet

            save_sheet(draw_sheet(opened, rows, options.region), sheet)
    if failed or (exit_code and not verified):
        raise typer.Exit(1 if failed else _NOTHING_VERIFIED)


def _fail_early(queries: Sequence[Query]) -> None:
    """A mistyped query should not have to wait for a folder to be indexed."""
    from cbir_dist.features.color_queries import query_vector
    from cbir_dist.sources.scan import canonical, gone

    if isinstance(queries[0], Palette):
        query_vector(queries[0].colors)
    elif all(isinstance(query, str) and gone(canonical(query)) for query in queries):
        raise ReadError(f"Cannot search with {queries[0]!s}: there is no such file.")


def _queries(images: Sequence[str]) -> list[Query]:
    """The arguments, with `-` as the bytes of standard input and a folder as its pictures."""
    from cbir_dist.sources.scan import Found, scan

    if images.count("-") > 1:
        raise UsageError("Standard input holds one picture: give `-` once.")
    queries: list[Query] = []
    for image in images:
        if image == "-":
            queries.append(piped())
        elif not os.path.isdir(image):
            queries.append(image)
        elif paths := sorted({found.path for found in scan(image) if isinstance(found, Found)}):
            queries += paths
        else:
            raise UsageError(f"There are no pictures in {image} to search with.")
    return queries


class _ServerFirst(SearchCalls):
    """Searches through the index's server if one runs and takes the query, and else in this process."""

    def __init__(self, index: Index) -> None:
        from cbir_dist.client.client import local_server

        self._index, self._server = index, local_server(index.settings.layout)

    def answer(self, queries: Sequence[Query], options: Options) -> list[Answer]:
        if self._server is not None:
            with suppress(TooLargeError, UnreachableError, OverloadedError):
                return self._server.answer(queries, options)
        return self._index.answer(queries, options)
