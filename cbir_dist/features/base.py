"""The base class of features, and the picture that they work on."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import ClassVar, Self

import cv2
import numpy as np

from cbir_dist.errors import UsageError
from cbir_dist.features.arrays import read_only
from cbir_dist.features.keypoints import Keypoints, find_keypoints


class WorkingImage:
    """An RGB picture at a recipe's size. It keeps the results that several features or spaces need."""

    def __init__(self, rgb: np.ndarray, keypoints: int = 500) -> None:
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
            raise UsageError(f"A picture is a uint8 array of shape (H, W, 3), not {rgb.dtype} {rgb.shape}.")
        self.rgb = np.ascontiguousarray(rgb)
        self._count = keypoints
        self._vectors: dict[Feature, np.ndarray] = {}

    @cached_property
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    @cached_property
    def keypoints(self) -> Keypoints:
        return find_keypoints(self.grey, self._count)

    def vector(self, feature: Feature) -> np.ndarray:
        """The picture's float32 vector by a feature that has finished learning, computed once."""
        if feature not in self._vectors:
            self._vectors[feature] = np.asarray(feature.describe(self), np.float32)
        return self._vectors[feature]

    @staticmethod
    def vectors(feature: Feature, images: Sequence[WorkingImage]) -> list[np.ndarray]:
        """As `vector` of each. A network takes them as a batch."""
        if lacking := [image for image in images if feature not in image._vectors]:
            for image, vector in zip(lacking, feature.describe_all(lacking), strict=True):
                image._vectors[feature] = np.asarray(vector, np.float32)
        return [image._vectors[feature] for image in images]


type Images = Sequence[np.ndarray | WorkingImage]


def as_working_image(image: np.ndarray | WorkingImage, keypoints: int = 500) -> WorkingImage:
    return image if isinstance(image, WorkingImage) else WorkingImage(image, keypoints)


def setting[T: (int, float)](default: T, least: float, most: float) -> T:
    """A dataclass field of a feature, with the range in which a recipe may set it."""
    return field(default=default, metadata={"range": (least, most)})


class Learned:
    """A part of a model whose state is the array attributes that `learned` names."""

    learned: ClassVar[tuple[str, ...]] = ()

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.learned}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        """Take the state that `arrays` gave, without copying it."""
        for name in self.learned:
            # An array with a class default is one that earlier releases did not store.
            setattr(self, name, read_only(arrays[name] if name in arrays else getattr(self, name)))
        return self


class Feature(Learned, ABC):
    """Turns pictures, each a uint8 RGB array of shape (H, W, 3), into vectors of one length.

    A subclass is a `dataclass(eq=False)`, whose fields are the settings that a recipe can give.
    """

    needs_keypoints: ClassVar[bool] = False
    device = "cpu"
    """Where it runs, if it is a network."""

    @classmethod
    def check_installed(cls) -> None:
        """Raise `UsageError` if the feature needs an extra that is missing."""

    def fit(self, images: Images) -> Self:
        """Learn from these pictures. The same pictures always give the same result."""
        if not len(images):
            raise UsageError("A feature needs at least one picture to learn from.")
        self.learn([as_working_image(image) for image in images])
        return self

    def transform(self, images: Images) -> np.ndarray:
        """One float32 row for each picture."""
        if not all(hasattr(self, name) for name in self.learned):
            raise UsageError(f"Call fit on {type(self).__name__} before transform.")
        rows = np.empty((len(images), self.dimensions), np.float32)
        for row, image in zip(rows, images, strict=True):
            row[:] = self.describe(as_working_image(image))
        return rows

    def learn(self, sample: Sequence[WorkingImage]) -> None:
        """Set the attributes that `learned` names. A feature that learns nothing leaves this out."""

    @property
    @abstractmethod
    def dimensions(self) -> int:
        """The length of the vector."""

    @abstractmethod
    def describe(self, image: WorkingImage) -> np.ndarray:
        """The vector of one picture."""

    def describe_all(self, images: Sequence[WorkingImage]) -> list[np.ndarray]:
        return list(map(self.describe, images))
