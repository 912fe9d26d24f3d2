import errno
import os
import subprocess
import sys

import pytest

from cbir_dist.errors import AbsentError, ReadError, SourceError, UsageError
from cbir_dist.sources.passed_over import PassedOver, sentence
from cbir_dist.sources.read import read_bytes
from cbir_dist.sources.scan import Found, Unlisted, canonical, gone, probe, scan
from tests.images.samples import AWKWARD_NAMES, KeptListings, names, tar, touch


def test_pictures_are_found_by_extension_in_any_case_and_in_a_fixed_order(tmp_path):
    touch(tmp_path, "b.JPG", "a.png", "d/e/f.HeIc", "c.jpg/g.NEF", "notes.txt", "film.zip", "jpg")
    assert names(tmp_path) == ["a.png", "b.JPG", "c.jpg/g.NEF", "d/e/f.HeIc"]


def test_awkward_names_are_kept_exactly_and_can_be_read(tmp_path):
    touch(tmp_path, *AWKWARD_NAMES)
    assert {read_bytes(found.path) for found in scan(str(tmp_path))} == set(map(os.fsencode, AWKWARD_NAMES))


def test_hidden_and_system_folders_and_the_index_are_skipped_unless_named(tmp_path):
    touch(tmp_path, "a.jpg", "._a.jpg", ".git/b.jpg", "x/@eaDir/c.jpg", "$RECYCLE.BIN/d.jpg", "index/t/e.jpg")
    (tmp_path / "link").symlink_to("index/t")
    assert names(tmp_path, skip=[str(tmp_path / "index")]) == ["a.jpg"]
    assert names(tmp_path / ".git") == ["b.jpg"]


@pytest.mark.parametrize(
    ("pattern", "dropped"),
    [
        ("raw", "raw/b.jpg x/raw/c.PNG"),
        ("raw/", "raw/b.jpg x/raw/c.PNG"),
        ("./raw", "raw/b.jpg x/raw/c.PNG"),
        ("raw/*", "raw/b.jpg x/raw/c.PNG"),
        ("**/raw/**", "raw/b.jpg x/raw/c.PNG"),
        ("x/**.png", "x/raw/c.PNG"),
        ("x/**/*.png", "x/raw/c.PNG"),
        ("x/*.png", ""),
        ("str**.jpg", "straw/d.jpg"),
        ("x/raw", "x/raw/c.PNG"),
        ("../photos/raw", "raw/b.jpg"),
        ("{root}/raw/", "raw/b.jpg"),
        ("{link}/raw", "raw/b.jpg"),
        ("~/photos/raw", "raw/b.jpg"),
        ("*.png", "x/raw/c.PNG"),
        ("[a-b].jp?", "a.jpg raw/b.jpg"),
        ("[!a-d].jpg", "[old]/e.jpg"),
        ("[old]", "[old]/e.jpg"),
        ("/raw", ""),
        ("photos", ""),
        ("pho*", ""),
        ("[z-a](", ""),
        ("", ""),
    ],
)
def test_exclusions_work_as_people_type_them(tmp_path, monkeypatch, pattern, dropped):
    root, every = tmp_path / "photos", {"a.jpg", "raw/b.jpg", "x/raw/c.PNG", "straw/d.jpg", "[old]/e.jpg"}
    touch(root, *every)
    (tmp_path / "link").symlink_to(root)
    monkeypatch.setenv("HOME", str(tmp_path))
    excludes = [pattern.format(root=root, link=tmp_path / "link")]
    assert every - set(names(root, excludes=excludes)) == set(dropped.split())


