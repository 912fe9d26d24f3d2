"""A large HEIC at a reduced size, by FFmpeg, whose HEVC decoder is over twice as fast as libheif's.

It takes the plain kind that phones write: 8 bits, opaque, uncropped, in one piece or a grid of tiles.
"""

import io
import math
from contextlib import suppress
from itertools import batched
from typing import Any

import cv2
import numpy as np
from PIL import Image

from cbir_dist.images.boxes import Box, boxes_in, find_boxes
from cbir_dist.images.geometry import Geometry, StoredImage, Target

_PIXELS = range(2_000_000, 64_000_000)  # fewer would not repay the import
_RED_AND_BLUE = {1: (0.2126, 0.0722), 2: (0.299, 0.114), 5: (0.299, 0.114), 6: (0.299, 0.114)}  # by H.273
_ORIENTATIONS = 1, 8, 3, 6  # by quarter turns against the clock
_FULL_RANGE = 2


def load(data: bytes, header: Image.Image, target: Target) -> StoredImage | None:
    """None for any other kind, and for a fault: libheif then decodes it, or says what is wrong."""
    import av

    step = max(step for step in (1, 2, 4, 8) if step * target.scale(Geometry(header.size)) <= 1)
    if header.mode == "RGB" and header.width * header.height in _PIXELS and step > 1:
        with suppress(av.FFmpegError, LookupError, ValueError):
            return _decode(data, header, step)
    return None


def _decode(data: bytes, header: Image.Image, step: int) -> StoredImage | None:
    (box,) = find_boxes(data, b"meta", b"pitm")
    primary = int.from_bytes(data[box.body + 4 : box.end])
    properties = _properties(data, primary)
    kinds = {box.kind: data[box.body : box.end] for box in properties}
    geometry = Geometry(_numbers(kinds[b"ispe"][4:], 4)[:2], _ORIENTATIONS[kinds.get(b"irot", b"\0")[0] & 3])  # type: ignore[arg-type]
    if b"imir" in kinds or geometry.upright_size != header.size:
        return None
    links = (_numbers(data[box.body : box.end], 2) for box in find_boxes(data, b"meta", b"iref", b"dimg"))
    frames = _frames(data, next((link[2:] for link in links if link[0] == primary), (primary,)))
    tiles = [_reduced(frame, step) for frame in frames]
    (width, height), first = geometry.size, frames[0]
    if first.format.name not in ("yuv420p", "yuvj420p") or (
        len(tiles) > 1 and (first.width | first.height) % step
    ):
        return None
    rows = batched(tiles, math.ceil(width / first.width), strict=True)
    planes = np.vstack([np.hstack(row) for row in rows])[
        : math.ceil(height / step), : math.ceil(width / step)
    ]
    if planes.shape[:2] != (math.ceil(height / step), math.ceil(width / step)):
        return None
    matrix, full = first.colorspace, first.color_range == _FULL_RANGE
    for box in properties:
        if (box.kind, data[box.body : box.body + 4]) == (b"colr", b"nclx"):
            matrix, full = int.from_bytes(data[box.body + 8 : box.body + 10]), data[box.body + 10] > 127
    image = Image.fromarray(cv2.transform(planes, _to_rgb(*_RED_AND_BLUE[matrix], full=full)))
    image.info = header.info
    return StoredImage(image, geometry, (width / step, height / step))


def _frames(data: bytes, items: tuple[int, ...]) -> list[Any]:
    """FFmpeg gives each item as a stream of one packet. One decoder serves all that share their settings."""
    import av

    decoders: dict[bytes, Any] = {}
    frames: dict[int, Any] = {}
    container: Any = av.open(io.BytesIO(data), format="mov", options={"protocol_whitelist": "none"})
    with container:
        for packet in container.demux():
            if packet.size and packet.stream.id in items and packet.stream.codec_context.name == "hevc":
                if (settings := bytes(packet.stream.codec_context.extradata or b"")) not in decoders:
                    decoder = decoders[settings] = av.CodecContext.create("hevc", "r")
                    decoder.extradata, decoder.thread_count = settings, 1
                    decoder.options = {
                        "skip_loop_filter": "all",
                        "max_pixels": str(_PIXELS.stop),
                        "err_detect": "explode",
                    }
                decoder = decoders[settings]
                (frames[packet.stream.id],) = decoder.decode(packet) + decoder.decode(None)
                decoder.flush_buffers()
    return [frames[item] for item in items]


def _reduced(frame: Any, step: int) -> np.ndarray:
    """Y, Cb and Cr at one size, as means of whole blocks."""
    size, planes = (math.ceil(frame.width / step), math.ceil(frame.height / step)), []
    for plane, block in zip(frame.planes, (step, step // 2, step // 2), strict=True):
        pixels: Any = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[
            : plane.height, : plane.width
        ]
        if (margins := (0, size[1] * block - plane.height, 0, size[0] * block - plane.width)) != (0,) * 4:
            pixels = cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_REPLICATE)
        while pixels.shape[1] > size[0]:  # OpenCV halves far faster than it reduces by more
            pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        planes.append(pixels)
    return cv2.merge(planes)


def _to_rgb(red: float, blue: float, *, full: bool) -> np.ndarray:
    """(3, 4), for `cv2.transform`."""
    green = 1 - red - blue
    chroma = [
        [0, 2 - 2 * red],
        [-2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
        [2 - 2 * blue, 0],
    ]
    matrix = np.column_stack([np.ones(3), chroma]) * (1 if full else 255 / np.array([219, 224, 224]))
    return np.column_stack([matrix, -matrix @ (0 if full else 16, 128, 128)])


def _properties(data: bytes, item: int) -> list[Box]:
    ((container,), (table,)) = (find_boxes(data, b"meta", b"iprp", kind) for kind in (b"ipco", b"ipma"))
    boxes = list(boxes_in(data, container.body, container.end))
    id_bytes, index_bytes = 4 if data[table.body] else 2, 1 + (data[table.body + 3] & 1)
    start = table.body + 8
    while start < table.end:
        end = start + id_bytes + 1 + data[start + id_bytes] * index_bytes
        if int.from_bytes(data[start : start + id_bytes]) == item:
            mask = (1 << 8 * index_bytes - 1) - 1  # the top bit says whether it is essential
            return [
                boxes[(n & mask) - 1]
                for n in _numbers(data[start + id_bytes + 1 : end], index_bytes)
                if n & mask
            ]
        start = end
    return []


def _numbers(data: bytes, size: int) -> tuple[int, ...]:
    return tuple(int.from_bytes(data[start : start + size]) for start in range(0, len(data), size))
