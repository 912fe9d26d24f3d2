"""The one searcher: from queries to hits. The CLI, `Index` and the query actors all run it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from cbir_dist.catalog.entries import Entries, StoredFile
from cbir_dist.errors import UsageError
from cbir_dist.features.arrays import unit
from cbir_dist.features.registry import TEXT
from cbir_dist.images.geometry import Box
from cbir_dist.inverted.index import Scan
from cbir_dist.items import Place, is_upload
from cbir_dist.model.spaces import FIXED_SPACES
from cbir_dist.queries import MAX_K, Options, Palette, Query, Words
from cbir_dist.results import Answer, Hit, Point
from cbir_dist.search.candidates import SHORTLIST, QueryPicture
from cbir_dist.search.preparing import PreparedQuery, prepare
from cbir_dist.search.ranking import Ranked, rank
from cbir_dist.search.retrieval import VectorRetriever
from cbir_dist.search.snapshot import Snapshot
from cbir_dist.workers.threads import in_threads

# Cosines between pictures spread about four times as widely as those between pictures and words.
_PICTURE_BESIDE_WORDS = 0.25
_WHOLE = ((0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0))


def answer(
    snapshot: Snapshot,
    queries: Sequence[Query],
    options: Options,
    *,
    milvus: bool = True,
    scan: Scan | None = None,
) -> list[Answer]:
    """Answer a batch of queries. The work reported for each query is the batch's mean."""
    selection = snapshot.select(options.where, options.folder) if options.where or options.folder else None
    asked, options = options, replace(options, k=min(options.k + options.exclude_self, MAX_K))
    retriever = VectorRetriever(
        snapshot, selection, exact=options.exact, k=options.k, milvus=milvus, scan=scan
    )
    hits: dict[int, tuple[Hit, ...]] = {}
    for n, query in enumerate(queries):
        if isinstance(query, Palette):
            hits[n] = _by_palette(retriever, query, options)
        elif isinstance(query, Words):
            hits[n] = _by_words(snapshot, retriever, query, options)
    if others := [n for n in range(len(queries)) if n not in hits]:
        hits |= zip(
            others, _by_pictures(snapshot, retriever, [queries[n] for n in others], options), strict=True
        )
    work = retriever.clusters_searched // len(queries), retriever.rows_searched // len(queries)
    return [Answer(_wanted(hits[n], asked), *work) for n in range(len(queries))]


def _wanted(hits: tuple[Hit, ...], options: Options) -> tuple[Hit, ...]:
    least = -np.inf if options.min_score is None else options.min_score
    return tuple(hit for hit in hits if hit.score >= least)[: options.k]


def _by_pictures(
    snapshot: Snapshot, retriever: VectorRetriever, queries: list[Query], options: Options
) -> list[tuple[Hit, ...]]:
    snapshot.generation.check_space(options.by)
    model, entries = snapshot.model, retriever.entries
    prepared = list(
        in_threads(lambda query: prepare(snapshot, retriever, query, model.recipe.side, options), queries)
    )

    def ranked(some: list[PreparedQuery], depth: int) -> list[list[Ranked]]:
        found = rank(model, retriever, [query.picture for query in some], options, depth=depth)
        return [
            _identical_first(hits, query.picture, options) for hits, query in zip(found, some, strict=True)
        ]

    depth = max(options.k, SHORTLIST) if entries.has_parts else options.k

    def finished(query: PreparedQuery, first: list[Ranked]) -> tuple[Hit, ...]:
        best = _best_parts(entries, first, depth, options.k, lambda depth: ranked([query], depth)[0])
        return _hits(entries, best, options, query)

    return list(map(finished, prepared, ranked(prepared, depth), strict=True))


def _by_palette(retriever: VectorRetriever, palette: Palette, options: Options) -> tuple[Hit, ...]:
    if options.region or options.verified_only or options.by != "fusion":
        raise UsageError("A search by colour takes no --region, --verified-only or --by.")
    vectors = FIXED_SPACES["palette"].encode_queries([palette.colors])
    return _by_cosine(retriever.entries, partial(retriever.nearest, "palette", vectors), options)


def _by_words(
    snapshot: Snapshot, retriever: VectorRetriever, words: Words, options: Options
) -> tuple[Hit, ...]:
    snapshot.generation.check_space(TEXT)
    if (
        options.verified_only
        or options.by not in ("fusion", TEXT)
        or (options.region and words.image is None)
    ):
        raise UsageError(
            "A search by words takes no --verified-only or --by, and --region only with a picture."
        )
    model, query = snapshot.model, None
    assert model.text is not None
    vector = model.text.describe_words(words.text)
    if words.image is not None:
        query = prepare(snapshot, retriever, words.image, model.recipe.side, replace(options, verify=False))
        stored, rgb = query.picture.encoding, np.asarray(query.picture.rgb)
        own = stored.vectors[TEXT] if stored else model.vectors([model.frame(rgb)], [TEXT])[TEXT][0]
        vector = unit(vector + _PICTURE_BESIDE_WORDS * own)
    nearest = partial(retriever.nearest, TEXT, vector[None], words=query is None)
    return _by_cosine(retriever.entries, nearest, options, query)


