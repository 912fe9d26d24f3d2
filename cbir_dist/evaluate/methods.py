"""What can be scored, and what the papers report for it. Standard library only."""

from collections.abc import Sequence
from dataclasses import dataclass

from cbir_dist.errors import UsageError

HISTOGRAMS = ("rgbhist", "hsvhist", "yuvhist", "labhist")
LCF = "lcf-full"
FUSION_PAPER = ("hsv", "bow", "fusion", "fusion-cluster")
METHODS = (*HISTOGRAMS, LCF, *FUSION_PAPER)
DISTANCES = ("l1", "l2", "linf", "chi2")

MAX_PICTURES = 20_000
"""The papers' methods compare all pairs, and their clustering holds all those distances at once."""


@dataclass(frozen=True)
class Method:
    """A paper's method under one distance."""

    name: str
    distance: str


# Table 1 of each paper.
_PUBLISHED = {
    "holidays": dict(zip((*HISTOGRAMS, LCF), (48.198, 48.580, 36.378, 34.097, 66.324), strict=True)),
    "ukbench": dict(zip((*HISTOGRAMS, LCF), (2.51, 2.29, 2.40, 2.14, 3.03), strict=True)),
    "corel": {"hsv": 0.5798, "bow": 0.6156, "fusion-cluster": 0.7123},
}


def published(dataset: str, method: Method) -> float | None:
    return _PUBLISHED.get(dataset, {}).get(method.name) if method == _as_published(method.name) else None


def usual_methods(dataset: str) -> tuple[str, ...]:
    """Those of the paper that used this set."""
    return {"corel": FUSION_PAPER, "folders": ()}.get(dataset, (*HISTOGRAMS, LCF))


def choose_methods(names: Sequence[str], distances: Sequence[str]) -> tuple[Method, ...]:
    """Each method under each distance. The fusion paper's are Euclidean only: PCA leaves no other meaning."""
    asked = _chosen(distances, DISTANCES, "distance")
    chosen = _chosen(names, METHODS, "method")
    if asked and set(chosen) <= set(FUSION_PAPER):
        raise UsageError(f"--distance applies to these methods only: {', '.join((*HISTOGRAMS, LCF))}.")
    methods: list[Method] = []
    for name in chosen:
        own = name in FUSION_PAPER or not asked
        methods += [_as_published(name)] if own else [Method(name, distance) for distance in asked]
    return tuple(methods)


def _as_published(name: str) -> Method:
    return Method(name, "l2" if name in FUSION_PAPER else "l1")


def _chosen(given: Sequence[str], known: tuple[str, ...], noun: str) -> tuple[str, ...]:
    names = [name.strip().lower() for item in given for name in item.split(",")]
    for name in names:
        if name not in (*known, "all"):
            raise UsageError(
                f"Unknown {noun} {name!r}: use {', '.join(known)} or all. Recipes go in --recipe."
            )
    return tuple(name for name in known if name in names or "all" in names)
