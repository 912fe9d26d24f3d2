"""SigLIP 2 (Tschannen and others, 2025): a tower for pictures and one for words, into one space."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cbir_dist.networks.graph import Value
from cbir_dist.networks.runtime import Session
from cbir_dist.networks.transformer import Linear, Transformer, merging_layers, patches
from cbir_dist.networks.weights import Weights

_DEFAULTS = {"num_attention_heads": 12, "num_hidden_layers": 12, "layer_norm_eps": 1e-6}
_PADDING = 0


class VisionTower:
    """`merge` tokens are merged at each of a few layers."""

    def __init__(self, weights: Weights, device: str, *, int8: bool, merge: int) -> None:
        config = weights.config["vision_config"]
        embedding = Linear.read(weights, "vision_model.embeddings.patch_embedding")
        positions = weights["vision_model.embeddings.position_embedding.weight"]
        self._patch = math.isqrt(embedding.weight.shape[1] // 3)
        self.side: int = config.get("image_size", 224)
        net = _transformer(weights, config, (len(positions), embedding.weight.shape[1]))
        g, head = net.graph, "vision_model.head"
        x = g("Add", net.linear("tokens", embedding, int8=False), positions)
        x = _encoder(net, weights, "vision", x, int8=int8, merge=merge)
        # A learned query pools the patches.
        joined = (np.split(weights[f"{head}.attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
        query, key, value = map(Linear, *joined, strict=True)
        query = net.scaled(query)
        pairs = net.linear(net.norm(x, "vision_model.post_layernorm"), Linear.stacked(key, value), int8=int8)
        keys, values = g.several(2, "Split", pairs, axis=-1, num_outputs=2)
        pooled = net.attend(weights[f"{head}.probe"] @ query.weight.T + query.bias, keys, values)
        x = net.linear(pooled, Linear.read(weights, f"{head}.attention.out_proj"), int8=False)
        x = g("Add", x, _mlp(net, weights, head, net.norm(x, f"{head}.layernorm"), int8=False))
        self._session = Session(g.model(x), device)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """A row for each of (batch, side, side, 3) uint8."""
        return self._session(tokens=patches(pixels / np.float32(127.5) - 1, self._patch))[:, 0]


class TextTower:
    """It runs on the CPU. Its table of words, which is half of the model, stays on disk."""

    def __init__(self, weights: Weights, *, int8: bool) -> None:
        from tokenizers import Tokenizer

        self._weights = weights
        self._positions = weights["text_model.embeddings.position_embedding.weight"]
        tokenizer = Tokenizer.from_file(str(weights.folder / "tokenizer.json"))
        # Programs that also use transformers are held to tokenizers 0.x, which has no such step.
        self._tokenizer: Any = getattr(tokenizer, "compile", lambda: tokenizer)()
        net = _transformer(weights, weights.config["text_config"], self._positions.shape)
        x = net.norm(_encoder(net, weights, "text", "tokens", int8=int8), "text_model.final_layer_norm")
        x = net.linear(x, Linear.read(weights, "text_model.head"), int8=False)
        self._session = Session(net.graph.model(x), "cpu")

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """A row for each text. The model learned from lower case, padded to its full length."""
        length, rows = len(self._positions), []
        for text in texts:
            *words, end = (id for id in self._tokenizer.encode(text.lower()).ids if id != _PADDING)
            ids = [*words[: length - 1], end]
            table = self._weights.rows("text_model.embeddings.token_embedding.weight", [*ids, _PADDING])
            rows.append(table[np.minimum(np.arange(length), len(ids))] + self._positions)
        return self._session(tokens=np.stack(rows))[:, 0]


def _transformer(weights: Weights, config: dict, tokens: tuple[int, ...]) -> Transformer:
    config = _DEFAULTS | config
    return Transformer(
        weights, {"tokens": (None, *tokens)}, config["num_attention_heads"], config["layer_norm_eps"]
    )


def _encoder(
    net: Transformer, weights: Weights, tower: str, x: Value, *, int8: bool, merge: int = 0
) -> Value:
    g, layers = net.graph, (_DEFAULTS | weights.config[f"{tower}_config"])["num_hidden_layers"]
    for number in range(layers):
        name = f"{tower}_model.encoder.layers.{number}"
        *projections, output = (
            Linear.read(weights, f"{name}.self_attn.{p}_proj") for p in ("q", "k", "v", "out")
        )
        queries, keys, values = net.project(net.norm(x, f"{name}.layer_norm1"), *projections, int8=int8)
        if tower == "text" and number == layers - 1:  # the last token stands for the text
            x, queries = g.slice(x, -1), g.slice(queries, -1)
        x = g("Add", x, net.linear(net.attend(queries, keys, values), output, int8=int8))
        if merge and number in merging_layers(layers):
            x = net.merge(x, keys, merge)
        x = g("Add", x, _mlp(net, weights, name, net.norm(x, f"{name}.layer_norm2"), int8=int8))
    return x


def _mlp(net: Transformer, weights: Weights, name: str, x: Value, *, int8: bool) -> Value:
    first, second = (Linear.read(weights, f"{name}.mlp.{part}") for part in ("fc1", "fc2"))
    return net.mlp(x, first, second, "tanh", int8=int8)