def _by_cosine(
    entries: Entries, nearest: Callable[[int], list], options: Options, query: PreparedQuery | None = None
) -> tuple[Hit, ...]:
    def ranked(depth: int) -> list[Ranked]:
        ((ids, cosines),) = nearest(depth)
        return [Ranked(id, c, c) for id, c in zip(ids.tolist(), np.minimum(cosines, 1).tolist(), strict=True)]

    return _hits(
        entries, _best_parts(entries, ranked(options.k), options.k, options.k, ranked), options, query
    )


def _best_parts(
    entries: Entries, ranked: list[Ranked], depth: int, k: int, deeper: Callable[[int], list[Ranked]]
) -> list[Ranked]:
    """The best part of each file. While one video fills the `depth` hits asked for, more are asked for."""
    while entries.has_parts:
        parts = entries.parts([hit.id for hit in ranked])
        by_file: dict[int, list[Ranked]] = {}
        for hit in ranked:
            by_file.setdefault(parts[hit.id].whole if hit.id in parts else hit.id, []).append(hit)
        if len(by_file) >= k or len(ranked) < depth or depth >= MAX_K:
            return [_nearest_part(hits) for hits in islice(by_file.values(), k)]
        ranked = deeper(depth := min(8 * depth, MAX_K))
    return ranked


def _nearest_part(hits: list[Ranked]) -> Ranked:
    """All frames of a shot verify about equally well. The one framed like the query is nearest in time."""
    verified = [hit for hit in hits if hit.verified] or hits[:1]
    return replace(max(verified, key=lambda hit: 2 * hit.score + hit.similarity), score=hits[0].score)


def _identical_first(ranked: list[Ranked], query: QueryPicture, options: Options) -> list[Ranked]:
    """Put the picture with the query's very bytes first, even if it is too plain for keypoints."""
    if query.identical is None:
        return ranked
    own = next((hit for hit in ranked if hit.id == query.identical), Ranked(query.identical, 1.0, 1.0))
    whole = _WHOLE if options.verify else None
    own = replace(own, score=1.0, verified=options.verify, outline=whole, query_outline=whole)
    return [own, *(hit for hit in ranked if hit.id != query.identical)]


def _hits(
    entries: Entries, ranked: list[Ranked], options: Options, query: PreparedQuery | None = None
) -> tuple[Hit, ...]:
    """A hit for each item of each picture. The query's own file comes before its copies."""
    identical, path = (query.picture.identical, query.path) if query else (None, None)
    files = entries.by_picture([hit.id for hit in ranked])
    found: list[tuple[StoredFile, Ranked]] = []
    for hit in ranked:
        copies = sorted(files.get(hit.id, ()), key=lambda file: file.entry.path != path)
        if options.exclude_self:
            copies = [file for file in copies if not _is_self(file, path, identical)]
        found += [(file, hit) for file in copies[: options.k - len(found)]]
    labels = entries.labels(file.entry.id for file, _ in found)
    hits = (
        replace(_hit(file, hit, query), key=key or file.entry.path, meta=meta)
        for file, hit in found
        for _, key, meta in labels[file.entry.id]
    )
    return tuple(islice(hits, options.k))


def _is_self(file: StoredFile, path: str | None, identical: int | None) -> bool:
    """Whether this is the query. Its bytes tell, where the query or the item is no file."""
    if path is None or (is_upload(file.entry.path) and not is_upload(path)):
        return file.picture == identical
    return file.entry.path == path


def _hit(file: StoredFile, ranked: Ranked, query: PreparedQuery | None) -> Hit:
    entry, place = file.entry, file.place or Place()
    return Hit(
        entry.path,
        round(ranked.score, 5),
        entry.id,
        entry.width,
        entry.height,
        round(ranked.similarity, 5),
        identical=query is not None and ranked.id == query.picture.identical,
        verified=ranked.verified,
        inliers=ranked.inliers,
        outline=_in_pixels(ranked.outline, place.box or (0, 0, entry.width, entry.height)),
        colors=entry.colors,
        query_outline=_in_pixels(ranked.query_outline, query.box) if query else None,
        hash=entry.hash,
        time=place.time,
        page=place.page,
    )


def _in_pixels(outline: tuple[Point, ...] | None, box: Box) -> tuple[Point, ...] | None:
    left, top, right, bottom = box
    return outline and tuple(
        (round(left + x * (right - left), 1), round(top + y * (bottom - top), 1)) for x, y in outline
    )
