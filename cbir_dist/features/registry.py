"""The features that a recipe can name. A new feature needs one line here."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cbir_dist.features.base import Feature

# Classes go by name, so that reading a stored recipe imports neither OpenCV nor Numba.
FEATURES = {
    "hsv": "hsv:HsvHistogram",
    "lcf": "lcf:Lcf",
    "bow": "words:BagOfWords",
    "dense": "dense:DenseVlad",
    "keypoint": "vlad:KeypointVlad",
    "color": "patches:ColorVlad",
    "dino": "dino:Dino",
}

POOLED_LCF = "lcf-pooled"
"""One more name that takes a weight: the `lcf` feature, pooled over the whole picture."""


TEXT = "text"
"""The feature that words can search. It takes no weight: it is a space of its own, of the same name."""


def feature_class(name: str) -> type[Feature]:
    return resolve_name(f"cbir_dist.features.{(FEATURES | {TEXT: 'siglip:Siglip'})[name]}")
