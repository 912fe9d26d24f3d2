"""The index folder: its format, its neighbours, its privacy, and its repair."""

import gc
import os
import shutil
import sqlite3
import stat
from contextlib import closing

import numpy as np
import psutil
import pytest

from cbir_dist import Index
from cbir_dist.catalog.clusterings import active_clustering
from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.migrate import FORMAT
from cbir_dist.errors import NotFoundError, StorageError
from cbir_dist.layout import Layout
from cbir_dist.vectors.store import Stores
from cbir_dist.vectors.tree import keys_of
from tests.pictures import listed, picture, write_pictures


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def ranking(index):
    return [(hit.path, hit.score) for hit in index.search(picture(1003)[20:170, 30:230], 48)]


def test_a_closed_index_holds_no_file_open(index_folder, tmp_path):
    """Or its disk could not be unmounted until the garbage collector happened to run."""
    added = write_pictures(tmp_path / "more", range(500, 503))
    gc.disable()
    try:
        with Index(index_folder) as index:
            index.sync(added[0].parent)
            assert index.search(added[0])[0].identical
        held = [file.path for file in psutil.Process().open_files()]
    finally:
        gc.enable()
    assert [path for path in held if path.startswith(str(index_folder.resolve()))] == []


def test_a_newer_format_is_refused_by_name(index_folder, photos):
    with closing(sqlite3.connect(index_folder / "catalog.sqlite")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with Index(index_folder) as index:
        for call in (index.status, index.check, lambda: index.sync(photos)):
            with pytest.raises(StorageError, match=f"format {FORMAT + 1}, newer than format {FORMAT}"):
                call()


@pytest.mark.parametrize("name", ["notes.txt", "models/1/weights.npy", "milvus/mine", "catalog.sqlite"])
def test_a_folder_of_other_things_is_left_alone(tmp_path, photos, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(tmp_path / name)) as db:
        db.execute("CREATE TABLE precious (x)")
    before, names = contents(tmp_path), os.listdir(tmp_path)
    with Index(tmp_path) as index:
        for call in (lambda: index.sync(photos), index.rebuild, index.check, index.prune, index.status):
            with pytest.raises((StorageError, NotFoundError)):
                call()
    assert (contents(tmp_path), os.listdir(tmp_path)) == (before, names)


@pytest.mark.parametrize("name", ["index", "a long name, with #odd ?signs% and ü " * 4])
def test_other_users_cannot_reach_the_data(built, tmp_path, name):
    assert stat.S_IMODE(built.stat().st_mode) == 0o700
    folder = shutil.copytree(built, tmp_path / name)
    (folder / "run").chmod(0o755)
    with Index(folder) as index:
        assert len(ranking(index)) == 48
        socket = Layout(folder).socket_path("milvus:1")
        assert socket.is_socket() and stat.S_IMODE(socket.parent.stat().st_mode) == 0o700


def delete_all(milvus):
    shutil.rmtree(milvus)


def delete_a_segment(milvus):
    next(milvus.glob("collections/*_fusion/**/*.parquet")).unlink()


def scramble_segments(milvus):
    for path in milvus.glob("**/*.parquet"):
        path.write_bytes(b"junk")


def scramble_manifests(milvus):
    for path in milvus.glob("collections/*/*.json*"):
        path.write_text("{")


@pytest.mark.parametrize("damage", [delete_all, delete_a_segment, scramble_segments, scramble_manifests])
@pytest.mark.parametrize("by", ["check", "search"])
def test_damaged_milvus_is_rebuilt_from_the_catalog(index, index_folder, damage, by):
    before = ranking(index)
    index.close()
    damage(index_folder / "milvus")
    if by == "check":
        assert index.check().repaired
    assert ranking(index) == before
    assert index.check().repaired == ()
    assert len(list((index_folder / "milvus" / "collections").iterdir())) == len(index.status().spaces)


def test_a_search_is_right_while_milvus_is_damaged_and_a_writer_is_busy(index, index_folder):
    before = ranking(index)
    index.close()
    delete_all(index_folder / "milvus")
    with Layout(index_folder).writer_lock():
        assert ranking(index) == before


@pytest.mark.parametrize("extra", [True, False])
def test_check_finds_a_stray_or_an_altered_row(index, index_folder, extra):
    layout = Layout(index_folder)
    with closing(open_catalog(layout)) as catalog:
        clustering = active_clustering(catalog)
        id, cluster = catalog.run(f"SELECT picture, lcf FROM {clustering.placements}").fetchone()
    size = next(space.dimensions for space in index.status().spaces if space.name == "lcf")
    with closing(Stores(layout, index.settings).at(None)) as store:
        key = keys_of(np.array([9999 if extra else id]), np.array([cluster]))
        store.put(clustering.collection("lcf"), key, np.ones((1, size), np.float32))
    (problem,) = index.check().repaired
    assert "lcf" in problem
    assert index.check().repaired == ()


def test_a_backup_of_catalog_and_models_restores_with_no_photo(index, index_folder, tmp_path):
    (extra,) = write_pictures(tmp_path / "more", [7001])
    index.sync(extra.parent)
    before, query = ranking(index), extra.read_bytes()
    backup = tmp_path / "backup"
    backup.mkdir()
    with closing(sqlite3.connect(index_folder / "catalog.sqlite")) as db:
        db.execute("VACUUM INTO ?", [str(backup / "catalog.sqlite")])
    shutil.copytree(index_folder / "models", backup / "models")
    index.close()
    shutil.rmtree(index_folder)
    shutil.rmtree(extra.parent)
    with Index(backup) as restored:
        assert restored.check().images == 49
        assert ranking(restored) == before
        assert restored.search(query)[0].path == str(extra)
    with closing(sqlite3.connect(backup / "catalog.sqlite")) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_damaged_catalog_or_model_is_named(index, index_folder):
    next((index_folder / "models").glob("*/*.npy")).write_bytes(b"")
    with pytest.raises(StorageError, match="cbir rebuild"):
        ranking(index)
    index.close()
    (index_folder / "catalog.sqlite").write_bytes(b"junk" * 2000)
    with pytest.raises(StorageError, match="restore it from a backup"):
        index.status()


@pytest.mark.parametrize("name", ["space-fusion-axes", "lcf-table", "codes-planes"])
@pytest.mark.slow
def test_a_damaged_model_is_noticed_and_learned_again(index_folder, name):
    with open(index_folder / "models" / "1" / f"{name}.npy", "r+b") as file:
        file.seek(8192)
        file.write(bytes(4096))
    with Index(index_folder) as index:
        for call in (index.check, lambda: listed(index)):
            with pytest.raises(StorageError, match=f"{name}.*cbir rebuild"):
                call()
        if name == "lcf-table":
            index.rebuild()
            assert (index.check().repaired, len(listed(index))) == ((), 48)
