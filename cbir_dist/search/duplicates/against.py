"""Which of some files, that are not in the index, does it already have?"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

import numpy as np

from cbir_dist.queries import Level
from cbir_dist.results import Copy, DuplicateGroup
from cbir_dist.search.duplicates.collection import NEIGHBOURS, SECOND_LOOK, Collection
from cbir_dist.search.duplicates.compare import same_photo
from cbir_dist.search.duplicates.grouping import Compare, Star, grow
from cbir_dist.search.duplicates.members import copies, distinct_files
from cbir_dist.search.duplicates.scenes import same_scene
from cbir_dist.search.duplicates.specimens import Specimen
from cbir_dist.storage.visitors import Visitor

_BATCH = 4_096
_CANDIDATES = 2 * NEIGHBOURS  # More than within an index, where each picture is also found by others.
_NEW = -1  # The number of a visitor's picture, if the index does not have its very bytes.


def groups_against(collection: Collection, visitors: Iterable[Visitor], level: Level) -> list[DuplicateGroup]:
    """A group for each visitor that has a copy in the index, in order of the visitors' paths."""
    groups: list[tuple[str, DuplicateGroup]] = []
    rest = iter(visitors)
    while batch := list(islice(rest, _BATCH)):
        for visitor, candidates in zip(batch, _candidates(collection, batch), strict=True):
            if group := _group(collection, visitor, candidates, level):
                groups.append((visitor.path, group))
    return [group for _, group in sorted(groups, key=lambda found: found[0])]


def _candidates(collection: Collection, batch: list[Visitor]) -> Iterator[list[int]]:
    everything, nobody, found = np.arange(len(collection)), np.full(len(batch), _NEW), []
    for space in collection.spaces:
        queries = np.stack([visitor.encoding.vectors[space] for visitor in batch])
        nearest = collection.nearest(space, queries, nobody, everything, _CANDIDATES)
        queries = collection.peculiar(space, queries, nearest)
        found += [nearest, collection.nearest(space, queries, nobody, everything, SECOND_LOOK)]
    for numbers in np.hstack(found):
        yield np.unique(numbers[numbers >= 0]).tolist()


def _group(
    collection: Collection, visitor: Visitor, candidates: list[int], level: Level
) -> DuplicateGroup | None:
    encoding, sizes = visitor.encoding, (visitor.width, visitor.height, visitor.size)
    specimen = Specimen(*sizes, encoding.keypoints, encoding.thumbnail, encoding.colors)
    own = _NEW if visitor.twin is None else int(collection.numbers(np.array(visitor.twin)))

    def picture(number: int) -> Specimen:
        return specimen if number == own else collection.specimen(number)

    star = _copies_of(own, candidates, cache(lambda a, b: same_photo(picture(a), picture(b))))
    if level == "scene":
        for number in sorted(set(candidates) - {star.best, *star.others}):
            if likeness := same_scene(specimen, picture(number)):
                star.others[number] = likeness
    files = distinct_files(collection, [number for number in (star.best, *star.others) if number != _NEW])
    files[own] = [*files.get(own, ()), Copy(visitor.path, None, *sizes, ())]
    members = copies(star, files)
    # The visitor can go only if the index has a copy that is as good.
    return DuplicateGroup(members, 0 if members[0].id is None else visitor.size) if len(members) > 1 else None


def _copies_of(own: int, candidates: list[int], compare: Compare) -> Star:
    matches = {node: like for node in candidates if node != own and (like := compare(own, node))}
    star = grow(own, matches, compare)
    if own == star.best or own in star.others:
        return star
    # The best of its copies does not lead back to the visitor, so a lesser one must lead.
    best = next(node for node, likeness in matches.items() if likeness.better)
    return Star(best, {own: compare(best, own) or matches[best]})
