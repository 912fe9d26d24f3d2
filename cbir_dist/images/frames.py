"""Everything that a file holds: each frame or page at full size, its transparency and its metadata."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from cbir_dist.images import color, pillow, raw
from cbir_dist.images.decode import decode, decoding, load
from cbir_dist.images.geometry import Geometry, Target
from cbir_dist.images.limits import MAX_COSTLY_PIXELS, MAX_SIDE, check_bytes, check_pixels
from cbir_dist.images.metadata import Metadata, read_metadata

MOST_PIXELS = 64_000_000
"""A larger frame is reduced."""

_RAW_SIDE = 1_024
_ANIMATED_OR_PAGED = {"AVIF", "GIF", "HEIC", "PNG", "TIFF", "WEBP"}
_NOT_READ = {
    "PSD": "layers",
    "ICO": "further sizes",
    "JPEG2000": "more than 8 bits",
    "JXL": "metadata, frames or more than 8 bits",
}
_PHOTOSHOP_LAYERS = 37724


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray
    """Upright uint8 in the file's own RGB. A fourth channel is alpha, which is multiplied in."""
    milliseconds: float = 0

    @property
    def transparent(self) -> bool:
        return self.pixels.shape[2] == 4


@dataclass(frozen=True)
class Quantization:
    """How a JPEG rounds its luma, turned upright with the picture."""

    steps: np.ndarray
    """(8, 8)."""
    origin: tuple[int, int]
    """The x and y at which the first whole block starts."""

    def turned(self, turn: Callable[[np.ndarray], np.ndarray], size: tuple[int, int]) -> Quantization:
        """For the picture after `turn`, which may also mirror it, and leaves it with this size."""
        corners = turn(np.array([[0, 1], [2, 3]], np.uint8))
        (row,), (column,) = np.nonzero(corners == 0)
        transposed = corners[row, 1 - column] == 2
        x, y = self.origin[::-1] if transposed else self.origin
        origin = (size[0] - x) % 8 if column else x, (size[1] - y) % 8 if row else y
        return Quantization(self.steps.T if transposed else self.steps, origin)


class Original:
    """A file, opened to be compared in full. Frames after the first are decoded one at a time."""

    def __init__(self, data: bytes) -> None:
        check_bytes(len(data))
        self.size = len(data)
        self.count = 1
        """Of frames or pages."""
        self.profile: bytes | None = None
        """The colour profile, unless it is as good as sRGB."""
        self.quantization: Quantization | None = None
        self.metadata: Metadata = {}
        self.not_read = ""
        """What else it holds, or may hold, that `frames` does not give."""
        self._primary = 0
        self._image: Image.Image | None = None
        with decoding():
            if raw.is_raw(data):
                picture = decode(data, _RAW_SIDE)
                self.format, self.lossless, self.not_read = "RAW", True, "sensor data"
                self.first, self.width, self.height = Frame(picture.rgb), picture.width, picture.height
            else:
                self._open(data)

    @property
    def memory(self) -> int:
        """About how many bytes this holds."""
        return self.first.pixels.nbytes + (self.size + 8 * self.width * self.height if self._image else 0)

    def frames(self) -> Iterator[Frame]:
        yield self.first
        for number in range(1, self.count):
            assert self._image is not None
            with decoding():
                self._image.seek(number - (number <= self._primary))
                check_pixels(*self._image.size, MAX_COSTLY_PIXELS)
                geometry = pillow.loaded(self._image).geometry
                frame = self._frame(
                    self._image, Geometry(geometry.size) if self.format == "HEIC" else geometry
                )
            yield frame

    def _open(self, data: bytes) -> None:
        stored = load(data, Target(MAX_SIDE))
        image, geometry = stored.image, stored.geometry
        self.width, self.height = geometry.upright_size
        self.format = "HEIC" if image.format == "HEIF" else image.format or ""
        self.lossless = _lossless(self.format, image, data)
        self.not_read = _not_read(self.format, image, data)
        self.metadata = read_metadata(image, data)
        profile = image.info.get("icc_profile")
        if isinstance(profile, bytes) and image.mode != "CMYK" and color._transform(profile, "RGB"):
            self.profile = profile
        self.first = self._frame(image, geometry)
        if tables := getattr(image, "quantization", None):
            as_stored = Quantization(np.reshape(tables[min(tables)], (8, 8)), (0, 0))
            self.quantization = as_stored.turned(geometry.upright, geometry.upright_size)
        if self.format in _ANIMATED_OR_PAGED and (count := getattr(image, "n_frames", 1)) > 1:
            self.count, self._image, self._primary = count, image, image.tell()

    def _frame(self, image: Image.Image, geometry: Geometry) -> Frame:
        span = color.levels([np.asarray(image)]) if image.mode in color.DEEP_MODES else None
        plain = color.averageable(image, span)
        if (excess := image.width * image.height / MOST_PIXELS) > 1:
            plain, self.not_read = plain.reduce(math.ceil(math.sqrt(excess))), "detail past 64 megapixels"
        pixels = np.asarray(plain)
        if plain.mode in ("L", "CMYK"):
            pixels = color.to_srgb(pixels, plain.mode, image.info.get("icc_profile"))
        elif plain.mode == "RGBa" and pixels[..., 3].min() == 255:
            pixels = np.ascontiguousarray(pixels[..., :3])
        return Frame(geometry.upright(pixels), image.info.get("duration") or 0)


def _lossless(format: str, image: Image.Image, data: bytes) -> bool:
    if format == "WEBP":
        return 0 <= data.find(b"VP8L") < (data.find(b"VP8 ") % (len(data) + 1))
    if format == "TIFF":
        return image.info.get("compression") not in ("jpeg", "tiff_jpeg", "webp")
    return format in ("PNG", "BMP", "PPM", "QOI", "PSD", "ICO", "GIF")


def _not_read(format: str, image: Image.Image, data: bytes) -> str:
    tiff = getattr(image, "tag_v2", {})
    if _PHOTOSHOP_LAYERS in tiff:
        return "layers"
    if Tag.SubIFDs in tiff or image.info.get("depth_images") or image.info.get("aux"):
        return "further images"
    if image.mode == "CMYK" or tiff.get(Tag.SamplesPerPixel, 0) > len(image.getbands()):
        return "further channels"
    deep = (
        image.mode in color.DEEP_MODES
        or image.info.get("bit_depth", 8) > 8
        or max(tiff.get(Tag.BitsPerSample, (8,))) > 8
        or (format == "PNG" and data[24] > 8)
        or (format == "AVIF" and data[data.find(b"av1C") + 6] & 0x40)
        or (format == "PPM" and len(data) > 99 + 1.9 * image.width * image.height * len(image.getbands()))
    )
    return "more than 8 bits" if deep else _NOT_READ.get(format, "")