def test_links_lead_to_one_path_and_loops_end(tmp_path):
    root = tmp_path / "photos"
    touch(tmp_path, "photos/d/a.jpg", "outside/b.jpg", "beside.jpg", "blob")
    links = {"same.jpg": "d/a.jpg", "alias": "d", "d/loop": "..", "up": "..", "out": "../outside"}
    links |= {"../outside/back": "../photos", "../outside/self": ".", "c.jpg": "../blob", "knot": "knot"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert set(names(root)) == {"d/a.jpg", "../outside/b.jpg", "../blob"}


def test_a_link_does_not_bring_back_what_is_excluded(tmp_path):
    touch(tmp_path, "private/a.jpg")
    (tmp_path / "best.jpg").symlink_to("private/a.jpg")
    assert names(tmp_path, excludes=["private"]) == []


def test_dangling_links_and_pipes_are_named_failures_and_never_block(tmp_path):
    (tmp_path / "dangling.jpg").symlink_to("nowhere")
    (tmp_path / "knot.jpg").symlink_to("knot.jpg")
    for name in ("pipe.jpg", "pipe.tar", "pipe.txt"):
        os.mkfifo(tmp_path / name)
    errors = {os.path.basename(found.path): found.error for found in scan(str(tmp_path))}
    assert errors.keys() == {"dangling.jpg", "knot.jpg", "pipe.jpg"} and all(errors.values())
    with pytest.raises(ReadError, match="pipe"):
        read_bytes(str(tmp_path / "pipe.jpg"))
    with pytest.raises(SourceError, match="pipe"):
        list(scan(str(tmp_path / "pipe.txt")))


def test_an_unreadable_subfolder_is_reported_and_an_unreadable_source_is_an_error(tmp_path, monkeypatch):
    touch(tmp_path, "locked/a.jpg", "open/b.jpg")
    locked, scandir = str(tmp_path / "locked"), os.scandir

    def refusing(path):  # Permissions would not stop root.
        if path == locked:
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    first, second = scan(str(tmp_path))
    assert first == Unlisted(locked, "Permission denied.") and second.path.endswith("b.jpg")
    assert probe(locked) == "Permission denied."
    with pytest.raises(SourceError, match="Permission denied"):
        list(scan(locked))


def test_the_stamp_changes_with_an_edit_that_keeps_size_and_time(tmp_path):
    (path,) = touch(tmp_path, "a.jpg")
    (before,), status = scan(str(path)), path.stat()
    assert before == Found(str(path), 5, before.stamp, f"{status.st_dev}:{status.st_ino}")
    assert list(scan(str(tmp_path))) == [before]
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(b"other")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert next(scan(str(path))).stamp != before.stamp


def test_a_gone_source_is_an_error_and_an_empty_one_looks_offline(tmp_path):
    touch(tmp_path, "mount/.keep", "full/a.jpg")
    assert names(tmp_path / "mount") == [] and "empty" in probe(str(tmp_path / "mount"))
    assert probe(str(tmp_path / "full")) is None and probe(str(tmp_path / "full/a.jpg")) is None
    for path in map(str, (tmp_path / "nothing", tmp_path / "full/a.jpg/b.jpg")):
        assert probe(path) and gone(path)
        with pytest.raises(SourceError, match="No such file"):
            list(scan(path))
        with pytest.raises(AbsentError):
            read_bytes(path)
    assert not gone(str(tmp_path / "full/a.jpg")) and not gone("s3://bucket/a.jpg")


@pytest.mark.parametrize(("name", "advice"), [("a.zip", "unpack"), ("a.tar.gz", "unpack"), ("a.xlsx", "CSV")])
def test_archives_and_tables_are_refused_with_advice(tmp_path, name, advice):
    with pytest.raises(SourceError, match=advice):
        list(scan(str(*touch(tmp_path, name))))


def test_one_place_has_one_spelling(tmp_path, monkeypatch):
    (tmp_path / "my photos").mkdir()
    (tmp_path / "link").symlink_to("my photos")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    real = tmp_path / "my photos"
    spellings = [real, "my photos/", "./link", "~/link/.", "link/../link", real.as_uri()]
    assert set(map(canonical, spellings)) == {str(real)}
    assert canonical("S3://bucket/a b/me@2x#1?/") == "s3://bucket/a b/me@2x#1?"
    assert canonical("HTTP://Example.org/A.jpg?w=2#top") == "http://example.org/A.jpg?w=2"


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@bucket/a",
        "s3://key:hunter2/more@bucket/a",
        "https://me:hunter2@example.org/a.jpg",
        "https://hunter2@example.org/a.jpg",
        "https://example.org/a.jpg?X-Amz-Signature=hunter2",
        "https://example.org/a.jpg?w=1&access_token=hunter2",
        "ftp://me:hunter2@example.org/a.jpg",
    ],
)
def test_a_url_with_credentials_is_refused_without_repeating_them(url):
    with pytest.raises(UsageError) as caught:
        canonical(url)
    assert "hunter2" not in str(caught.value)


def test_scanning_and_reading_import_nothing_heavy(tmp_path):
    touch(tmp_path, "a.jpg")
    code = f"""
import sys
from cbir_dist.sources import read
from cbir_dist.sources import scan
read.read_bytes(next(scan.scan({str(tmp_path)!r})).path)
assert not {{"PIL", "cv2", "numpy", "fsspec", "httpx"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_files_that_are_not_read_are_counted_once_by_kind(tmp_path):
    touch(
        tmp_path,
        "a.jpg",
        "a.DV",
        "d/b.insv",
        "d/c.doc",
        "d/e.tar.gz",
        "f.svg",
        "notes",
        ".g.dv",
        "out/h.dv",
    )
    (tmp_path / "0.tar").write_bytes(tar(dict.fromkeys(["0.jpg", "0.mask.png", "1.dv", "._1.dv"], b"x")))
    listings = KeptListings()
    for _ in ("read", "kept"):
        passed_over = PassedOver()
        for source in (tmp_path, tmp_path / "d"):
            list(scan(str(source), ["out"], listings=listings, passed_over=passed_over))
        assert sentence(passed_over.counts()) == (
            "3 unsupported videos, 1 document, 1 archive, 1 unsupported picture "
            "and 2 other files were not read."
        )
    assert (sentence({"videos": 1}), sentence({})) == ("1 video was not read.", "")
