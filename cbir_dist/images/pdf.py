"""The pages of a PDF, by PDFium. It runs no script, and opens no link or attachment."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from cbir_dist.errors import ImageError, NotFoundError
from cbir_dist.images.formats import Format, need_extra
from cbir_dist.images.geometry import Geometry, StoredImage, Target
from cbir_dist.images.limits import MAX_PAGES, check_count
from cbir_dist.images.sequences import Part, page_parts
from cbir_dist.items import Place

PIXELS_PER_POINT = 2
"""A page has no pixels, so sizes and outlines are given at 144 to the inch."""
LOCK = threading.RLock()
"""PDFium must not be called from two threads at once."""

_LONGEST = 8_192


def load(data: bytes, target: Target, format: Format) -> StoredImage:
    """The first page."""
    with opened(data) as document, page_of(document, 1) as page:
        geometry = Geometry(size_of(page))
        side = min(max(target.needed_size(geometry)), _LONGEST)
        return StoredImage(Image.fromarray(draw(page, Target(side))), geometry)


def parts(data: bytes, format: Format, side: int, alive: Callable[[], None]) -> Iterator[Part]:
    with opened(data) as document:
        for number in range(1, count_pages(document) + 1):
            with page_of(document, number) as page:
                found = list(page_parts(number, size_of(page), partial(draw, page), side))
            yield from found


def part_at(data: bytes, format: Format, at: float, target: Target) -> Part:
    with opened(data) as document:
        if not 1 <= int(at) <= count_pages(document):
            raise NotFoundError(f"The document has no page {at:g}.")
        with page_of(document, int(at)) as page:
            return Part(Place(page=int(at)), draw(page, target), *size_of(page))


@contextmanager
def opened(data: bytes) -> Iterator[Any]:
    need_extra("pdf")
    import pypdfium2

    try:
        with LOCK:
            document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise ImageError("The document is encrypted: save a copy without its password.") from None
        raise ImageError("The document is cut off or damaged, or has no pages.") from None
    try:
        check_count(count_pages(document), MAX_PAGES, "pages")
        yield document
    finally:
        with LOCK:
            document.close()


def count_pages(document: Any) -> int:
    with LOCK:
        return len(document)


@contextmanager
def page_of(document: Any, number: int) -> Iterator[Any]:
    """A page, from 1. The block holds the lock."""
    with LOCK, closing(document[number - 1]) as page:
        yield page


def size_of(page: Any) -> tuple[int, int]:
    width, height = (max(round(PIXELS_PER_POINT * points), 1) for points in page.get_size())
    return width, height


def draw(page: Any, target: Target, zoom: float = 1) -> np.ndarray:
    """Only the region is drawn, and only as large as it is wanted, whatever the size of the page."""
    import pypdfium2
    from pypdfium2 import raw

    geometry = Geometry(size_of(page))
    scale, (left, top, _, _) = zoom * target.scale(geometry), geometry.box(target.region)
    width, height = (round(zoom * pixels) for pixels in target.output_size(geometry))
    with closing(pypdfium2.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGR, True)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, width, height)
        frame = (round(scale * pixels) for pixels in (-left, -top, *geometry.size))
        raw.FPDF_RenderPageBitmap(bitmap, page, *frame, 0, raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER)
        return bitmap.to_numpy().copy()
