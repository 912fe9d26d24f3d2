"""A picture's colours, whatever their place: a vector to search by, and the main ones to show.

Each pixel is spread over fixed anchor colours by a Gaussian in a perceptual space, so there is no bin
edge to jump at. The vector is the cube root of that histogram at unit length. The cosine of two vectors
is 1 when both colours and shares agree, and the root makes a missing colour cost more than a wrong share.
"""

from functools import cache

import numpy as np

from cbir_dist.results import Color

DIMENSIONS = 96
MAX_COLORS = 5

# Distances are in the units of `_perceptual`, where black and white are about 100 apart.
_ANCHOR_SPACING = 21.0
_SPREAD = 7.0
_GREY_WEIGHT = 0.7
_DISTINCT = 10.0
"""Main colours are at least this far apart."""
_LEAST_SHARE = 0.015

# A Fibonacci lattice has a row and a column of its own for each point, so stripes do not alias with it.
_SAMPLES = 610
_ROWS = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
_COLUMNS = _ROWS[np.arange(_SAMPLES) * 377 % _SAMPLES]

# sRGB's transfer curve, then the two matrices of Oklab (Ottosson, 2020).
_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4).astype(np.float32)
_TO_CONES = np.array(
    [[0.412221, 0.536333, 0.051446], [0.211903, 0.680700, 0.107397], [0.088302, 0.281719, 0.629979]],
    np.float32,
)
_TO_OPPONENTS = 125 * np.array(
    [[0.210454, 0.793618, -0.004072], [1.977998, -2.428592, 0.450594], [0.025904, 0.782772, -0.808676]],
    np.float32,
)
_FLARE = 0.008
_CHROMA_GAIN = 3.6
_CHROMA_KNEE = 16.0


def palette_vector(rgb: np.ndarray) -> np.ndarray:
    """The unit float32 vector, (DIMENSIONS,), of a uint8 picture (height, width, 3)."""
    return mixture_vector(_sample(rgb), np.ones(_SAMPLES, np.float32))


def mixture_vector(colors: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The vector of a picture that has these uint8 colours (n, 3) in these proportions (n,)."""
    weights = _squared_distances(_anchors(), _perceptual(colors))
    weights *= -0.5 / _SPREAD**2
    np.exp(weights.clip(-60, 0, out=weights), out=weights)  # below that lie subnormals, which are slow
    histogram = weights @ (shares / weights.sum(axis=0)).astype(np.float32)
    vector = np.cbrt(histogram) * _salience()
    return vector / np.sqrt(vector @ vector)


def main_colors(rgb: np.ndarray) -> bytes:
    """Up to five colours, the largest first, at four bytes each: red, green, blue and share."""
    pixels = _sample(rgb)
    points = _perceptual(pixels)
    labels = _nearest(points, _seeds(points))
    _, centres = _group_means(points, labels)
    counts, colors = _group_means(pixels.T, _nearest(points, centres))
    rows = np.vstack([colors, counts * (255 / _SAMPLES)]).T[np.argsort(-counts, kind="stable")]
    return np.rint(rows[rows[:, 3] >= 1]).astype(np.uint8).tobytes()


def unpack_colors(blob: bytes) -> tuple[Color, ...]:
    """The colours that `main_colors` packed."""
    total = sum(blob[3::4])
    return tuple(
        Color(f"#{blob[at : at + 3].hex()}", round(blob[at + 3] / total, 3)) for at in range(0, len(blob), 4)
    )


def sample_queries(count: int, seed: int) -> np.ndarray:
    """Vectors (count, DIMENSIONS) of random palettes of one to five colours, for measuring recall."""
    rng = np.random.default_rng(seed)
    vectors = np.empty((count, DIMENSIONS), np.float32)
    for row, size in enumerate(rng.integers(1, MAX_COLORS + 1, count)):
        vectors[row] = mixture_vector(rng.integers(0, 256, (size, 3), np.uint8), rng.uniform(1, 4, size))
    return vectors


def _sample(rgb: np.ndarray) -> np.ndarray:
    """Single pixels, not averages: the mean of red and green stripes is a colour that is not there."""
    height, width = rgb.shape[:2]
    places = (_ROWS * height).astype(np.intp) * width + (_COLUMNS * width).astype(np.intp)
    return rgb.reshape(-1, 3).take(places, axis=0)


def _perceptual(colors: np.ndarray) -> np.ndarray:
    """Coordinates (3, n) of uint8 colours (n, 3): Oklab, changed in two ways.

    A little flare keeps near-blacks together. Chroma is compressed, as in CIEDE2000: grey and beige are
    different colours to the eye, while a vivid red and a more vivid one are both red.
    """
    points = _TO_OPPONENTS @ np.cbrt(_TO_CONES @ _LINEAR.take(colors.T) + _FLARE)
    chroma = np.sqrt(points[1] ** 2 + points[2] ** 2)
    points[1:] *= _CHROMA_GAIN / (1 + chroma / _CHROMA_KNEE)
    return points


@cache
def _anchors() -> np.ndarray:
    """(3, DIMENSIONS): the points of a body-centred lattice that lie nearest to the sRGB gamut."""
    steps = np.mgrid[2:14, -5:6, -5:6].reshape(3, -1)
    lattice = (steps[:, (steps % 2 == steps[0] % 2).all(axis=0)] * _ANCHOR_SPACING / 2).astype(np.float32)
    gamut = _perceptual(np.mgrid[0:255:10j, 0:255:10j, 0:255:10j].reshape(3, -1).T.astype(np.uint8))
    nearest = np.argsort(_squared_distances(lattice, gamut).min(axis=1), kind="stable")
    return lattice[:, np.sort(nearest[:DIMENSIONS])]


@cache
def _salience() -> np.ndarray:
    """Greys weigh less. Nearly every photo has them, so they say little about it."""
    return np.where(_anchors()[1:].any(axis=0), 1, _GREY_WEIGHT).astype(np.float32)


def _seeds(points: np.ndarray) -> np.ndarray:
    """(3, at most 5): the commonest colour, then each time the one that most pixels are far from."""
    some = points[:, ::7]
    apart = _squared_distances(some, some)
    support = (apart < _DISTINCT**2).mean(axis=1, dtype=np.float32)
    gains = apart * (apart > _DISTINCT**2) * (support * (support > _LEAST_SHARE))
    chosen = [support.argmax()]
    gain = gains[chosen[0]]
    while len(chosen) < MAX_COLORS and gain[best := gain.argmax()] > 0:
        chosen.append(best)
        gain = np.minimum(gain, gains[best])
    return some[:, chosen]


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(m, n) between points (3, m) and (3, n), as one matrix product."""
    left, right = np.ones((5, first.shape[1]), np.float32), np.ones((5, second.shape[1]), np.float32)
    left[:3], left[3] = -2 * first, (first**2).sum(axis=0)
    right[:3], right[4] = second, (second**2).sum(axis=0)
    return left.T @ right


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (points.T @ centres - 0.5 * (centres**2).sum(axis=0)).argmax(axis=1)


def _group_means(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The size and the mean column of each group that is not empty."""
    counts = np.bincount(labels)
    sums = np.array([np.bincount(labels, row) for row in values])
    return counts[counts > 0], sums[:, counts > 0] / counts[counts > 0]
