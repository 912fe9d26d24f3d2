"""The commands that copy an index, and that take it off a Milvus server."""

from pathlib import Path
from typing import Annotated

import typer

from cbir_dist.cli.common import ConfigOption, IndexOption, JsonOption, MilvusOption, open_index
from cbir_dist.cli.output import print_result
from cbir_dist.text import counted, size_text

Folder = Annotated[Path, typer.Argument(metavar="DIR")]


def backup(
    to: Folder, index: IndexOption = None, config: ConfigOption = None, json: JsonOption = False
) -> None:
    """Write one state of the index to a new folder, which is then an index itself. Writers may go on."""
    with open_index(index, config) as opened:
        report = opened.backup(to)
    print_result(json, report, f"Backed up {counted(report.images, 'image')} ({size_text(report.bytes)}).")


def restore(
    source: Folder,
    milvus_uri: MilvusOption = None,
    index: IndexOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Load a backup, or any index folder, into the index of the settings, which must be empty."""
    with open_index(index, config, milvus_uri=milvus_uri) as opened:
        report = opened.restore(source)
    print_result(json, report, f"Restored {counted(report.images, 'image')}.")


def drop_vectors(
    milvus_uri: MilvusOption = None,
    index: IndexOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Drop this index's collections from Milvus, and no others. `cbir check` builds them again."""
    with open_index(index, config, milvus_uri=milvus_uri) as opened:
        dropped = opened.drop_vectors()
    print_result(json, {"dropped": dropped}, f"Dropped {counted(dropped, 'collection')}.")
