"""Bringing the vector store in line with the catalog. It needs no photo, and a crash only repeats a write."""

from collections.abc import Iterator

import numpy as np

from cbir_dist.catalog import clusterings as records
from cbir_dist.catalog.clusterings import Clustering
from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.features import FeatureTables, in_blocks
from cbir_dist.catalog.generations import Generation, activate_generation
from cbir_dist.catalog.outbox import Outbox
from cbir_dist.catalog.placements import Placement, Placements
from cbir_dist.errors import DamagedError, StorageError
from cbir_dist.ingest.clustering import assign, cluster_space, measure_recall
from cbir_dist.metrics import timed
from cbir_dist.progress import Progress
from cbir_dist.vectors.store import Stores
from cbir_dist.vectors.top_k import Block
from cbir_dist.vectors.tree import ClusterTree, keys_of

# Cluster again once this share of the rows has come or gone. Each time costs in proportion to a
# size that has grown by a constant factor, so the total stays linear.
DRIFT = 0.5
DRIFT_IN_MID_RUN = 3.0
_SAME_VECTOR = 0.9995


class Loader:
    def __init__(self, catalog: Catalog, stores: Stores, generation: Generation, progress: Progress) -> None:
        self.outbox = Outbox(catalog, "vectors")
        self._catalog = catalog
        self._stores = stores
        self._generation = generation
        self._features = FeatureTables(catalog, generation)
        self._progress = progress

    def publish(self, drift: float = DRIFT) -> None:
        """Apply the outbox, or cluster anew if the clusters are outgrown, lost or misplaced."""
        catalog, cursor, end = self._catalog, self.outbox.cursor(), self.outbox.end()
        clustering = self.clustering()
        if clustering is None or not self.in_place(clustering):
            return self.recluster()
        self._measure_format_1(clustering)
        if cursor == end:
            return None
        coming = np.array(records.pending_pictures(catalog, self._generation, clustering, cursor), np.int64)
        going = self._placements(clustering).gone(cursor)
        changes = len(coming) + len(going)
        if changes and clustering.changes + changes > drift * clustering.rows:
            return self.recluster()
        try:
            if changes:
                self._update(clustering, coming, going)
        except DamagedError:
            return self.recluster()
        with catalog.transaction():
            records.count_changes(catalog, clustering, changes)
            self.outbox.advance(end)
        return None

    def clustering(self) -> Clustering | None:
        """The active clustering. Where the settings give another address of its server, that is recorded."""
        catalog, found = self._catalog, records.active_clustering(self._catalog)
        if found is None or found.uri is None or (uri := self._stores.wanted(found.uri)) in (None, found.uri):
            return found
        if self._stores.at(uri).holds(map(found.collection, records.space_names(catalog, found))):
            records.change_uri(catalog, found.uri, uri)
        return records.active_clustering(catalog)

    def in_place(self, clustering: Clustering) -> bool:
        """Whether its collections are where the settings want them, and are this index's own."""
        return clustering.uri == self._stores.wanted(clustering.uri) and self._stores.at(
            clustering.uri
        ).in_place(
            map(clustering.collection, self._generation.spaces), ours=records.owns(self._catalog, clustering)
        )

    def recluster(self) -> None:
        """Build new trees and collections beside those in use, then switch to them and to this generation."""
        catalog, generation, end = self._catalog, self._generation, self.outbox.end()
        current = self.clustering()
        uri = self._stores.wanted(current.uri if current else catalog.meta("milvus_uri"))
        drop_unused_clusterings(catalog, self._stores, self._progress)
        clustering = None
        if len(shuffled := self._features.live_by_hash()):
            self._need_room(uri, len(shuffled))
            clustering, placement = records.add_clustering(catalog, generation, uri, len(shuffled)), {}
            self._progress.start("Clustering", len(generation.spaces))
            with timed("cluster"):
                for space, dimensions in generation.spaces.items():
                    tree, placement[space] = cluster_space(self._features, clustering, space, shuffled)
                    self._stores.at(uri).create(clustering.collection(space), dimensions, tree.clusters)
                    self._progress.advance(1)
            self._load(clustering, np.sort(shuffled), placement)
        with catalog.transaction():
            records.activate_clustering(catalog, clustering)
            activate_generation(catalog, generation)
            catalog.set_meta("milvus_uri", uri)  # for when no picture is left, and so no clustering
            self.outbox.advance(end)
        drop_unused_clusterings(catalog, self._stores, self._progress)

    def erase(self, pictures: list[int]) -> None:
        """Leave no vector of these pictures, which have been unloaded, in a tree or in the store's files."""
        if (clustering := self.clustering()) is None:
            return
        for space in self._generation.spaces:
            tree = self._tree(clustering, space)
            for _, vectors in self._features.blocks(space, np.array(pictures, np.int64)):
                if tree.affinity(vectors).max() > _SAME_VECTOR:  # a centre with one member is that vector
                    return self.recluster()
        try:
            for space in self._generation.spaces:
                self._stores.at(clustering.uri).erase_deleted(clustering.collection(space))
        except DamagedError:
            self.recluster()

    def _measure_format_1(self, clustering: Clustering) -> None:
        """Format 1 recorded a share of the rows for each space, where searches now need margins."""
        catalog, features = self._catalog, self._features
        for space in self._generation.spaces:
            if "margins" not in records.calibration_of(catalog, clustering, space):
                shuffled = features.live_by_hash()
                pictures, placement = self._placements(clustering).of(shuffled)
                vectors = (rows for _, rows in features.blocks(space, pictures))
                blocks = zip(vectors, in_blocks(placement[space]), strict=True)
                measure_recall(features, clustering, space, self._tree(clustering, space), shuffled, blocks)

    def _tree(self, clustering: Clustering, space: str) -> ClusterTree:
        return ClusterTree.from_bytes(records.tree_bytes(self._catalog, clustering, space))

    def differences(self, clustering: Clustering) -> str | None:
        """Compare every row of the vector store with the catalog, and describe the first difference."""
        store, live = self._stores.at(clustering.uri), self._features.live()
        pictures, placement = self._placements(clustering).of(live, only_loaded=True)
        if len(pictures) != len(live):
            return f"Milvus lacked {len(live) - len(pictures):,} pictures."
        self._progress.start("Checking Milvus", len(pictures) * len(placement))
        for space, clusters in placement.items():
            name = clustering.collection(space)
            try:
                if (held := store.count(name)) != len(pictures):
                    return f"Milvus held {held:,} rows for {len(pictures):,} pictures in the {space} space."
                for keys, vectors in self._rows(space, pictures, clusters):
                    found = store.get(name, keys)
                    if not np.array_equal([found[key] for key in keys.tolist() if key in found], vectors):
                        return f"Milvus held other vectors than the catalog in the {space} space."
            except DamagedError:
                return f"Milvus could not read the {space} space."
        return None

    def _update(self, clustering: Clustering, coming: np.ndarray, going: np.ndarray) -> None:
        catalog, store = self._catalog, self._stores.at(clustering.uri)
        for space in self._generation.spaces:
            rows = sum(records.cluster_sizes(catalog, clustering, space))
            store.check_count(clustering.collection(space), rows)
        # A run that died may have sent some of the coming ones: they keep the clusters that it chose.
        placed, placement = self._placements(clustering).of(coming)
        if len(going):
            self._unload(clustering, going)
        if len(fresh := np.setdiff1d(coming, placed)):
            for space, known in placement.items():
                tree = self._tree(clustering, space)
                placement[space] = np.concatenate([known, assign(self._features, tree, space, fresh)])
        if len(coming):
            self._need_room(clustering.uri, len(coming))
            self._load(clustering, np.concatenate([placed, fresh]), placement)

    def _load(self, clustering: Clustering, pictures: np.ndarray, placement: Placement) -> None:
        store, placements = self._stores.at(clustering.uri), self._placements(clustering)
        self._progress.start("Loading Milvus", len(pictures) * len(placement))
        placements.add(pictures, placement)
        with timed("load"):
            for space, clusters in placement.items():
                for keys, vectors in self._rows(space, pictures, clusters):
                    store.put(clustering.collection(space), keys, vectors)
                store.flush(clustering.collection(space))
        placements.mark(pictures, placement, loaded=True)

    def _unload(self, clustering: Clustering, pictures: np.ndarray) -> None:
        store, placements = self._stores.at(clustering.uri), self._placements(clustering)
        # Unmarked first and marked last, so Milvus never holds fewer rows than the catalog counts.
        placements.mark(*placements.of(pictures, only_loaded=True), loaded=False)
        pictures, placement = placements.of(pictures)
        with timed("load"):
            for space, clusters in placement.items():
                store.delete(clustering.collection(space), keys_of(pictures, clusters))
                store.flush(clustering.collection(space))
        placements.delete(pictures)

    def _rows(self, space: str, pictures: np.ndarray, clusters: np.ndarray) -> Iterator[Block]:
        """Keys and vectors, cluster by cluster: batches are then large, and a partition has few files."""
        for block in in_blocks(np.argsort(clusters, kind="stable")):
            yield keys_of(pictures[block], clusters[block]), self._features.vectors(space, pictures[block])
            self._progress.advance(len(block))

    def _placements(self, clustering: Clustering) -> Placements:
        return Placements(self._catalog, self._generation, clustering)

    def _need_room(self, uri: str | None, pictures: int) -> None:
        self._stores.at(uri).need_room(pictures * sum(self._generation.spaces.values()))


def drop_all_collections(catalog: Catalog, stores: Stores) -> int:
    """Take the index out of Milvus, and count its collections. Searches scan the catalog from then on."""
    records.activate_clustering(catalog, None)
    dropped = 0
    for clustering in records.clusterings(catalog, active=False):
        store, ours = stores.for_search(clustering.uri), records.owns(catalog, clustering)
        for space in records.space_names(catalog, clustering):
            store.drop(clustering.collection(space), ours=ours)
            dropped += ours or clustering.uri is None
        records.drop_clustering(catalog, clustering)
    return dropped


def drop_unused_clusterings(catalog: Catalog, stores: Stores, progress: Progress) -> None:
    for clustering in records.clusterings(catalog, active=False):
        try:
            for space in records.space_names(catalog, clustering):
                stores.at(clustering.uri).drop(
                    clustering.collection(space), ours=records.owns(catalog, clustering)
                )
        except StorageError as error:
            progress.note(f"The old collections {clustering.prefix}_* stay for a later run to drop. {error}")
        else:
            records.drop_clustering(catalog, clustering)
