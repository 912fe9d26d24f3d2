"""Pruning within a partition: a bit for each dimension bounds a row's score, so most rows are never read.

The estimate is that of RaBitQ, with a scale for each dimension in place of its random
rotation. A row is its part along the partition's mean, which is kept exactly, plus a residual. The signs of
the residual estimate the rest of the score, and the row is read only if the estimate plus `_SIGMAS`
standard errors could enter the best k.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.extending import intrinsic

from cbir_dist.features.jit import inner, kernel
from cbir_dist.vectors.scope import Scope
from cbir_dist.vectors.top_k import Neighbours, best_of
from cbir_dist.vectors.tree import MAX_CLUSTERS

_SIGMAS = 2.3
_PLANES = 5  # bits to which a query's weights are rounded
_LEVELS = (1 << _PLANES) - 1


class CodedRows:
    """The rows of one partition, as float16 with their sign codes: 2.2 bytes for each dimension."""

    def __init__(self, keys: np.ndarray, vectors: np.ndarray) -> None:
        count, dimensions = vectors.shape
        self.keys, self.vectors = keys, vectors.astype(np.float16, copy=False)
        self._arrays = (
            self.vectors.view(np.uint16),
            np.zeros((2, dimensions), np.float32),
            np.zeros((-(-dimensions // 64), count), np.uint64),
            np.zeros((4, count), np.float32),
        )
        _encode(*self._arrays)

    @staticmethod
    def search(parts: Sequence[CodedRows], query: np.ndarray, k: int, scope: Scope) -> Neighbours:
        """The best `k` keys. The nearest partitions should come first, as they raise the bar for the rest."""
        keys, scores = np.full(k, -1, np.int64), np.full(k, scope.above, np.float32)  # a heap, worst first
        allowed = np.empty(0, np.uint8) if scope.allowed is None else scope.allowed
        for part in parts:
            _search(query, *part._arrays, part.keys, allowed, scope.exact, scores, keys)
        return best_of(keys[keys >= 0], scores[keys >= 0], k)


@intrinsic
def _popcount(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@inner
def _widen(half: Any) -> Any:
    """The float32 with the value of these float16 bits. Numba has no float16."""
    size = np.int32(half & 0x7FFF)
    normal = np.int32((size << 13) + (112 << 23)).view(np.float32)
    value = normal if size >= 0x400 else np.float32(size) * np.float32(2**-24)
    return -value if half & 0x8000 else value


@inner
def _dot(vector: np.ndarray, halves: np.ndarray) -> Any:
    total = np.float32(0)
    for j in range(len(vector)):
        total += vector[j] * _widen(halves[j])
    return total


@inner
def _normalise(vector: np.ndarray) -> None:
    """In plain loops, since a kernel that calls `sum` imports SciPy when it is loaded."""
    square = np.float32(0)
    for j in range(len(vector)):
        square += vector[j] * vector[j]
    for j in range(len(vector)):
        vector[j] /= np.float32(np.sqrt(square) + 1e-12)


@kernel
def _encode(halves: np.ndarray, shared: np.ndarray, codes: np.ndarray, factors: np.ndarray) -> None:
    """`shared` gets the mean's direction and each dimension's scale, both of unit length.

    `factors` gets each row's part along the mean, the factor of its code, the length of what the code
    misses, and its number of set bits.
    """
    count, dimensions = halves.shape
    mean, scales, residual = shared[0], shared[1], np.empty(dimensions, np.float32)
    for row in range(count):
        for j in range(dimensions):
            mean[j] += _widen(halves[row, j])
    _normalise(mean)
    for row in range(count):
        along = factors[0, row] = _dot(mean, halves[row])
        for j in range(dimensions):
            scales[j] += abs(_widen(halves[row, j]) - along * mean[j])
    _normalise(scales)
    for row in range(count):
        along, square, overlap = factors[0, row], np.float32(0), np.float32(1e-12)
        for j in range(dimensions):
            value = residual[j] = _widen(halves[row, j]) - along * mean[j]
            square += value * value
            overlap += abs(value) * scales[j]
        factor = factors[1, row] = square / overlap  # what the code misses is then orthogonal to the residual
        factors[2, row] = np.sqrt(abs(factor * factor - square))
        for word in range(len(codes)):
            bits, part = np.uint64(0), residual[64 * word : 64 * word + 64]
            for j in range(len(part)):
                bits |= np.uint64(part[j] > 0) << np.uint64(j)
            codes[word, row] = bits
            factors[3, row] += _popcount(bits)  # type: ignore[call-arg]


@inner
def _upper_bounds(query: np.ndarray, shared: np.ndarray, codes: np.ndarray, factors: np.ndarray) -> Any:
    mean, scales, dimensions = shared[0], shared[1], len(query)
    along = square = largest = np.float32(0)
    for j in range(dimensions):
        along += query[j] * mean[j]
    weights = np.empty(dimensions, np.float32)
    for j in range(dimensions):
        weight = weights[j] = (query[j] - along * mean[j]) * scales[j]
        square += weight * weight
        largest = max(largest, abs(weight))
    step = np.float32(2 * largest / _LEVELS + 1e-20)
    sums, planes = np.zeros(codes.shape[1], np.uint64), np.empty(_PLANES, np.uint64)
    levels, total = np.zeros(64 * len(codes), np.uint64), np.int32(0)
    for j in range(dimensions):
        level = levels[j] = np.int32((weights[j] + largest) / step + np.float32(0.5))
        total += level
    for word in range(len(codes)):
        for plane in range(_PLANES):
            bits, part = np.uint64(0), levels[64 * word : 64 * word + 64]
            for j in range(64):
                bits |= (part[j] >> np.uint64(plane) & np.uint64(1)) << np.uint64(j)
            planes[plane] = bits
        column = codes[word]
        for row in range(len(column)):
            bits = np.uint64(0)
            for plane in range(_PLANES):
                bits += _popcount(column[row] & planes[plane]) << np.uint64(plane)  # type: ignore[call-arg]
            sums[row] += bits
    every = np.float32(step * total - largest * dimensions)
    missed = np.float32(_SIGMAS * np.sqrt(square))
    rounded = np.float32(_SIGMAS * step * np.sqrt(dimensions / 12))
    bounds = np.empty(len(sums), np.float32)
    for row in range(len(sums)):
        factor = factors[1, row]
        positive = step * np.float32(np.int32(sums[row])) - largest * factors[3, row]
        first, second = missed * factors[2, row], rounded * factor
        error = np.sqrt(first * first + second * second) + np.float32(1e-5)
        bounds[row] = along * factors[0, row] + factor * (positive + positive - every) + error
    return bounds


@inner
def _replace_worst(scores: np.ndarray, keys: np.ndarray, score: float, key: int) -> None:
    place, child = 0, 1
    while child < len(scores):
        if child + 1 < len(scores) and scores[child + 1] < scores[child]:
            child += 1
        if scores[child] >= score:
            break
        scores[place], keys[place] = scores[child], keys[child]
        place, child = child, 2 * child + 1
    scores[place], keys[place] = score, key


@inner
def _is_allowed(key: int, allowed: np.ndarray) -> bool:
    byte, bit = divmod(key // MAX_CLUSTERS, 8)
    return len(allowed) == 0 or (byte < len(allowed) and allowed[byte] >> bit & 1 == 1)


@kernel
def _search(
    query: np.ndarray,
    halves: np.ndarray,
    shared: np.ndarray,
    codes: np.ndarray,
    factors: np.ndarray,
    keys: np.ndarray,
    allowed: np.ndarray,
    exact: bool,
    best_scores: np.ndarray,
    best_keys: np.ndarray,
) -> None:
    bounds = _upper_bounds(query, shared, codes, factors)
    for row in range(len(keys)):
        if (exact or bounds[row] > best_scores[0]) and _is_allowed(keys[row], allowed):
            score = _dot(query, halves[row])
            if score > best_scores[0]:
                _replace_worst(best_scores, best_keys, score, keys[row])
