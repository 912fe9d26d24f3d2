"""The search for duplicates, as `Index` calls it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from cbir_dist.catalog.copies import MEDIA, media_pictures
from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.selection import Selection
from cbir_dist.catalog.verdicts import VerdictCache, forget_removed
from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.candidates import PictureTable
from cbir_dist.duplicates.comparer import Comparer
from cbir_dist.duplicates.external import ExternalFile
from cbir_dist.duplicates.grouping import Compare
from cbir_dist.duplicates.media.worker import MediaComparer
from cbir_dist.duplicates.members import SAME_BYTES, beside, holdings
from cbir_dist.duplicates.pair.verdict import Verdict
from cbir_dist.duplicates.tasks import Task
from cbir_dist.duplicates.within import groups_within
from cbir_dist.errors import UsageError
from cbir_dist.progress import Progress
from cbir_dist.queries import Level
from cbir_dist.results import Copy, DuplicateGroup
from cbir_dist.search.snapshot import Snapshot


def find_duplicates(
    snapshot: Snapshot,
    level: Level,
    externals: Iterable[ExternalFile] | None,
    selection: Selection | None,
    timeout: float,
    progress: Progress,
) -> list[DuplicateGroup]:
    """Only the indexed files of a `selection` take part. `timeout` is the seconds that one file may take."""
    if level not in get_args(Level):
        raise UsageError(f"There is no level {level!r}: use photo or scene.")
    if not snapshot.generation.has_keypoints:
        advice = "run `cbir rebuild --recipe default`"
        if level == "scene":
            raise UsageError(f"The scene level needs keypoints, and this index has none: {advice}.")
        progress.note(
            "This index has no keypoints, so it finds identical, resized and saved-again copies. "
            f"To find crops, captions and retouched copies too, {advice}."
        )
    table = PictureTable(snapshot, progress, selection)
    with _comparing(snapshot, timeout, progress) as (comparer, cache):
        others: list[ExternalFile] = []
        if externals is None:
            groups = groups_within(table, comparer, cache, level)
        else:
            from cbir_dist.duplicates.against import groups_against

            groups = groups_against(table, comparer, _photos(externals, others), level)
        if not media_pictures(snapshot.catalog):
            return groups
        from cbir_dist.duplicates.media import groups as media

        both = (
            PictureTable(snapshot, progress, selection, media=True),
            MediaComparer(cache, timeout, progress),
        )
        if externals is not None:
            groups += media.groups_against(*both, others)
            return sorted(groups, key=lambda group: next(c.path for c in group.members if c.id is None))
        groups += media.groups_within(*both)
        return sorted(groups, key=lambda group: (-group.reclaimable_bytes, group.members[0].path))


def _photos(externals: Iterable[ExternalFile], others: list[ExternalFile]) -> Iterator[ExternalFile]:
    """The videos and documents go to `others`."""
    for external in externals:
        if external.format in MEDIA:
            others.append(external)
        else:
            yield external


def compare_copies(
    snapshot: Snapshot, pairs: Sequence[tuple[Copy, Copy]], timeout: float, progress: Progress
) -> list[Copy]:
    """For each (kept, other) of indexed files: how `other` stands to `kept`, and whether it is spare."""
    table = PictureTable(snapshot, progress, media=None)
    media = set(table.numbers(np.intersect1d(table.pictures, media_pictures(snapshot.catalog))).tolist())
    numbers = {copy: table.by_hash.get(bytes.fromhex(copy.hash)) for pair in pairs for copy in pair}
    held = holdings(table, {number for number in numbers.values() if number is not None}, every_name=True)
    seen = {(number, file.file.path): file for number, holding in held.items() for file in holding.files}
    places = {copy: (number, copy.path) for copy, number in numbers.items() if number is not None}
    tasks = {}
    for kept, other in pairs:
        if places.get(kept) in seen and places.get(other) in seen:
            (a, _), (b, _) = places[kept], places[other]
            if tuple(sorted((table.hashes[a], table.hashes[b]))) not in table.dismissed:
                tasks[a, b] = Task(partial(_pair, a, b), {a: held[a].content, b: held[b].content})
    whole = [(a, b) for a, b in tasks if a != b and media & {a, b}]
    for pair in whole:
        del tasks[pair]
    with _comparing(snapshot, timeout, progress) as (comparer, cache):
        verdicts = dict(zip(tasks, comparer.results(list(tasks.values())), strict=True))
        if whole:
            contents = [(held[a].content, held[b].content) for a, b in whole]
            verdicts |= zip(whole, MediaComparer(cache, timeout, progress).verdicts(contents), strict=True)

    def judged(kept: Copy, other: Copy) -> Copy:
        refusal = replace(other, confirmed=False, spare=False, transform=None, differences=())
        if places.get(kept) not in seen or places.get(other) not in seen:
            return replace(refusal, reason="One of the two is not in the index with these bytes.")
        if (verdict := verdicts.get((places[kept][0], places[other][0]))) is None:
            return replace(refusal, reason="The two are not copies of each other.")
        return beside(seen[places[kept]], held[places[other][0]], seen[places[other]], verdict)

    return [judged(*pair) for pair in pairs]


def _pair(a: int, b: int, compare: Compare) -> Verdict | None:
    return SAME_BYTES if a == b else compare(a, b)


@contextmanager
def _comparing(
    snapshot: Snapshot, timeout: float, progress: Progress
) -> Iterator[tuple[Comparer, VerdictCache]]:
    layout, generation = snapshot.catalog.layout, snapshot.generation
    cache = VerdictCache(
        layout, t.VERSION, f"{generation.id} {hashlib.sha256(generation.recipe.encode()).hexdigest()}"
    )
    try:
        with Comparer(snapshot, cache, timeout, progress) as comparer:
            yield comparer, cache
    finally:
        if cache.written:  # perhaps about a picture that was removed in the meantime
            with closing(open_catalog(layout)) as now:
                forget_removed(now)
