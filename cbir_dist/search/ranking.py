"""The search policy: shortlists, the geometric check, and the order of the hits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cbir_dist.features.codes import unpack_keypoints
from cbir_dist.features.encoding import Encoding
from cbir_dist.features.model import Model
from cbir_dist.queries import Options
from cbir_dist.results import Point
from cbir_dist.search.geometry import match


class Shelf(Protocol):
    """The pictures that are searched."""

    def nearest(self, space: str, vectors: np.ndarray, k: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each row, the ids and cosines of the min(k, size) nearest pictures, best first."""

    def vectors(self, space: str, ids: Sequence[int]) -> np.ndarray: ...

    def keypoints(self, ids: Sequence[int]) -> list[bytes]: ...


@dataclass(frozen=True)
class Ranked:
    """A hit. docs/search.md says what the scores mean."""

    id: int
    score: float
    similarity: float
    verified: bool = False
    inliers: int = 0
    outline: tuple[Point, ...] | None = None
    """The matching region of a verified hit, as fractions of its width and height."""


def rank(
    model: Model, shelf: Shelf, queries: Sequence[np.ndarray | Encoding], options: Options
) -> list[list[Ranked]]:
    """The best `options.k` hits for each RGB working image or stored encoding."""
    if not len(queries):
        return []
    encodings = [q if isinstance(q, Encoding) else model.encode([q])[0] for q in queries]
    vectors = np.stack([e.vectors[options.by] for e in encodings]).astype(np.float32)
    if not (options.verify and model.recipe.has_keypoints):
        found = [] if options.verified_only else shelf.nearest(options.by, vectors, options.k)
        return [
            [Ranked(int(i), min(float(c), 1), min(float(c), 1)) for i, c in zip(*f, strict=True)]
            for f in found
        ] or [[] for _ in queries]
    near = shelf.nearest(options.by, vectors, max(options.k, 30))
    alike = shelf.nearest("shape", np.stack([e.vectors["shape"] for e in encodings]).astype(np.float32), 20)
    answers = []
    for encoding, vector, (ids, _), (more, _) in zip(encodings, vectors, near, alike, strict=True):
        wanted = list(dict.fromkeys([*ids.tolist(), *more.tolist()]))
        hits, own = [], unpack_keypoints(encoding.keypoints)
        cosines = np.minimum(shelf.vectors(options.by, wanted) @ vector, 1).tolist() if wanted else []
        for id, cosine, blob in zip(wanted, cosines, shelf.keypoints(wanted), strict=True):
            m = match(own, blob)
            if m.verified:
                hits.append(
                    Ranked(
                        id, 0.5 + 0.5 * m.evidence / (m.evidence + 30), cosine, True, m.inliers, m.outline()
                    )
                )
            elif not options.verified_only:
                hits.append(Ranked(id, 0.25 + cosine / 4, cosine))
        answers.append(sorted(hits, key=lambda hit: -hit.score)[: options.k])
    return answers
