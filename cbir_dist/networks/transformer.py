"""The layers of a transformer as an ONNX graph, with two ways to make it faster.

With `int8`, a linear layer rounds each token and each row of weights by a scale of its own, which needs no
calibration. Token merging (Bolya and others, 2023) joins the most alike patches as they pass the layers.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from cbir_dist.networks.graph import Graph, Value
from cbir_dist.networks.weights import Weights

# A processor without VNNI adds two products in 16 bits, which 8-bit weights would overflow.
_WEIGHT_LEVELS = 63
_LEAST_GELU, _LEVELS_BELOW_ZERO = -0.17, 16


class Linear(NamedTuple):
    weight: np.ndarray
    """(outputs, inputs)."""
    bias: np.ndarray

    @classmethod
    def read(cls, weights: Weights, name: str) -> Linear:
        weight = weights[f"{name}.weight"]
        bias = weights[f"{name}.bias"] if f"{name}.bias" in weights else np.zeros(len(weight), np.float32)
        return cls(weight.reshape(len(weight), -1), bias)

    def times(self, factor: float | np.ndarray) -> Linear:
        """The layer with its outputs multiplied."""
        return Linear((self.weight.T * factor).T, self.bias * factor)

    @classmethod
    def stacked(cls, *layers: Linear) -> Linear:
        return cls(np.vstack([layer.weight for layer in layers]), np.hstack([layer.bias for layer in layers]))


class Transformer:
    """Adds layers to a graph. Tokens have the shape (batch, tokens, width)."""

    def __init__(
        self, weights: Weights, inputs: Mapping[str, tuple[int | None, ...]], heads: int, epsilon: float
    ) -> None:
        self.graph = Graph(inputs)
        self._weights, self._heads, self._epsilon = weights, heads, epsilon
        self._sizes: Value | None = None  # how many patches each token stands for

    def norm(self, x: Value, name: str) -> Value:
        scale, shift = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return self.graph("LayerNormalization", x, scale, shift, epsilon=self._epsilon)

    def linear(self, x: Value, layer: Linear, *, int8: bool, after_gelu: bool = False) -> Value:
        """Values `after_gelu` are hardly negative, so they get almost twice the levels above zero."""
        g, (weight, bias) = self.graph, layer
        if not int8:
            return g("Add", g("MatMul", x, weight.T), bias)
        steps = np.maximum(np.abs(weight).max(axis=1), 1e-20) / _WEIGHT_LEVELS
        rounded = np.rint(weight / steps[:, None]).astype(np.int8)
        rows = g("Reshape", x, [-1, weight.shape[1]])
        if after_gelu:
            zero, top = np.uint8(_LEVELS_BELOW_ZERO), 255.0 - _LEVELS_BELOW_ZERO
            scales = g("Max", g("Div", g("ReduceMax", rows, [1]), top), -_LEAST_GELU / _LEVELS_BELOW_ZERO)
        else:
            zero, scales = (
                np.uint8(128),
                g("Max", g("Div", g("ReduceMax", g("Abs", rows), [1]), 127.0), 1e-12),
            )
        flat = g("Reshape", scales, [-1])
        zeros = g("Expand", zero, g("Shape", flat))
        levels = g("QuantizeLinear", rows, flat, zeros, axis=0)
        products = g("MatMulIntegerToFloat", levels, rounded.T, 1.0, steps, zero, domain="com.microsoft")
        outputs = g("Add", g("Mul", products, scales), bias)
        return g("Reshape", outputs, g("Concat", g("Shape", x, end=2), [-1], axis=0))

    def project(self, x: Value, query: Linear, key: Linear, value: Linear, *, int8: bool) -> list[Value]:
        """The queries, keys and values of self-attention, from one product."""
        joined = Linear.stacked(self.scaled(query), key, value)
        return self.graph.several(3, "Split", self.linear(x, joined, int8=int8), axis=-1, num_outputs=3)

    def scaled(self, query: Linear) -> Linear:
        """The layer that makes queries, with attention's scale in it."""
        return query.times((len(query.bias) // self._heads) ** -0.5)

    def attend(self, queries: Value | np.ndarray, keys: Value, values: Value) -> Value:
        g = self.graph

        def by_head(x: Value | np.ndarray, *order: int) -> Value:
            return g("Transpose", g("Reshape", x, [0, 0, self._heads, -1]), perm=order)

        logits = g("MatMul", by_head(queries, 0, 2, 1, 3), by_head(keys, 0, 2, 3, 1))
        if self._sizes:
            logits = g("Add", logits, g("Reshape", g("Log", self._sizes), [0, 1, 1, -1]))
        mixed = g("MatMul", g("Softmax", logits), by_head(values, 0, 2, 1, 3))
        return g("Reshape", g("Transpose", mixed, perm=(0, 2, 1, 3)), [0, 0, -1])

    def mlp(self, x: Value, first: Linear, second: Linear, approximate: str, *, int8: bool) -> Value:
        hidden = self.graph("Gelu", self.linear(x, first, int8=int8), approximate=approximate)
        return self.linear(hidden, second, int8=int8, after_gelu=True)

    def merge(self, x: Value, keys: Value, count: int, fixed: int = 0) -> Value:
        """Average `count` tokens into those with the most alike keys. The first `fixed` stay as they are."""
        g = self.graph
        sizes = self._sizes or g("Add", g("Mul", g.slice(x, 0, 1, axis=2), 0.0), 1.0)
        sums, keys = g("Concat", g("Mul", x, sizes), sizes, axis=2), g("LpNormalization", keys)
        (movers, moving_keys), (hosts, host_keys) = (
            (g.slice(sums, start, step=2), g.slice(keys, start, step=2)) for start in (fixed, fixed + 1)
        )
        cosines = g("MatMul", moving_keys, g("Transpose", host_keys, perm=(0, 2, 1)))
        order = g.several(
            2, "TopK", g("ReduceMax", cosines, [2]), g("Shape", movers, start=1, end=2), axis=1
        )[1]
        chosen, others = g.slice(order, 0, count), g.slice(order, count)
        targets = g("GatherND", g("ArgMax", cosines, axis=2), chosen, batch_dims=1)
        numbers = g("Range", 0, g("Gather", g("Shape", hosts), 1), 1)
        routes = g("Transpose", g("Cast", g("Equal", targets, numbers), to=TensorProto.FLOAT), perm=(0, 2, 1))
        hosts = g("Add", hosts, g("MatMul", routes, g("GatherND", movers, chosen, batch_dims=1)))
        sums = g(
            "Concat", g.slice(sums, 0, fixed), g("GatherND", movers, others, batch_dims=1), hosts, axis=1
        )
        self._sizes = g.slice(sums, -1, axis=2)
        return g("Div", g.slice(sums, 0, -1, axis=2), self._sizes)


def merging_layers(layers: int) -> range:
    """Where tokens are merged: after the first layers have told them apart, and early enough to pay."""
    return range(layers // 6, 2 * layers // 3 + 1, max(layers // 6, 1))


def patches(pixels: np.ndarray, side: int) -> np.ndarray:
    """From pictures (batch, rows, columns, 3) to tokens, each in the order of a convolution's weights."""
    batch, rows, columns, _ = pixels.shape
    blocks = pixels[:, : rows - rows % side, : columns - columns % side]
    blocks = blocks.reshape(batch, rows // side, side, columns // side, side, 3)
    return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(batch, -1, 3 * side * side)
