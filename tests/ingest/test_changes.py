"""The index follows a folder that changes."""

import os
import shutil

import pytest

from cbir_dist import SyncReport
from cbir_dist.errors import NotFoundError, OfflineError, SourceError, UsageError
from tests.pictures import jpeg, listed, names, picture, write_pictures


@pytest.fixture
def album(tmp_path):
    return tmp_path.resolve() / "album"


def test_added_edited_moved_and_deleted_files_are_picked_up(emptied, album, decodes):
    kept, edited, moved, deleted, touched = write_pictures(album, range(100, 105))
    assert emptied.sync(album) == SyncReport(added=5)
    old_id = emptied.search(moved)[0].id
    decodes()
    (added,) = write_pictures(album / "new", [105])
    edited.write_bytes(jpeg(picture(106)))
    moved = moved.rename(album / "new" / "renamed.jpg")
    deleted.unlink()
    touched.touch()
    assert emptied.sync() == SyncReport(added=1, updated=1, moved=1, missing=1, unchanged=2)
    assert len(decodes()) == 2
    assert listed(emptied) == names([kept, edited, moved, touched, added])
    assert emptied.search(picture(106))[0].path == str(edited)
    assert emptied.search(moved)[0].id == old_id
    assert not any(hit.verified for hit in emptied.search(picture(101)))
    assert emptied.sync() == SyncReport(unchanged=5)
    assert decodes() == []
    assert emptied.check().repaired == ()


def test_an_edit_that_keeps_size_and_time_is_seen(emptied, album):
    (path,) = write_pictures(album, [100])
    first, second = (jpeg(picture(seed)).ljust(60_000, b"\0") for seed in (100, 101))
    path.write_bytes(first)
    emptied.sync(album)
    info = path.stat()
    path.write_bytes(second)
    os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns))
    assert emptied.sync() == SyncReport(updated=1)


def test_identical_files_are_encoded_once_and_each_listed(emptied, album, decodes):
    (first,) = write_pictures(album, [100])
    copies = [shutil.copy(first, album / f"copy{number}.jpg") for number in range(60)]
    assert emptied.sync(album) == SyncReport(added=61)
    assert len(decodes()) == 1
    hits = emptied.search(copies[30], 100)
    assert hits[0].path == str(copies[30]) and all(hit.identical for hit in hits)
    assert names(hit.path for hit in hits) == names([first, *copies])
    assert len(emptied.search(first, 7)) == 7


def test_a_file_is_one_entry_however_it_was_reached(emptied, album, tmp_path, monkeypatch):
    files = write_pictures(album, [100]) + write_pictures(album / "sub", [101])
    (album / "link.jpg").symlink_to(files[1])
    (tmp_path / "alias").symlink_to(album)
    monkeypatch.chdir(tmp_path)
    assert emptied.sync("album/", "./album/../album/sub", "alias", files[0]) == SyncReport(added=2)
    assert listed(emptied) == names(files)
    files[1].unlink()
    write_pictures(album / "sub", [102])
    assert emptied.sync("album/sub").missing == 1
    files[0].unlink()
    assert emptied.sync().missing == 1


def test_missing_files_cost_nothing_to_return_until_pruned(emptied, album, tmp_path, decodes):
    here, away = write_pictures(album, [100]), write_pictures(album / "disk", [101, 102])
    emptied.sync(album)
    for pruned in (False, True):
        (album / "disk").rename(tmp_path / "unplugged")
        assert emptied.sync() == SyncReport(missing=2, unchanged=1)
        assert (listed(emptied), emptied.status().missing) == (names(here), 2)
        if pruned:
            assert emptied.prune() == 2
        (tmp_path / "unplugged").rename(album / "disk")
        decodes()
        assert emptied.sync() == (SyncReport(added=2, unchanged=1) if pruned else SyncReport(unchanged=3))
        assert (listed(emptied), len(decodes())) == (names(here + away), 2 * pruned)


@pytest.mark.parametrize("leftover", [None, ".DS_Store", "readme.txt"])
def test_a_vanished_or_emptied_source_is_an_error_that_keeps_its_entries(emptied, album, tmp_path, leftover):
    files = write_pictures(album, [100, 101])
    other = tmp_path.resolve() / "other"
    files += write_pictures(other, [102])
    emptied.sync(album, other)
    shutil.rmtree(album)
    if leftover:
        album.mkdir()
        (album / leftover).touch()
    late = write_pictures(other, [103])
    with pytest.raises(SourceError, match="Nothing was changed"):
        emptied.sync(other, album)
    assert listed(emptied) == names(files)
    with pytest.raises(OfflineError, match=str(album)) as caught:
        emptied.sync()
    assert caught.value.report == SyncReport(added=1, unchanged=1)
    assert (listed(emptied), emptied.status().missing) == (names(files + late), 0)


def test_an_unplugged_source_inside_another_keeps_its_entries(emptied, album):
    files = write_pictures(album, [100]) + write_pictures(album / "mount", [101])
    emptied.sync(album, album / "mount")
    files[1].unlink()
    assert emptied.sync(album).missing == 0
    assert listed(emptied) == names(files)


