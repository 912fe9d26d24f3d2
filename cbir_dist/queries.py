"""What can be asked. Standard library only, so that the client imports quickly."""

import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import Field, dataclass, field, fields
from itertools import batched
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, cast, get_args

from cbir_dist.conditions import check_where
from cbir_dist.errors import CbirError, ImageError, NotFoundError, ReadError, UsageError
from cbir_dist.results import Answer, Hit

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image

MAX_K = 10_000
MAX_FOLDERS = 1_000
MAX_TEXT = 2_000  # characters
_BATCH = 128
MAX_ID = 2**63 - 1  # SQLite's largest integer

Region = tuple[float, float, float, float]
SearchBy = Literal["fusion", "lcf", "text"]
"""The spaces that a search by picture can be told to use."""
Level = Literal["photo", "scene"]
"""How alike duplicates must be: copies of one photo, or also other shots of one scene."""


@dataclass(frozen=True)
class Indexed:
    """A query by the id of an indexed file. It runs on stored features and needs no original."""

    id: int
    at: float | None = None
    """A time or a page, as `Hit.at`. Without it, a video or a document stands for its first part."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", check_id(self.id))
        object.__setattr__(self, "at", check_at(self.at))


def check_at(at: Any) -> float | None:
    if at is not None and not (isinstance(at, Real) and 0 <= float(at) < math.inf):
        raise UsageError(f"`at` is a time in seconds or a page, as `Hit.at` is, not {at!r:.40}.")
    return None if at is None else float(at)


def check_id(id: Any) -> int:
    """A plain integer. SQLite would take one of NumPy's for bytes."""
    if not isinstance(id, Integral):
        raise UsageError(f"An id is a whole number, as `Hit.id` is, not {id!r:.40}.")
    return int(id)


@dataclass(frozen=True)
class Palette:
    """A query by colours, each as typed: `#c0392b:70`, `navy`."""

    colors: tuple[str, ...]


@dataclass(frozen=True)
class Words:
    """A query by words. With an `image`, they say how hits should differ from it: "at night"."""

    text: str
    image: ImageLike | Indexed | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise UsageError(f"A search by words needs some, such as 'a red bus', not {self.text!r:.40}.")
        if len(self.text) > MAX_TEXT:
            raise UsageError(f"The words are over the limit of {MAX_TEXT:,} characters.")
        if re.search("[\ud800-\udfff]", self.text):
            raise UsageError("The words are not valid Unicode: check the terminal's encoding.")
        object.__setattr__(self, "text", " ".join(self.text.split()))


type ImageLike = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
type Query = ImageLike | Indexed | Palette | Words


def is_one_image(value: Any) -> bool:
    """Whether this is one picture and not several. An array of four dimensions is several."""
    if isinstance(value, str | bytes | bytearray | memoryview | os.PathLike):
        return True
    return not isinstance(value, Iterable) or getattr(value, "ndim", 0) in (2, 3)


def _help(text: str, metavar: str | None = None) -> dict[str, Any]:
    return {"help": text, "metavar": metavar}


@dataclass(frozen=True)
class Options:
    """How to search. A field here is a keyword of the search calls, a flag and a parameter of the API."""

    k: int = field(default=10, metadata=_help(f"How many hits, up to {MAX_K:,}.", "N"))
    by: SearchBy = field(
        default="fusion", metadata=_help("The space to search.", "|".join(get_args(SearchBy)))
    )
    exact: bool = field(default=False, metadata=_help("Search every cluster."))
    verify: bool = field(default=True, metadata=_help("Check the best hits by their geometry."))
    verified_only: bool = field(
        default=False, metadata=_help("Leave out hits that fail the geometric check.")
    )
    region: Region | None = field(
        default=None, metadata=_help("Search with this part of the upright picture, in pixels.", "X,Y,W,H")
    )
    folder: tuple[int | str, ...] = field(
        default=(),
        metadata=_help("Search only the source with this id, or below this path. Repeat for several."),
    )
    where: tuple[str, ...] = field(
        default=(), metadata=_help("Only items with this, such as 'price<20'. Repeat it for \"and\".", "EXPR")
    )
    min_score: float | None = field(default=None, metadata=_help("Leave out hits that score less.", "X"))
    exclude_self: bool = field(default=False, metadata=_help("Leave out the query's own file."))

    @classmethod
    def parse(cls, region: str | None = None, folder: Iterable[str] | None = (), **others: Any) -> Self:
        """Make options from flags or parameters, in which the region and the ids of folders are text."""
        others["folder"] = [
            int(text) if re.fullmatch("-?[0-9]{1,30}", text) else text for text in folder or ()
        ]
        try:
            box: Any = region if region is None else tuple(map(float, region.split(",")))
        except ValueError:
            box = ()
        return cls(region=box, **others)

    def as_parameters(self) -> dict[str, Any]:
        """The inverse of `parse`."""
        region = self.region and ",".join(map(str, self.region))
        return {
            **vars(self),
            "region": region,
            "folder": list(map(str, self.folder)),
            "where": list(self.where),
        }

    def __post_init__(self) -> None:
        if not isinstance(self.k, Integral) or not 1 <= self.k <= MAX_K:
            raise UsageError(f"k must be a whole number from 1 to {MAX_K:,}, not {self.k!r}.")
        object.__setattr__(self, "k", int(self.k))  # NumPy's integers do not go into JSON
        if self.by not in get_args(SearchBy):
            raise UsageError(f"Cannot search by {self.by!r}: use {' or '.join(get_args(SearchBy))}.")
        object.__setattr__(self, "folder", _folders(self.folder))
        object.__setattr__(self, "where", check_where(self.where))
        if self.min_score is not None and not (
            isinstance(self.min_score, Real) and -1 <= float(self.min_score) <= 1
        ):
            raise UsageError(f"The least score is a number up to 1, such as 0.5, not {self.min_score!r}.")
        if self.verified_only and not self.verify:
            raise UsageError("--verified-only needs the geometric check: leave out --no-verify.")
        box = self.region
        if box is not None and not (
            len(box) == 4 and all(map(math.isfinite, box)) and min(box[:2]) >= 0 and min(box[2:]) >= 1
        ):
            raise UsageError(
                "A region is X,Y,W,H in pixels, such as 40,30,200,150, "
                "with X and Y at least 0 and W and H at least 1."
            )


