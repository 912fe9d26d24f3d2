"""The commands that write to an index."""

from dataclasses import asdict
from typing import Annotated

import typer

from cbir_dist.cli.common import ConfigOption, IndexOption, JsonOption, MilvusOption, RayOption, open_index
from cbir_dist.cli.output import print_result
from cbir_dist.errors import OfflineError, SourceError
from cbir_dist.results import SyncReport
from cbir_dist.text import counted

RecipeOption = Annotated[
    str | None,
    typer.Option(metavar="NAME_OR_FILE", help="default, fast, deep, text, lcf, hsv-bow, or a TOML file."),
]
WorkersOption = Annotated[int | None, typer.Option(metavar="N", help="Encoders. Default: one for each core.")]


def index(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...", help="Folders, pictures, tar shards, s3:// prefixes or .txt lists."
        ),
    ] = None,
    recipe: RecipeOption = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Also skip these names or paths. Remembered.")
    ] = None,
    clear_excludes: Annotated[
        bool, typer.Option("--clear-excludes", help="Forget the patterns remembered for these sources.")
    ] = False,
    workers: WorkersOption = None,
    metrics_port: Annotated[
        int | None, typer.Option(metavar="N", help="Serve /metrics during the run.")
    ] = None,
    ray_address: RayOption = None,
    milvus_uri: MilvusOption = None,
    index: IndexOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Bring the index up to date with these sources or, with none, with all that it remembers."""
    from cbir_dist.metrics import exporting

    flags = {
        "workers": workers,
        "metrics_port": metrics_port,
        "ray_address": ray_address,
        "milvus_uri": milvus_uri,
    }
    with (
        open_index(index, config, recipe=recipe, **flags) as opened,
        exporting(opened.settings.host, opened.settings.metrics_port),
    ):
        problem: SourceError | None = None
        try:
            report = opened.sync(*sources or (), exclude=exclude or (), clear_excludes=clear_excludes)
        except OfflineError as error:
            report, problem = error.report or SyncReport(), error
        if report.failed and not opened.status().images:
            problem = problem or SourceError(
                "None of the files could be read as a picture, so the index is empty."
            )
    print_result(json, report, describe(report))
    if problem:
        raise problem


def describe(report: SyncReport) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in asdict(report).items() if count) or "No files"


def remove(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or sources.")],
    index: IndexOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Drop entries, and keep them out until they are named again. The files are not touched."""
    with open_index(index, config) as opened:
        removed = opened.remove(*paths)
    print_result(json, {"removed": removed}, f"Removed {counted(removed, 'file')} from the index.")


def prune(index: IndexOption = None, config: ConfigOption = None, json: JsonOption = False) -> None:
    """Forget missing files, and free the room of their features."""
    with open_index(index, config) as opened:
        pruned = opened.prune()
    print_result(json, {"pruned": pruned}, f"Forgot {counted(pruned, 'missing file')}.")


def rebuild(
    recipe: RecipeOption = None,
    clusters_only: Annotated[
        bool, typer.Option("--clusters-only", help="Keep the model and read no photo.")
    ] = False,
    workers: WorkersOption = None,
    ray_address: RayOption = None,
    milvus_uri: MilvusOption = None,
    index: IndexOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Learn and cluster again. Searches answer from the old generation until it is done."""
    with open_index(index, config, workers=workers, ray_address=ray_address, milvus_uri=milvus_uri) as opened:
        opened.rebuild(recipe, clusters_only=clusters_only)
        status = opened.status()
    summary = f"Rebuilt {counted(status.images, 'image')} in {counted(status.clusters, 'cluster')}."
    print_result(json, status, summary)


def check(
    milvus_uri: MilvusOption = None,
    index: IndexOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Compare Milvus with the catalog, and repair it. No photo is read."""
    with open_index(index, config, milvus_uri=milvus_uri) as opened:
        report = opened.check()
    lines = [
        *(f"Repaired: {problem}" for problem in report.repaired),
        f"{counted(report.images, 'image')}, all in order.",
    ]
    print_result(json, report, *lines)
