"""A recipe with all that it has learned from a collection."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from cbir_dist.errors import UsageError
from cbir_dist.features.base import Feature, Images, Learned, WorkingImage, as_working_image
from cbir_dist.features.binary_codes import KeypointCoder
from cbir_dist.features.keypoints import Keypoints
from cbir_dist.features.lcf import PooledLcf
from cbir_dist.features.palette import main_colors
from cbir_dist.features.pca import Fusion
from cbir_dist.features.registry import POOLED_LCF, TEXT, feature_class
from cbir_dist.features.siglip import Siglip
from cbir_dist.features.synthetic import synthetic_picture
from cbir_dist.features.vlad import KeypointVlad
from cbir_dist.model.encoding import Encoding, Share, pack_thumbnail
from cbir_dist.model.recipe import Recipe
from cbir_dist.model.spaces import FIXED_SPACES, FeatureSpace, FusedSpace, Space

_MIN_SAMPLE = 32  # A smaller sample is filled out with generated pictures.
_VOCABULARY_PICTURES = 200
# PCA learns from this many pictures. A short vector needs fewer, which matters for LCF's 23,000 values.
_PCA_PICTURES_PER_AXIS = 6
_MIN_PCA_PICTURES = 768
_BATCH = 32  # Pictures described at once.
_PROJECTED = 128  # Pictures that go through PCA at once.

type _Rows = dict[Feature, np.ndarray]
"""For each feature, a row for each picture."""


class Model:
    """Encodes pictures. Make one with `learn` or `from_arrays`. It never changes, so threads can share it."""

    def __init__(self, recipe: Recipe, device: str = "cpu") -> None:
        self.recipe = recipe
        self.features = {name: feature_class(name)(**options) for name, options in recipe.features.items()}
        inputs = dict(self.features)
        if "lcf" in inputs:
            inputs[POOLED_LCF] = PooledLcf(inputs["lcf"])
        self._fused = {
            name: FusedSpace({key: inputs[key] for key in space.weights}, Fusion(**space.model_dump()))
            for name, space in recipe.spaces.items()
        }
        self._spaces: dict[str, Space] = {**self._fused, **FIXED_SPACES}
        self.text = Siglip(**recipe.text) if recipe.text else None
        if self.text:
            self._spaces[TEXT] = FeatureSpace(self.text)
        for feature in filter(None, [*self.features.values(), self.text]):
            feature.device = device
        self._coder = KeypointCoder() if recipe.has_keypoints else None

    @classmethod
    def learn(cls, recipe: Recipe, images: Sequence[np.ndarray], threads: int = 1) -> Self:
        """Learn from RGB working images. The same images give the same model."""
        return cls.learn_and_encode(recipe, images, threads)[0]

    @classmethod
    def learn_and_encode(
        cls, recipe: Recipe, images: Sequence[np.ndarray], threads: int = 1, device: str = "cpu"
    ) -> tuple[Self, list[Encoding]]:
        """As `learn`, and also give the images' encodings, all but the text space."""
        if not len(images):
            raise UsageError("A model needs at least one picture to learn from.")
        model = cls(recipe, device)
        if model.text:
            model.text.learn(())
        pictures = [*images, *map(synthetic_picture, range(_MIN_SAMPLE - len(images)))]
        order = np.random.default_rng(0).permutation(len(pictures))
        sample = [pictures[i] for i in order]
        first = [model.frame(image) for image in sample[:_VOCABULARY_PICTURES]]
        with ThreadPoolExecutor(threads) as pool, threadpool_limits(1):
            model._learn_features(first, pool)
            encodings = model._learn_spaces([*first, *sample[len(first) :]], pool)
        return model, [encodings[at] for at in np.argsort(order)[: len(images)]]

    @classmethod
    def from_arrays(cls, recipe: Recipe, arrays: Mapping[str, np.ndarray], device: str = "cpu") -> Self:
        """The model that gave these `arrays`. They may be read-only, and are not copied."""
        model = cls(recipe, device)
        for prefix, part in model._parts().items():
            keys = {name: f"{prefix}-{name}" for name in part.learned}
            part.restore({name: arrays[key] for name, key in keys.items() if key in arrays})
        return model

    @classmethod
    def with_text(cls, recipe: Recipe, arrays: Mapping[str, np.ndarray]) -> Self:
        """The model that gave these `arrays`, with the text space that `recipe` adds to it."""
        text = Siglip(**recipe.text)
        text.learn(())
        return cls.from_arrays(
            recipe, {**arrays, **{f"{TEXT}-{name}": a for name, a in text.arrays().items()}}
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """All that the model has learned, by name."""
        parts = self._parts().items()
        return {f"{prefix}-{name}": array for prefix, part in parts for name, array in part.arrays().items()}

    @property
    def spaces(self) -> dict[str, int]:
        """The dimensions of each space."""
        return {name: space.dimensions for name, space in self._spaces.items()}

    def space(self, name: str) -> Space:
        return self._spaces[name]

    def encode(self, images: Images, share: Share | None = None) -> list[Encoding]:
        """All that an index stores of these RGB working images, or only one share of it."""
        encodings = (
            [Encoding({}, b"", b"", b"") for _ in images] if share == "text" else self._encode_rest(images)
        )
        if self.text and share != "rest":
            for encoding, vector in zip(
                encodings, self.text.describe_all(list(map(self.frame, images))), strict=True
            ):
                encoding.vectors[TEXT] = vector
        return encodings

    def _encode_rest(self, images: Images) -> list[Encoding]:
        rows = self._empty_rows(len(images))
        encodings = [
            one for part in _slices(len(images), _BATCH) for one in self._describe(images, rows, part)
        ]
        for part in _slices(len(images), _PROJECTED):
            self._project(encodings, rows, part)
        return encodings

    def frame(self, image: np.ndarray | WorkingImage) -> WorkingImage:
        """The working image of these pixels, with the recipe's number of keypoints."""
        return as_working_image(image, self.recipe.keypoints)

    def vectors(self, images: Sequence[WorkingImage], spaces: Iterable[str]) -> dict[str, np.ndarray]:
        """Unit rows in each of these spaces. Only their features are computed."""
        return {name: self._spaces[name].encode(images) for name in spaces}

    def keypoints(self, image: WorkingImage) -> bytes:
        """The image's keypoints as the catalog stores them. Empty if the recipe has none."""
        return self._coder.pack(image.keypoints) if self._coder else b""

    def shapes(self, keypoints: Keypoints, parts: Iterable[np.ndarray]) -> np.ndarray:
        """A row in the shape space for each mask over the keypoints; none if that space needs pixels too."""
        vlad, shape = self.features.get("keypoint"), self._fused["shape"]
        if not isinstance(vlad, KeypointVlad) or list(shape.features) != ["keypoint"]:
            return np.empty((0, shape.dimensions), np.float32)
        rows = np.stack([vlad.aggregate(keypoints.descriptors[part]) for part in parts])
        return shape.fusion.transform({"keypoint": rows})

    def _describe(self, pixels: Images, rows: _Rows, part: slice) -> list[Encoding]:
        """Fill this part of `rows`, and return its pictures' encodings without the learned spaces."""
        # Each step runs over all the pictures before the next, which keeps its tables in the cache.
        images = [self.frame(image) for image in pixels[part]]
        keypoints = [self.keypoints(image) for image in images]
        for feature, table in rows.items():
            table[part] = WorkingImage.vectors(feature, images)
        fixed = self.vectors(images, FIXED_SPACES)
        thumbnails = [pack_thumbnail(image.grey) for image in images]
        return [
            Encoding(
                {name: fixed[name][i] for name in fixed}, keypoints[i], thumbnails[i], main_colors(image.rgb)
            )
            for i, image in enumerate(images)
        ]

    def _project(self, encodings: list[Encoding], rows: _Rows, part: slice) -> None:
        """Add the learned spaces' vectors to this part of the encodings that `_describe` gave."""
        for name, space in self._fused.items():
            vectors = space.fusion.transform(
                {key: rows[feature][part] for key, feature in space.features.items()}
            )
            for encoding, vector in zip(encodings[part], vectors, strict=True):
                encoding.vectors[name] = vector

    def _empty_rows(self, count: int) -> _Rows:
        features = [feature for space in self._fused.values() for feature in space.features.values()]
        return {
            feature: np.empty((count, feature.dimensions), np.float32) for feature in dict.fromkeys(features)
        }

    def _parts(self) -> dict[str, Learned]:
        fusions = {f"space-{name}": space.fusion for name, space in self._fused.items()}
        optional = {name: part for name, part in {"codes": self._coder, TEXT: self.text}.items() if part}
        return {**self.features, **fusions, **optional}

    def _learn_features(self, sample: Sequence[WorkingImage], pool: Executor) -> None:
        parts: list[Feature | KeypointCoder] = [*self.features.values()]
        if self._coder:
            list(pool.map(lambda image: image.keypoints, sample))
            parts.append(self._coder)
        list(pool.map(lambda part: part.fit(sample), parts))

    def _learn_spaces(self, sample: Images, pool: Executor) -> list[Encoding]:
        """Fit each space's PCA, and return the sample's encodings."""
        rows = self._empty_rows(len(sample))

        def fit(space: FusedSpace) -> None:
            count = max(_PCA_PICTURES_PER_AXIS * space.fusion.dimensions, _MIN_PCA_PICTURES)
            space.fusion.fit({name: rows[feature][:count] for name, feature in space.features.items()})

        described = pool.map(partial(self._describe, sample, rows), _slices(len(sample), _BATCH))
        encodings = list(chain.from_iterable(described))
        list(pool.map(fit, self._fused.values()))
        list(pool.map(partial(self._project, encodings, rows), _slices(len(sample), _PROJECTED)))
        return encodings


def _slices(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
