"""The forms in which `cbir search` prints hits."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial

import typer

from cbir_dist.cli.output import print_csv, print_json, print_table
from cbir_dist.cli.wording import match_text, meta_text, place_text, query_name
from cbir_dist.errors import UsageError
from cbir_dist.queries import Options, Palette, Query, Words
from cbir_dist.results import Hit
from cbir_dist.text import printable

_CSV_FIELDS = "score", "similarity", "identical", "verified", "inliers", "width", "height", "key"
_META_WIDTH = 48


def hit_printer(
    options: Options, queries: int, *, json: bool, csv: bool, paths: bool, null: bool
) -> Callable[[Query, Sequence[Hit]], None]:
    """The function that prints one query's hits, as the flags ask."""
    if json + csv + (paths or null) > 1:
        raise UsageError("Choose one of --json, --csv and --paths or -0.")
    if json:
        return _print_json
    if csv:
        return partial(_print_csv, header=[["path", "query", "rank", *_CSV_FIELDS, "meta", "time", "page"]])
    if paths or null:
        return partial(_print_paths, end=b"\0" if null else b"\n")
    return partial(_print_table, options=options, titled=queries > 1)


def _absolute(query: Query) -> str:
    if isinstance(query, Words) and query.image is not None:
        return f"{_absolute(query.image)} + {query.text}"
    name = query_name(query)
    return os.path.abspath(os.path.expanduser(name)) if isinstance(query, str) and "://" not in name else name


def _print_json(query: Query, hits: Sequence[Hit]) -> None:
    print_json({"query": _absolute(query), "confirmed": any(hit.verified for hit in hits), "hits": hits})


def _print_csv(query: Query, hits: Sequence[Hit], header: list[list[str]]) -> None:
    """`header` is emptied, so that it is printed once."""
    print_csv(header)
    header.clear()
    print_csv(
        [
            hit.path,
            _absolute(query),
            rank,
            *(getattr(hit, name) for name in _CSV_FIELDS),
            meta_text(hit.meta),
            *("" if at is None else at for at in (hit.time, hit.page)),
        ]
        for rank, hit in enumerate(hits, 1)
    )


def _print_paths(query: Query, hits: Sequence[Hit], end: bytes) -> None:
    """A pipe gets each path's exact bytes. A terminal gets escapes for those that it would act on."""
    shown = printable if sys.stdout.isatty() else str
    sys.stdout.buffer.write(b"".join(os.fsencode(shown(hit.path)) + end for hit in hits))
    sys.stdout.buffer.flush()


def _print_table(query: Query, hits: Sequence[Hit], options: Options, titled: bool) -> None:
    by_color, by_words = isinstance(query, Palette), isinstance(query, Words)
    if titled:
        typer.secho(f"\n{printable(query_name(query))}", bold=True)
    if hits:
        detail = _colors if by_color else match_text
        columns = {
            "#": [str(number) for number in range(1, len(hits) + 1)],
            "score": [f"{hit.score:.3f}" for hit in hits],
            "colours" if by_color else "match": [] if by_words else list(map(detail, hits)),
            "at": list(map(place_text, hits)),
            "size": [f"{hit.width}x{hit.height}" for hit in hits],
            "key": [hit.key if hit.key != hit.path else "" for hit in hits],
            "metadata": [_shortened(meta_text(hit.meta)) if hit.meta else "" for hit in hits],
            "path": [hit.path for hit in hits],
        }
        columns = {name: cells for name, cells in columns.items() if any(cells)}
        print_table(list(columns), list(map(list, zip(*columns.values(), strict=True))))
    if options.verify and not (by_color or by_words) and not any(hit.verified for hit in hits):
        print("No confirmed match" + (": these only look alike." if hits else "."))
    elif not hits:
        narrowed = options.where or options.min_score is not None or options.exclude_self
        print(
            "No hits: the " + ("options leave out every picture." if narrowed else "index holds no pictures.")
        )


def _shortened(text: str) -> str:
    return text if len(text) <= _META_WIDTH else text[: _META_WIDTH - 3] + "..."


def _colors(hit: Hit) -> str:
    return " ".join(f"{color.hex}:{color.share:.0%}" for color in hit.colors[:3])
