"""What passes between the planner, the encoders and the writer."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from cbir_dist import errors
from cbir_dist.errors import CbirError, ImageError, MissingDecoderError
from cbir_dist.items import Facts, Place
from cbir_dist.text import printable

if TYPE_CHECKING:
    import numpy as np

    from cbir_dist.model.encoding import Encoding


class Job(NamedTuple):
    """A file to read."""

    path: str
    size: int
    stamp: str
    inode: str | None
    offset: int | None
    current: bool
    """Its entry is up to date, and only a new generation needs it read."""
    data: bytes | None = None
    """The bytes of an upload, which no worker can read by its path."""
    digest: bytes | None = None
    """The hash of an upload, if `data` is only the copy that was kept of it."""

    @property
    def span(self) -> tuple[int, int] | None:
        return None if self.offset is None else (self.offset, self.size)


@dataclass(frozen=True)
class FileError:
    reason: str
    kind: str
    """The name of the error's class."""
    transient: bool

    @classmethod
    def of(cls, error: Exception) -> FileError:
        lasting = isinstance(error, ImageError) and not isinstance(error, MissingDecoderError)
        return cls(printable(str(error)), type(error).__name__, not lasting)

    def as_error(self) -> CbirError:
        return getattr(errors, self.kind)(self.reason)


@dataclass(frozen=True)
class Decoded:
    rgb: np.ndarray
    width: int
    """Of the upright original, as is `height`."""
    height: int
    facts: Facts
    jpeg: bytes | None
    """The copy to keep of a new upload."""
    parts: list[np.ndarray] | None = None
    """Some later frames or pages, if the file is of a kind that has them."""

    def encoded(self, encoding: Encoding) -> Encoded:
        return Encoded(self.width, self.height, encoding, self.facts, self.jpeg)


@dataclass(frozen=True)
class Encoded:
    width: int
    height: int
    encoding: Encoding
    facts: Facts = Facts()  # noqa: RUF009
    jpeg: bytes | None = None
    place: Place | None = None


@dataclass(frozen=True)
class LaterParts:
    """Some of the frames or pages that follow a file's first. They come before the file's own outcome."""

    first: Encoded
    parts: list[Encoded]


@dataclass(frozen=True)
class Outcome:
    job: Job
    digest: bytes | None
    value: Encoded | LaterParts | Decoded | FileError | None
    """None if the same bytes had been seen before. It is only decoded for the learning sample."""


def finished(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """Those that end a job."""
    return [outcome for outcome in outcomes if not isinstance(outcome.value, LaterParts)]
