"""What `cbir search --in` does before it searches."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from cbir_dist.cli.index import describe
from cbir_dist.errors import BusyError, NotFoundError, RemovedError, SourceError
from cbir_dist.results import SyncReport

if TYPE_CHECKING:
    from cbir_dist.index import Index

_BRIEF_TRIES = 25


@contextmanager
def index_with(index: Index, folders: Sequence[str]) -> Iterator[tuple[Index, tuple[int, ...]]]:
    """An index that holds the folders, and their ids there. It is a temporary one if ours may not."""
    from cbir_dist.settings import EMBEDDED

    layout, sources = index.settings.layout, []
    for folder in folders:
        source = None
        if layout.catalog.exists() and not layout.writable():
            why = "The index cannot be written to"
            source = _as_it_stands(index, folder, why)
        else:
            why = f"{folder} was removed from the index, and stays out of it"
            with suppress(RemovedError):
                source = _update(index, folder)
        if source is None:
            break
        sources.append(source)
    else:
        yield index, tuple(sources)
        return
    index.progress.note(f"{why}: searching through a temporary index.")
    with TemporaryDirectory(prefix="cbir-") as scratch:
        settings = index.settings.model_copy(
            update={"index": Path(scratch), "catalog_uri": None, "milvus_uri": EMBEDDED}
        )
        with type(index)(settings=settings, progress=index.progress) as temporary:
            _report(temporary, ", ".join(folders), temporary.sync(*folders))
            yield temporary, ()


@contextmanager
def for_words(index: Index) -> Iterator[Index]:
    """The index, set to take the recipe `text` if it is new. One without words is refused before any work."""
    generation = None
    with suppress(NotFoundError):
        generation = index.status().generation
    if generation is not None:
        index.embed([], "text")
        yield index
        return
    settings = index.settings.model_copy(update={"recipe": index.settings.recipe or "text"})
    with type(index)(settings=settings, progress=index.progress) as new:
        yield new


def _as_it_stands(index: Index, folder: str, why: str) -> int | None:
    """The folder's id, if it is a source with pictures. The user is told why it is not brought up to date."""
    from cbir_dist.sources.scan import canonical

    with suppress(NotFoundError):
        for known in index.status().sources:
            if known.location == canonical(folder) and known.images:
                index.progress.note(f"{why}: searching {folder} as it stands.")
                return known.id
    return None


def _update(index: Index, folder: str) -> int:
    """Index what is new in the folder, and return its id.

    Another writer is waited for: briefly if the folder can be searched as it stands, else to its end.
    """
    for tries in itertools.count():
        with suppress(BusyError):
            source, report = index.sync_folder(folder)
            break
        if tries == _BRIEF_TRIES:
            why = "Another process is writing to the index"
            if (known := _as_it_stands(index, folder, why)) is not None:
                return known
            index.progress.note(f"{why}: waiting for it, to index {folder}.")
        time.sleep(0.1)
    _report(index, folder, report)
    return source


def _report(index: Index, folder: str, report: SyncReport) -> None:
    index.progress.note(f"Indexed {folder}: {describe(report)}.")
    if not (report.added or report.updated or report.moved or report.unchanged):
        raise SourceError(f"None of the files in {folder} could be indexed, so there is nothing to search.")
