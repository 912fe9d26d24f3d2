"""The nested boxes of HEIC, AVIF and JPEG XL (ISO/IEC 14496-12)."""

from collections.abc import Iterator
from dataclasses import dataclass

_PREAMBLES = {b"meta": 4, b"iref": 4}
"""The bytes of version and flags that come before the boxes inside these."""
_MOST_BOXES = 100_000


@dataclass(frozen=True)
class Box:
    kind: bytes
    start: int
    body: int
    end: int


def find_boxes(data: bytes, *path: bytes) -> list[Box]:
    boxes = [Box(b"", 0, 0, len(data))]
    for kind in path:
        boxes = [
            box
            for parent in boxes[:1]
            for box in boxes_in(data, parent.body + _PREAMBLES.get(parent.kind, 0), parent.end)
            if box.kind == kind
        ]
    return boxes


def boxes_in(data: bytes, start: int, end: int) -> Iterator[Box]:
    for _ in range(_MOST_BOXES):
        size, body = int.from_bytes(data[start : start + 4]) or end - start, start + 8
        if size == 1:
            size, body = int.from_bytes(data[body : body + 8]), body + 8
        if body > min(end, len(data), start + size):
            return
        yield Box(data[start + 4 : start + 8], start, body, start + size)
        start += size
