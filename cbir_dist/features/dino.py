"""DINOv2 as one more feature. It needs the `deep` extra."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from cbir_dist.features.base import setting
from cbir_dist.features.network import NetworkFeature

if TYPE_CHECKING:
    from cbir_dist.networks.dinov2 import Dinov2
    from cbir_dist.networks.weights import Weights


@dataclass(eq=False)
class Dino(NetworkFeature):
    """The class token for the whole picture, at about `side`² pixels."""

    model: str = "facebook/dinov2-small"
    side: int = setting(224, 56, 518)
    extra = "deep"

    @property
    def dimensions(self) -> int:
        return self._loaded("dimensions", lambda weights: len(weights["layernorm.bias"]))

    def _network(self, weights: Weights) -> Dinov2:
        from cbir_dist.networks.dinov2 import Dinov2

        return Dinov2(weights, self.device, int8=self.int8 and self.device == "cpu", merge=self.merge)

    def _resized(self, rgb: np.ndarray, network: Dinov2) -> np.ndarray:
        stretch, patch = np.clip(rgb.shape[1] / rgb.shape[0], 0.25, 4) ** 0.5, network.patch
        size = [patch * round(self.side * factor / patch) for factor in (stretch, 1 / stretch)]
        return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
