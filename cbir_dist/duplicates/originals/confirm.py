"""Compares two original files: are they copies, which is the better, and does it hold all of the other?"""

import numpy as np

from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.originals import ranking
from cbir_dist.duplicates.originals.content import is_photo
from cbir_dist.duplicates.originals.frames import Files, Findings, compare_frames
from cbir_dist.duplicates.pair.alignment import Alignment
from cbir_dist.duplicates.pair.borders import Surround, moved_box, surrounds
from cbir_dist.duplicates.pair.verdict import (
    CopyRelation,
    Verdict,
    geometry_words,
    in_order,
    transforms,
)
from cbir_dist.images.metadata import of_two_exposures


def confirm(files: Files, alignment: Alignment) -> Verdict | None:
    """None if they are different pictures, or do not lie as `alignment` says."""
    # Undoing a change of tones takes long, and is in vain where that change alone shows a second shot.
    retouching = not _is_zoom(alignment, surrounds(alignment), t.ENLARGED**2)
    if (found := compare_frames(files, alignment, retouching=retouching)) is None:
        return None
    around = surrounds(found.alignment)
    words = [found.words[side] | geometry_words(found.alignment, around, side) for side in (0, 1)]
    if _is_second_shot(files, found, around) or _is_turned_icon(files, found, words[0]):
        return None
    by_pixels = ranking.nearer_the_source(files, found)
    for side, file in enumerate(files):
        if ranking.is_sharpened(found, by_pixels):
            words[side].add("retouched")
        if file.format != "RAW" == files[1 - side].format:
            words[side] = (words[side] - {"retouched"}) | {"developed"}
    way = found.alignment
    first, second = (
        CopyRelation(
            in_order(words[side]),
            ranking.objection(files, found, words[0] | words[1], by_pixels, side),
            transforms(way)[side],
            tuple(moved_box(box, onto) for box in found.boxes),
            ranking.facts(files[side]),
            around[1 - side].tile,
        )
        for side, onto in enumerate((way.transform, np.eye(3)))
    )
    lead = ranking.better(files, found, around, words, by_pixels)
    return Verdict((first, second), lead.side, lead.reason, confirmed=True)


def _is_zoom(way: Alignment, around: tuple[Surround, Surround], least: float) -> bool:
    """Whether one shows a part of the other with nothing around it, enlarged by more than `least`."""
    return not way.whole and all(side.kind == "photo" for side in around) and way.enlargement > least


def _is_second_shot(files: Files, found: Findings, around: tuple[Surround, Surround]) -> bool:
    """Whether the camera's record, or a zoom with a change of light, shows what the pixels do not."""
    way = found.alignment
    # A date that was corrected by hand leaves the pixels as they were.
    if of_two_exposures(files[0].metadata, files[1].metadata) and not np.array_equal(*found.busiest):
        return True
    if not _is_zoom(way, around, 0):
        return False
    retouched = "retouched" in found.words[0]
    if retouched and not way.level and not 0.5 < way.area < 2:
        return True  # too small a part to show whether the perspective changed with the tilt and the light
    return way.enlargement > t.ENLARGED and (retouched or (way.same_size and any(found.words)))


def _is_turned_icon(files: Files, found: Findings, words: set[str]) -> bool:
    """An arrow to the left is no copy of an arrow to the right."""
    small = all(file.lossless and max(file.width, file.height) <= t.ICON_SIDE for file in files)
    return small and not words.isdisjoint(("turned", "mirrored")) and not is_photo(found.busiest[0])
