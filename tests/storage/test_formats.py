"""Every released format keeps opening. Never rewrite a file in formats/: add one for each new format.

Each is an index of generated 160x120 pictures, with a copy and a failed, a missing and a removed file.
"""

import io
import shutil
from pathlib import Path

import pytest
from PIL import Image

from cbir_dist import Index
from cbir_dist.storage.catalog import FORMAT
from tests.pictures import jpeg, listed, picture, write_pictures


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_index_opens_whole(tmp_path, version):
    shutil.unpack_archive(Path(__file__).with_name("formats") / f"{version}.zip", tmp_path / "index")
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
