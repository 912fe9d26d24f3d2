"""The image formats that are read. A new format needs one line here. Standard library only."""

from importlib.util import find_spec
from typing import BinaryIO, NamedTuple

from cbir_dist.errors import MissingDecoderError
from cbir_dist.images.limits import MAX_COSTLY_PIXELS, MAX_PIXELS

type Content = bytes | BinaryIO
"""A file's bytes or, for a video, the open file."""


class Format(NamedTuple):
    name: str
    """For the module `pillow`, the start of a Pillow plugin's name: `Png` for PngImagePlugin."""
    extensions: str
    """Files with these are taken as pictures. Their bytes decide how they are decoded."""
    signature: bytes
    """A regular expression for the first bytes."""
    module: str = "pillow"
    """The module here whose `load(data, target, format)` decodes it, or returns None for another format."""
    max_pixels: int = MAX_PIXELS
    extra: str = ""
    """The extra without which a scan passes these files over."""


_EXTRAS = {"video": ("av", "Video"), "pdf": ("pypdfium2", "PDF")}


def is_installed(extra: str) -> bool:
    return not extra or find_spec(_EXTRAS[extra][0]) is not None


def install_command(*extras: str) -> str:
    return f'run pip install ".[{",".join(extras)}]" in a clone'


def need_extra(extra: str) -> None:
    if not is_installed(extra):
        raise MissingDecoderError(f"{_EXTRAS[extra][1]} needs the {extra} extra: {install_command(extra)}.")


# Olympus, Panasonic, Fujifilm, Minolta, and Canon's three formats. Other RAW files start as TIFF does.
RAW_SIGNATURE = rb"IIR[OS]|MMOR|IIU\0|FUJIFILM|\0MRM|....ftypcrx |II....HEAPCCDR|II\*\0....CR\x02"
_RAW_EXTENSIONS = (
    "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw"
)

VIDEO = Format(
    "Video",
    "3g2 3gp asf avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv vob webm wmv",
    # MP4 and QuickTime, Matroska, AVI, ASF, FLV, Ogg, MPEG's program and transport streams, and MXF.
    rb"....(?:ftyp|styp|moov|mdat|wide|free|skip)|\x1aE\xdf\xa3|RIFF....AVI |0&\xb2u|FLV\x01|OggS"
    rb"|\0\0\x01[\xba\xb3]|(?:G.{187}){3}|(?:....G.{187}){3}|\x06\x0e\+4",
    "video",
    extra="video",
)
PDF = Format("Pdf", "pdf", rb".{0,1024}?%PDF-", "pdf", extra="pdf")

# Tried in this order. The list is closed because Pillow would also hand EPS to Ghostscript.
FORMATS = (
    Format("Jpeg", "jpg jpeg jpe jfif mpo", rb"\xff\xd8\xff"),
    Format("Raw", _RAW_EXTENSIONS, RAW_SIGNATURE + rb"|II\*\0|MM\0\*", "raw"),
    Format("Avif", "avif avifs", rb"....ftyp", "heif", MAX_COSTLY_PIXELS),
    Format("Heic", "heic heif hif", rb"....ftyp", "heif"),
    Format("Png", "png apng", rb"\x89PNG", "png"),
    Format("WebP", "webp", rb"RIFF....WEBP", max_pixels=MAX_COSTLY_PIXELS),
    Format("Gif", "gif", rb"GIF8[79]a", max_pixels=MAX_COSTLY_PIXELS),
    Format("Tiff", "tif tiff", rb"II[*+]\0|MM\0[*+]"),
    Format("Bmp", "bmp", rb"BM"),
    Format("Jpeg2K", "jp2 j2k jpf jpx", rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ", max_pixels=MAX_COSTLY_PIXELS),
    Format("Ppm", "pbm pgm ppm pnm", rb"P[1-6]\s"),
    Format("Psd", "psd", rb"8BPS"),
    Format("Ico", "ico", rb"\0\0\x01\0"),
    Format("Qoi", "qoi", rb"qoif"),
    Format("Jxl", "jxl", rb"\xff\x0a|\0\0\0\x0cJXL ", "jpeg_xl", MAX_COSTLY_PIXELS),
    VIDEO,
    PDF,
)
