"""A SigLIP of a few random weights, saved as the hub has the real one."""

import json

import numpy as np
from safetensors.numpy import save_file

from tests.pictures import TINY

WORDS = ["<pad>", "<eos>", "<unk>", "red", "bus", "night", "dog", "a"]
WIDTH = 32


def write_siglip(folder, seed=0):
    rng, tensors = np.random.default_rng(seed), {}

    def add(name, *shape, norm=False):
        tensors[f"{name}.weight"] = rng.normal(norm, 0.1 if norm else np.prod(shape[1:]) ** -0.5, shape)
        tensors[f"{name}.bias"] = rng.normal(0, 0.02, shape[0])

    def add_mlp(name):
        add(f"{name}.mlp.fc1", 2 * WIDTH, WIDTH), add(f"{name}.mlp.fc2", WIDTH, 2 * WIDTH)

    for tower, tokens in ("vision_model", 64), ("text_model", 8):
        tensors[f"{tower}.embeddings.position_embedding.weight"] = rng.normal(0, 0.1, (tokens, WIDTH))
        for layer in (f"{tower}.encoder.layers.{number}" for number in range(2)):
            add_mlp(layer)
            for name in ("q", "k", "v", "out"):
                add(f"{layer}.self_attn.{name}_proj", WIDTH, WIDTH)
            add(f"{layer}.layer_norm1", WIDTH, norm=True), add(f"{layer}.layer_norm2", WIDTH, norm=True)
    for name in ("vision_model.post_layernorm", "vision_model.head.layernorm", "text_model.final_layer_norm"):
        add(name, WIDTH, norm=True)
    add("vision_model.embeddings.patch_embedding", WIDTH, 3, 8, 8), add_mlp("vision_model.head")
    add("vision_model.head.attention.out_proj", WIDTH, WIDTH), add("text_model.head", WIDTH, WIDTH)
    tensors["vision_model.head.attention.in_proj_weight"] = rng.normal(0, 0.2, (3 * WIDTH, WIDTH))
    tensors["vision_model.head.attention.in_proj_bias"] = rng.normal(0, 0.02, 3 * WIDTH)
    tensors["vision_model.head.probe"] = rng.normal(0, 1, (1, 1, WIDTH))
    tensors["text_model.embeddings.token_embedding.weight"] = rng.normal(0, 1, (len(WORDS), WIDTH))
    folder.mkdir(exist_ok=True)
    save_file(
        {name: array.astype(np.float32) for name, array in tensors.items()}, folder / "model.safetensors"
    )
    shape = {"num_attention_heads": 2, "num_hidden_layers": 2}
    config = {"text_config": shape, "vision_config": shape | {"image_size": 64}}
    (folder / "config.json").write_text(json.dumps(config))
    ending = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "<eos>", "type_id": 0}}]
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": ending,
            "pair": [*ending, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {"<eos>": {"id": "<eos>", "ids": [1], "tokens": ["<eos>"]}},
        },
        "model": {"type": "WordLevel", "unk_token": "<unk>", "vocab": {w: n for n, w in enumerate(WORDS)}},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def text_recipe(folder, base=TINY):
    """A recipe that adds such a network to `base`."""
    network = write_siglip(folder / "network")
    (recipe := folder / "words.toml").write_text(
        f'{base.read_text()}\n[text]\nmodel = "{network}"\nint8 = true'
    )
    return recipe
