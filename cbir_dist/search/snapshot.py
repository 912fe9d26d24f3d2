"""One consistent state of the index, with what is worth keeping in memory between searches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from cachetools import LRUCache

from cbir_dist.catalog import clusterings as records
from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.generations import Generation, active_generation
from cbir_dist.catalog.model_files import load_model
from cbir_dist.catalog.outbox import Outbox
from cbir_dist.catalog.selection import Selection
from cbir_dist.errors import NotFoundError
from cbir_dist.search.subset import Subset
from cbir_dist.vectors.calibration import UNMEASURED
from cbir_dist.vectors.scope import Scope
from cbir_dist.vectors.store import Stores, VectorStore
from cbir_dist.vectors.top_k import Block, Neighbours
from cbir_dist.vectors.tree import ClusterTree

if TYPE_CHECKING:
    from cbir_dist.inverted.index import InvertedIndex
    from cbir_dist.model.model import Model
    from cbir_dist.search.postings import Postings


@dataclass(frozen=True)
class Partitions:
    """One space in the vector store."""

    store: VectorStore
    space: str
    collection: str
    tree: ClusterTree
    sizes: np.ndarray
    margins: Sequence[float]
    word_margins: Sequence[float]

    def search(self, vector: np.ndarray, limit: int, clusters: np.ndarray, scope: Scope) -> Neighbours:
        scope = replace(scope, rows=int(self.sizes[clusters].sum()))
        return self.store.search(self.collection, vector[None], limit, clusters.tolist(), scope)[0]

    def ping(self) -> None:
        """Search one partition, to see that the store answers."""
        self.search(self.tree.centres[0], 1, np.flatnonzero(self.sizes)[:1], Scope(exact=False))

    def load(self) -> None:
        """Bring every partition into Milvus's memory."""
        self.search(self.tree.centres[0], 1, np.flatnonzero(self.sizes), Scope(exact=False))


