"""A recipe with all that it has learned from a collection."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from cbir_dist.errors import UsageError
from cbir_dist.features import palette
from cbir_dist.features.base import Feature, Frame, Learned
from cbir_dist.features.codes import KeypointCoder
from cbir_dist.features.dense import DenseVlad
from cbir_dist.features.dino import Dino
from cbir_dist.features.encoding import THUMBNAIL_SIDE, Encoding
from cbir_dist.features.filler import filler
from cbir_dist.features.hsv import HsvHistogram
from cbir_dist.features.lcf import Lcf
from cbir_dist.features.pca import Fusion
from cbir_dist.features.recipe import Recipe
from cbir_dist.features.vlad import KeypointVlad
from cbir_dist.features.words import BagOfWords

FEATURES: dict[str, Callable[..., Feature]] = {
    "hsv": HsvHistogram,
    "lcf": Lcf,
    "bow": BagOfWords,
    "dense": DenseVlad,
    "keypoint": KeypointVlad,
    "dino": Dino,
}

_FEWEST = 32  # A smaller sample is filled out with generated pictures.
_VOCABULARY_PICTURES = 250
_BATCH = 16


class Model:
    """Make one with `learn` or `from_arrays`. It never changes, so threads can share it."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.features = {name: FEATURES[name](**options) for name, options in recipe.features.items()}
        self._fusions = {
            name: Fusion(space.weights, space.dimensions, space.whiten)
            for name, space in recipe.spaces.items()
        }
        self._coder = KeypointCoder() if recipe.has_keypoints else None

    @classmethod
    def learn(cls, recipe: Recipe, images: Sequence[np.ndarray], threads: int = 1) -> Self:
        """Learn from RGB working images. The same images give the same model."""
        if not len(images):
            raise UsageError("A model needs at least one picture to learn from.")
        model = cls(recipe)
        sample = [*images, *map(filler, range(_FEWEST - len(images)))]
        with ThreadPoolExecutor(threads) as pool, threadpool_limits(1):
            model._learn_features(sample, pool)
            rows = model._describe_sample(sample, pool)
            list(pool.map(lambda fusion: fusion.fit(rows), model._fusions.values()))
        return model

    @classmethod
    def from_arrays(cls, recipe: Recipe, arrays: Mapping[str, np.ndarray]) -> Self:
        """The model that gave these `arrays`. They may be read-only, and are not copied."""
        model = cls(recipe)
        for prefix, part in model._parts().items():
            part.restore({name: arrays[f"{prefix}-{name}"] for name in part.learned})
        return model

    def arrays(self) -> dict[str, np.ndarray]:
        parts = self._parts().items()
        return {f"{prefix}-{name}": array for prefix, part in parts for name, array in part.arrays().items()}

    @property
    def spaces(self) -> dict[str, int]:
        """The dimensions of each space."""
        learned = {name: fusion.axes.shape[1] for name, fusion in self._fusions.items()}
        return {**learned, "palette": palette.DIMENSIONS}

    def encode(self, images: Sequence[np.ndarray]) -> list[Encoding]:
        """All that an index stores of these RGB working images."""
        frames = [self.frame(image) for image in images]
        vectors = self.vectors(frames, list(self._fusions))
        return [
            Encoding(
                {
                    **{name: rows[i] for name, rows in vectors.items()},
                    "palette": palette.palette_vector(frame.rgb),
                },
                self.keypoints(frame),
                _thumbnail(frame),
                palette.main_colors(frame.rgb),
            )
            for i, frame in enumerate(frames)
        ]

    def frame(self, image: np.ndarray) -> Frame:
        return Frame(image, self.recipe.keypoints)

    def vectors(self, frames: Sequence[Frame], spaces: Sequence[str]) -> dict[str, np.ndarray]:
        """Unit rows in each of these learned spaces, at the cost of their features alone."""
        names = {name for space in spaces for name in self._fusions[space].weights}
        rows = {name: self.features[name].transform(frames) for name in names}
        return {space: self._fusions[space].transform(rows) for space in spaces}

    def keypoints(self, frame: Frame) -> bytes:
        return self._coder.pack(frame.keypoints) if self._coder else b""

    def _parts(self) -> dict[str, Learned]:
        spaces = {f"space-{name}": fusion for name, fusion in self._fusions.items()}
        return {**self.features, **spaces, **({"codes": self._coder} if self._coder else {})}

    def _learn_features(self, sample: Sequence[np.ndarray], pool: ThreadPoolExecutor) -> None:
        chosen = np.random.default_rng(0).permutation(len(sample))[:_VOCABULARY_PICTURES]
        frames = [self.frame(sample[i]) for i in chosen]
        parts: list[Feature | KeypointCoder] = [*self.features.values()]
        if self._coder:
            list(pool.map(lambda frame: frame.keypoints, frames))
            parts.append(self._coder)
        list(pool.map(lambda part: part.fit(frames), parts))

    def _describe_sample(
        self, sample: Sequence[np.ndarray], pool: ThreadPoolExecutor
    ) -> dict[str, np.ndarray]:
        rows = {name: np.empty((len(sample), f.dimensions), np.float32) for name, f in self.features.items()}

        def describe(start: int) -> None:
            frames = [self.frame(image) for image in sample[start : start + _BATCH]]
            for name, feature in self.features.items():
                rows[name][start : start + _BATCH] = feature.transform(frames)

        list(pool.map(describe, range(0, len(sample), _BATCH)))
        return rows


def _thumbnail(frame: Frame) -> bytes:
    return cv2.resize(frame.grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA).tobytes()
