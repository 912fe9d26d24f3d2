import tarfile
from pathlib import Path

import pytest

from cbir_dist.errors import NotFoundError, SourceError, UsageError
from cbir_dist.evaluate.datasets import read_dataset


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x")
    return folder


def labels(dataset):
    return {Path(path).name: label for path, label in zip(dataset.paths, dataset.labels, strict=True)}


def asked(dataset):
    return [Path(dataset.paths[query]).name for query in dataset.queries]


def test_corel_is_found_in_nested_folders_among_other_files(tmp_path):
    inner = ["0.jpg", "99.JPG", "100.jpg", "999.jpg", "Thumbs.db", "logo.png"]
    touch(tmp_path, *(f"test1/image.orig/{name}" for name in inner), "__MACOSX/._0.jpg")
    dataset = read_dataset("corel", tmp_path)
    assert labels(dataset) == {
        "0.jpg": "africans",
        "99.JPG": "africans",
        "100.jpg": "beaches",
        "999.jpg": "food",
    }
    assert dataset.notes == ("Left out 1 picture not named like 0.jpg to 999.jpg.",)
    assert not dataset.whole


def test_a_set_is_whole_only_with_all_its_pictures_and_no_others(tmp_path):
    corel = touch(tmp_path / "corel", *(f"{number}.jpg" for number in range(1000)))
    assert read_dataset("corel", corel).whole
    assert not read_dataset("corel", corel, touch(tmp_path / "other", "a.jpg")).whole


def test_a_plain_tar_needs_no_unpacking(tmp_path):
    with tarfile.open(tmp_path / "test1.tar", "w") as archive:
        archive.add(touch(tmp_path / "image.orig", "1.jpg", "2.jpg"), "image.orig")
    assert asked(read_dataset("corel", tmp_path / "test1.tar")) == ["1.jpg", "2.jpg"]


def test_holidays_asks_only_first_pictures_that_have_something_to_find(tmp_path):
    touch(tmp_path, "a/jpg/100000.jpg", "b/jpg/100001.jpg", "100100.jpg", "100201.jpg", "100202.jpg")
    dataset = read_dataset("holidays", tmp_path)
    assert (len(dataset.paths), asked(dataset)) == (5, ["100000.jpg"])


def test_ukbench_groups_by_four_and_prefers_full_pictures_to_thumbnails(tmp_path):
    names = [f"ukbench{number:05}.jpg" for number in range(2, 6)]
    touch(tmp_path / "a-thumbnails", *names)
    for name in names:
        (touch(tmp_path / "full", name) / name).write_bytes(b"larger")
    dataset = read_dataset("ukbench", tmp_path)
    assert dataset.labels == ("0", "0", "1", "1")
    assert {Path(path).parent.name for path in dataset.paths} == {"full"}


def test_folders_label_all_below_them_and_loose_pictures_distract(tmp_path):
    touch(tmp_path / "wrapper", "cats/a.jpg", "cats/2020/b.png", "dogs/c.jpg", "d.jpg", "e.jpg", "notes.txt")
    dataset = read_dataset("folders", tmp_path)
    assert labels(dataset) == {
        "a.jpg": "cats",
        "b.png": "cats",
        "c.jpg": "dogs",
        "d.jpg": None,
        "e.jpg": None,
    }
    assert sorted(asked(dataset)) == ["a.jpg", "b.png"]


def test_links_take_the_label_of_their_folder(tmp_path):
    photos = touch(tmp_path / "photos", *(f"{name}.jpg" for name in "abcd"))
    for label, names in {"cats": "abd", "dogs": "cd"}.items():
        (tmp_path / "sorted" / label).mkdir(parents=True)
        for name in names:
            (tmp_path / "sorted" / label / f"{name}.jpg").symlink_to(photos / f"{name}.jpg")
    dataset = read_dataset("folders", tmp_path / "sorted")
    assert labels(dataset) == {"a.jpg": "cats", "b.jpg": "cats", "c.jpg": "dogs"}
    assert "more than one label" in dataset.notes[0]


def test_distractors_inside_the_set_are_not_read_as_part_of_it(tmp_path):
    touch(tmp_path, "1.jpg", "2.jpg", "other/3.jpg", "other/4.jpg")
    dataset = read_dataset("corel", tmp_path, tmp_path / "other")
    assert dataset.labels == ("africans", "africans", None, None)
    assert asked(dataset) == ["1.jpg", "2.jpg"]


@pytest.mark.parametrize(
    ("name", "files", "error", "cause"),
    [
        ("oxford", ["1.jpg"], UsageError, "corel, holidays"),
        ("corel", [], NotFoundError, "no folder"),
        ("holidays", ["jpg1.tar.gz"], SourceError, "unpack"),
        ("ukbench", ["1.jpg"], SourceError, "ukbench00000.jpg"),
        ("folders", ["a/1.jpg", "a/2.jpg"], SourceError, "one folder per label"),
        ("folders", ["a/1.jpg", "b/2.jpg"], SourceError, "at least two"),
    ],
)
def test_a_set_that_cannot_be_scored_says_why(tmp_path, name, files, error, cause):
    with pytest.raises(error, match=cause):
        read_dataset(name, touch(tmp_path / "set", *files))
