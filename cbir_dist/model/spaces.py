"""Spaces: the kinds of vector that an index stores and searches. This module imports quickly."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cbir_dist.features import palette
from cbir_dist.features.color_queries import query_vector

if TYPE_CHECKING:
    from cbir_dist.features.base import Feature, WorkingImage
    from cbir_dist.features.pca import Fusion


class Space(ABC):
    """Turns pictures, and the queries that look for them, into unit float32 rows."""

    @property
    @abstractmethod
    def dimensions(self) -> int: ...

    @abstractmethod
    def encode(self, images: Sequence[WorkingImage]) -> np.ndarray:
        """A row for each picture."""

    def encode_queries(self, queries: Sequence[Any]) -> np.ndarray:
        """A row for each query. Unless a space says otherwise, its queries are pictures."""
        return self.encode(queries)

    @staticmethod
    def calibration_queries(
        ids: np.ndarray, vectors: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """About `count` typical queries to measure recall with, given that many held-out pictures.

        Returns each query's picture id (-1 if it is no indexed picture) and its vector. It needs no model.
        """
        return ids, vectors


class FusedSpace(Space):
    """Weighted features, reduced by a PCA that is learned from the collection."""

    def __init__(self, features: Mapping[str, Feature], fusion: Fusion) -> None:
        self.features = features
        self.fusion = fusion

    @property
    def dimensions(self) -> int:
        return self.fusion.axes.shape[1]

    def encode(self, images: Sequence[WorkingImage]) -> np.ndarray:
        if not images:
            return np.empty((0, self.dimensions), np.float32)
        rows = {name: images[0].vectors(feature, images) for name, feature in self.features.items()}
        return self.fusion.transform({name: np.stack(vectors) for name, vectors in rows.items()})


class FeatureSpace(Space):
    """One feature's vectors as they are, since its queries must meet them."""

    def __init__(self, feature: Feature) -> None:
        self.feature = feature

    @property
    def dimensions(self) -> int:
        return self.feature.dimensions

    def encode(self, images: Sequence[WorkingImage]) -> np.ndarray:
        return np.stack(images[0].vectors(self.feature, images))


class PaletteSpace(Space):
    """A picture's colours. A query is one to five colours as typed, such as `["#c0392b:70", "navy"]`."""

    @property
    def dimensions(self) -> int:
        return palette.DIMENSIONS

    def encode(self, images: Sequence[WorkingImage]) -> np.ndarray:
        return np.stack([palette.palette_vector(image.rgb) for image in images])

    def encode_queries(self, queries: Sequence[Sequence[str]]) -> np.ndarray:
        return np.stack([query_vector(colors) for colors in queries])

    @staticmethod
    def calibration_queries(
        ids: np.ndarray, vectors: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        # A few typed colours look like no photo, so held-out pictures would overstate the recall.
        return np.full(count, -1), palette.sample_queries(count, 0)


FIXED_SPACES: dict[str, Space] = {"palette": PaletteSpace()}
"""The spaces that learn nothing. Every index has them, and a search in one needs no model."""


def space_class(name: str) -> type[Space]:
    """The class of the space with this name, found without loading a model."""
    return type(FIXED_SPACES[name]) if name in FIXED_SPACES else FusedSpace
