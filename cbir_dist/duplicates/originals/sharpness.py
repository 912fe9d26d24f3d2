"""Finds a change of sharpness that covers the whole picture, and undoes it.

Programs resize with different kernels, and many sharpen afterwards. That moves every edge's levels by more
than a changed digit does.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.originals.overlay import grey
from cbir_dist.duplicates.originals.robust import robust_fit

_SIGMAS = 0.8, 1.8
_REACH = 5  # Pixels from a kernel's centre to its edge.
_TILE, _TILES = 96, 4
_POINTS = 3_000


def _gaussian(sigma: float) -> np.ndarray:
    line = cv2.getGaussianKernel(2 * _REACH + 1, sigma)
    return line @ line.T


_IDENTITY = np.pad([[1.0]], _REACH)
_BANDS = -np.diff([_IDENTITY, *map(_gaussian, _SIGMAS)], axis=0)
"""The kernels that take out the finest detail, and the next."""


@dataclass(frozen=True)
class Sharpness:
    pixels: tuple[np.ndarray, np.ndarray]
    """The pair, with the sharper one softened."""
    gains: tuple[float, float] = 1, 1
    """By how much each has amplified the finest detail of the other. Noise lowers both."""


def equally_sharp(a: np.ndarray, b: np.ndarray, shared: np.ndarray | None) -> Sharpness:
    first, second = (_bands(_mosaic(x)) for x in (a, b))
    # A mark is in one frame only.
    strength = np.minimum(*(np.abs(x[:, 0]) + np.abs(x[:, 1]) for x in (first, second)))
    if shared is not None:
        strength *= _mosaic(shared).ravel()
    edges = np.flatnonzero(strength > t.SHARP_EDGE_LEVELS)
    if len(edges) < 100:
        return Sharpness((a, b))
    first, second = (x[edges[:: len(edges) // _POINTS + 1]] for x in (first, second))
    gains = _gain(first, second), _gain(second, first)
    if abs(gains[0] - gains[1]) < t.EQUALLY_SHARP:
        return Sharpness((a, b), gains)
    sharper = int(gains[1] > gains[0])
    sharp, soft = (second, first) if sharper else (first, second)
    weights = robust_fit(sharp, (soft - sharp).sum(1)).clip(-1, 0.5)
    kernel = _IDENTITY + np.tensordot(weights, _BANDS, 1)
    softened = cv2.filter2D((a, b)[sharper], -1, kernel[2:-2, 2:-2] / kernel[2:-2, 2:-2].sum())
    return Sharpness((a, softened) if sharper else (softened, b), gains)


def _gain(own: np.ndarray, other: np.ndarray) -> float:
    return float(robust_fit(other[:, :1], own[:, 0])[0])


def _mosaic(pixels: np.ndarray) -> np.ndarray:
    """Tiles from all over a large frame, side by side and in grey."""
    for axis, side in enumerate(pixels.shape[:2]):
        if side > _TILE * _TILES:
            starts = (np.arange(_TILES) + 0.5) * side / _TILES - _TILE / 2
            pixels = pixels.take((starts.astype(int)[:, None] + np.arange(_TILE)).ravel(), axis)
    return grey(pixels) if pixels.ndim == 3 else pixels


def _bands(luma: np.ndarray) -> np.ndarray:
    """(pixels, 2): what `_BANDS` give, but by separable filters."""
    luma = luma.astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(luma, (2 * _REACH + 1,) * 2, sigma) for sigma in _SIGMAS)
    return np.column_stack([(luma - fine).ravel(), (fine - coarse).ravel()])
