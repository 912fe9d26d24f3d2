"""What two copies hold, and the verdict that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.pair.verdict import RESIZED, SAVED_AGAIN, CopyRelation, Verdict

_UNMOVED = 1.0, 0.0, 0.0, 0.0, 1.0, 0.0


@dataclass
class Inventory:
    """One side of a pair."""

    size: int
    pixels: int = 0
    detail: float = 0.0
    """Summed over frames or pages, at the larger side's size."""
    own: list[str] = field(default_factory=list)
    """What it has and the other lacks, such as "sound"."""
    facts: tuple[str, ...] = ()


def note_extras(sides: tuple[Inventory, Inventory], first: set[tuple], second: set[tuple]) -> None:
    """Each extra starts with its name in words."""
    for side, own in zip(sides, (first - second, second - first), strict=True):
        side.own += sorted({extra[0] for extra in own})


def verdict(sides: tuple[Inventory, Inventory], difference: str, more_detail: float) -> Verdict:
    """`difference` says where the pictures differ, if they do. Then neither is spare.

    `more_detail` is the ratio from which one side counts as finer.
    """
    first, second = sides
    finer = [a.detail > more_detail * b.detail for a, b in (sides, sides[::-1])]
    # Compression's own marks can pass for detail, so a far larger file is never spare.
    larger = [a.size > t.LARGER_FILE * b.size for a, b in (sides, sides[::-1])]
    criteria: dict[str, Sequence[int]] = {
        "has finer detail": finer,
        "has more pixels": [side.pixels for side in sides],
        "is less compressed": larger,
        "holds more": [not second.own, not first.own],
        "is the larger file": [side.size for side in sides],
    }
    reason, values = next(
        ((k, v) for k, v in criteria.items() if v[0] != v[1]), ("is as good as the next", [1, 0])
    )

    def relation(own: Inventory, other: Inventory, is_finer: bool, is_larger: bool) -> CopyRelation:
        objections = {
            f"The two differ {difference}.": difference,
            f"It has {' and '.join(dict.fromkeys(own.own))} that the other lacks.": own.own,
            "It has finer detail than the other.": is_finer,
            "It has more pixels than the other.": own.pixels > other.pixels,
            "It is less compressed than the other.": is_larger,
        }
        words = "retouched" if difference else SAVED_AGAIN if own.pixels == other.pixels else RESIZED
        return CopyRelation(
            (words,), next((k for k, v in objections.items() if v), ""), _UNMOVED, facts=own.facts
        )

    relations = relation(first, second, finer[0], larger[0]), relation(second, first, finer[1], larger[1])
    return Verdict(relations, int(values[1] > values[0]), reason, confirmed=True)


def same_shape(first: tuple[int, int], second: tuple[int, int]) -> bool:
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) <= t.SAME_SHAPE


def differences(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Between two pictures of one size: the mean difference in levels, and that of the worst block."""
    difference = cv2.absdiff(*(cv2.blur(picture, (3, 3)) for picture in (first, second)))
    blocks = [max(side // t.MEDIA_BLOCK, 1) for side in difference.shape[1::-1]]
    means = cv2.resize(difference, blocks, interpolation=cv2.INTER_AREA)
    return float(means.mean()), float(means.max())


def fine_detail(rgb: np.ndarray) -> float:
    return float(cv2.meanStdDev(cv2.Laplacian(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.CV_16S))[1][0, 0])
