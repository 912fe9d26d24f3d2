"""Finds the indexed copies of files that are outside the index."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched

import numpy as np

from cbir_dist.catalog.copies import IndexedFile
from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.candidates import PictureTable
from cbir_dist.duplicates.comparer import Comparer
from cbir_dist.duplicates.external import ExternalFile
from cbir_dist.duplicates.grouping import Group, group_around
from cbir_dist.duplicates.members import Holding, duplicate_group, holdings
from cbir_dist.duplicates.pair.scenes import same_scene
from cbir_dist.duplicates.pair.screening import link_distance
from cbir_dist.duplicates.picture import StoredPicture
from cbir_dist.duplicates.presence import SeenFile
from cbir_dist.duplicates.tasks import Content, Task
from cbir_dist.queries import Level
from cbir_dist.results import DuplicateGroup

_BATCH = 4_096
NEW = -1  # The number of an external file's picture, if the index does not have its very bytes.


def groups_against(
    table: PictureTable, comparer: Comparer, externals: Iterable[ExternalFile], level: Level
) -> list[DuplicateGroup]:
    """A group for each external file that has a copy in the index, in order of their paths."""
    groups: list[tuple[str, DuplicateGroup]] = []
    for batch in batched(externals, _BATCH, strict=False):
        groups += _groups(table, comparer, batch, level)
    return [group for _, group in sorted(groups, key=lambda found: found[0])]


def _groups(
    table: PictureTable, comparer: Comparer, batch: Sequence[ExternalFile], level: Level
) -> Iterator[tuple[str, DuplicateGroup]]:
    owns = [table.by_hash.get(external.hash, NEW) for external in batch]
    linked, near = _shortlists(table, batch)
    wanted = {number for numbers in (owns, *linked) for number in numbers} - {NEW}
    indexed = holdings(table, wanted)
    helds, tasks = [], []
    for external, own, numbers in zip(batch, owns, linked, strict=True):
        held = {number: indexed[number] for number in numbers}
        held[own] = external_holding(table, external, indexed.get(own))
        contents = {number: holding.content for number, holding in held.items()}
        offline = {number for number, content in contents.items() if content.source is None}
        helds.append(held)
        tasks.append(Task(partial(group_around, own, numbers, offline), contents))
    for external, own, held, group, candidates in zip(
        batch, owns, helds, comparer.results(tasks), near, strict=True
    ):
        if own != group.best and own not in group.others:
            group = Group(own)
        if level == "scene":
            stored, others = _stored(external), sorted(candidates - {own, group.best, *group.others})
            shots = {number: shot for number in others if (shot := same_scene(stored, table.picture(number)))}
            group.others.update({n: replace(shot, better=0) for n, shot in shots.items()})
            held |= holdings(table, shots)
        if found := duplicate_group(group, held, frozenset()):
            spare = sum(member.size for member in found.members if member.spare and member.id is None)
            yield external.path, replace(found, reclaimable_bytes=spare)


def external_holding(table: PictureTable, external: ExternalFile, identical: Holding | None) -> Holding:
    """The external file, after the indexed files with its bytes that are still there."""
    seen = SeenFile(
        IndexedFile(None, external.path, external.size, "", None, external.span), True, external.inode or ""
    )
    files = [seen]
    if identical and (external.hash, external.hash) not in table.dismissed:
        files = sorted([*identical.files, seen], key=lambda file: not file.present)
    content = Content(external.hash, _stored(external), external.data or (external.path, external.span))
    return Holding(content, external.width, external.height, files)


def _shortlists(table: PictureTable, batch: Sequence[ExternalFile]) -> tuple[list[list[int]], list[set[int]]]:
    """For each file the pictures that it is linked to, the closest first, and all its candidates.

    A link adds its own neighbours, among which a better copy may be.
    """
    lengths: list[dict[int, float | None]] = [{} for _ in batch]

    def screen(rows: Iterable[int], found: list[np.ndarray]) -> None:
        for row, candidates in zip(rows, np.hstack(found).tolist(), strict=True):
            own, stored = batch[row].hash, _stored(batch[row])
            for number in set(candidates) - {-1} - lengths[row].keys():
                other = table.hashes[number]
                if other != own and (min(own, other), max(own, other)) not in table.dismissed:
                    lengths[row][number] = link_distance(stored, table.picture(number))

    def linked() -> list[list[int]]:
        return [[n for _, n in sorted((d, n) for n, d in row.items() if d is not None)] for row in lengths]

    vectors = {space: np.stack([file.encoding.vectors[space] for file in batch]) for space in table.spaces}
    partners = table.partners([file.encoding.keypoints for file in batch], t.ALL_KEYPOINTS)
    screen(range(len(batch)), [partners, *_neighbours(table, vectors)])
    closest = {row: numbers[0] for row, numbers in enumerate(linked()) if numbers}
    vectors = {space: table.vectors(space, np.fromiter(closest.values(), np.int64)) for space in table.spaces}
    screen(closest, list(_neighbours(table, vectors)))
    return linked(), [set(row) for row in lengths]


def _neighbours(table: PictureTable, vectors: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
    """Arrays with a row of numbers, or -1, for each query."""
    everything = np.arange(len(table))
    for space, queries in vectors.items():
        nobody = np.full(len(queries), NEW)
        # More than within an index, where each picture is also found by others.
        yield (nearest := table.nearest(space, queries, nobody, everything, 2 * t.NEIGHBOURS).ids)
        if table.inverted is None or len(table) <= t.SMALL_COLLECTION:
            residuals = table.minus_neighbour_mean(space, queries, nearest)
            yield table.nearest(space, residuals, nobody, everything, t.SECOND_SEARCH).ids


def _stored(external: ExternalFile) -> StoredPicture:
    blobs = external.encoding.keypoints, external.encoding.thumbnail, external.encoding.colors
    return StoredPicture(external.width, external.height, external.size, *blobs)
