"""Groups of copies among videos and documents. Candidates have alike means of their parts' vectors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cbir_dist.catalog.parts import PartTable
from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.against import NEW, external_holding
from cbir_dist.duplicates.candidates import PictureTable
from cbir_dist.duplicates.external import ExternalFile
from cbir_dist.duplicates.grouping import Group
from cbir_dist.duplicates.media.worker import MediaComparer
from cbir_dist.duplicates.members import Holding, duplicate_group, holdings
from cbir_dist.duplicates.neighbours import Nearest, Rows
from cbir_dist.features.arrays import unit
from cbir_dist.results import DuplicateGroup


def groups_within(table: PictureTable, comparer: MediaComparer) -> list[DuplicateGroup]:
    means = _means(table)
    near = _candidates(means, means, np.arange(len(table)))
    pairs = sorted({(min(a, b), max(a, b)) for a, row in enumerate(near) for b in row})
    held = holdings(table, {*np.flatnonzero(table.files > 1).tolist(), *(n for pair in pairs for n in pair)})
    found = _grouped(table, comparer, held, pairs)
    grouped = {number for group in found for number in (group.best, *group.others)}
    found += [Group(number) for number in held.keys() - grouped]
    alone = {first for first, second in table.dismissed if first == second}
    return list(filter(None, (duplicate_group(group, held, alone) for group in found)))


def groups_against(
    table: PictureTable, comparer: MediaComparer, externals: Sequence[ExternalFile]
) -> Iterator[DuplicateGroup]:
    """A group for each external file that has a copy in the index."""
    means = _means(table)
    for external in externals:
        own = table.by_hash.get(external.hash, NEW)
        query = unit(external.encoding.vectors["fusion"] + external.later) if own == NEW else means[own]
        (near,) = _candidates(means, query[None], np.array([own]))
        held = holdings(table, {own, *near} - {NEW})
        held[own] = external_holding(table, external, held.get(own))
        groups = _grouped(table, comparer, held, [(number, own) for number in near])
        group = next((group for group in groups if own in (group.best, *group.others)), Group(own))
        if found := duplicate_group(group, held, frozenset()):
            spare = sum(member.size for member in found.members if member.spare and member.id is None)
            yield replace(found, reclaimable_bytes=spare)


def _means(table: PictureTable) -> np.ndarray:
    snapshot = table.snapshot
    means = np.empty((len(table), snapshot.generation.spaces["fusion"]), np.float32)
    for row, whole in zip(means, table.pictures.tolist(), strict=True):
        parts = list(PartTable(snapshot.catalog).of(snapshot.generation, whole)) or [whole]
        blocks = snapshot.features.blocks("fusion", np.array(parts))
        row[:] = unit(np.sum([rows.sum(axis=0) for _, rows in blocks], axis=0))
    return means


def _candidates(means: np.ndarray, queries: np.ndarray, own: np.ndarray) -> list[list[int]]:
    nearest = Nearest(queries, own, t.MEDIA_NEIGHBOURS)
    nearest.search(Rows(np.arange(len(means)), means.__getitem__))
    rows = zip(queries, nearest.ids.tolist(), strict=True)
    return [[n for n in row if n >= 0 and means[n] @ query >= t.MEDIA_COSINE] for query, row in rows]


def _grouped(
    table: PictureTable, comparer: MediaComparer, held: Mapping[int, Holding], pairs: list[tuple[int, int]]
) -> list[Group]:
    """Copies of copies form a set. The one that loses least is its best, and meets each other."""

    def verdicts(pairs: list[tuple[int, int]]) -> dict:
        pairs = [p for p in pairs if tuple(sorted(held[n].content.hash for n in p)) not in table.dismissed]
        found = comparer.verdicts([(held[a].content, held[b].content) for a, b in pairs])
        return {pair: verdict for pair, verdict in zip(pairs, found, strict=True) if verdict}

    linked, losses = defaultdict[int, set[int]](set), defaultdict[int, int](int)
    for (a, b), verdict in verdicts(pairs).items():
        joined = linked[a] | linked[b] | {a, b}
        linked.update(dict.fromkeys(joined, joined))
        losses[(b, a)[verdict.better]] += 1
    groups, left = [], set(linked)
    for best in sorted(linked, key=lambda n: (losses[n], n == NEW, n)):
        if best in left:
            found = verdicts([(best, n) for n in sorted(linked[best] & left - {best})])
            groups.append(Group(best, {n: verdict for (_, n), verdict in found.items()}))
            left -= {best, *groups[-1].others}
    return groups
