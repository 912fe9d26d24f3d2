"""The retrievers, cheapest first. Each looks at what the earlier ones found, and does only what is left."""

from collections.abc import Iterator
from itertools import batched

import cv2
import numpy as np

from cbir_dist.features.binary_codes import StoredKeypoints, unpack_keypoints
from cbir_dist.inverted.index import NPROBE
from cbir_dist.inverted.voting import vote
from cbir_dist.model.model import Model
from cbir_dist.search.candidates import SHORTLIST, Candidates, Pictures, Retriever, Search
from cbir_dist.search.correlation import Pyramid
from cbir_dist.search.expansion import expand
from cbir_dist.search.nbnn import likeness
from cbir_dist.search.query_sizes import joined, shrunk, shrunk_keypoints, tiled_keypoints
from cbir_dist.search.regions import GRID, Crowding, cells_of, enough

_STEP = 4  # Candidates checked at a time.
_CHECKED = 30  # Of the shortlist, in search of other views.
_BY_SHAPE = 20
_VOTED = 400  # The most pictures taken from one vote.
_FAINT_VOTE = 0.45  # Unrelated pictures reach this with nearly every query.
_PATIENCE = 8  # Pictures that are checked although their votes are faint.
_MOST_UNVERIFIED = 40  # Significant matches that do not verify, such as a template's, can be countless.
_WIDE_NPROBE, _NARROW_NPROBE = 20, 4

_LARGE, _MIDDLE, _HUGE, _TINY = 1000, 560, 2000, 48  # Longest sides, in pixels.
_LARGER = 1.3  # A size that is not this much larger than the last shows nothing new.
_SMALL_PART = 1 / 6  # Of the query's side. At `_LARGE`, parts smaller than this begin to be missed.
_UNEXPLAINED = 0.04  # Of the query's detailed area: less is not worth a larger size.


def nearest_vectors(model: Model, pictures: Pictures, search: Search) -> Iterator[Candidates]:
    """The first of the shortlist, and more while they verify, until there are enough."""
    for ids in batched(search.nearest, _STEP, strict=False):
        yield Candidates(search, ids)
        if search.verified.isdisjoint(ids[1:]) or len(search.verified) >= enough(search):
            break
    if pictures.inverted() is None:
        yield Candidates(search, pictures.nearest("shape", search.shape(), _BY_SHAPE)[0][0].tolist())


def shared_keypoints(model: Model, pictures: Pictures, search: Search) -> Iterator[Candidates]:
    """The pictures that the query's keypoints vote for. Even a copy may be a part of another picture."""
    yield from _voted(pictures, search, None, _WIDE_NPROBE if _unexplained(search).any() else _NARROW_NPROBE)


def other_sizes(model: Model, pictures: Pictures, search: Search) -> Iterator[Candidates]:
    """Keypoints of the query at other sizes, in those parts of it that no hit explains."""
    query = search.query
    if query.rgb is None or not (cells := _unexplained(search)).any():
        return
    larger = query.load(_LARGE) if query.side > max(query.rgb.shape) else None
    rgb = query.rgb if larger is None else larger
    search.pixels = Pyramid(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    if max(rgb.shape) > _LARGER * max(query.rgb.shape) or not search.has_exact():
        yield from _voted(pictures, search, tiled_keypoints(model, rgb, cells), NPROBE)
    if not search.found() and max(rgb.shape) > _LARGER * _MIDDLE:
        yield from _voted(pictures, search, tiled_keypoints(model, shrunk(rgb, _MIDDLE), cells), NPROBE)
    if not search.found():
        yield from _voted(pictures, search, shrunk_keypoints(model, query.rgb, _TINY), _WIDE_NPROBE)
    elif query.side > _LARGER * _LARGE and _has_small_parts(search) and (cells := _unexplained(search)).any():
        huge = query.load(_HUGE)
        if huge is not None:
            yield from _voted(pictures, search, tiled_keypoints(model, huge, cells), NPROBE)


def other_views(model: Model, pictures: Pictures, search: Search) -> Iterator[Candidates]:
    """Rank the shortlist by its keypoints' likeness, and check the best. An answered query skips it."""
    if search.is_answered() or not search.nearest:
        return
    voted = (id for id, votes in search.votes.items() if votes)
    ids = list(dict.fromkeys([*search.nearest[:SHORTLIST], *voted]))
    gains = likeness(search.own_keypoints, [unpack_keypoints(blob) for blob, _ in pictures.details(ids)])
    order = np.argsort(-gains / 2 - pictures.vectors(search.space, ids) @ search.vector, kind="stable")
    best = [ids[n] for n in order[:_CHECKED]]
    yield Candidates(search, best, scores=dict(zip(ids, gains.clip(0).tolist(), strict=True)))


RETRIEVERS: tuple[Retriever, ...] = (nearest_vectors, shared_keypoints, other_sizes, other_views, expand)


def _voted(
    pictures: Pictures, search: Search, more: StoredKeypoints | None, nprobe: int
) -> Iterator[Candidates]:
    """Add keypoints to the query's, let all of them vote, and check the best for as long as they match."""
    if more is not None:
        search.keypoints = joined([search.keypoints, more], search.keypoints.extent)
    if (index := pictures.inverted()) is None:
        return
    rows = index.neighbours(search.keypoints if more is None else more, nprobe)
    search.neighbours = rows if search.neighbours is None else np.vstack([search.neighbours, rows])
    votes = vote(search.keypoints.points, search.neighbours, _VOTED, _FAINT_VOTE)
    ranked = [
        (id, (score, votes.transforms[n]))
        for n in np.flatnonzero(pictures.live(votes.pictures))
        if not search.is_exact(id := int(votes.pictures[n]))
        and (score := float(votes.scores[n])) > 1.2 * search.votes.get(id, 0)
    ]
    unverified, crowding = 0, Crowding(search)
    for step in map(dict, batched(filter(crowding.admits, ranked), _STEP, strict=False)):
        # Once something is found, only votes well beyond chance are worth a check.
        least = 3 * _FAINT_VOTE if search.found() else 0
        guesses = {id: guess for id, guess in step.items() if guess[0] >= least}
        yield Candidates(search, list(guesses), guesses)
        unverified += len(step.keys() - search.verified)
        matched = any(search.verdicts[id].significant for id in guesses)
        promising = min(score for score, _ in step.values()) >= 4 * _FAINT_VOTE
        if not (matched or promising or unverified < _PATIENCE) or unverified >= _MOST_UNVERIFIED:
            return


def _unexplained(search: Search) -> np.ndarray:
    """A grid over the query: the cells that have detail and lie in no picture found. All false if few do."""
    covered = np.zeros((GRID, GRID), np.uint8)
    for id in filter(search.is_exact, search.found()):
        covered |= cells_of(search.verdicts[id].regions[0])
        if covered.all():
            return np.zeros_like(covered, bool)
    detailed = search.pixels.detail(GRID)
    cells = detailed & (cv2.dilate(covered, np.ones((3, 3), np.uint8)) == 0)
    return cells & (cells.sum() > _UNEXPLAINED * detailed.sum())


def _has_small_parts(search: Search) -> bool:
    """Whether a whole picture was found in a small part of the query, as on a contact sheet."""
    verdicts = (search.verdicts[id] for id in search.found() if search.is_exact(id))
    regions = (verdict.regions[0] for verdict in verdicts if verdict.correlation.agreeing >= 0.65)
    return any((np.ptp(region, axis=0) * search.keypoints.extent).max() < _SMALL_PART for region in regions)
