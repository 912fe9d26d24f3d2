"""Groups from a graph of candidates. Each member is checked against its group's best picture.

So no chain can join two pictures that are unlike, and the graph only says what is worth checking: a
member's neighbours become candidates too. The checks number at most a few for each edge.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from cbir_dist.search.duplicates.compare import Likeness

Compare = Callable[[int, int], Likeness | None]


@dataclass(frozen=True)
class Star:
    best: int
    others: dict[int, Likeness] = field(default_factory=dict)


class Graph:
    """Undirected, on numbers from 0 to `size` - 1."""

    def __init__(self, size: int, edges: np.ndarray) -> None:
        first, second = edges
        keys = np.unique(np.concatenate([first * size + second, second * size + first]))
        self._starts = np.searchsorted(keys, np.arange(size + 1) * size)
        self._targets = keys % size

    def __getitem__(self, node: int) -> list[int]:
        return self._targets[self._starts[node] : self._starts[node + 1]].tolist()


def stars(seeds: Iterable[int], graph: Graph, compare: Compare) -> list[Star]:
    """Grow a group from each seed in turn. Seeds that are likely to be the best should come first."""
    found: list[Star] = []
    taken: set[int] = set()
    alone: set[int] = set()
    spread: set[int] = set()

    def further(node: int) -> list[int]:
        """Once only, or a picture that keeps changing groups would keep bringing its neighbours."""
        first = node not in spread
        spread.add(node)
        return graph[node] if first else []

    for seed in seeds:
        if seed in taken:
            continue
        # Those that stayed alone have been compared with all their neighbours.
        candidates = [node for node in graph[seed] if node not in alone]
        star = grow(seed, candidates, compare, further, taken.__contains__)
        if star.others:
            found.append(star)
            taken.update([star.best], star.others)
        elif star.best == seed:
            alone.add(seed)
    return found


def grow(
    seed: int,
    candidates: Iterable[int],
    compare: Compare,
    further: Callable[[int], Iterable[int]] = lambda _: (),
    taken: Callable[[int], bool] = lambda _: False,
) -> Star:
    """The group of `seed`, led by the best picture that is met."""
    best, others = seed, dict[int, Likeness]()
    outdated: list[int] = []
    queue, seen = deque(candidates), {seed}
    while queue:
        if (node := queue.popleft()) in seen or taken(node):
            continue
        seen.add(node)
        if (likeness := compare(best, node)) is None:
            continue
        queue.extend(further(node))
        if likeness.better:
            outdated += [best, *others]
            best, others = node, {}
        else:
            others[node] = likeness
    for node in outdated:
        if (likeness := compare(best, node)) is not None:
            others[node] = replace(likeness, better=False)
    return Star(best, others)
