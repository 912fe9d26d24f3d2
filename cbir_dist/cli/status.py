"""`cbir status`."""

from cbir_dist.cli.common import ConfigOption, IndexOption, JsonOption, open_index
from cbir_dist.cli.output import print_json, print_table
from cbir_dist.results import Status
from cbir_dist.text import counted, printable, size_text


def status(index: IndexOption = None, config: ConfigOption = None, json: JsonOption = False) -> None:
    """Show the sources, size, recipe, clusters, measured recall and failed files."""
    with open_index(index, config) as opened:
        found = opened.status()
    if json:
        print_json(found)
    else:
        print(printable(f"Index    {found.catalog or opened.settings.index} ({size_text(found.bytes)})"))
        _show(found)


def _show(status: Status) -> None:
    others = {"missing": status.missing, "failed": status.failed, "not yet in Milvus": status.pending}
    print(
        "Images  ", ", ".join([f"{status.images:,}", *(f"{n:,} {name}" for name, n in others.items() if n)])
    )
    if status.recipe:
        print(printable(f"Recipe   {status.recipe}, generation {status.generation}"))
    if status.milvus_uri:
        print(printable(f"Milvus   {status.milvus_uri}"))
    if status.waiting:
        print(printable(f"Waiting  {status.waiting}"))
    if status.sources:
        print()
        print_table(
            ["id", "images", "source"],
            [
                [
                    str(s.id),
                    f"{s.images:,}",
                    s.location
                    + (f" (without {', '.join(s.excludes)})" if s.excludes else "")
                    + (" (only searched)" if s.searched else ""),
                ]
                for s in status.sources
            ],
        )
    if status.spaces:
        print()
        print_table(
            ["space", "dimensions", "clusters", "searched", "rows searched", "recall@10"],
            [
                [
                    s.name,
                    *map(str, (s.dimensions, s.clusters, s.clusters_searched)),
                    f"{s.rows_searched:.0%}",
                    f"{s.recall:.3f}",
                ]
                for s in status.spaces
            ],
        )
    if status.failures:
        print(f"\n{counted(status.failed, 'failed file')}:")
        for failure in status.failures:
            print(printable(f"{failure.path}: {failure.reason}"))
        if status.failed > len(status.failures):
            print(f"and {status.failed - len(status.failures):,} more")
