import numpy as np
import pytest

from cbir_dist import Index
from cbir_dist.errors import CbirError, UsageError
from cbir_dist.features.dino import Dino
from tests.features.samples import NAMES, photo
from tests.pictures import jpeg, picture, write_pictures

pytestmark = pytest.mark.deep


def save_small_network(folder):
    from transformers import Dinov2Config, Dinov2Model

    Dinov2Model(Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(
        folder
    )


def test_a_model_loads_from_a_folder_and_takes_any_shape(tmp_path):
    save_small_network(tmp_path)
    rows = Dino(str(tmp_path), 56).transform(
        [np.zeros((*shape, 3), np.uint8) for shape in [(1, 1), (2, 320)]]
    )
    assert rows.shape == (2, 24)
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-4)


def test_an_index_refuses_other_weights_until_it_is_rebuilt(tmp_path):
    save_small_network(tmp_path / "network")
    recipe = tmp_path / "own.toml"
    recipe.write_text(f'features.dino.model = "{tmp_path / "network"}"\nspaces.fusion.weights.dino = 1')
    paths = write_pictures(tmp_path / "photos", range(3))
    with Index(tmp_path / "index") as index:
        index.sync(tmp_path / "photos", recipe=recipe)
    save_small_network(tmp_path / "network")
    write_pictures(tmp_path / "photos", [3])
    with Index(tmp_path / "index") as index:
        for call in (lambda: index.search(picture(0)), index.sync):
            with pytest.raises(CbirError, match=r"not those .* `cbir rebuild`"):
                call()
        index.rebuild()
        assert index.search(picture(0))[0].path == str(paths[0])


def test_a_hub_model_is_held_to_its_commit_and_one_of_format_1_is_taken_on_trust():
    learned = Dino().fit([photo("coffee")])
    commit, digest = learned.identity.tolist()
    assert (len(commit), len(digest)) == (40, 64)
    for arrays in (learned.arrays(), {}):
        restored = Dino().restore(arrays)
        assert np.array_equal(restored.transform([photo("coffee")]), learned.transform([photo("coffee")]))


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
