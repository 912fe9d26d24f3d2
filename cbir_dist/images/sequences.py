"""What the readers of files with several pictures have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cbir_dist.images import figures
from cbir_dist.images.geometry import StoredImage, Target
from cbir_dist.images.resize import render
from cbir_dist.items import Place


@dataclass(frozen=True)
class Part:
    """A frame, a page or a figure on a page. `width` and `height` are those of the whole frame or page."""

    place: Place
    rgb: np.ndarray
    width: int
    height: int

    @classmethod
    def of(cls, place: Place, stored: StoredImage, target: Target) -> Part:
        return cls(place, render(stored, target), *stored.geometry.upright_size)


def page_parts(
    number: int, size: tuple[int, int], draw: Callable[[Target], np.ndarray], side: int
) -> Iterator[Part]:
    """A page, and then each figure by itself: in the page it would be small, and lose to the text."""
    width, height = size
    yield Part(Place(page=number), draw(Target(side)), width, height)
    for left, top, right, bottom in figures.figures(draw(Target(figures.SIDE))):
        box = x, y, x2, y2 = (
            round(left * width),
            round(top * height),
            round(right * width),
            round(bottom * height),
        )
        if x2 > x and y2 > y:
            yield Part(Place(page=number, box=box), draw(Target(side, (x, y, x2 - x, y2 - y))), width, height)