class Snapshot:
    """Bound to one version of the catalog. Get it from `current`, and use it in the same transaction."""

    def __init__(self, catalog: Catalog, stores: Stores, generation: Generation) -> None:
        self.catalog = catalog
        self.generation = generation
        self.features = FeatureTables(catalog, generation)
        self.clustering = records.active_clustering(catalog)
        self.store = stores.for_search(self.clustering.uri if self.clustering else None)
        self._version = catalog.version()
        self._trees: dict[str, ClusterTree] = {}
        self._partitions: dict[str, Partitions] = {}
        self._selections: LRUCache[tuple, Selection] = LRUCache(8)
        self._subset: Subset | None = None
        self._pending: dict[str, tuple[int, int, list[Block]]] = {}
        self._postings: Postings | None = None  # perhaps an older snapshot's, until `_inverted` is read
        self._narrowed: tuple[np.ndarray, InvertedIndex] | None = None

    @classmethod
    def current(cls, catalog: Catalog, stores: Stores, old: Self | None) -> Self:
        """`old` if the catalog has not changed, else a new one that keeps what is still valid of it."""
        if old is not None and old._version == catalog.version():
            return old
        if (generation := active_generation(catalog)) is None:
            raise NotFoundError(
                f"The index in {catalog.layout.place} is empty: fill it with `cbir index FOLDER`."
            )
        snapshot = cls(catalog, stores, generation)
        if old is not None and old.generation.id == generation.id:
            if "model" in vars(old):
                snapshot.model = old.model
            if old.clustering and snapshot.clustering and old.clustering.id == snapshot.clustering.id:
                snapshot._trees = old._trees
            snapshot._pending = old._pending
            snapshot._postings = old._postings
        return snapshot

    @cached_property
    def model(self) -> Model:
        return load_model(self.catalog, self.generation)

    @cached_property
    def _inverted(self) -> InvertedIndex | None:
        from cbir_dist.search.postings import open_postings  # with Numba, which browsing does without

        self._postings = open_postings(self.features, self._postings)
        return self._postings.index if self._postings else None

    def inverted(self, allowed: np.ndarray | None = None) -> InvertedIndex | None:
        """The inverted index over these pictures, or over all. None if there is none."""
        if allowed is None or self._inverted is None:
            return self._inverted
        if self._narrowed is None or self._narrowed[0] is not allowed:
            self._narrowed = allowed, self._inverted.only(allowed)
        return self._narrowed[1]

    def lacks_inverted(self) -> bool:
        """Whether there are keypoints and no inverted index, as in a large index of an earlier release."""
        return self.generation.has_keypoints and self.clustering is not None and self._inverted is None

    def tree(self, space: str) -> ClusterTree:
        assert self.clustering is not None
        if space not in self._trees:
            self._trees[space] = ClusterTree.from_bytes(
                records.tree_bytes(self.catalog, self.clustering, space)
            )
        return self._trees[space]

    def partitions(self, space: str) -> Partitions | None:
        """A space in the vector store, or None until the first run has loaded it."""
        catalog, clustering = self.catalog, self.clustering
        if clustering is None:
            return None
        if space not in self._partitions:
            name, sizes = (
                clustering.collection(space),
                np.array(records.cluster_sizes(catalog, clustering, space)),
            )
            self.store.prepare_search(name, int(sizes.sum()), ours=records.owns(catalog, clustering))
            measured = records.calibration_of(catalog, clustering, space)
            margins = [measured.get(kind, UNMEASURED) for kind in ("margins", "word_margins")]
            self._partitions[space] = Partitions(self.store, space, name, self.tree(space), sizes, *margins)
        return self._partitions[space]

    def outdated(self) -> bool:
        """Whether a writer has taken rows or whole collections away since. Call it in a new transaction."""
        clustering = records.active_clustering(self.catalog)
        return clustering != self.clustering or any(
            clustering and records.cluster_sizes(self.catalog, clustering, space) != found.sizes.tolist()
            for space, found in self._partitions.items()
        )

    def select(self, where: tuple[str, ...], folders: tuple[int | str, ...] = ()) -> Selection:
        """The items that meet these conditions, in any of these folders. The last few filters are kept."""
        if (where, folders) not in self._selections:
            self._selections[where, folders] = self._everything.where(self.catalog, where, folders)
        return self._selections[where, folders]

    def subset(self, pictures: np.ndarray) -> Subset:
        """These pictures as a subset. The last one asked for stays in memory."""
        if self._subset is None or self._subset.pictures is not pictures:
            self._subset = Subset(self.features, pictures)
        return self._subset

    @cached_property
    def _everything(self) -> Selection:
        return Selection.everything(self.catalog, self.generation)

    def pictures(self, selection: Selection | None) -> np.ndarray:
        """The pictures of a selection, or all that are live, in order."""
        return (selection or self._everything).pictures

    @cached_property
    def _outbox_span(self) -> tuple[int, int]:
        return (outbox := Outbox(self.catalog, "vectors")).cursor(), outbox.end()

    def pending(self, space: str) -> list[Block]:
        """The vectors that are committed and not yet in Milvus. During a run, only the newest are read."""
        cursor, end = self._outbox_span
        self._pending = {name: cached for name, cached in self._pending.items() if cached[0] == cursor}
        _, read, blocks = self._pending.get(space, (cursor, cursor, []))
        if read < end:
            new = records.pending_pictures(self.catalog, self.generation, self.clustering, read)
            blocks = [*blocks, *self.features.blocks(space, np.array(new, np.int64))]
            # Each block is at least twice the next, so there are few, and a row is seldom copied.
            while len(blocks) > 1 and len(blocks[-2][0]) < 2 * len(blocks[-1][0]):
                (ids, rows), (more_ids, more_rows) = blocks[-2:]
                blocks[-2:] = [(np.append(ids, more_ids), np.vstack([rows, more_rows]))]
        self._pending[space] = cursor, end, blocks
        return blocks
