"""The parts of a file that holds several pictures: frames, pages and figures."""

from collections.abc import Callable, Generator
from contextlib import closing
from importlib import import_module
from typing import Any

from cbir_dist.errors import NotFoundError
from cbir_dist.images import animation
from cbir_dist.images.decode import decoding
from cbir_dist.images.facts import format_of
from cbir_dist.images.formats import VIDEO, Content, Format
from cbir_dist.images.geometry import Target
from cbir_dist.images.sequences import Part

_ANIMATED_OR_PAGED = {"Avif", "Gif", "Png", "Tiff", "WebP"}


def has_parts(content: Content) -> bool:
    return _reader(content) is not None


def parts(
    content: Content, side: int, alive: Callable[[], None] = lambda: None, *, quick: bool = False
) -> Generator[Part]:
    """Each part in turn, at most `side` pixels a side. `alive` is called while none is due.

    With `quick`, a video gives only key frames.
    """
    if (reader := _reader(content)) is None:
        return
    module, format = reader
    options = {"skip": "NONKEY"} if quick and format is VIDEO else {}
    with closing(module.parts(content, format, side, alive, **options)) as found:
        while True:
            with decoding():
                part = next(found, None)
            if part is None:
                return
            alive()
            yield part


def part_at(content: Content, at: float, target: Target) -> Part:
    """The frame at this time, or the page with this number."""
    if (reader := _reader(content)) is None:
        raise NotFoundError("The file is one picture, with no frames or pages.")
    with decoding():
        return reader[0].part_at(content, reader[1], at, target)


def _reader(content: Content) -> tuple[Any, Format] | None:
    with decoding():
        format = format_of(content) if isinstance(content, bytes) else VIDEO
        if format is not None and format.extra:
            return import_module(f"cbir_dist.images.{format.module}"), format
        if format is not None and format.name in _ANIMATED_OR_PAGED and isinstance(content, bytes):
            try:
                return (animation, format) if animation.has_parts(content, format) else None
            except SyntaxError:  # `decode` mends the header, or says what is wrong
                return None
        return None
