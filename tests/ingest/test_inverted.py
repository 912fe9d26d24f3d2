"""The inverted index follows the catalog, and is rebuilt from it."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from cbir_dist import Index
from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.generations import active_generation
from cbir_dist.catalog.inverted import read_manifest, save_manifest
from cbir_dist.ingest.inverted import InvertedWriter
from cbir_dist.inverted import writer
from cbir_dist.inverted.index import InvertedIndex
from cbir_dist.inverted.posting import ROW_SHIFT
from cbir_dist.layout import Layout
from cbir_dist.search import cascade, postings, ranking
from cbir_dist.settings import Settings
from tests.pictures import picture, write_pictures


@pytest.fixture(autouse=True)
def _no_help_from_vectors(monkeypatch):
    """The shortlist is too short to help."""
    for module in ranking, cascade:
        monkeypatch.setattr(module, "SHORTLIST", 1)
    monkeypatch.setattr(postings, "MOST_IN_MEMORY", 8)


def found(index, seed, **options):
    """The verified hits of a collage with this picture in it."""
    collage = np.vstack([np.hstack([picture(seed), picture(90_000)]), picture(91_000, 512, 192)])
    return [int(Path(hit.path).stem) for hit in index.search(collage, 1, verified_only=True, **options)]


def stored(folder):
    """The manifest, the pictures that have postings in its files, and the live ones."""
    with closing(open_catalog(layout := Settings(index=folder).layout)) as catalog:
        generation = active_generation(catalog)
        manifest, live = read_manifest(catalog, generation), FeatureTables(catalog, generation).live()
    assert {path.name for path in layout.inverted.iterdir()} == {file.name for file in manifest.files}
    segments = InvertedIndex.open(layout.inverted, manifest).segments
    return manifest, sorted(id for segment in segments for id in segment.pictures.tolist()), live.tolist()


def test_changes_are_searched_before_and_after_they_are_published(index, index_folder, tmp_path, monkeypatch):
    before, more = stored(index_folder)[0], tmp_path.resolve() / "more"
    assert (found(index, 2003), found(index, 7000)) == ([2003], [])
    with monkeypatch.context() as patch:
        patch.setattr(InvertedWriter, "publish", lambda *args, **options: None)
        for seed in 7000, 7001:
            write_pictures(more, [seed])
            index.sync(more)
            assert found(index, seed) == [seed]
        (more / "7000.jpg").rename(tmp_path / "away.jpg")
        index.sync(more)
        assert (found(index, 7000), found(index, 7001), stored(index_folder)[0]) == ([], [7001], before)
        (tmp_path / "away.jpg").rename(more / "7000.jpg")
        index.sync(more)
        assert found(index, 7000) == [7000]
    index.sync(more)
    manifest, held, live = stored(index_folder)
    assert held == live and manifest.segments[0] == before.segments[0]
    folder = index.sync_folder(more)[0]
    assert [found(index, seed, folder=folder) for seed in (7000, 2003)] == [[7000], []]


def test_a_missing_picture_is_skipped_until_it_is_erased(index, index_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_MOST_GONE", 0.5)
    first, _ = write_pictures(tmp_path.resolve() / "more", [7000, 7001])
    index.sync(first.parent)
    manifest = stored(index_folder)[0]
    small = InvertedIndex.open(index.settings.layout.inverted, manifest).segments[1]
    signatures = small.heads[small.tails >> ROW_SHIFT == 0].copy()
    first.unlink()
    index.sync(first.parent)
    assert stored(index_folder)[0].segments == manifest.segments and found(index, 7000) == []
    assert index.check().repaired == ()
    index.remove(first.parent)
    manifest, held, live = stored(index_folder)
    assert held == live and not manifest.gone
    contents = b"".join(path.read_bytes() for path in (index.settings.layout.inverted).iterdir())
    assert len(signatures) > 300 and sum(signature.tobytes() in contents for signature in signatures) < 3


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def scramble(path):
    data = path.read_bytes()
    path.write_bytes(data[:24] + np.random.default_rng(0).bytes(len(data) - 24))


DAMAGE = {
    "bit": flip_a_bit,
    "noise": scramble,
    "empty": lambda path: path.write_bytes(b""),
    "gone": Path.unlink,
}


@pytest.mark.parametrize("suffix", ["words", "postings"])
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.sqlite
def test_a_search_survives_damage_and_check_repairs_it(index_folder, suffix, damage, monkeypatch):
    DAMAGE[damage](next((index_folder / "inverted").glob(f"*.{suffix}")))
    with Index(index_folder) as index:
        with monkeypatch.context() as patch:
            patch.setattr(Layout, "writable", lambda layout: False)
            assert len(index.search(picture(2003))) == 10
        (index_folder / "inverted" / f"stray.{suffix}").touch()
        assert ["inverted index" in line for line in index.check().repaired] == [True]
        assert found(index, 2003) == [2003]
    _, held, live = stored(index_folder)
    assert held == live


@pytest.mark.sqlite
def test_an_index_without_one_is_searched_and_gains_it(index_folder, monkeypatch):
    monkeypatch.setattr(postings, "MOST_IN_MEMORY", 100)
    shutil.rmtree(index_folder / "inverted")
    with closing(open_catalog(Layout(index_folder), write=True)) as catalog:
        save_manifest(catalog, active_generation(catalog), None)
    with Index(index_folder) as index, monkeypatch.context() as patch:
        patch.setattr(Layout, "writable", lambda layout: False)
        assert found(index, 2003) == [2003] and not (index_folder / "inverted").exists()
    monkeypatch.setattr(postings, "MOST_IN_MEMORY", 8)
    with Index(index_folder) as index:
        assert found(index, 2003) == [2003]
    assert len(stored(index_folder)[1]) == 48


@pytest.mark.sqlite
def test_a_large_build_goes_through_files_to_the_same_postings(index, index_folder, monkeypatch):
    before = stored(index_folder)[0]
    monkeypatch.setattr(writer, "BYTES_IN_MEMORY", 0)
    monkeypatch.setattr("cbir_dist.inverted.build._FEWEST_IN_SEGMENT", 16)
    index.rebuild(clusters_only=True)
    after = stored(index_folder)[0]
    assert not set(before.files) & set(after.files)
    assert [file.checksum for file in after.files] == [file.checksum for file in before.files]


KILLED = """
import os, sys
from cbir_dist import Index
from cbir_dist.ingest import inverted
setattr(inverted, sys.argv[3], lambda *args: os.kill(os.getpid(), 9))
Index(sys.argv[1]).remove(sys.argv[2])
"""


@pytest.mark.slow
@pytest.mark.parametrize("step", ["save_manifest", "drop_unused_inverted"])
def test_a_killed_removal_is_finished_by_the_next_run(index_folder, photos, step):
    command = [sys.executable, "-c", KILLED, index_folder, photos / "2003.jpg", step]
    assert subprocess.run(command, check=False).returncode == -9
    with Index(index_folder) as index:
        assert (found(index, 2003), found(index, 2004)) == ([], [2004])
        index.sync()
    _, held, live = stored(index_folder)
    assert held == live and len(live) == 47
