"""The inverted index as a search uses it: a vocabulary and some segments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from cbir_dist.features.binary_codes import StoredKeypoints
from cbir_dist.inverted.files import Manifest
from cbir_dist.inverted.posting import NO_NEIGHBOUR
from cbir_dist.inverted.segment import Segment
from cbir_dist.inverted.vocabulary import Probes, Vocabulary, as_rows
from cbir_dist.inverted.voting import Votes, vote

NEIGHBOURS = 20
"""The postings kept for each keypoint of a query."""
NPROBE = 8
"""The words read for each keypoint, unless a search asks for more."""
_FAINTEST_VOTE = 0.15

type Scan = Callable[[Sequence[Segment], Probes], np.ndarray]


def scan(segments: Sequence[Segment], probes: Probes) -> np.ndarray:
    """(n, NEIGHBOURS): each code's nearest postings. How they are split into segments makes no difference."""
    neighbours = np.full((len(probes.words), NEIGHBOURS), NO_NEIGHBOUR)
    for segment in segments:
        segment.search(probes, neighbours)
    return neighbours


@dataclass(frozen=True)
class InvertedIndex:
    """It never changes, so threads can share it."""

    vocabulary: Vocabulary
    segments: tuple[Segment, ...]
    scan: Scan = scan
    """`ShardActors.scan` spreads the work over a Ray cluster."""

    @classmethod
    def open(cls, folder: Path, manifest: Manifest) -> Self:
        """Map a manifest's files. Raises OSError, or ValueError if one has the wrong size."""
        segments = tuple(Segment.open(folder / file.name) for file in manifest.segments)
        index = cls(Vocabulary.open(folder / manifest.vocabulary.name), segments)
        return index.marked(np.array(manifest.gone, np.int64), allowed=False)

    def __len__(self) -> int:
        return sum(len(segment.pictures) for segment in self.segments)

    def pictures(self) -> np.ndarray:
        """The pictures that a search may return, in order of id."""
        parts = (segment.pictures[segment.mask()] for segment in self.segments)
        return np.sort(np.concatenate([np.empty(0, np.int64), *parts]))

    def holds(self, pictures: np.ndarray) -> np.ndarray:
        """Which of these pictures have postings here, whether allowed or not."""
        found = (s.pictures[np.isin(s.pictures, pictures)] for s in self.segments)
        return np.isin(pictures, np.concatenate([pictures[:0], *found]))

    def marked(self, pictures: np.ndarray, *, allowed: bool) -> Self:
        """The same index, with these pictures allowed or barred."""
        if not len(pictures):
            return self
        segments = (
            s.masked(np.where(np.isin(s.pictures, pictures), allowed, s.mask())) for s in self.segments
        )
        return replace(self, segments=tuple(segments))

    def only(self, pictures: np.ndarray) -> Self:
        """The same index, searching these pictures alone. The others take no place among the neighbours."""
        segments = (s.masked(s.mask() & np.isin(s.pictures, pictures)) for s in self.segments)
        return replace(self, segments=tuple(segment for segment in segments if segment.mask().any()))

    def neighbours(self, keypoints: StoredKeypoints, nprobe: int = NPROBE) -> np.ndarray:
        """The nearest postings of each keypoint, for `vote`."""
        probes = self.vocabulary.probe(as_rows(keypoints.codes), nprobe, beam=nprobe // 3 + 2)
        return self.scan(self.segments, probes)

    def partners(
        self, keypoints: StoredKeypoints, count: int, least: float = 0, nprobe: int = NPROBE
    ) -> Votes:
        """The pictures that share most with these keypoints. A stored picture is its own first partner."""
        return vote(keypoints.points, self.neighbours(keypoints, nprobe), count, _FAINTEST_VOTE, least)
