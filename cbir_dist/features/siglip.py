"""SigLIP 2, which puts pictures and words into one space. It needs the `text` extra."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from cbir_dist.features.arrays import unit
from cbir_dist.features.network import NetworkFeature
from cbir_dist.workers.threads import in_threads

if TYPE_CHECKING:
    from cbir_dist.features.base import WorkingImage
    from cbir_dist.networks.siglip import TextTower, VisionTower
    from cbir_dist.networks.weights import Weights


@dataclass(eq=False)
class Siglip(NetworkFeature):
    model: str = "google/siglip2-base-patch16-224"
    extra = "text"
    modules = (*NetworkFeature.modules, "tokenizers")
    files = ("tokenizer.json",)
    learned = ("identity", "phrases")

    @property
    def dimensions(self) -> int:
        return self.phrases.shape[1]

    def learn(self, sample: Sequence[WorkingImage]) -> None:
        """`phrases` are the vectors of typical queries, by which an index measures its recall."""
        super().learn(sample)
        texts = Path(__file__).with_name("phrases.txt").read_text(encoding="utf-8").splitlines()
        self.phrases: np.ndarray = np.stack(list(in_threads(self.describe_words, texts)))

    def describe_words(self, text: str) -> np.ndarray:
        return unit(self._loaded("text", self._text_tower)([text])[0])

    def _text_tower(self, weights: Weights) -> TextTower:
        from cbir_dist.networks.siglip import TextTower

        return TextTower(weights, int8=self.int8)

    def _network(self, weights: Weights) -> VisionTower:
        from cbir_dist.networks.siglip import VisionTower

        return VisionTower(weights, self.device, int8=self.int8 and self.device == "cpu", merge=self.merge)

    def _resized(self, rgb: np.ndarray, network: VisionTower) -> np.ndarray:
        side = network.side
        narrow = cv2.resize(rgb, (side, len(rgb)), interpolation=_interpolation(rgb.shape[1], side))
        return cv2.resize(narrow, (side, side), interpolation=_interpolation(len(rgb), side))


def _interpolation(before: int, after: int) -> int:
    return cv2.INTER_AREA if after < before else cv2.INTER_CUBIC
