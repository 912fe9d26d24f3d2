import cv2
import numpy as np
import pytest

from cbir_dist import Index
from cbir_dist.errors import UsageError
from cbir_dist.features.arrays import unit
from cbir_dist.features.dino import Dino
from tests.features.samples import NAMES, photo
from tests.pictures import jpeg

pytestmark = pytest.mark.deep


def test_the_vector_agrees_with_the_plain_float32_model():
    import torch
    from transformers import AutoModel

    image = cv2.resize(photo("chelsea"), (224, 224), interpolation=cv2.INTER_AREA)
    pixels = (image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        output = AutoModel.from_pretrained(Dino.model)(torch.tensor(pixels).float().permute(2, 0, 1)[None])
    assert unit(output.last_hidden_state[0, 0].numpy()) @ Dino().transform([image])[0] > 0.99


def test_a_model_loads_from_a_folder_and_takes_any_shape(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    Dinov2Model(Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(
        tmp_path
    )
    rows = Dino(str(tmp_path), 56).transform(
        [np.zeros((*shape, 3), np.uint8) for shape in [(1, 1), (2, 320)]]
    )
    assert rows.shape == (2, 24)
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-4)


def test_a_folder_without_a_model_gets_one_line(tmp_path):
    with pytest.raises(UsageError, match="Cannot load the model") as error:
        Dino(str(tmp_path)).transform([photo("coffee")])
    assert "\n" not in str(error.value)


def test_the_deep_recipe_indexes_and_searches(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in NAMES:
        (tmp_path / "photos" / f"{name}.jpg").write_bytes(jpeg(photo(name)))
    with Index(tmp_path / "index") as index:
        assert index.sync(tmp_path / "photos", recipe="deep").added == len(NAMES)
        best = index.search(photo("chelsea")[20:, 60:])[0]
    assert best.path.endswith("chelsea.jpg")
    assert best.verified
