"""What retrievers work with: the pictures searched, a query, and what has been found for it so far."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from cbir_dist.features.binary_codes import StoredKeypoints
from cbir_dist.inverted.index import InvertedIndex
from cbir_dist.model.encoding import Encoding
from cbir_dist.model.model import Model
from cbir_dist.search.correlation import Pyramid
from cbir_dist.search.significance import Verdict

SHORTLIST = 100
"""The nearest in the space searched. These are re-ranked."""
_UNLIKE = 0.5  # A cosine.


class Pictures(Protocol):
    """The pictures that are searched. Threads share it."""

    def count(self) -> int:
        """About how many the whole index has."""

    def nearest(self, space: str, vectors: np.ndarray, k: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each row, the ids and cosines of the min(k, size) nearest pictures, best first."""

    def vectors(self, space: str, ids: Sequence[int]) -> np.ndarray: ...

    def details(self, ids: Sequence[int]) -> list[tuple[bytes, bytes]]:
        """Each picture's stored keypoints and thumbnail."""

    def inverted(self) -> InvertedIndex | None:
        """None while there is none. It may name pictures that have just gone."""

    def live(self, ids: np.ndarray) -> np.ndarray:
        """A mask of the pictures that may be returned."""


@dataclass(frozen=True)
class QueryPicture:
    """A query, with `rgb`, `encoding` or both."""

    rgb: np.ndarray | None = None
    """At the recipe's size."""
    encoding: Encoding | None = None
    identical: int | None = None
    """The indexed picture that has the query's very bytes."""
    side: int = 0
    """The longest side that `load` can give."""
    load: Callable[[int], np.ndarray | None] = lambda side: None
    """Decodes the query with at most this longest side, if it can still be read."""


@dataclass
class Search:
    """One query, and what has been found for it so far."""

    query: QueryPicture
    space: str
    vector: np.ndarray
    nearest: list[int]
    own_keypoints: StoredKeypoints
    """At the size at which pictures are indexed."""
    pixels: Pyramid
    shape: Callable[[], np.ndarray]
    """Gives the query's vector in the `shape` space."""
    wanted: int = 10
    """The number of hits."""
    fusion: np.ndarray | None = None
    """The query's vector in that space, if all pictures are alike in `space`: its cosines tell a scene."""
    keypoints: StoredKeypoints = field(init=False)
    """Of all the sizes tried so far."""
    neighbours: np.ndarray | None = None
    """From the inverted index, a row for each keypoint."""
    votes: dict[int, float] = field(default_factory=dict)
    """Each picture's score in the inverted index, when it was last checked."""
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    verified: set[int] = field(default_factory=set)
    cosines: dict[int, float] = field(default_factory=dict)
    """Of the pictures with a significant match."""
    bonus: Counter[int] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.keypoints = self.own_keypoints

    def is_exact(self, id: int) -> bool:
        return id in self.verified and self.verdicts[id].exact

    def has_exact(self) -> bool:
        return any(map(self.is_exact, self.found()))

    def is_answered(self) -> bool:
        """Whether the query is a copy, a part or a print of a hit, so that its likeness to others is moot."""
        return any(
            self.verdicts[id].correlation.overall >= 0.96 or self.cosines[id] < _UNLIKE
            for id in filter(self.is_exact, self.found())
        )

    def found(self) -> list[int]:
        """The verified pictures, best first. The query's own is left out: it says nothing of others."""
        return sorted(
            self.verified - {self.query.identical}, key=lambda id: (-self.verdicts[id].evidence, id)
        )


@dataclass(frozen=True)
class Candidates:
    """Pictures to check against a query."""

    search: Search
    ids: Sequence[int] = ()
    guesses: dict[int, tuple[float, np.ndarray]] = field(default_factory=dict)
    """For some of them, the inverted index's score and transform."""
    scores: dict[int, float] = field(default_factory=dict)
    """The retriever's own, for any pictures. They are added to the cosines."""


type Retriever = Callable[[Model, Pictures, Search], Iterator[Candidates]]
"""Proposes candidates. Each yield is checked before it goes on, so it can stop when enough is found."""
