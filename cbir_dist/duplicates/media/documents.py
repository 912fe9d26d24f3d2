"""Comparing two PDFs: page by page, by their text, and by what else they carry."""

import ctypes
import hashlib
from collections.abc import Callable
from contextlib import closing
from typing import Any

import cv2

from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.media.comparison import (
    Inventory,
    differences,
    fine_detail,
    note_extras,
    same_shape,
    verdict,
)
from cbir_dist.duplicates.pair.verdict import Verdict
from cbir_dist.images import pdf
from cbir_dist.images.geometry import Target

_SIDE = 1_400  # at which a changed digit shows
_BLOCK_CHANGE = 1.5 * t.LOCAL_CHANGE


def compare(files: tuple[bytes, bytes], sizes: list[int], alive: Callable[[], None]) -> Verdict | None:
    """None unless they show the same on every page."""
    sides = Inventory(sizes[0]), Inventory(sizes[1])
    with pdf.opened(files[0]) as first, pdf.opened(files[1]) as second, pdf.LOCK:
        if len(first) != len(second):
            return None
        extras = _carried(first), _carried(second)
        for number in range(1, len(first) + 1):
            with pdf.page_of(first, number) as a, pdf.page_of(second, number) as b:
                texts = [_text(a), _text(b)]
                if (all(texts) and texts[0] != texts[1]) or not _look_alike(a, b):
                    return None
                for page, text, side, found in zip((a, b), texts, sides, extras, strict=True):
                    found |= {(name, number, *rest) for name, *rest in _on_page(page, side, bool(text))}
                    side.detail += fine_detail(pdf.draw(page, Target(_SIDE), zoom=2))
            alive()
        for side in sides:
            side.facts = (f"PDF of {len(first):,} page{'s' * (len(first) > 1)}",)
    note_extras(sides, *extras)
    return verdict(sides, "", t.FINER_PAGE)


def _text(page: Any) -> str:
    with closing(page.get_textpage()) as text:
        return "".join(text.get_text_bounded().split())


def _look_alike(first: Any, second: Any) -> bool:
    if not same_shape(pdf.size_of(first), pdf.size_of(second)):
        return False
    a, b = (
        pdf.draw(page, Target(_SIDE), zoom=max(_SIDE / max(pdf.size_of(page)), 1)) for page in (first, second)
    )
    mean, block = differences(a, cv2.resize(b, a.shape[1::-1]))
    return mean <= t.SAME_FRAME and block <= _BLOCK_CHANGE


def _on_page(page: Any, side: Inventory, has_text: bool) -> set[tuple]:
    """What a page carries beside its look. The pixels of its pictures are added to `side`."""
    from pypdfium2 import raw

    found: set[tuple] = {("text",)} if has_text else set()
    for shown in page.get_objects():
        if shown.type == raw.FPDF_PAGEOBJ_IMAGE:
            width, height = shown.get_px_size()
            side.pixels += width * height
        elif shown.type == raw.FPDF_PAGEOBJ_PATH:
            found.add(("drawings",))
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        note, said = raw.FPDFPage_GetAnnot(page, number), (ctypes.c_ushort * 4_096)()
        raw.FPDFAnnot_GetStringValue(note, b"Contents", said, ctypes.sizeof(said))
        found.add(("notes or links", number, raw.FPDFAnnot_GetSubtype(note), bytes(said)))
        raw.FPDFPage_CloseAnnot(note)
    return found


def _carried(document: Any) -> set[tuple]:
    from pypdfium2 import raw

    tags = ((name, document.get_metadata_value(name)) for name in ("Title", "Author", "Subject", "Keywords"))
    found: set[tuple] = {("metadata", *tag) for tag in tags if tag[1]}
    found |= {("bookmarks", mark.get_title()) for mark in document.get_toc()}
    for number in range(document.count_attachments()):
        found.add(("attachments", hashlib.sha256(document.get_attachment(number).get_data()).digest()))
    # These cannot be compared, so each file's count as its own.
    if document.get_formtype() != raw.FORMTYPE_NONE or raw.FPDF_GetSignatureCount(document) > 0:
        found.add(("a form or a signature", id(document)))
    return found
