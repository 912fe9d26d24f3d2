"""The base class of features that a pretrained network computes. They need an extra."""

import threading
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import batched
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cbir_dist.errors import UsageError
from cbir_dist.features.arrays import unit
from cbir_dist.features.base import Feature, WorkingImage, setting

if TYPE_CHECKING:
    from cbir_dist.networks.weights import Weights

_LOADING = threading.RLock()
_CPU_BATCH, _DEVICE_BATCH = 2, 32  # On a CPU, more would not fit the cache.


@dataclass(eq=False)
class NetworkFeature(Feature):
    """`model` is a hub name or a folder. `fit` records its weights, and from then on others are refused.

    `int8` holds on a CPU only. `merge` patches are merged into others at each of four layers.
    """

    model: str = ""
    int8: bool = False
    merge: int = setting(0, 0, 64)

    extra: ClassVar[str]
    modules: ClassVar[tuple[str, ...]] = ("huggingface_hub", "onnx", "onnxruntime", "safetensors")
    files: ClassVar[tuple[str, ...]] = ()
    """What the model must have beside its weights and its configuration."""
    learned: ClassVar[tuple[str, ...]] = ("identity",)
    identity = np.array(["", ""])
    """The hub's commit and the SHA-256 of the weights, each empty if it is not known."""

    @classmethod
    def check_installed(cls) -> None:
        if not all(map(find_spec, cls.modules)):
            raise UsageError(
                f'This recipe needs the {cls.extra} extra: run pip install ".[{cls.extra}]" in a clone of '
                "cbir-dist."
            )

    def learn(self, sample: Sequence[WorkingImage]) -> None:
        weights = self._weights()
        self.identity = np.array([weights.commit, weights.digest])

    def describe(self, image: WorkingImage) -> np.ndarray:
        return self.describe_all([image])[0]

    def describe_all(self, images: Sequence[WorkingImage]) -> list[np.ndarray]:
        """Pictures of one shape go through the network together."""
        network = self._loaded("network", self._network)
        pixels, by_shape = [self._resized(image.rgb, network) for image in images], defaultdict(list)
        rows: dict[int, np.ndarray] = {}
        for number, picture in enumerate(pixels):
            by_shape[picture.shape].append(number)
        for numbers in by_shape.values():
            for batch in batched(
                numbers, _CPU_BATCH if self.device == "cpu" else _DEVICE_BATCH, strict=False
            ):
                rows |= zip(batch, map(unit, network(np.stack([pixels[n] for n in batch]))), strict=True)
        return [rows[number] for number in range(len(images))]

    @abstractmethod
    def _network(self, weights: Weights) -> Any:
        """Something to call with a batch of what `_resized` gives."""

    @abstractmethod
    def _resized(self, rgb: np.ndarray, network: Any) -> np.ndarray: ...

    def _loaded[T](self, name: str, load: Callable[[Weights], T]) -> T:
        """What `load` makes of the weights, once."""
        with _LOADING:
            if (key := f"_loaded_{name}") not in vars(self):
                with (weights := self._weights()).reading():
                    vars(self)[key] = load(weights)
            return vars(self)[key]

    def _weights(self) -> Weights:
        with _LOADING:
            if "_checked" not in vars(self):
                self.check_installed()
                from cbir_dist.networks.weights import Weights

                commit, expected = self.identity.tolist()
                weights = Weights(self.model, commit, self.files)
                # A commit names its bytes, and hashing them would take seconds in every process.
                if expected and not (commit and weights.commit == commit) and weights.digest != expected:
                    raise UsageError(
                        f"The weights of {self.model!r} are not those that this index was made with: "
                        "put those back, or run `cbir rebuild` to encode every photo with the new ones."
                    )
                self._checked = weights
            return self._checked
