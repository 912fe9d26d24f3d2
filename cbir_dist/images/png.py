"""PNG. A large plain one that is to be reduced goes to libspng, which is over twice as fast as Pillow."""

from contextlib import suppress

import cv2
from PIL import ExifTags, Image

from cbir_dist.images import pillow
from cbir_dist.images.formats import Format
from cbir_dist.images.geometry import Geometry, StoredImage, Target

_PIXELS = range(1_000_000, 32_000_000)  # fewer would not repay the import, and more would be held twice
_BITS = 24  # where the header has the bit depth


def load(data: bytes, target: Target, format: Format) -> StoredImage:
    image = pillow.open_image(data, format)
    plain = image.mode in ("L", "RGB", "RGBA") and data[_BITS] == 8 and "transparency" not in image.info
    if (
        plain
        and image.width * image.height in _PIXELS
        and target.side < max(image.size)
        and _ends_with_pixels(data)
    ):
        from imagecodecs import spng_decode

        with suppress(Exception):  # Pillow forgives more, and else says what is wrong
            turn = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            pixels, geometry = spng_decode(data), Geometry(image.size, int(turn))
            if (
                image.mode != "RGBA"
                and target.scale(geometry) <= 0.5
                and not (image.width | image.height) & 1
            ):
                pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            decoded = Image.fromarray(pixels)
            if turn in range(1, 9) and decoded.mode == image.mode:
                decoded.info = image.info
                return StoredImage(decoded, geometry)
    return pillow.load(data, target, format)


def _ends_with_pixels(data: bytes) -> bool:
    """Whether no frame or metadata follows them, which only a full reading finds."""
    start, last = 8, b""
    while (kind := data[start + 4 : start + 8]) not in (b"IEND", b""):
        if last == b"IDAT" != kind:
            return False
        start, last = start + 12 + int.from_bytes(data[start : start + 4]), kind
    return (last, kind) == (b"IDAT", b"IEND")
