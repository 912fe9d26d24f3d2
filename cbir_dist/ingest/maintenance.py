"""Jobs that need no photo: finishing a run, and checking and repairing an index."""

from collections.abc import Callable

from cbir_dist import metrics
from cbir_dist.catalog.clusterings import active_clustering
from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.files import FileTable
from cbir_dist.catalog.generations import Generation, active_generation, drop_retired_generations, generations
from cbir_dist.catalog.model_files import drop_other_models, load_arrays
from cbir_dist.catalog.sources import SourceTable, StoredListings
from cbir_dist.catalog.status import count_images
from cbir_dist.catalog.verdicts import forget_removed
from cbir_dist.errors import StorageError
from cbir_dist.ingest.inverted import InvertedWriter
from cbir_dist.ingest.loader import Loader, drop_unused_clusterings
from cbir_dist.ingest.uploads import DELETED
from cbir_dist.progress import Progress
from cbir_dist.results import CheckReport
from cbir_dist.vectors.store import Stores

ERASE = "erase"
"""The key in `meta` that is set from a removal until nothing of it can be read in the index folder."""


def remove(catalog: Catalog, stores: Stores, progress: Progress, delete: Callable[[], int]) -> int:
    """Run `delete`, which returns a number of files, and erase them. A later run finishes after a kill."""
    with catalog.transaction():
        sources = len(SourceTable(catalog).all())
        if (count := delete()) or len(SourceTable(catalog).all()) < sources or catalog.meta(DELETED):
            catalog.set_meta(ERASE, "due")
            catalog.set_meta(DELETED, None)
    publish_and_clean(catalog, stores, progress)
    return count


def publish_and_clean(
    catalog: Catalog, stores: Stores, progress: Progress, *, recluster: bool = False
) -> None:
    """Bring Milvus and the inverted index up to date, and give back the room of all that is unused."""
    # Another job may be about to give a file to a picture that has none. The last to finish cleans up.
    alone = catalog.is_alone()
    erase = alone and bool(catalog.meta(ERASE))
    if generation := active_generation(catalog):
        loader = Loader(catalog, stores, generation, progress)
        loader.recluster() if recluster else loader.publish()
        if erase:
            loader.erase(FileTable(catalog).unused_pictures(generation))
        inverted = InvertedWriter(catalog, generation, progress)
        inverted.publish(relearn=recluster, erase=erase)
    drop_unused_clusterings(catalog, stores, progress)
    drop_retired_generations(catalog)
    kept = generations(catalog, "active") + generations(catalog, "building")
    drop_other_models(catalog, kept)
    if alone:
        with catalog.transaction():
            FileTable(catalog).delete_unused_pictures(kept)
            StoredListings(catalog).delete_unused()
    if erase:
        forget_removed(catalog)
        try:
            catalog.erase_deleted()
            catalog.set_meta(ERASE, None)
        except StorageError as error:
            progress.note(
                f"{error} What was removed stays readable there until the next `cbir index` or `check`."
            )
    catalog.release_space()
    report_size(catalog)


def report_size(catalog: Catalog) -> None:
    metrics.INDEX_IMAGES.set(count_images(catalog, active_generation(catalog)))
    metrics.INDEX_BYTES.set(catalog.size())


def check(catalog: Catalog, stores: Stores, progress: Progress) -> CheckReport:
    """Check the catalog and the model, and repair what is derived from them."""
    progress.start("Checking the catalog")
    catalog.check_integrity()
    problems = []
    if generation := active_generation(catalog):
        load_arrays(catalog, generation)
        problems = _repair_vectors(catalog, stores, generation, progress)
        problems += repair_inverted(catalog, progress)
    publish_and_clean(catalog, stores, progress)
    return CheckReport(count_images(catalog, generation), tuple(problems))


def repair_inverted(catalog: Catalog, progress: Progress) -> list[str]:
    """Make the inverted index whole, and say what was wrong with it."""
    generation = active_generation(catalog)
    return InvertedWriter(catalog, generation, progress).repair() if generation else []


def _repair_vectors(
    catalog: Catalog, stores: Stores, generation: Generation, progress: Progress
) -> list[str]:
    loader, problems = Loader(catalog, stores, generation, progress), []
    before = loader.clustering()
    if before is not None and not loader.in_place(before):
        problems.append("The collections were not where they belong, and were rebuilt from the catalog.")
    elif loader.outbox.unfinished():
        problems.append("Milvus lacked the last changes of an unfinished run.")
    loader.publish()
    clustering = active_clustering(catalog)
    if (
        clustering
        and before
        and clustering.id == before.id
        and (difference := loader.differences(clustering))
    ):
        loader.recluster()
        problems.append(f"{difference} It was rebuilt from the catalog.")
    if clustering := active_clustering(catalog):
        stores.at(clustering.uri).drop_others([clustering.collection(space) for space in generation.spaces])
    return problems