def test_an_unreadable_subfolder_is_not_deleted(emptied, album, unreadable):
    files = write_pictures(album, [100]) + write_pictures(album / "private" / "deep", [101])
    emptied.sync(album)
    unreadable.add(album / "private")
    assert emptied.sync() == SyncReport(unchanged=1, failed=1)
    assert listed(emptied) == names(files)
    assert [failure.path for failure in emptied.status().failures] == [str(album / "private")]
    unreadable.clear()
    assert emptied.sync() == SyncReport(unchanged=2)
    assert emptied.status().failures == ()


def test_exclusions_and_removals_are_remembered(emptied, album):
    kept, dropped = write_pictures(album, [100, 101])
    raw, old = write_pictures(album / "raw", [102]), write_pictures(album / "old", [103, 104])
    emptied.sync(album, exclude=["raw"])
    assert emptied.remove(dropped, album / "old") == 3
    for sources in ([], [album]):
        assert emptied.sync(*sources) == SyncReport(unchanged=1)
    emptied.sync(dropped, old[0])
    emptied.sync()
    assert listed(emptied) == names([kept, dropped, old[0]])
    emptied.sync(album, clear_excludes=True)
    assert listed(emptied) == names([kept, dropped, old[0], *raw])
    assert dropped.exists() and old[1].exists()


def test_removing_a_source_forgets_it_and_a_typo_removes_nothing(index, photos, album):
    files = write_pictures(album, [100])
    index.sync(album)
    with pytest.raises(NotFoundError):
        index.remove(album, f"{photos}x")
    assert index.remove(photos) == 48
    assert ([s.location for s in index.status().sources], listed(index)) == ([str(album)], names(files))


def test_failed_files_are_tried_again_when_they_change_or_the_cause_may_have_passed(emptied, album, decodes):
    good, cut, flaky = write_pictures(album, [100, 101, 102])
    whole = cut.read_bytes()
    cut.write_bytes(whole[:2000])
    (marker := album / f"{flaky.name}.flaky").touch()
    assert emptied.sync(album) == SyncReport(added=1, failed=2)
    reasons = {failure.path: failure.reason for failure in emptied.status().failures}
    assert reasons.keys() == {str(cut), str(flaky)} and "Input/output" in reasons[str(flaky)]
    decodes()
    marker.unlink()
    assert emptied.sync() == SyncReport(added=1, unchanged=1, failed=1)
    assert len(decodes()) == 1
    cut.write_bytes(whole)
    assert emptied.sync() == SyncReport(added=1, unchanged=2)
    assert listed(emptied) == names([good, cut, flaky])


def test_a_searched_subfolder_takes_the_exclusions_and_may_be_deleted(emptied, album, tmp_path):
    outer = write_pictures(album, [100])
    inner = write_pictures(album / "trip", [101]) + write_pictures(tmp_path.resolve() / "elsewhere", [102])
    (album / "trip" / "link.jpg").symlink_to(inner[1])
    write_pictures(album / "trip" / "raw", [103])
    emptied.sync(album, exclude="raw")
    folder, report = emptied.sync_folder(album / "trip")
    assert (report, listed(emptied, folder=folder)) == (SyncReport(unchanged=2), names(inner))
    shutil.rmtree(album / "trip")
    assert emptied.sync() == SyncReport(missing=2, unchanged=1)
    assert (listed(emptied), len(emptied.status().sources)) == (names(outer), 1)


def test_an_excluded_subfolder_stays_out_though_it_was_once_searched(emptied, album):
    files = write_pictures(album, [100])
    write_pictures(album / "sub", [101])
    emptied.sync_folder(album / "sub")
    emptied.sync(album)
    assert emptied.sync(album, exclude="sub").missing == 1
    emptied.sync()
    assert listed(emptied) == names(files)


def test_a_renamed_source_is_a_move(emptied, album):
    write_pictures(album, [100, 101])
    emptied.sync(album)
    renamed = album.rename(album.with_name("renamed"))
    assert emptied.sync(renamed) == SyncReport(moved=2)
    assert emptied.sync() == SyncReport(unchanged=2)
    assert listed(emptied) == names(renamed.iterdir())


def test_a_source_that_has_become_a_dead_link_can_be_removed(emptied, album):
    write_pictures(album, [100])
    emptied.sync(album)
    shutil.rmtree(album)
    album.symlink_to("nowhere")
    assert (emptied.remove(album), emptied.status().sources) == (1, ())


@pytest.mark.sqlite
def test_an_open_index_follows_a_folder_that_was_replaced(emptied, index_folder, built):
    assert listed(emptied) == []
    shutil.rmtree(index_folder)
    shutil.copytree(built, index_folder)
    assert len(listed(emptied)) == 48


def test_another_recipe_is_not_applied_in_silence(index, photos):
    with pytest.raises(UsageError, match="cbir rebuild --recipe"):
        index.sync(photos, recipe="fast")
