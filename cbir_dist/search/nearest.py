"""Nearest neighbours: from the nearest clusters in Milvus, and from the catalog for what Milvus lacks."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cbir_dist.catalog.entries import Entries
from cbir_dist.search.snapshot import Partitions, Snapshot
from cbir_dist.search.subset import Subset
from cbir_dist.vectors.calibration import DEPTHS, margin_at
from cbir_dist.vectors.probing import Probe
from cbir_dist.vectors.scope import Scope, TooDeepError
from cbir_dist.vectors.top_k import NO_NEIGHBOURS, Block, Neighbours, best_of, merge
from cbir_dist.vectors.tree import split_keys

SMALL_SUBSET = 20_000  # comparing with all of these is quicker than asking a server for more and more rows
_FEW, _RARE = 1_000, 0.01  # Lite filters as it scans, so there the catalog is quicker only for fewer
_DEEPEST = 12_000  # asking Milvus for more would take longer than reading the catalog
_SPARE = 8  # places for rows whose files have just gone, or that a quantised index ranks too low


class NearestSearch:
    """Searches one snapshot, or a subset of it, and counts the work. With `milvus` off, it scans the catalog.

    `depth` is the number of hits that the user wants. A longer shortlist comes from the same clusters.
    """

    def __init__(
        self, snapshot: Snapshot, subset: Subset | None, *, exact: bool, depth: int, milvus: bool
    ) -> None:
        self.clusters_searched = self.rows_searched = 0
        self._snapshot, self._subset = snapshot, subset
        self._entries = Entries(snapshot.catalog, snapshot.generation)
        self._exact, self._depth, self._milvus = exact, depth, milvus

    def nearest(self, space: str, vectors: np.ndarray, k: int, *, words: bool = False) -> list[Neighbours]:
        """Vectors of `words` lie apart from those of pictures, and are pruned by margins of their own."""
        snapshot, subset, vectors = self._snapshot, self._subset, np.asarray(vectors, np.float32)
        if subset is not None and self._is_small(subset):
            return self._scan([subset.vectors(space)], vectors, k)
        found: dict[int, Neighbours] = {}
        if partitions := snapshot.partitions(space) if self._milvus else None:
            pending = snapshot.pending(space)
            if words:
                partitions = replace(partitions, margins=partitions.word_margins)
            for row, affinity in enumerate(partitions.tree.affinity(vectors)):
                with suppress(TooDeepError):
                    found[row] = self._live(partitions, pending, vectors[row], affinity, k)
        if rows := [row for row in range(len(vectors)) if row not in found]:
            everyone = snapshot.features.blocks(space, subset.pictures if subset else snapshot.pictures(None))
            found |= zip(rows, self._scan(everyone, vectors[rows], k), strict=True)
        return [found[row] for row in range(len(vectors))]

    def _is_small(self, subset: Subset) -> bool:
        snapshot, most = self._snapshot, SMALL_SUBSET
        if snapshot.store.filters_rows and snapshot.clustering and self._milvus:
            most = min(most, max(_FEW, round(_RARE * snapshot.clustering.rows)))
        return len(subset.pictures) <= most

    def _live(
        self, partitions: Partitions, pending: list[Block], vector: np.ndarray, affinity: np.ndarray, k: int
    ) -> Neighbours:
        """Rows of files that have just gone take up places: ask again, for more, until `k` are live."""
        limit, depth = k + _SPARE, max(min(self._depth, k), DEPTHS[0])
        while limit <= _DEEPEST:
            parts = [self._from_milvus(partitions, vector, affinity, limit, depth)]
            parts += self._scan(pending, vector[None], limit) if pending else []
            ids, cosines = merge(parts, limit)
            alive = self._entries.live(ids) if self._subset is None else np.ones(len(ids), bool)
            if alive.sum() >= k or max(len(ids), *(len(part[0]) for part in parts)) < limit:
                ids, cosines = ids[alive], cosines[alive]
                if partitions.store.quantised:
                    return best_of(ids, self._snapshot.features.vectors(partitions.space, ids) @ vector, k)
                return ids[:k], cosines[:k]
            limit, depth = 4 * limit, 4 * depth
        raise TooDeepError

    def _scan(self, blocks: Iterable[Block], vectors: np.ndarray, k: int) -> list[Neighbours]:
        found = [NO_NEIGHBOURS] * len(vectors)
        for ids, rows in blocks:
            self.rows_searched += len(ids) * len(vectors)
            wanted = slice(None) if self._subset is None else self._subset.holds(ids)
            found = [
                best_of(np.append(best, ids[wanted]), np.append(cosines, scores[wanted]), k)
                for (best, cosines), scores in zip(found, vectors @ rows.T, strict=True)
            ]
        return found

    def _from_milvus(
        self, partitions: Partitions, vector: np.ndarray, affinity: np.ndarray, limit: int, depth: int
    ) -> Neighbours:
        sizes, scope = partitions.sizes, Scope(exact=self._exact)
        if subset := self._subset:
            share = len(subset.pictures) / max(int(sizes.sum()), len(subset.pictures))
            scope = replace(scope, allowed=subset.bitmap, share=share)

        def read(clusters: np.ndarray, above: float) -> Neighbours:
            self.clusters_searched += len(clusters)
            self.rows_searched += int(sizes[clusters].sum())
            keys, cosines = partitions.search(vector, limit, clusters, replace(scope, above=above))
            return split_keys(keys)[0], cosines

        if self._exact:
            return read(np.flatnonzero(sizes), -np.inf)
        probe = Probe(limit, depth, margin_at(partitions.margins, depth), scope.share)
        return probe.search(affinity, sizes, read)
