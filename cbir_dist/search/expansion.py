"""Query expansion (Chum and others, 2007): views of a scene lead to those that the query cannot match."""

from collections.abc import Iterator

import cv2
import numpy as np

from cbir_dist.features.arrays import unit
from cbir_dist.features.binary_codes import StoredKeypoints, unpack_keypoints
from cbir_dist.model.model import Model
from cbir_dist.search.candidates import Candidates, Pictures, Search
from cbir_dist.search.query_sizes import subset
from cbir_dist.search.significance import Verdict, evidence_needed, examine

_SEEDS = 3
_LINK = 0.5
_MARGIN = 0.3
_CHECKED = 8
_VOTED, _STRONG_VOTE = 100, 0.8
_NEAREST = 50
_SAME_SCENE = 0.15  # The least cosine at which a hit's vector describes the query's subject.


def expand(model: Model, pictures: Pictures, search: Search) -> Iterator[Candidates]:
    """Search with the best hits that are other views: by their vectors, and by their keypoints."""
    ranked = sorted(search.verdicts.items(), key=lambda item: -item[1].evidence)
    views = [
        id
        for id, verdict in ranked
        if id in search.verified and id != search.query.identical and not _is_copy(search, id)
    ]
    if not views:
        return
    yield _by_vectors(pictures, search, views[:10])
    if (index := pictures.inverted()) is None:
        return
    links: dict[int, float] = {}
    seeds = views[:_SEEDS]
    for seed, (blob, _) in zip(seeds, pictures.details(seeds), strict=True):
        keypoints = _seen_by_query(unpack_keypoints(blob), search.verdicts[seed])
        votes = index.partners(keypoints, _VOTED, _STRONG_VOTE)
        strong = np.flatnonzero(pictures.live(votes.pictures))
        rows = [row for row in strong.tolist() if votes.pictures[row] not in search.verified]
        ids, needed = (
            votes.pictures[rows].tolist(),
            evidence_needed(pictures.count(), keypoints.points.shape[1]),
        )
        strengths = dict(zip(ids, votes.scores[rows].tolist(), strict=True))
        for id, row, (other, _) in zip(ids, rows, pictures.details(ids[:_CHECKED]), strict=False):
            verdict = examine(
                keypoints, None, unpack_keypoints(other), b"", needed, strengths[id], votes.transforms[row]
            )
            strengths[id] = max(verdict.evidence - 2, 0)
        for id, strength in strengths.items():  # A chain is as strong as its weaker link.
            links[id] = links.get(id, 0) + min(strength, search.verdicts[seed].evidence) / needed
    scores = {id: _LINK * strength / (1 + strength) for id, strength in links.items()}
    yield Candidates(search, sorted(scores, key=lambda id: -scores[id])[:_CHECKED], scores=scores)


def _is_copy(search: Search, id: int) -> bool:
    """Such a hit shows nothing that the query does not."""
    return search.is_exact(id) and search.is_answered()


def _by_vectors(pictures: Pictures, search: Search, views: list[int]) -> Candidates:
    """The nearest to the mean of the query and its views. Each scores what it gains in cosine."""
    vectors = pictures.vectors(search.space, views)
    vectors = vectors[vectors @ search.vector >= _SAME_SCENE]
    if not len(vectors):
        return Candidates(search)
    expanded = unit(search.vector + vectors.sum(0) / len(vectors) ** 0.5)
    ((ids, cosines),) = pictures.nearest(search.space, expanded[None], _NEAREST)
    gains = np.maximum(cosines - pictures.vectors(search.space, ids.tolist()) @ search.vector, 0)
    return Candidates(
        search, ids[:_CHECKED].tolist(), scores=dict(zip(ids.tolist(), gains.tolist(), strict=True))
    )


def _seen_by_query(keypoints: StoredKeypoints, verdict: Verdict) -> StoredKeypoints:
    """A hit's keypoints in and around what the query shows. The rest of it may be about anything."""
    places = keypoints.points[:2].T / keypoints.extent
    back = cv2.perspectiveTransform(places[None], np.linalg.pinv(verdict.transform))[0]
    return subset(keypoints, (np.abs(back - 0.5) < 0.5 + _MARGIN).all(1))
