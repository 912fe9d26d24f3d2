"""The frames of an animated GIF, WebP, PNG or AVIF, and the pages of a TIFF."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import cv2
from PIL import Image
from PIL.ExifTags import Base as Tag

from cbir_dist.errors import NotFoundError
from cbir_dist.images import pillow
from cbir_dist.images.formats import Format
from cbir_dist.images.geometry import StoredImage, Target
from cbir_dist.images.limits import MAX_FRAMES, MAX_PAGES, check_count, check_pixels
from cbir_dist.images.pillow_guard import silence_libtiff
from cbir_dist.images.resize import render
from cbir_dist.images.sampling import SKETCH, Sampler
from cbir_dist.images.sequences import Part, page_parts
from cbir_dist.items import Place

_REDUCED_OR_MASK = 0b101  # of a TIFF's NewSubfileType: a preview, a level of a pyramid or a mask is no page


def has_parts(data: bytes, format: Format) -> bool:
    image = pillow.open_image(data, format)
    if format.name != "Tiff":
        return bool(getattr(image, "is_animated", False))
    try:
        return len(_pages(image, 2)) > 1
    except EOFError, OSError, SyntaxError, TypeError, ValueError:  # a broken link after a whole first page
        return False


def parts(data: bytes, format: Format, side: int, alive: Callable[[], None]) -> Iterator[Part]:
    image = pillow.open_image(data, format)
    if format.name == "Tiff":
        check_count(len(pages := _pages(image, MAX_PAGES + 1)), MAX_PAGES, "pages")
        for number, position in enumerate(pages, 1):
            page = _loaded(image, position, format)
            yield from page_parts(number, page.geometry.upright_size, partial(render, page), side)
        return
    check_count(getattr(image, "n_frames", 1), MAX_FRAMES, "frames")
    sampler = Sampler()
    for time, _, frame in _frames(image, format):
        sketch = cv2.resize(render(frame, Target(2 * SKETCH[0])), SKETCH, interpolation=cv2.INTER_AREA)
        if sampler.wants(time, sketch) or not time:  # the first frame stands for the file as a query
            yield Part.of(Place(time=time), frame, Target(side))
        alive()


def part_at(data: bytes, format: Format, at: float, target: Target) -> Part:
    image = pillow.open_image(data, format)
    if format.name != "Tiff":
        for time, end, frame in _frames(image, format):
            if at < end:
                return Part.of(Place(time=time), frame, target)
        raise NotFoundError(f"The animation ends before {at:g} s.")
    if not 1 <= int(at) <= len(pages := _pages(image, int(at))):
        raise NotFoundError(f"The file has no page {at:g}.")
    return Part.of(Place(page=int(at)), _loaded(image, pages[-1], format), target)


def _frames(image: Image.Image, format: Format) -> Iterator[tuple[float, float, StoredImage]]:
    """Each frame's start and end in seconds, and its pixels, which the next one overwrites."""
    start = 0.0
    for position in range(getattr(image, "n_frames", 1)):
        frame, milliseconds = _loaded(image, position, format), image.info.get("duration") or 0
        end = round(start + (milliseconds if milliseconds > 10 else 100) / 1000, 3)  # as browsers play it
        yield start, end, frame
        start = end


def _pages(image: Image.Image, most: int) -> list[int]:
    """The positions of the first pages of a TIFF."""
    found: list[int] = []
    for position in count():
        try:
            image.seek(position)
        except EOFError:
            break
        if not (position and getattr(image, "tag_v2", {}).get(Tag.NewSubfileType, 0) & _REDUCED_OR_MASK):
            found.append(position)
        if len(found) >= most or position > 4 * MAX_PAGES:
            break
    return found


def _loaded(image: Image.Image, position: int, format: Format) -> StoredImage:
    silence_libtiff()
    image.seek(position)
    check_pixels(*image.size, format.max_pixels)
    return pillow.loaded(image)
