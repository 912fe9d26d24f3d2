"""What a picture's file says of itself: its format, and when and with what it was taken. Never where."""

import io
import re
from contextlib import suppress
from datetime import datetime

from PIL import ExifTags, Image, JpegImagePlugin
from PIL.ExifTags import Base as Tag

from cbir_dist.images import heif, pillow, raw
from cbir_dist.images.boxes import find_boxes
from cbir_dist.images.formats import FORMATS, Format
from cbir_dist.images.pillow_guard import quiet
from cbir_dist.items import Facts

_LONGEST_NAME = 100


def facts_of(data: bytes) -> Facts:
    """Read the header of a file that decodes. No pixel is decoded."""
    name = taken = camera = None
    # Broken metadata, in any of its many ways, does not spoil the picture.
    with suppress(Exception), quiet():
        format = format_of(data)
        assert format is not None
        name = format.name.lower()
        exif = _exif(data, format)
        camera = _camera(_text(exif.get(Tag.Make)), _text(exif.get(Tag.Model)))
        shot = exif.get_ifd(ExifTags.IFD.Exif)
        taken = _time(shot.get(Tag.DateTimeOriginal)) or _time(shot.get(Tag.DateTimeDigitized))
    return Facts(name, taken, camera)


def format_of(data: bytes) -> Format | None:
    return next((format for format in FORMATS if _matches(data, format)), None)


def _matches(data: bytes, format: Format) -> bool:
    if not re.match(format.signature, data, re.DOTALL):
        return False
    if format.module == "heif":
        return heif.has_brand(data, format)
    return format.module != "raw" or raw.is_raw(data)


def _exif(data: bytes, format: Format) -> Image.Exif:
    if format.module == "raw":
        return raw.tiff_tags(data) if data.startswith(raw.TIFF) else _exif_of_preview(data)
    if format.module == "jpeg_xl":
        return _exif_of_box(data)
    image = heif.open_heic(data) if format.name == "Heic" else pillow.open_image(data, format)
    return Image.Image.getexif(image)  # PNG's own method decodes the picture first


def _exif_of_box(data: bytes) -> Image.Exif:
    """JPEG XL has the boxes of HEIF. Its EXIF starts with an offset, and may be compressed."""
    from imagecodecs import brotli_decode

    found = [data[box.body : box.end] for kind in (b"Exif", b"brob") for box in find_boxes(data, kind)[:8]]
    body = next(body for body in found if body.startswith((b"Exif", b"\0")))
    body = bytes(brotli_decode(body[4:], out=1 << 20)) if body.startswith(b"Exif") else body
    (exif := Image.Exif()).load(body[4 + int.from_bytes(body[:4]) :])
    return exif


def _exif_of_preview(data: bytes) -> Image.Exif:
    import rawpy

    with rawpy.imread(io.BytesIO(data)) as file:
        return JpegImagePlugin.JpegImageFile(io.BytesIO(file.extract_thumb().data)).getexif()


def _text(value: object) -> str:
    text = value.partition("\0")[0] if isinstance(value, str) else ""
    return " ".join("".join(filter(str.isprintable, text)).split())[:_LONGEST_NAME]


def _camera(make: str, model: str) -> str | None:
    """Such as "Apple iPhone 15". Many models already start with their maker's name."""
    brand = make.partition(" ")[0]
    return (model if model.lower().startswith(brand.lower()) else f"{brand} {model}".strip()) or None


def _time(value: object) -> str | None:
    year, month, day, *clock = [*map(int, re.findall("[0-9]+", _text(value))), 0, 0, 0, 0, 0, 0][:6]
    with suppress(ValueError, OverflowError):  # a camera whose clock was never set writes zeros
        return datetime(year, month, day, clock[0], clock[1], clock[2]).isoformat()
    return None
