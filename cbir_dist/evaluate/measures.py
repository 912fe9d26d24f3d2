"""Each set's standard measure, and precision against recall.

A measure takes `right`, which says for each hit of one query whether it has the query's label, and
`wanted`, the number of right answers in the set. Hits that a short list lacks count as wrong.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cbir_dist.evaluate.datasets import Dataset

_CUTOFFS = np.r_[1:20, 20:100:5, 100:200:10, 200:1001:50]


def precision_at_20(right: np.ndarray, wanted: int) -> float:
    return float(right[:20].sum() / 20)


def right_in_first_4(right: np.ndarray, wanted: int) -> float:
    return float(right[:4].sum())


def average_precision(right: np.ndarray, wanted: int) -> float:
    """The area under precision against recall by the trapezoid rule, in percent, as Holidays defines it."""
    ranks = np.flatnonzero(right)
    found = np.arange(len(ranks))
    before = np.where(ranks == 0, 1, found / np.maximum(ranks, 1))
    after = (found + 1) / (ranks + 1)
    return float(100 * (before + after).sum() / (2 * wanted))


@dataclass(frozen=True)
class Protocol:
    measure: str
    of_query: Callable[[np.ndarray, int], float]
    decimals: int
    counts_query: bool = False
    """Whether the query is a right answer for itself. If not, it is taken out of its hits."""
    per_label: bool = False
    hits: int | None = None
    """How many hits the measure reads, if not all."""


PROTOCOLS = {
    "corel": Protocol("P@20", precision_at_20, 3, counts_query=True, per_label=True, hits=20),
    "holidays": Protocol("mAP", average_precision, 1),
    "ukbench": Protocol("right in top 4", right_in_first_4, 2, counts_query=True, hits=4),
    "folders": Protocol("mAP", average_precision, 1, per_label=True),
}


@dataclass(frozen=True)
class CurvePoint:
    """Means over the queries, for the first `hits` of each."""

    hits: int
    precision: float
    recall: float


@dataclass(frozen=True)
class Scores:
    value: float
    """The set's standard measure, as a mean over the queries."""
    first_hit: float
    """The share of queries whose first hit, the query itself aside, is right."""
    per_label: dict[str, float]
    curve: tuple[CurvePoint, ...]


def score(dataset: Dataset, rankings: Iterable[Sequence[int] | np.ndarray]) -> Scores:
    """Score one ranking for each of `dataset.queries`: positions in `dataset.paths`, the best first."""
    protocol, groups = PROTOCOLS[dataset.name], dataset.groups
    sizes = np.bincount(groups)
    values: dict[str, list[float]] = defaultdict(list)
    precision, recall = np.zeros((2, len(_CUTOFFS)))
    first_hits = longest = 0
    for query, ranking in zip(dataset.queries, rankings, strict=True):
        hits = np.asarray(ranking, np.intp)
        others = hits[hits != query]
        right = groups[hits if protocol.counts_query else others] == groups[query]
        wanted = sizes[groups[query]] - (not protocol.counts_query)
        values[str(dataset.labels[query])].append(protocol.of_query(right, wanted))
        first_hits += int((groups[others[:1]] == groups[query]).sum())
        found = np.searchsorted(np.flatnonzero(right), _CUTOFFS)
        precision += found / _CUTOFFS
        recall += found / wanted
        longest = max(longest, len(right))
    count = len(dataset.queries)
    points = zip(_CUTOFFS.tolist(), (precision / count).tolist(), (recall / count).tolist(), strict=True)
    return Scores(
        value=sum(map(sum, values.values())) / count,
        first_hit=first_hits / count,
        per_label={label: sum(v) / len(v) for label, v in values.items()} if protocol.per_label else {},
        curve=tuple(CurvePoint(*point) for point in points if point[0] <= longest),
    )


def score_paths(dataset: Dataset, hits: Iterable[Iterable[str]]) -> Scores:
    """The same for the paths that a search returned."""
    positions = {path: at for at, path in enumerate(dataset.paths)}
    return score(dataset, ([positions[path] for path in paths] for paths in hits))
