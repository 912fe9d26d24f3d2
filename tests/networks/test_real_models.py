"""The real networks, against plain transformers."""

import cv2
import numpy as np
import pytest

from cbir_dist import Index
from cbir_dist.features.arrays import unit
from cbir_dist.features.base import WorkingImage
from cbir_dist.features.dino import Dino
from cbir_dist.features.siglip import Siglip
from cbir_dist.model.recipe import load_recipe
from tests.features.samples import photo
from tests.pictures import jpeg

pytestmark = pytest.mark.deep

SUBJECTS = {
    "chelsea": "a cat",
    "coffee": "A cup of Coffee",
    "rocket": "eine Rakete",
    "astronaut": "astronaut",
}


def test_siglip_agrees_with_transformers():
    import torch
    from transformers import AutoModel, AutoTokenizer

    images = [cv2.resize(photo(name), (224, 224), interpolation=cv2.INTER_AREA) for name in SUBJECTS]
    texts = [text.lower() for text in SUBJECTS.values()]
    tokens = AutoTokenizer.from_pretrained(Siglip.model)(texts, padding="max_length", max_length=64)
    pixels = torch.tensor(np.stack(images) / 127.5 - 1).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        plain = AutoModel.from_pretrained(Siglip.model)(torch.tensor(tokens["input_ids"]), pixels)
    for settings, least in ({}, 0.9999), (load_recipe("text").text, 0.98):
        feature = Siglip(**settings)
        ours = [feature.describe(WorkingImage(image)) for image in images]
        assert (ours * plain.image_embeds.numpy()).sum(axis=1).min() > least
        words = list(map(feature.describe_words, SUBJECTS.values()))
        assert (words * plain.text_embeds.numpy()).sum(axis=1).min() > least


@pytest.mark.parametrize("swiglu", [False, True])
def test_dinov2_agrees_with_transformers(tmp_path, swiglu):
    import torch
    from transformers import AutoModel, Dinov2Config, Dinov2Model

    model = str(tmp_path) if swiglu else Dino.model
    if swiglu:  # as the largest model has it
        config = Dinov2Config(hidden_size=24, num_hidden_layers=2, num_attention_heads=2, use_swiglu_ffn=True)
        Dinov2Model(config).save_pretrained(tmp_path)
    image = cv2.resize(photo("chelsea"), (252, 196), interpolation=cv2.INTER_AREA)
    pixels = torch.tensor((image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
    with torch.no_grad():
        plain = AutoModel.from_pretrained(model)(pixels.float().permute(2, 0, 1)[None]).pooler_output[0]
    for settings, least in ({}, 0.9999), (load_recipe("deep").features["dino"], 0.97):
        assert Dino(**settings | {"model": model}).transform([image])[0] @ unit(plain.numpy()) > least


def test_words_find_their_photos(tmp_path):
    for name in SUBJECTS:
        (tmp_path / f"{name}.jpg").write_bytes(jpeg(photo(name)))
        grey = cv2.cvtColor(photo(name), cv2.COLOR_RGB2GRAY)
        (tmp_path / f"{name} grey.jpg").write_bytes(jpeg(grey[:, ::-1]))
    with Index(tmp_path / "index") as index:
        index.sync(tmp_path, recipe="text")
        for name, words in SUBJECTS.items():
            assert index.search_text(words)[0].path.startswith(str(tmp_path / name))
            changed = index.search_text(
                "in black and white", image=tmp_path / f"{name}.jpg", exclude_self=True
            )
            assert changed[0].path == str(tmp_path / f"{name} grey.jpg")
