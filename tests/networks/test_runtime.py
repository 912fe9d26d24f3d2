import os
import subprocess
import sys

import numpy as np
import pytest

from cbir_dist.errors import UsageError
from cbir_dist.features import network
from cbir_dist.features.siglip import Siglip
from cbir_dist.model.recipe import load_recipe
from tests.networks.small import write_siglip
from tests.pictures import picture

PICTURES = [picture(1000 * n, 200 + 30 * n, 150) for n in range(5)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(write_siglip(tmp_path_factory.mktemp("network")))


def test_int8_and_merging_stay_near_float32_whatever_the_batch(folder):
    plain, fast = Siglip(folder).fit(PICTURES), Siglip(folder, int8=True, merge=4).fit(PICTURES)
    alone = fast.transform(PICTURES)
    assert (alone * plain.transform(PICTURES)).sum(axis=1).min() > 0.99
    assert (fast.phrases * plain.phrases).sum(axis=1).min() > 0.99
    together = fast.describe_all([network.WorkingImage(rgb) for rgb in PICTURES])
    np.testing.assert_allclose(together, alone, atol=1e-3)


def test_words_are_read_in_lower_case_and_cut_to_length(folder):
    words = Siglip(folder).describe_words
    assert np.array_equal(words("A Red BUS"), words("a red bus"))
    assert words("a red bus") @ words("night") < 0.99
    assert np.array_equal(words("dog " * 7), words("dog " * 7 + "red bus"))


def test_what_is_missing_gives_the_command_that_mends_it(folder, tmp_path, monkeypatch):
    (feature := Siglip(folder)).device = "cuda"
    with pytest.raises(UsageError, match="onnxruntime-gpu"):
        feature.describe(network.WorkingImage(PICTURES[0]))
    (write_siglip(tmp_path) / "tokenizer.json").unlink()
    with pytest.raises(UsageError, match=r"no tokenizer.json.*hf download"):
        Siglip(str(tmp_path)).fit(PICTURES)
    monkeypatch.setattr(network, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r'pip install "\.\[text\]"'):
        load_recipe("text")


def test_the_runtime_leaves_no_identifier_and_loads_no_torch(folder, tmp_path):
    code = f"""
import sys
from cbir_dist.features.siglip import Siglip
Siglip({folder!r}).describe_words("dog")
assert "torch" not in sys.modules
"""
    outside = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    subprocess.run([sys.executable, "-c", code], check=True, env=outside | {"HOME": str(tmp_path)})
    assert list(tmp_path.iterdir()) == []
