"""Scoring a recipe as a user meets it: through a real index, made for the purpose, and its search."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from cbir_dist.evaluate.datasets import Dataset
from cbir_dist.evaluate.measures import PROTOCOLS, score_paths
from cbir_dist.evaluate.report import Row
from cbir_dist.progress import Progress
from cbir_dist.queries import Options, Query
from cbir_dist.results import Answer, SyncReport
from cbir_dist.settings import Settings

_BATCH = 64


class Searchable(Protocol):
    """What is needed of `Index`, which lies a layer above this one."""

    progress: Progress

    def sync(self, *sources: str, recipe: str) -> SyncReport: ...

    def answer(self, queries: Sequence[Query], options: Options) -> list[Answer]: ...


OpenIndex = Callable[..., AbstractContextManager[Searchable]]
"""Called with `settings=`, as `Index` can be."""


def usual_hits(dataset: Dataset) -> int:
    """No more than the measure needs: a search for more hits prunes fewer clusters, and would flatter."""
    needed = PROTOCOLS[dataset.name].hits
    return max(needed, Options().k) if needed else max(100, _deep(dataset))


def score_recipe(
    dataset: Dataset,
    recipe: str,
    options: Options,
    settings: Settings,
    open_index: OpenIndex,
    *,
    long_curve: bool = False,
) -> Row:
    """Index the set in a temporary folder, and search with each query's file.

    With `long_curve`, the curve comes from a second, deeper search, so that a plot never changes a score.
    """
    with TemporaryDirectory(prefix="cbir-evaluate-") as folder:
        # The user's Milvus server and Ray cluster belong to their real index.
        own = {"index": Path(folder, "index"), "milvus_uri": None, "ray_address": None}
        with open_index(settings=settings.model_copy(update=own)) as index:
            if failed := index.sync(*_sources(dataset.paths, Path(folder, "set.txt")), recipe=recipe).failed:
                index.progress.note(f"{failed:,} of the pictures could not be indexed, and count as misses.")
            rows: list[int] = []
            scores = score_paths(dataset, _search(index, dataset, options, rows))
            if long_curve and _deep(dataset) > options.k:
                deeper = _search(index, dataset, replace(options, k=_deep(dataset)), [])
                scores = replace(scores, curve=score_paths(dataset, deeper).curve)
    return Row(recipe, None, scores, sum(rows) / len(rows) / len(dataset.paths))


def _deep(dataset: Dataset) -> int:
    """Enough hits to hold most right answers."""
    return min(2 * dataset.largest_label, 1000)


def _sources(paths: Sequence[str], listing: Path) -> list[str]:
    """One list, since the set may be only a part of its folder. A name with a line break goes by itself."""
    apart = {path for path in paths if "\n" in path or "\r" in path}
    listing.write_bytes(b"".join(os.fsencode(f'"{path}"\n') for path in paths if path not in apart))
    return [*sorted(apart), *([str(listing)] if len(apart) < len(paths) else [])]


def _search(index: Searchable, dataset: Dataset, options: Options, rows: list[int]) -> Iterator[list[str]]:
    index.progress.start("Searching", len(dataset.queries))
    for start in range(0, len(dataset.queries), _BATCH):
        batch = [dataset.paths[query] for query in dataset.queries[start : start + _BATCH]]
        for answer in index.answer(batch, options):
            rows.append(answer.rows_searched)
            yield [hit.path for hit in answer.hits]
        index.progress.advance(len(batch))
