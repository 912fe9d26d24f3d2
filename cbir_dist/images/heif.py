"""HEIC and AVIF, which share a container of nested boxes (ISO/IEC 23008-12)."""

import io

from PIL import Image

from cbir_dist.errors import ImageError
from cbir_dist.images import hevc, pillow
from cbir_dist.images.boxes import find_boxes
from cbir_dist.images.formats import Format, is_installed
from cbir_dist.images.geometry import Geometry, StoredImage, Target
from cbir_dist.images.limits import check_pixels

_BRANDS = {
    "Avif": {b"avif", b"avis"},
    "Heic": {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"},
}


def has_brand(data: bytes, format: Format) -> bool:
    return bool(_brands(data) & _BRANDS[format.name])


def open_heic(data: bytes) -> Image.Image:
    """Read the header."""
    from pillow_heif.as_plugin import HeifImageFile

    return HeifImageFile(io.BytesIO(data))


def load(data: bytes, target: Target, format: Format) -> StoredImage | None:
    if not has_brand(data, format):
        return None
    # Checked here because a whole thumbnail or first frame would hide it.
    if any(box.end > len(data) for box in find_boxes(data, b"mdat")):
        raise ImageError("The picture is cut off or damaged.")
    if format.name == "Heic":
        return _load_heic(data, target)
    try:
        return pillow.load(data, target, format)
    except SyntaxError:
        return pillow.load(_repaired_avif(data), target, format)


def _load_heic(data: bytes, target: Target) -> StoredImage:
    # libheif applies the rotation, mirroring and crop, so the EXIF orientation must not be applied again.
    image = open_heic(data)
    check_pixels(*image.size)
    geometry = Geometry(image.size)
    # An embedded thumbnail decodes far faster. Cameras store a grid of tiles and make good thumbnails.
    # libheif usually stores no grid, and its thumbnails merely drop pixels.
    if find_boxes(data, b"meta", b"iref", b"dimg"):
        image.draft(None, target.draft_size(geometry))
    if image.size == geometry.size and is_installed("video") and (quick := hevc.load(data, image, target)):
        return quick
    image.load()
    return StoredImage(image, geometry)


def _repaired_avif(data: bytes) -> bytes:
    """Mend two faults of early encoders, which libavif has since come to refuse."""
    patched = bytearray(data)
    # Several property lists with the same version and flags: tell them apart by an unused flag.
    for number, box in enumerate(find_boxes(data, b"meta", b"iprp", b"ipma")[:4]):
        patched[box.body + 2] = number
    # An alpha plane that is linked to item 0, which cannot exist: link it to the primary picture.
    for link in find_boxes(data, b"meta", b"iref", b"auxl"):
        if data[link.end - 2 : link.end] == b"\0\0":
            primary = find_boxes(data, b"meta", b"pitm")[0]
            patched[link.end - 2 : link.end] = data[primary.end - 2 : primary.end]
    return bytes(patched)


def _brands(data: bytes) -> set[bytes]:
    return {data[at : at + 4] for at in range(8, min(int.from_bytes(data[:4]), 256), 4)}
