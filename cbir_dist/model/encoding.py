"""All that is stored of one picture."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

THUMBNAIL_SIDE = 64

type Share = Literal["text", "rest"]
"""A part of an encoding: the vector that words search, or all else."""


@dataclass(frozen=True)
class Encoding:
    vectors: dict[str, np.ndarray]
    """A unit float32 vector for each space."""
    keypoints: bytes
    """For `cbir_dist.search.verification`. Empty if the recipe has no keypoints."""
    thumbnail: bytes
    colors: bytes


def pack_thumbnail(grey: np.ndarray) -> bytes:
    """The whole frame, squeezed to a small square, as a JPEG of about 1.5 KB."""
    import cv2

    small = cv2.resize(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[
        1
    ].tobytes()


def unpack_thumbnail(thumbnail: bytes) -> np.ndarray:
    """Grey uint8 of shape (64, 64)."""
    import cv2

    return np.asarray(cv2.imdecode(np.frombuffer(thumbnail, np.uint8), cv2.IMREAD_GRAYSCALE))
