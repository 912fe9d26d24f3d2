"""What can be asked. Standard library only, so that the client imports quickly."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict, Unpack

from cbir_dist.errors import UsageError
from cbir_dist.results import Answer, Hit

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image

MAX_K = 10_000

Level = Literal["photo", "scene"]
"""How alike duplicates must be: copies of one photo, or also other shots of one scene."""


@dataclass(frozen=True)
class Indexed:
    """A query by the id of an indexed file. It runs on stored features and needs no original."""

    id: int


@dataclass(frozen=True)
class Palette:
    """A query by colours, each as typed: `#c0392b:70`, `navy`."""

    colors: tuple[str, ...]


ImageLike: TypeAlias = "str | os.PathLike[str] | bytes | Image.Image | np.ndarray"
Query: TypeAlias = "ImageLike | Indexed | Palette"


@dataclass(frozen=True)
class Options:
    """How to search. The fields are the flags of `cbir search`."""

    k: int = 10
    by: str = "fusion"
    exact: bool = False
    verify: bool = True
    verified_only: bool = False
    region: tuple[float, float, float, float] | None = None
    """X, Y, width and height, in pixels of the upright query."""
    folder: int | None = None
    """The id of a source: search only there."""

    def __post_init__(self) -> None:
        if not isinstance(self.k, Integral) or not 1 <= self.k <= MAX_K:
            raise UsageError(f"k must be a whole number from 1 to {MAX_K:,}, not {self.k!r}.")
        object.__setattr__(self, "k", int(self.k))  # NumPy's integers do not go into JSON
        if self.by not in ("fusion", "lcf"):
            raise UsageError(f"Cannot search by {self.by!r}: use fusion or lcf.")
        if self.verified_only and not self.verify:
            raise UsageError("--verified-only needs the geometric check: leave out --no-verify.")
        box = self.region
        if box is not None and not (
            len(box) == 4 and all(map(math.isfinite, box)) and min(box[:2]) >= 0 and min(box[2:]) >= 1
        ):
            raise UsageError("A region is X,Y,W,H in pixels, with X and Y at least 0 and W and H at least 1.")


class OptionArgs(TypedDict, total=False):
    """`Options` as keyword arguments."""

    by: str
    exact: bool
    verify: bool
    verified_only: bool
    region: tuple[float, float, float, float] | None
    folder: int | None


class SearchCalls(ABC):
    """The search calls that `Index` and the client share."""

    @abstractmethod
    def answer(self, queries: Sequence[Query], options: Options) -> list[Answer]:
        """Run a batch of queries."""

    def search(self, image: Query, k: int = 10, **options: Unpack[OptionArgs]) -> list[Hit]:
        """The best `k` matches for a path, bytes, a PIL image or an RGB array."""
        return self.search_many([image], k, **options)[0]

    def search_many(
        self, images: Iterable[Query], k: int = 10, **options: Unpack[OptionArgs]
    ) -> list[list[Hit]]:
        """The hits for each image, found as one batch."""
        if isinstance(images, str | bytes | os.PathLike):
            raise UsageError("search_many takes a list of images: use search for one.")
        return [list(answer.hits) for answer in self.answer(list(images), Options(k, **options))]

    def search_id(self, id: int, k: int = 10, **options: Unpack[OptionArgs]) -> list[Hit]:
        """The best matches for an indexed file, by `Hit.id`."""
        return self.search(Indexed(id), k, **options)

    def search_colors(self, colors: Iterable[str], k: int = 10, **options: Unpack[OptionArgs]) -> list[Hit]:
        """Pictures with these one to five colours, such as `["#c0392b:70", "navy:30"]`."""
        return self.search(Palette((colors,) if isinstance(colors, str) else tuple(colors)), k, **options)
