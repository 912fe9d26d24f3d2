"""Every released format keeps opening. Never rewrite a file in formats/: add one for each new format.

`N.zip` is an index of generated 160x120 pictures, with a copy and a failed, a missing and a removed file.
"""

import io
import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cbir_dist import Index
from cbir_dist.catalog.clusterings import active_clustering, calibration_of
from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.generations import active_generation
from cbir_dist.catalog.model_files import load_model
from cbir_dist.features.binary_codes import unpack_keypoints
from cbir_dist.images.decode import decode
from cbir_dist.layout import Layout
from tests.pictures import jpeg, listed, picture, write_pictures

FORMATS = Path(__file__).with_name("formats")
RELEASED = [1]


@pytest.mark.parametrize("version", RELEASED)
def test_a_stored_index_opens_whole(tmp_path, version):
    shutil.unpack_archive(FORMATS / f"{version}.zip", tmp_path / "index")
    with Index(tmp_path / "index") as index:
        status = index.status()
        assert (status.images, status.failed, status.missing) == (5, 1, 1)
        assert status.sources[0].excludes == ("raw",)
        assert [Path(path).stem for path in listed(index)] == ["0", "1", "1000", "1001", "copy"]
        # Today's encoder must still give what was stored.
        best = index.search(Image.open(io.BytesIO(jpeg(picture(1000, 160, 120)))))[0]
        assert Path(best.path).stem == "1000" and best.verified and best.similarity > 0.98
        assert [len(group.paths) for group in index.duplicates()] == [2]
        assert index.check().repaired == ()
        (new,) = write_pictures(tmp_path.resolve() / "more", [3000])
        assert index.sync(new.parent).added == 1
        assert index.search(picture(3000))[0].path == str(new)


@pytest.fixture(params=["1-default", "1-fast"])
def stored(request, tmp_path):
    """An index of a shipped recipe, with its reference vectors and answers, from scripts/store_format.py."""
    shutil.unpack_archive(FORMATS / f"{request.param}.zip", tmp_path)
    return tmp_path


def test_a_stored_model_encodes_as_it_did(stored):
    with closing(open_catalog(Layout(stored / "index"))) as catalog:
        model = load_model(catalog, active_generation(catalog))
    assert model.arrays()["space-fusion-levels"].all() and "color" in model.features
    with np.load(stored / "encodings.npz") as reference:
        for path in (stored / "queries").glob("*[0-9].jpg"):
            (encoding,) = model.encode([decode(path.read_bytes(), model.recipe.side).rgb])
            for space, vector in encoding.vectors.items():
                # Processors round differently, which can move one descriptor to another word.
                assert vector @ reference[f"{path.stem}-{space}"] > 0.998, (path.name, space)
            then = unpack_keypoints(reference[f"{path.stem}-keypoints"].tobytes())
            now = unpack_keypoints(encoding.keypoints)
            assert now.codes.shape[1] == pytest.approx(then.codes.shape[1], abs=2)
            same = set(map(bytes, now.codes.T.copy())) & set(map(bytes, then.codes.T.copy()))
            assert len(same) >= 0.9 * then.codes.shape[1]


def test_a_stored_index_answers_as_it_did(stored):
    with Index(stored / "index") as index:
        for name, then in json.loads((stored / "answers.json").read_text()).items():
            now = index.search((stored / "queries" / name).read_bytes(), len(then))
            for field in ("path", "id", "identical", "verified", "width", "height"):
                assert getattr(now[0], field) == then[0][field], (name, field)
            similarities = {hit["path"]: hit["similarity"] for hit in then}
            assert {hit.path: hit.similarity for hit in now} == pytest.approx(similarities, abs=0.01)


def test_the_first_write_measures_the_margins_of_a_stored_index_and_keeps_its_clusters(stored):
    def state():
        with closing(open_catalog(Layout(stored / "index"))) as catalog:
            clustering = active_clustering(catalog)
            return clustering.id, "margins" in calibration_of(catalog, clustering, "fusion")

    id, measured = state()
    with Index(stored / "index") as index:
        index.check()
    assert not measured and state() == (id, True)
