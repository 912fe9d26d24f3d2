"""Compares two files frame by frame, and records how they differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.originals.content import has_palette, palette
from cbir_dist.duplicates.originals.differences import Differences, differences, exact_differences
from cbir_dist.duplicates.originals.marks import boxes_of, find_marks
from cbir_dist.duplicates.originals.opaque import in_palette, opaque_pairs
from cbir_dist.duplicates.originals.overlay import Overlay, overlay
from cbir_dist.duplicates.originals.sharpness import equally_sharp
from cbir_dist.duplicates.originals.tones import matched_tones
from cbir_dist.duplicates.pair.alignment import Alignment
from cbir_dist.duplicates.pair.borders import Box, moved_box
from cbir_dist.duplicates.pair.verdict import MARKS
from cbir_dist.images.frames import Original

_MOST_PIXELS = 500_000_000  # of all the frames of a file
type Files = tuple[Original, Original]


@dataclass
class Findings:
    """What the frames have shown so far. Sets hold sides: 0 for the first file, and 1 for the second."""

    alignment: Alignment
    busiest: tuple[np.ndarray, np.ndarray] = np.zeros(0), np.zeros(0)
    """The opaque pair of frames by which quality is judged."""
    words: tuple[set[str], set[str]] = field(default_factory=lambda: (set(), set()))
    boxes: list[Box] = field(default_factory=list)
    """In fractions of the first."""
    poorer_tones: set[int] = field(default_factory=set)
    transparent: set[int] = field(default_factory=set)
    gains: Sequence[float] = 1, 1
    """By how much each has amplified the finest detail of the other."""
    other_timing: bool = False
    unseen_frames: bool = False


def compare_frames(files: Files, alignment: Alignment, *, retouching: bool = True) -> Findings | None:
    """None if any frame shows something else, or they do not lie as `alignment` says.

    Without `retouching`, other tones count as something else.
    """
    a, b = files
    if a.count != b.count:
        return None
    most = max(1, _MOST_PIXELS // max(a.width * a.height, b.width * b.height))
    found = Findings(alignment, unseen_frames=a.count > most)
    for first, second in islice(zip(a.frames(), b.frames(), strict=True), most):
        found.other_timing |= a.count > 1 and abs(first.milliseconds - second.milliseconds) >= 10
        if first.transparent != second.transparent:
            found.transparent.add(int(second.transparent))
        for pair in opaque_pairs((first, second), (a.profile, b.profile), found.alignment):
            if not _frames_match(pair, files, found, retouching):
                return None
    return None if all(MARKS & words for words in found.words) else found


def _frames_match(pair: list[np.ndarray], files: Files, found: Findings, retouching: bool) -> bool:
    """Whether two opaque frames show the same. Adds to `found` how they differ."""
    if not found.busiest[0].size or pair[0][::8, ::8].std() > found.busiest[0][::8, ::8].std():
        found.busiest = pair[0], pair[1]
    laid = overlay(pair[0], pair[1], found.alignment.transform, found.alignment.whole)
    way = replace(found.alignment, transform=laid.transform, whole=laid.shared is None)
    if laid.shared is not None and (
        np.count_nonzero(laid.shared) < t.FEWEST_PIXELS or (found.alignment.whole and not _is_trimmed(way))
    ):
        return False
    found.alignment = way
    if not laid.resampled and np.array_equal(*laid.pixels):
        return True
    step = max(_step(files[0], 1 / way.zoom), _step(files[1], way.zoom))
    if (toned := matched_tones(laid, step, may_differ=retouching)) is None:
        return False
    left = None if toned.edited else _exact(laid, files, found)
    if left is None:
        sharp = equally_sharp(*toned.pixels, laid.shared)
        found.gains = np.maximum(found.gains, np.subtract(sharp.gains, t.GAIN_PER_STEP * step)).tolist()
        palettes = [file.lossless and has_palette(x) for file, x in zip(files, pair, strict=True)]
        a, b = sharp.pixels
        if palettes[0] != palettes[1] and not (laid.resampled or toned.edited):
            a, b = (a, in_palette(b, pair[0])) if palettes[0] else (in_palette(a, pair[1]), b)
        slack = _slack(files, laid, found, retouched=toned.retouched, palette=any(palettes))
        left = differences(a, b, laid.shared, slack, step)
    if toned.edited and left.detailed.mean() < t.LEAST_DETAILED:
        return False  # Any plain colour is an edit of any other.
    if toned.grey is not None:
        found.words[toned.grey].add("grey")
    if toned.retouched:
        for words in found.words:
            words.add("retouched")
        found.poorer_tones.update(() if toned.poorer is None else [toned.poorer])
    if not left.changed.any():
        return True
    if not (marks := find_marks(*toned.pixels, left, way.whole)):
        return False
    found.words[marks.on].add("watermarked" if marks.translucent else "captioned")
    onto = way.inverse if laid.grid else np.eye(3)
    found.boxes = found.boxes or [moved_box(box, onto) for box in boxes_of(left)]
    return True


def _exact(laid: Overlay, files: Files, found: Findings) -> Differences | None:
    """The differences of frames to which nothing can have added noise, or else None."""
    a, b = files
    if laid.resampled or found.transparent or a.profile != b.profile or not (a.lossless and b.lossless):
        return None
    first, second = (palette(x) is None for x in laid.pixels)
    return exact_differences(*laid.pixels) if first == second else None


def _is_trimmed(way: Alignment) -> bool:
    """Whether frames that nearly coincide differ by a trimmed edge, and not by a camera that moved."""
    return way.level and not way.same_size and way.overhang <= t.WHOLE_PIXELS * way.rounding / 2


def _slack(files: Files, laid: Overlay, found: Findings, *, retouched: bool, palette: bool) -> t.Slack:
    raw = any(file.format == "RAW" for file in files)
    # A rim is resampled differently before and after it has been flattened.
    warped = laid.shared is not None or (laid.resampled and bool(found.transparent))
    applies = (
        (t.WARPED if warped else t.RESAMPLED, laid.resampled),
        (t.DEVELOPED if raw else t.PALETTE, raw or palette),
        (t.RETONED, retouched),
        (t.RESHARPENED, not laid.resampled and max(found.gains) > t.SHARPENED),
    )
    return sum((slack for slack, holds in applies if holds), t.Slack())


def _step(file: Original, zoom: float) -> float:
    """How coarsely a file rounds its lowest frequencies, once it has been shrunk by `zoom`."""
    if file.quantization is not None:
        return float(file.quantization.steps[:3, :3].mean()) / max(zoom, 1)
    return 0 if file.lossless else t.UNKNOWN_STEP
