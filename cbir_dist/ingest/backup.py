"""Copying an index into an empty one, which is both `backup` and `restore`. Writers may run meanwhile."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.engines import open_catalog, storage_errors
from cbir_dist.catalog.generations import Generation, active_generation
from cbir_dist.catalog.inverted import fetch_manifest
from cbir_dist.catalog.migrate import FORMAT
from cbir_dist.catalog.model_files import load_arrays, save_arrays
from cbir_dist.catalog.sqlite import SqliteCatalog
from cbir_dist.catalog.status import count_images
from cbir_dist.catalog.transfer import copy_catalog, is_empty
from cbir_dist.errors import NotFoundError, UsageError
from cbir_dist.ingest import maintenance
from cbir_dist.inverted.files import FOLDER, copy_file
from cbir_dist.layout import Layout
from cbir_dist.progress import Progress
from cbir_dist.results import BackupReport
from cbir_dist.vectors.store import Stores


@contextmanager
def one_state(layout: Layout) -> Iterator[tuple[Catalog, Generation]]:
    """The index to copy, in the current format. One of an older format is upgraded in a temporary copy."""
    with storage_errors(layout), ExitStack() as stack:
        catalog = stack.enter_context(closing(open_catalog(layout)))
        if isinstance(catalog, SqliteCatalog) and catalog.format() < FORMAT:
            scratch = Layout(Path(stack.enter_context(TemporaryDirectory(prefix="cbir-"))))
            catalog.copy_to(scratch.catalog)
            shutil.copytree(layout.models, scratch.models)
            catalog = stack.enter_context(closing(SqliteCatalog(scratch, write=True)))
        stack.enter_context(catalog.transaction())
        if (generation := active_generation(catalog)) is None:
            raise NotFoundError(f"The index in {layout.place} is empty, so there is nothing to copy.")
        yield catalog, generation


def copy_index(
    source: Catalog, generation: Generation, target: Catalog, stores: Stores, progress: Progress
) -> BackupReport:
    """The target gains all of it or, after a crash, nothing. The caller holds its writer's lock."""
    if not is_empty(target):
        raise UsageError(
            f"{target.layout.place} already holds an index, which is left as it is: name an empty place."
        )
    # The files come first, before a writer of the source can replace them.
    arrays = load_arrays(source, generation)
    if manifest := fetch_manifest(source, generation):
        progress.start("Copying the inverted index")
        for file in manifest.files:
            with suppress(FileNotFoundError, ValueError):  # it is then built again from the catalog
                target.store_file(copy_file(source.layout.inverted, target.layout.private(FOLDER), file))
    with target.transaction():
        save_arrays(target, generation.id, arrays)
        copy_catalog(source, target, generation, progress)
    maintenance.publish_and_clean(target, stores, progress)
    return BackupReport(count_images(target, generation), target.size())
