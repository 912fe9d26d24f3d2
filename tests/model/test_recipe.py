from pathlib import Path

import pytest

from cbir_dist.errors import UsageError
from cbir_dist.features import network
from cbir_dist.model.recipe import Recipe, load_recipe, shipped_recipes

FUSION = "[spaces.fusion]\nweights = { hsv = 1 }\n"
EXAMPLES = sorted(Path(__file__).parents[2].glob("configs/recipes/*.toml"))


@pytest.mark.parametrize("name", [*shipped_recipes(), *EXAMPLES], ids=lambda name: Path(name).name)
def test_a_recipe_survives_json(name, monkeypatch):
    recipe = load_recipe(name)
    assert Recipe.from_json(recipe.to_json()) == recipe
    assert {"fusion", "lcf"} <= set(recipe.spaces)
    assert ("shape" in recipe.spaces) == recipe.has_keypoints


def test_the_commented_example_is_the_default_recipe():
    assert load_recipe(next(path for path in EXAMPLES if path.stem == "default")) == load_recipe("default")


def test_a_file_saved_on_windows_loads(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(("side = 200\n" + FUSION).replace("\n", "\r\n").encode("utf-8-sig"))
    recipe = load_recipe(path)
    assert (recipe.name, recipe.side, recipe.has_keypoints) == ("mine", 200, False)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "spaces.fusion.weights must name"),
        ("side = ", "not valid TOML"),
        ("side = '\xe9'", "not UTF-8"),
        ("size = 3\n" + FUSION, "unknown key 'size'"),
        ("side = 5\n" + FUSION, "side must be a whole number from 64"),
        ("side = 100.5\n" + FUSION, "whole number"),
        ("sample = true\n" + FUSION, "whole number"),
        ("features = 3\n" + FUSION, "features must be a table"),
        ("spaces.fusion = 3", "spaces.fusion must be a table"),
        (FUSION + "balance = 1", "true or false"),
        (FUSION.replace("1", "nan"), "weights.hsv must be a number"),
        (FUSION.replace("hsv", "orb"), "unknown key 'spaces.fusion.weights.orb'"),
        (FUSION.replace("hsv", "bow"), "bow needs keypoints"),
        (FUSION + "[spaces.shape]", "spaces.shape needs keypoints"),
        (FUSION + "[features.dense]", "no space uses features.dense"),
        (FUSION.replace("hsv", "dino") + "[features.dino]\nmodel = 3", "a name in quotes"),
    ],
)
def test_a_bad_recipe_gets_one_line_that_names_the_fault(tmp_path, text, says):
    path = tmp_path / "bad.toml"
    path.write_bytes(text.encode("latin-1"))
    with pytest.raises(UsageError, match=says) as error:
        load_recipe(path)
    assert str(path) in str(error.value)
    assert "\n" not in str(error.value)


def test_an_unknown_name_lists_the_recipes():
    with pytest.raises(UsageError, match="deep, default, fast, hsv-bow, lcf"):
        load_recipe("quick")


def test_deep_without_its_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(network, "find_spec", lambda module: None)
    with pytest.raises(UsageError, match=r'pip install "\.\[deep\]"'):
        load_recipe("deep")


def test_a_recipe_that_was_stored_before_a_setting_came_is_still_that_recipe(tmp_path):
    (file := tmp_path / "own.toml").write_text("spaces.fusion.weights.dino = 1")
    stored = load_recipe(file).model_dump()
    stored["features"]["dino"] = {"model": "facebook/dinov2-small", "side": 224}
    assert Recipe.model_validate(stored).with_defaults() == load_recipe(file)
