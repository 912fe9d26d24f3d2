"""Finding the figures on a page, by its pixels, so that scans are served too."""

import cv2
import numpy as np

from cbir_dist.images.geometry import Box

SIDE = 1_000
"""The longest side at which a page is looked at."""

_PAPER = 0.2  # the least share of a page that has its commonest colour
_INK = 12  # levels from that colour
_LEAST_SIDE = 0.055  # of the page's longer side: more than a headline's letters
_MOST_AREA = 0.7  # the page itself stands for a larger figure
_INSIDE = 0.5
_MOST_FIGURES = 24


def figures(rgb: np.ndarray) -> list[Box]:
    """The boxes, in fractions of the page, of the connected areas of ink that are too large for letters."""
    height, width = rgb.shape[:2]
    sample = rgb[::4, ::4].reshape(-1, 3)
    paper = [int(np.bincount(channel).argmax()) for channel in sample.T]
    blank = cv2.inRange(rgb, np.subtract(paper, _INK), np.add(paper, _INK))
    if cv2.countNonZero(blank) < _PAPER * blank.size:
        return []
    stats = cv2.connectedComponentsWithStats(cv2.bitwise_not(blank))[2][1:, :4]
    areas = stats[:, 2] * stats[:, 3]
    large = (stats[:, 2:].min(axis=1) >= _LEAST_SIDE * max(width, height)) & (
        areas <= _MOST_AREA * blank.size
    )
    found: list[Box] = []
    for x, y, w, h in stats[large][np.argsort(-areas[large], kind="stable")].tolist():
        box = x / width, y / height, (x + w) / width, (y + h) / height
        if not any(_is_piece(box, other) for other in found):
            found.append(box)
    return found[:_MOST_FIGURES]


def _is_piece(box: Box, larger: Box) -> bool:
    """Whether it lies in a larger figure, and is large enough there to be found."""
    shared = max(box[0], larger[0]), max(box[1], larger[1]), min(box[2], larger[2]), min(box[3], larger[3])
    return _area(shared) > _INSIDE * _area(box) and _area(box) > 0.25 * _area(larger)


def _area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
