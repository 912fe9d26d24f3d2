"""DINOv2 (Oquab and others, 2023): the class token of a picture of any shape."""

import math

import cv2
import numpy as np

from cbir_dist.networks.runtime import Session
from cbir_dist.networks.transformer import Linear, Transformer, merging_layers, patches
from cbir_dist.networks.weights import Weights

_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


class Dinov2:
    """`merge` tokens are merged at each of a few layers."""

    def __init__(self, weights: Weights, device: str, *, int8: bool, merge: int) -> None:
        config = weights.config
        self.patch: int = config.get("patch_size", 14)
        positions = weights["embeddings.position_embeddings"][0]
        self._grid = positions[1:].reshape(side := math.isqrt(len(positions) - 1), side, -1)
        self._positions: dict[tuple[int, int], np.ndarray] = {}
        inputs = {"patches": (None, None, 3 * self.patch**2), "positions": (None, positions.shape[1])}
        net = Transformer(weights, inputs, config["num_attention_heads"], config.get("layer_norm_eps", 1e-6))
        g, layers = net.graph, config["num_hidden_layers"]
        x = net.linear("patches", Linear.read(weights, "embeddings.patch_embeddings.projection"), int8=False)
        batch = g("Concat", g("Shape", x, end=1), [1, 1], axis=0)
        token = g("Expand", weights["embeddings.cls_token"] + positions[0], batch)
        x = g("Concat", token, g("Add", x, "positions"), axis=1)
        for number in range(layers):
            name = f"encoder.layer.{number}"

            def read(part: str, name: str = name) -> Linear:
                return Linear.read(weights, f"{name}.{part}")

            projections = (read(f"attention.attention.{part}") for part in ("query", "key", "value"))
            queries, keys, values = net.project(net.norm(x, f"{name}.norm1"), *projections, int8=int8)
            if number == layers - 1:  # only the class token goes on
                x, queries = g.slice(x, 0, 1), g.slice(queries, 0, 1)
            output = read("attention.output.dense").times(weights[f"{name}.layer_scale1.lambda1"])
            x = g("Add", x, net.linear(net.attend(queries, keys, values), output, int8=int8))
            if merge and number in merging_layers(layers) and number < layers - 1:
                x = net.merge(x, keys, merge, fixed=1)
            normed, scale = net.norm(x, f"{name}.norm2"), weights[f"{name}.layer_scale2.lambda1"]
            if config.get("use_swiglu_ffn"):
                hidden = net.linear(normed, read("mlp.weights_in"), int8=int8)
                gate, value = g.several(2, "Split", hidden, axis=-1, num_outputs=2)
                gated = g("Mul", g("Mul", gate, g("Sigmoid", gate)), value)
                x = g("Add", x, net.linear(gated, read("mlp.weights_out").times(scale), int8=int8))
            else:
                x = g(
                    "Add",
                    x,
                    net.mlp(normed, read("mlp.fc1"), read("mlp.fc2").times(scale), "none", int8=int8),
                )
        self._session = Session(g.model(net.norm(x, "layernorm")), device)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """A row for each of (batch, rows, columns, 3) uint8."""
        size = pixels.shape[2] // self.patch, pixels.shape[1] // self.patch
        if size not in self._positions:
            # OpenCV's cubic is PyTorch's, but it takes only so many channels at once.
            parts = np.array_split(self._grid, math.ceil(self._grid.shape[2] / 64), axis=2)
            resized = np.dstack([cv2.resize(part, size, interpolation=cv2.INTER_CUBIC) for part in parts])
            self._positions[size] = resized.reshape(size[0] * size[1], -1)
        tokens = patches((pixels - _MEAN) / _DEVIATION, self.patch)
        return self._session(patches=tokens, positions=self._positions[size])[:, 0]
