import threading
import zipfile
from pathlib import Path

import pytest

from cbir_dist import Index
from cbir_dist.errors import NotFoundError, StorageError, UsageError
from cbir_dist.progress import Progress
from tests.commands import cbir_here
from tests.pictures import listed, picture

pytestmark = pytest.mark.sqlite


def test_a_backup_is_one_state_of_the_index_while_it_is_written_to(index, tmp_path):
    index.add(picture(7000), "before", {"price": 5})
    items, hits = list(index.items()), index.search(picture(3)[40:, 60:], 3, exact=True)

    class Writing(Progress):
        def advance(self, steps):
            if not done.is_set():
                done.set()
                index.add(picture(7001), "meanwhile"), index.delete("before")

    done = threading.Event()
    with Index(index.settings.index, progress=Writing()) as source:
        assert source.backup(tmp_path / "backup").images == 49
    cbir_here("restore", tmp_path / "backup", "--index", tmp_path / "restored")
    for name in ("backup", "restored"):
        with Index(tmp_path / name) as copy:
            assert list(copy.items()) == items
            assert copy.search(picture(3)[40:, 60:], 3, exact=True) == hits
            assert (copy.check().repaired, copy.sync().unchanged) == ((), 48)
    assert index.get("meanwhile")


def test_nothing_is_overwritten_and_an_interrupted_copy_can_be_repeated(index, built, tmp_path):
    class Interrupting(Progress):
        def advance(self, steps):
            raise KeyboardInterrupt

    with pytest.raises(UsageError, match="already holds an index"):
        index.restore(built)
    (tmp_path / "other").mkdir(), (tmp_path / "other" / "notes.txt").touch()
    with pytest.raises(StorageError, match="holds other files"):
        index.backup(tmp_path / "other")
    with pytest.raises(KeyboardInterrupt):
        Index(built, progress=Interrupting()).backup(tmp_path / "backup")
    with pytest.raises(NotFoundError):
        Index(tmp_path / "new").restore(tmp_path / "backup")
    assert (index.backup(tmp_path / "backup").images, (tmp_path / "new").exists()) == (48, False)


def test_an_index_of_format_1_is_restored_and_left_as_it_is(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "catalog/formats/1.zip").extractall(tmp_path / "index")
    with Index(tmp_path / "index") as old, Index(tmp_path / "new") as new:
        new.restore(tmp_path / "index")
        assert (listed(new), old.status().format, new.status().format) == (listed(old), 1, 2)


def test_dropped_vectors_are_searched_from_the_catalog_until_they_are_built_again(index):
    before = listed(index)
    assert "4 collections" in cbir_here("drop-vectors", "--index", index.settings.index).stdout
    assert (listed(index), list(index.settings.layout.collections.iterdir())) == (before, [])
    index.check()
    assert index.status().clusters > 0
