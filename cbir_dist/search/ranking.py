"""Ranking: take candidates from the retrievers, check them, and put the hits in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched

import numpy as np

from cbir_dist.features.base import WorkingImage
from cbir_dist.features.binary_codes import unpack_keypoints
from cbir_dist.features.registry import TEXT
from cbir_dist.model.encoding import Encoding, unpack_thumbnail
from cbir_dist.model.model import Model
from cbir_dist.queries import Options
from cbir_dist.results import Point
from cbir_dist.search.candidates import SHORTLIST, Candidates, Pictures, QueryPicture, Retriever, Search
from cbir_dist.search.cascade import RETRIEVERS
from cbir_dist.search.correlation import Pyramid
from cbir_dist.search.regions import best_of_each_region_first
from cbir_dist.search.scores import match_bonus, relevance, to_scores
from cbir_dist.search.significance import Verdict, evidence_needed, examine
from cbir_dist.workers.threads import in_threads

_BATCH = 16  # Queries that share their matrix products. Threads take a batch each.

type Source = WorkingImage | Encoding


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
    query_outline: tuple[Point, ...] | None = None
    """The same region in the query."""


def rank(
    model: Model,
    pictures: Pictures,
    queries: Sequence[QueryPicture],
    options: Options,
    retrievers: Sequence[Retriever] = RETRIEVERS,
    depth: int = 0,
) -> list[list[Ranked]]:
    """The best `options.k` hits for each query, or `depth`. A recipe without keypoints runs no retriever."""
    wanted, options = options.k, replace(options, k=max(options.k, depth))

    def rank_batch(batch: Sequence[QueryPicture]) -> list[list[Ranked]]:
        sources = [query.encoding or model.frame(np.asarray(query.rgb)) for query in batch]
        vectors = _vectors(model, sources, options.by)
        found = pictures.nearest(options.by, vectors, max(options.k, SHORTLIST if options.verify else 0))
        if not options.verify:
            plain = [(ids.tolist(), cosines.clip(-1, 1).tolist()) for ids, cosines in found]
            return [list(map(Ranked, ids, cosines, cosines, strict=True)) for ids, cosines in plain]
        return list(map(rank_one, batch, sources, vectors, (ids.tolist() for ids, _ in found), strict=True))

    def rank_one(query: QueryPicture, source: Source, vector: np.ndarray, nearest: list[int]) -> list[Ranked]:
        blob = source.keypoints if isinstance(source, Encoding) else model.keypoints(source)
        shape, pixels = partial(_vectors, model, [source], "shape"), Pyramid(_grey(model, query, source))
        search = Search(query, options.by, vector, nearest, unpack_keypoints(blob), pixels, shape, wanted)
        search.fusion = _vectors(model, [source], "fusion")[0] if options.by == TEXT else None
        for retriever in retrievers if model.recipe.has_keypoints else ():
            for candidates in retriever(model, pictures, search):
                _check(pictures, candidates)
        return _hits(pictures, search, options, model.recipe.has_keypoints)

    batches = batched(queries, min(_BATCH, max(len(queries) // 4, 4)), strict=False)
    return [hits for batch in in_threads(rank_batch, batches) for hits in batch]


def _vectors(model: Model, sources: Sequence[Source], space: str) -> np.ndarray:
    images = [source for source in sources if isinstance(source, WorkingImage)]
    fresh = iter(model.vectors(images, [space])[space] if images else ())
    rows = [next(fresh) if isinstance(s, WorkingImage) else s.vectors[space] for s in sources]
    return np.array(rows, np.float32)


def _grey(model: Model, query: QueryPicture, source: Source) -> np.ndarray:
    if isinstance(source, WorkingImage):
        return source.grey
    return unpack_thumbnail(source.thumbnail) if query.rgb is None else model.frame(query.rgb).grey


def _check(pictures: Pictures, candidates: Candidates) -> None:
    """Examine the candidates that are new or come with a guess, and keep each picture's best verdict."""
    search, guesses = candidates.search, candidates.guesses
    search.bonus.update(candidates.scores)
    ids = [id for id in dict.fromkeys(candidates.ids) if id in guesses or id not in search.verdicts]
    if not ids:
        return
    count, answered = pictures.count(), search.is_answered()
    for id, (blob, thumbnail) in zip(ids, pictures.details(ids), strict=True):
        votes, guess = guesses.get(id, (0.0, None))
        own = search.own_keypoints if guess is None else search.keypoints
        needed = evidence_needed(count, own.points.shape[1])
        verdict = examine(own, search.pixels, unpack_keypoints(blob), thumbnail, needed, votes, guess)
        search.votes[id] = votes
        if guess is not None and answered and not verdict.significant:
            verdict = Verdict()  # Faint votes would make scores depend on how the vocabulary fell.
        if id not in search.verdicts or verdict.evidence > search.verdicts[id].evidence:
            search.verdicts[id] = verdict
    search.verified -= set(ids)
    if significant := [id for id in ids if search.verdicts[id].significant]:
        space, vector = (search.space, search.vector) if search.fusion is None else ("fusion", search.fusion)
        cosines = (pictures.vectors(space, significant) @ vector).tolist()
        search.cosines.update(zip(significant, cosines, strict=True))
        search.verified |= {id for id in significant if search.verdicts[id].verified(search.cosines[id])}


def _hits(pictures: Pictures, search: Search, options: Options, checked: bool) -> list[Ranked]:
    # Pictures past the shortlist come last and stay out of the diffusion, so that k does not change it.
    late_ids = set(search.nearest[SHORTLIST:]) - {id for id, votes in search.votes.items() if votes}
    matched = [id for id, verdict in search.verdicts.items() if verdict.evidence and id not in late_ids]
    ids = list(dict.fromkeys([*search.nearest[:SHORTLIST], *matched, *search.bonus]))
    count = len(ids)
    ids = list(dict.fromkeys(ids + search.nearest[SHORTLIST:]))
    if not ids:
        return []
    vectors = pictures.vectors(options.by, ids).astype(np.float32)
    cosines = (vectors @ search.vector).clip(-1, 1).astype(np.float64)
    verified = np.array([id in search.verified for id in ids])
    bonus = np.array([search.bonus[id] + match_bonus(search.verdicts.get(id)) for id in ids])
    raw = relevance(cosines, bonus, vectors[: min(count, 2 * SHORTLIST)])
    scores = to_scores(raw, verified if checked else None)
    scores = best_of_each_region_first(search, ids, scores)
    late = ~verified & (np.arange(len(ids)) >= count)
    if late.any():
        scores[late] = np.minimum(scores[late], scores[:count].min())

    hits = []
    for i in np.lexsort((-cosines, late, -scores))[: options.k].tolist():
        hit = Ranked(ids[i], float(scores[i]), float(cosines[i]))
        if verified[i]:
            verdict = search.verdicts[ids[i]]
            own, other = (tuple(map(tuple, region.tolist())) for region in verdict.regions)
            hits.append(
                replace(hit, verified=True, inliers=verdict.inliers, outline=other, query_outline=own)
            )
        elif not options.verified_only:
            hits.append(hit)
    return hits
