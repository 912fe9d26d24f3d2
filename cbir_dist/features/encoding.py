"""All that is stored of one picture."""

from dataclasses import dataclass

import numpy as np

THUMBNAIL_SIDE = 32


@dataclass(frozen=True)
class Encoding:
    vectors: dict[str, np.ndarray]
    """A unit float32 vector for each space."""
    keypoints: bytes
    """For `cbir_dist.search.geometry`. Empty if the recipe has no keypoints."""
    thumbnail: bytes
    colors: bytes


def unpack_thumbnail(thumbnail: bytes) -> np.ndarray:
    """The whole frame in grey, squeezed to a square: uint8 of shape (32, 32)."""
    return np.frombuffer(thumbnail, np.uint8).reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE)