def _folders(given: Any) -> tuple[int | str, ...]:
    """None, one folder or several, as a tuple of ids and paths."""
    one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    folders = () if given is None else (given,) if one else tuple(given)
    for folder in folders:
        if not (
            0 <= int(folder) <= MAX_ID
            if isinstance(folder, Integral)
            else isinstance(folder, str | os.PathLike) and folder
        ):
            raise UsageError(
                f"A folder is a path, or the id of a source as status lists them, not {folder!r}."
            )
    if len(folders) > MAX_FOLDERS:
        raise UsageError(f"A search takes at most {MAX_FOLDERS:,} folders.")
    return tuple(int(folder) if isinstance(folder, Integral) else os.fspath(folder) for folder in folders)


def text_options() -> list[tuple[Field[Any], Any]]:
    """Each field of `Options`, and the type in which `Options.parse` takes it."""
    as_text = {"region": str | None, "folder": list[str], "where": list[str]}
    return [(option, as_text.get(option.name, option.type)) for option in fields(Options)]


class FailedQuery(CbirError):
    """Stands for the hits of a query that failed in a batch. It is false, and reading it raises `error`."""

    def __init__(self, error: CbirError) -> None:
        super().__init__(error)
        self.error = error

    def __bool__(self) -> bool:
        return False

    def __getitem__(self, *_: Any) -> NoReturn:
        raise self.error

    __iter__ = __len__ = __getitem__


class SearchCalls(ABC):
    """The search calls that `Index` and the client share."""

    @abstractmethod
    def answer(self, queries: Sequence[Query], options: Options) -> list[Answer]:
        """Run a batch of queries."""

    def search(self, image: Query, k: int = 10, **options: Any) -> list[Hit]:
        """The best `k` matches for a path, bytes, a PIL image or an RGB array."""
        return list(self.answer([image], self._options(k, options))[0].hits)

    def search_many(self, images: Iterable[Query], k: int = 10, **options: Any) -> list[Any]:
        """The hits for each image, found as one batch. A bad image gets a `FailedQuery` in their place."""
        if isinstance(images, str | bytes | os.PathLike):
            raise UsageError("search_many takes a list of images: use search for one.")
        answers = list(self.answer_each(images, self._options(k, options)))
        errors = {str(answer) for answer in answers if isinstance(answer, CbirError)}
        if len(errors) == 1 and all(isinstance(answer, UsageError | NotFoundError) for answer in answers):
            raise cast(CbirError, answers[0])  # the fault lies with the options or the index
        return [
            list(answer.hits) if isinstance(answer, Answer) else FailedQuery(answer) for answer in answers
        ]

    def answer_each(self, queries: Iterable[Query], options: Options) -> Iterator[Answer | CbirError]:
        """Each query's answer or error, in order. One bad query spoils no other."""

        def ask(batch: Sequence[Query]) -> Sequence[Answer | CbirError]:
            try:
                return self.answer(batch, options)
            except (ImageError, NotFoundError, ReadError, UsageError) as error:
                if len(batch) == 1:
                    return [error]
            return [*ask(batch[: len(batch) // 2]), *ask(batch[len(batch) // 2 :])]

        for batch in batched(queries, _BATCH, strict=False):
            yield from ask(batch)

    def _options(self, k: int, options: dict[str, Any]) -> Options:
        return Options(k, **options)

    def search_id(self, id: int, k: int = 10, *, at: float | None = None, **options: Any) -> list[Hit]:
        """The best matches for an indexed file, by `Hit.id` and perhaps `Hit.at`."""
        return self.search(Indexed(id, at), k, **options)

    def search_text(
        self, text: str, k: int = 10, *, image: ImageLike | Indexed | None = None, **options: Any
    ) -> list[Hit]:
        """The pictures that these words describe, and that are like `image`. It needs the recipe `text`."""
        return self.search(Words(text, image), k, **options)

    def search_colors(self, colors: Iterable[str], k: int = 10, **options: Any) -> list[Hit]:
        """Pictures with these one to five colours, such as `["#c0392b:70", "navy:30"]`."""
        return self.search(Palette((colors,) if isinstance(colors, str) else tuple(colors)), k, **options)
