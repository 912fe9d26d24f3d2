"""Bytes to upright RGB pixels at a working size."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from cbir_dist.errors import ImageError, UsageError

Region = tuple[float, float, float, float]


@dataclass(frozen=True)
class Picture:
    rgb: np.ndarray
    width: int
    height: int


def decode(data: bytes, side: int, region: Region | None = None) -> Picture:
    try:
        return to_picture(Image.open(io.BytesIO(data)), side, region)
    except OSError as error:
        raise ImageError("Not a picture, or a damaged one.") from error


def to_picture(image: bytes | Image.Image | np.ndarray, side: int, region: Region | None = None) -> Picture:
    if isinstance(image, bytes):
        return decode(image, side, region)
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    image = ImageOps.exif_transpose(image).convert("RGB")
    width, height = image.size
    if region:
        x, y, w, h = region
        if x >= width or y >= height:
            raise UsageError("The region lies outside the picture.")
        image = image.crop((x, y, min(x + w, width), min(y + h, height)))
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    return Picture(np.array(image), width, height)


def thumbnail_jpeg(data: bytes, side: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(decode(data, side).rgb).save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
