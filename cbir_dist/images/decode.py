"""Any picture to upright sRGB pixels at a working size."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

import numpy as np
from PIL import Image, JpegImagePlugin

from cbir_dist.errors import CbirError, ImageError, ReadError, UsageError
from cbir_dist.images import color, pillow
from cbir_dist.images.formats import FORMATS
from cbir_dist.images.geometry import Region, StoredImage, Target
from cbir_dist.images.limits import check_bytes, check_pixels
from cbir_dist.images.pillow_guard import quiet
from cbir_dist.images.resize import render

__all__ = ["Region", "UprightImage", "as_jpeg", "decode", "thumbnail_jpeg", "to_picture"]


@dataclass(frozen=True)
class UprightImage:
    rgb: np.ndarray
    """Upright, C-contiguous uint8 of shape (rows, columns, 3)."""
    width: int
    """Of the upright original, as is `height`."""
    height: int


def decode(data: bytes, side: int, region: Region | None = None) -> UprightImage:
    """The picture, or a region of it, with its longest side at most `side`. It is never enlarged.

    The format is told from the bytes. Raises ImageError, or UsageError for a region outside the picture.
    """
    target = Target(side, region)
    with decoding():
        return _upright(load(data, target), target)


def load(data: bytes, target: Target) -> StoredImage:
    """The pixels as they are stored, at no less than the target's size. Call it inside `decoding`."""
    check_bytes(len(data))
    for format in FORMATS:
        if re.match(format.signature, data, re.DOTALL):
            stored = import_module(f"cbir_dist.images.{format.module}").load(data, target, format)
            if stored is not None:
                return stored
    raise ImageError("Not a picture in a supported format." if data else "The file is empty.")


def to_picture(
    image: bytes | Image.Image | np.ndarray, side: int, region: Region | None = None
) -> UprightImage:
    """As `decode`, for a picture in memory. An array is grey, RGB or RGBA, with its channels last."""
    if isinstance(image, bytes | bytearray | memoryview):
        return decode(bytes(image), side, region)
    if isinstance(image, np.ndarray):
        image = _from_array(image)
    if not isinstance(image, Image.Image):
        raise UsageError(
            f"Cannot search by a {type(image).__name__}: pass a path, bytes, PIL image or array."
        )
    if image.format == "EPS":
        raise ImageError("EPS is not supported: convert it to PNG.")
    if min(image.size) < 1:
        raise ImageError("The picture has no pixels.")
    check_pixels(*image.size)
    if (data := _unread_jpeg(image)) is not None:
        return decode(data, side, region)
    with decoding():
        return _upright(pillow.loaded(image), Target(side, region))


def thumbnail_jpeg(data: bytes, side: int) -> bytes:
    """A small upright JPEG with none of the original's metadata."""
    return as_jpeg(decode(data, side))


def as_jpeg(image: UprightImage) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(image.rgb).save(buffer, "JPEG", quality=85)
    return buffer.getvalue()


def _upright(stored: StoredImage, target: Target) -> UprightImage:
    return UprightImage(render(stored, target), *stored.geometry.upright_size)


@contextmanager
def decoding() -> Iterator[None]:
    """Keep the decoders quiet, and turn their errors into ours."""
    try:
        with quiet():
            yield
    except CbirError:
        raise
    except MemoryError:
        raise ReadError("Not enough memory to decode the picture.") from None
    except Exception as error:  # Decoders raise almost anything on damaged input.
        raise ImageError("The picture is cut off or damaged, or its kind is not supported.") from error


def _unread_jpeg(image: Image.Image) -> bytes | None:
    """The file behind a JPEG that was only opened: it then decodes as the file does, and as quickly."""
    if not isinstance(image, JpegImagePlugin.JpegImageFile) or not image.tile or image.tell() != 0:
        return None
    if image.fp is None or image.fp.closed:
        raise UsageError("The image's file was closed before it was read: call load() on it first.")
    if image.decoderconfig:  # The caller asked for a draft, so its size is no longer the file's.
        return None
    position = image.fp.tell()
    image.fp.seek(0)
    data = image.fp.read()
    image.fp.seek(position)
    return data


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise UsageError(
            f"An image array has the shape (height, width) or (height, width, 3 or 4), not {array.shape}."
        )
    if array.dtype.kind not in "buif":
        raise UsageError(f"An image array holds numbers, not {array.dtype}.")
    check_pixels(array.shape[1], array.shape[0])
    if array.dtype.kind != "b" and array.dtype != np.uint8:
        span = color.levels([array])
        if span[0] < 0 or span[1] > 65535 or not np.isfinite(array).all():
            raise UsageError("An image array holds values from 0 to 1, to 255 or to 65,535: scale it first.")
        array = color.eight_bit(array, span)
    elif array.dtype.kind == "b":
        array = array * np.uint8(255)
    return Image.fromarray(array)
