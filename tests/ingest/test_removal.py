"""Removed means removed: nothing of it can be read in the index, and it does not come back."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pyarrow.parquet as pq
import pytest

from cbir_dist import SyncReport
from cbir_dist.catalog.sqlite import SqliteCatalog
from cbir_dist.errors import RemovedError
from tests.pictures import listed, names, write_pictures


@pytest.fixture
def album(tmp_path):
    return tmp_path.resolve() / "album"


def traces(folder, name):
    """Byte strings that the index holds of the files with this word in their path."""
    with closing(sqlite3.connect(folder / "catalog.sqlite")) as db:
        ours = f"(SELECT picture FROM files WHERE instr(path, CAST('{name}' AS BLOB)))"
        found = [
            name.encode(),
            *(hash for (hash,) in db.execute(f"SELECT hash FROM pictures WHERE id IN {ours}")),
        ]
        for table, column in [
            ("details", "thumbnail"),
            ("details", "keypoints"),
            ("vectors_fusion", "vector"),
        ]:
            for (blob,) in db.execute(f"SELECT {column} FROM g1_{table} WHERE picture IN {ours}"):
                found.append(blob[len(blob) // 2 :][:48])
    return found


def readable(folder, strings):
    data = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    for path in folder.rglob("data_*.parquet"):  # Milvus Lite compresses its vectors
        data += np.array(pq.read_table(path)["vector"].to_pylist(), "<f2").tobytes()
    return [string for string in strings if string in data]


@pytest.mark.parametrize("how", ["remove", "prune", "remove, cut short"])
@pytest.mark.sqlite
def test_nothing_of_a_removed_file_can_be_read(index, index_folder, album, how, monkeypatch):
    write_pictures(album, [7000])
    write_pictures(album / "confidential", [8000, 9000, 10_000])
    index.sync(album)
    index.rebuild(clusters_only=True)  # so few pictures are their own centres
    listed(index)
    strings = traces(index_folder, "confidential")
    assert len(strings) == 13 and len(readable(index_folder, strings)) >= 10
    if how == "prune":
        shutil.rmtree(album / "confidential")
        index.sync()
        assert index.prune() == 3
    elif how == "remove":
        assert index.remove(album / "confidential") == 3
    else:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(SqliteCatalog, "erase_deleted", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
            index.remove(album / "confidential")
        index.sync()
    assert readable(index_folder, strings) == []
    assert len(listed(index)) == 49


@pytest.mark.sqlite
def test_a_removed_vector_leaves_milvus_though_the_clusters_stay(index, index_folder, album):
    write_pictures(album / "confidential", [8000])
    index.sync(album)
    strings, collections = (
        traces(index_folder, "confidential"),
        set((index_folder / "milvus").rglob("cbir_*")),
    )
    assert readable(index_folder / "milvus", strings)
    index.remove(album / "confidential")
    assert readable(index_folder, strings) == []
    assert set((index_folder / "milvus").rglob("cbir_*")) == collections and index.check().repaired == ()


def test_a_search_does_not_bring_a_removed_folder_back(emptied, album):
    kept = write_pictures(album, [100])
    private = write_pictures(album / "private" / "deep", [101])
    emptied.sync(album)
    emptied.remove(album / "private")
    for folder in (album / "private", album / "private" / "deep", *private):
        with pytest.raises(RemovedError, match="cbir index"):
            emptied.sync_folder(folder)
    emptied.sync_folder(album)
    assert (emptied.sync(), listed(emptied)) == (SyncReport(unchanged=1), names(kept))
    emptied.sync(album / "private" / "deep")
    assert listed(emptied, folder=emptied.sync_folder(private[0])[0]) == names(private)


def test_a_rename_does_not_bring_it_back(emptied, album):
    kept, single = write_pictures(album / "2020", [100, 101])
    write_pictures(album / "2020" / "private", [102])
    emptied.sync(album)
    emptied.remove(album / "2020" / "private", single)
    year = (album / "2020").rename(album / "year")
    write_pictures(year / "private", [103])
    assert emptied.sync() == SyncReport(moved=1)
    (year / "private").rename(year / "secret")
    year = album.rename(album.with_name("renamed")) / "year"
    assert emptied.sync(year.parent) == SyncReport(moved=1)
    assert (emptied.sync(), listed(emptied)) == (SyncReport(unchanged=1), [str(year / kept.name)])
    assert emptied.sync(year / "secret") == SyncReport(added=2)
    assert emptied.sync() == SyncReport(unchanged=3)


def test_a_copy_or_a_new_folder_with_its_inode_is_not_taken_for_it(emptied, album):
    write_pictures(album, [100])
    write_pictures(album / "a" / "private", [101])
    emptied.sync(album)
    emptied.remove(album / "a" / "private")
    shutil.copytree(album / "a", album / "backup")
    shutil.rmtree(album / "a")
    write_pictures(album / "b" / "private", [102])
    assert emptied.sync() == SyncReport(added=2, unchanged=1)
