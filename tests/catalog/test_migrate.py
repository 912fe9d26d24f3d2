"""Upgrading a stored index, whose photos are not at hand."""

import multiprocessing
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cbir_dist import Index
from cbir_dist.catalog import migrate
from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.folders import RemovalTable
from cbir_dist.catalog.sqlite import SqliteCatalog
from cbir_dist.errors import StorageError
from cbir_dist.layout import Layout
from tests.catalog.test_formats import FORMATS
from tests.commands import bound_by_file_modes, cbir, cbir_json
from tests.pictures import jpeg, listed, picture


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(FORMATS / "1.zip", tmp_path / "index")
    return tmp_path / "index"


def dump(folder):
    with closing(sqlite3.connect(folder / "catalog.sqlite")) as db:
        return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())


def test_a_reader_changes_nothing_and_follows_a_writers_upgrade(old):
    before = dump(old)
    with closing(sqlite3.connect(old / "catalog.sqlite")) as db:
        ((removed,),) = db.execute("SELECT path FROM removed")
    with Index(old) as reader:
        paths = listed(reader)
        assert (reader.status().format, dump(old)) == (1, before)
        with Index(old) as writer:
            writer.check()
        assert (reader.status().format, listed(reader)) == (migrate.FORMAT, paths)
    with closing(open_catalog(Layout(old))) as catalog:
        assert RemovalTable(catalog).has(os.fsdecode(removed))
    assert removed not in (old / "catalog.sqlite").read_bytes()


def _upgrade_and_die(folder, statements):
    def connect(self, mode, real=SqliteCatalog._connect):
        db, countdown = real(self, mode), iter(range(statements, -1, -1))
        db.set_trace_callback(lambda _: next(countdown, 1) or os._exit(9))
        return db

    SqliteCatalog._connect = connect
    open_catalog(Layout(folder), write=True)
    os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_upgrade_killed_at_any_statement_leaves_the_old_index(old):
    before = dump(old)
    for statements in range(100):
        child = multiprocessing.get_context("fork").Process(target=_upgrade_and_die, args=(old, statements))
        child.start()
        child.join()
        if child.exitcode == 0:
            break
        assert (child.exitcode, dump(old)) == (9, before)
    assert 15 < statements < 99
    with Index(old) as index:
        assert (index.status().format, len(listed(index))) == (migrate.FORMAT, 5)


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.slow
def test_a_reader_with_no_right_to_write_opens_it(old, tmp_path, upgraded):
    if upgraded:
        with Index(old) as index:
            index.check()
    else:
        dump(old)  # which leaves no log files, as in a backup
    query = tmp_path / "query.jpg"
    query.write_bytes(jpeg(picture(1000, 160, 120)[10:110, 10:150]))
    paths = [old, *old.rglob("*")]
    for path in paths:
        path.chmod(0o500 if path.is_dir() else 0o400)
    try:
        options = {"env": {"CBIR_INDEX": str(old)}, "preexec_fn": bound_by_file_modes}
        assert cbir_json("status", **options)[0]["images"] == 5
        best = cbir_json("search", query, **options)[0]["hits"][0]
        assert Path(best["path"]).stem == "1000" and best["verified"]
        assert len(cbir_json("duplicates", **options)) == 1
        assert "permissions" in cbir("prune", code=1, **options).stderr
    finally:
        for path in paths:
            path.chmod(0o700)


def test_damage_from_before_the_upgrade_does_not_become_the_reference(old):
    with open(old / "models" / "1" / "lcf-dictionary.npy", "r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 4096)
    with Index(old) as index:
        for call in (lambda: listed(index), index.check, index.check):
            with pytest.raises(StorageError, match=r"lcf-dictionary.*cbir rebuild"):
                call()
