"""Learning the cluster tree of a space from the catalog's vectors, and measuring its recall."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

import numpy as np

from cbir_dist.catalog.clusterings import Clustering, add_tree, calibration_of, set_space_field
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.model_files import load_arrays
from cbir_dist.features.registry import TEXT
from cbir_dist.model.spaces import space_class
from cbir_dist.vectors.calibration import calibrate
from cbir_dist.vectors.top_k import Block
from cbir_dist.vectors.tree import ClusterTree, cluster_count, sample_size

CALIBRATION_QUERIES = 500


def cluster_space(
    features: FeatureTables, clustering: Clustering, space: str, shuffled: np.ndarray
) -> tuple[ClusterTree, np.ndarray]:
    """Learn and record a tree for these pictures. Returns it, and their clusters in order of id."""
    catalog, pictures, assigned = features.catalog, np.sort(shuffled), []
    sample = shuffled[len(_held_out(shuffled)) :][: sample_size(len(pictures))]
    tree = ClusterTree.fit(features.vectors(space, sample), cluster_count(len(pictures)))

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:  # one reading of the catalog serves both ends
        for _, vectors in features.blocks(space, pictures):
            assigned.append(tree.assign(vectors).astype(np.int16))
            yield vectors, assigned[-1]

    measure_recall(features, clustering, space, tree, shuffled, blocks())
    if space == TEXT:
        _measure_words(
            features, clustering, tree, zip(features.blocks(space, pictures), assigned, strict=True)
        )
    with catalog.transaction():
        add_tree(catalog, clustering, space, tree.to_bytes())
        set_space_field(catalog, clustering, space, "sizes", [0] * tree.clusters)
    return tree, np.concatenate(assigned)


def measure_recall(
    features: FeatureTables,
    clustering: Clustering,
    space: str,
    tree: ClusterTree,
    shuffled: np.ndarray,
    blocks: Iterable[tuple[np.ndarray, np.ndarray]],
) -> None:
    """Calibrate a tree and record the result. `blocks` are all its vectors, with their clusters."""
    held_out = _held_out(shuffled)
    vectors = features.vectors(space, held_out)
    queries = space_class(space).calibration_queries(held_out, vectors, CALIBRATION_QUERIES)
    measured = calibrate(tree, queries, blocks)
    set_space_field(features.catalog, clustering, space, "calibration", asdict(measured))


def _measure_words(
    features: FeatureTables,
    clustering: Clustering,
    tree: ClusterTree,
    blocks: Iterable[tuple[Block, np.ndarray]],
) -> None:
    """Add the margins for queries by words. The recall that `status` shows is then theirs."""
    catalog = features.catalog
    phrases = load_arrays(catalog, features.generation, "r")[f"{TEXT}-phrases"]
    rows = ((vectors, clusters) for (_, vectors), clusters in blocks)
    measured = asdict(calibrate(tree, (np.full(len(phrases), -1), phrases), rows))
    measured["word_margins"] = measured.pop("margins")
    set_space_field(
        catalog, clustering, TEXT, "calibration", calibration_of(catalog, clustering, TEXT) | measured
    )


def assign(features: FeatureTables, tree: ClusterTree, space: str, pictures: np.ndarray) -> np.ndarray:
    """The cluster of each picture."""
    blocks = features.blocks(space, pictures)
    return np.concatenate([tree.assign(vectors).astype(np.int16) for _, vectors in blocks])


def _held_out(shuffled: np.ndarray) -> np.ndarray:
    return shuffled[: min(CALIBRATION_QUERIES, len(shuffled) // 5)]
