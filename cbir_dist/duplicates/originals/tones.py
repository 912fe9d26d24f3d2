"""Finds a change of tones that covers the whole picture, and undoes it."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.originals.overlay import Overlay, shrunk
from cbir_dist.duplicates.originals.robust import robust_fit

_SIDE = 128
_BIN, _FEWEST_IN_BIN = 8, 12
_LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Toned:
    pixels: tuple[np.ndarray, np.ndarray]
    """The pair, with one brought to the tones of the other."""
    grey: int | None = None
    """The one that has lost its colour."""
    retouched: bool = False
    poorer: int | None = None
    """The one whose tones have been clipped or flattened."""

    @property
    def edited(self) -> bool:
        return self.retouched or self.grey is not None


def matched_tones(laid: Overlay, step: float, *, may_differ: bool = True) -> Toned | None:
    """None if the hues differ, or tones that may not.

    `step` is how coarsely the poorer file rounds its lowest frequencies.
    """
    a, b, smooth = _samples(laid)
    pair, chroma = list(laid.pixels), [np.quantile(np.ptp(x, axis=1), 0.999) for x in (a, b)]
    grey: int | None = None
    if min(chroma) <= t.GREY_CHROMA and max(chroma) > 3 * t.GREY_CHROMA:
        grey = int(chroma[1] < chroma[0])
        colours, greys = (a, b) if grey else (b, a)
        mix = _grey_mix(colours, greys[:, 1])
        pair[1 - grey] = cv2.transform(pair[1 - grey], np.tile(mix, (3, 1)))
        colours[:] = (colours @ mix)[:, None]
    # Most of the picture must have changed, or a curve would bend towards a caption. Edges do not count,
    # as they change with sharpness.
    telling = (np.minimum(a, b).min(1) < 245) & (np.maximum(a, b).max(1) > 10) & smooth
    if telling.mean() < t.LEAST_DETAILED or not _shifted(a[telling], b[telling], step):
        return Toned((pair[0], pair[1]), grey)
    if not may_differ or _hue_turn(a, b) > t.OTHER_HUE:
        return None
    losses = [_clipped_away(b, a), _clipped_away(a, b)]
    # A curve can clip tones, and cannot bring clipped ones back.
    ends = [np.mean((x < 4) | (x > 250)) for x in (a, b)]
    if max(losses):
        target = int(losses[1] > losses[0])
    else:
        target = int(ends[1] > ends[0] if abs(ends[1] - ends[0]) > t.LEAST_CLIPPED else b.std() < a.std())
    before, after = (a, b) if target else (b, a)
    flattened = losses[target] or after.std() < t.FLATTENED_CONTRAST * before.std()
    if _on_one_ground(a, b):
        # Any shade of a product can be had from another by some curve. So only the exposure may differ.
        free = telling & (after.max(1) < 250)
        gain = np.median((after[free].sum(1) + 1) / (before[free].sum(1) + 1)) if free.any() else 1
        gain = float(np.clip(gain, 1 / t.MOST_GAIN, t.MOST_GAIN))
        pair[1 - target] = cv2.convertScaleAbs(pair[1 - target], alpha=gain)
    else:
        where = smooth if smooth.mean() > t.LEAST_SMOOTH else np.s_[:]
        pair[1 - target] = _retoned(pair[1 - target], before[where], after[where])
    return Toned((pair[0], pair[1]), grey, True, target if flattened else None)


def _retoned(pixels: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """`pixels` with the saturation, curve and white balance that best take `before` to `after`."""

    def fit(saturation: float, step: int) -> tuple[np.ndarray, np.ndarray, float]:
        levels = np.rint(before[::step] @ _saturating(saturation).T).clip(0, 255).astype(np.uint8)
        curve = _curve(levels.ravel(), after[::step].ravel())
        return curve, curve[levels], np.minimum(np.abs(curve[levels] - after[::step]), 16).mean()

    # A curve would take up part of a change of saturation, so a few are tried before it.
    saturation = min(t.SATURATIONS, key=lambda x: fit(x, len(before) // 1_500 + 1)[2])
    curve, levels, _ = fit(saturation, 1)
    curved = cv2.LUT(cv2.transform(pixels, _saturating(saturation)), curve)
    return cv2.transform(curved, _colour_matrix(levels.astype(float), after))


def _saturating(factor: float) -> np.ndarray:
    return factor * np.eye(3) + (1 - factor) * _LUMA


def _hue_turn(a: np.ndarray, b: np.ndarray) -> float:
    """The typical angle between their hues, where both have one that is not clipped."""
    first, second = (x @ np.exp(2j * np.pi * np.arange(3) / 3) for x in (a, b))
    coloured = (np.minimum(abs(first), abs(second)) > t.HUE_CHROMA) & (np.maximum(a, b).max(1) < 245)
    if coloured.mean() < t.LEAST_DETAILED:
        return 0
    return float(np.median(np.abs(np.angle(first[coloured] / second[coloured]))))


def _clipped_away(before: np.ndarray, after: np.ndarray) -> float:
    """The share of `after` that is plain black or white where `before` has a range of tones."""
    parts = [before[where] for where in (after < 4, after > 250) if np.count_nonzero(where) >= 30]
    return sum(len(x) for x in parts if np.ptp(np.quantile(x, [0.1, 0.9])) > t.CLIPPED_LEVELS) / after.size


def _on_one_ground(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether both have a light, plain ground that the change of tones has left alone."""
    same = (np.abs(a - b).max(1) <= 2) & (a.min(1) > 128)
    return bool(np.bincount(a[same, 1].astype(int) // 8, minlength=1).max() > t.PLAIN_GROUND * len(a))


def _samples(laid: Overlay) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(n, 3) of each, and which lie away from edges. Each is of a few pixels, as a curve bends a mean."""
    a, b = (cv2.blur(shrunk(x, 8 * _SIDE), (3, 3)) for x in laid.pixels)
    relief = cv2.morphologyEx(cv2.extractChannel(a, 1), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    where = np.s_[:: max(1, len(a) // _SIDE), :: max(1, a.shape[1] // _SIDE)]
    shared = np.ones(relief.shape, np.uint8) if laid.shared is None else shrunk(laid.shared, 8 * _SIDE)
    inside = shared[where] > 0
    return (
        a[where][inside].astype(float, order="F"),  # NumPy is slow along a short last axis
        b[where][inside].astype(float, order="F"),
        relief[where][inside] < t.EDGE_LEVELS,
    )


def _shifted(a: np.ndarray, b: np.ndarray, step: float) -> bool:
    """Whether the tones differ by more than rounding. Noise has no sign, so medians leave it out."""
    order = np.argsort((a + b) @ _LUMA)
    gaps = np.array([np.median(part, axis=0) for part in np.array_split((a - b)[order], 5)])
    spreads = [np.ptp(np.asfortranarray(x), axis=1) for x in (a, b)]
    coloured = np.minimum(*spreads) > 3 * t.GREY_CHROMA
    saturation = np.median(spreads[0][coloured] / spreads[1][coloured]) if coloured.mean() > 0.1 else 1
    return bool(
        np.median(np.abs(gaps @ _LUMA)) > t.RETOUCHED_LEVELS
        or np.abs(np.median(gaps, axis=0)).max() > t.RETOUCHED_TINT + t.TINT_PER_STEP * step
        or max(saturation, 1 / saturation) > t.RETOUCHED_SATURATION + t.SATURATION_PER_STEP * step
    )


def _grey_mix(colours: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The weights of the channels. Programs differ in them, but all make them sum to 1."""
    terms = np.column_stack([colours[:, 0] - colours[:, 1], colours[:, 2] - colours[:, 1]])
    level = colours @ _LUMA
    red, blue, *_ = robust_fit(np.column_stack([terms, level, np.ones(len(level))]), target - level)
    red, blue = np.clip(_LUMA[[0, 2]] + (red, blue), 0.05, 0.4)
    return np.array([red, 1 - red - blue, blue])


def _curve(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """A rising table of 256 levels, the same for every channel, so that it keeps each hue."""
    counts = np.bincount(bins := before // _BIN)
    if len(full := np.flatnonzero(counts >= _FEWEST_IN_BIN)) < 2:
        return np.arange(256, dtype=np.uint8)
    # Medians, as a mean would bend the curve where it begins to clip. One sort serves all the bins.
    middles = counts.cumsum()[full] - counts[full] + np.array([counts[full] - 1, counts[full]]) // 2
    x, y = (np.sort(512.0 * bins + values)[middles].mean(0) - 512 * full for values in (before, after))
    y = np.maximum.accumulate(y)
    levels, slope = np.arange(256), (y[-1] - y[0]) / (x[-1] - x[0])
    table = np.interp(levels, x, y) + slope * (levels - levels.clip(x[0], x[-1]))
    return np.rint(table).clip(0, 255).astype(np.uint8)


def _colour_matrix(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(3, 3): a change of saturation, and a slight one of white balance."""
    level, target = before @ _LUMA, after - (after @ _LUMA)[:, None]
    chroma = before - level[:, None]
    varying = (chroma - chroma.mean(0)).ravel()
    centred = (target - target.mean(0)).ravel()
    saturation = np.clip((varying @ centred + 1e3) / (varying @ varying + 1e3), *t.SATURATION_RANGE)
    tint = np.median((target - saturation * chroma) / (level[:, None] + 8), axis=0).clip(
        -t.MOST_TINT, t.MOST_TINT
    )
    return _saturating(saturation) + np.outer(tint, _LUMA)
