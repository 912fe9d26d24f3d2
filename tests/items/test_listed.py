"""Manifests and shards as sources of items."""

import json

import pytest

from cbir_dist import SyncReport
from cbir_dist.catalog.sqlite import SqliteCatalog
from cbir_dist.errors import SourceError
from cbir_dist.progress import Progress
from tests.images.samples import tar
from tests.ingest.conftest import decodes  # noqa: F401
from tests.pictures import jpeg, picture


def write(manifest, *rows, header="path,key,price"):
    manifest.write_text("\n".join([header, *rows]))
    return manifest


def own(index, album):
    return {i.key: (i.path.rpartition("/")[2], i.meta) for i in index.items() if "/photos/" not in i.path}


def test_a_manifest_is_synced_and_a_change_of_metadata_encodes_nothing(shop, album, decodes):  # noqa: F811
    manifest = write(album / "shop.csv", "0.jpg,007,1", "1.jpg,red,2", "1.jpg,blue,3", "2.jpg,,4")
    assert shop.sync(manifest) == SyncReport(added=3) and len(decodes()) == 3
    assert [(hit.key, hit.meta) for hit in shop.search(picture(1), 2)] == [
        ("blue", {"price": 3}),
        ("red", {"price": 2}),
    ]
    assert shop.sync(manifest) == SyncReport(unchanged=3)
    write(manifest, "0.jpg,007,9", "1.jpg,blue,3", "2.jpg,,4")
    assert shop.sync(manifest) == SyncReport(updated=2, unchanged=1) and not decodes()
    write(manifest, "1.jpg,007,9", "2.jpg,,5")
    assert shop.sync(manifest) == SyncReport(updated=2, missing=1) and not decodes()
    assert own(shop, album) == {"007": ("1.jpg", {"price": 9}), str(album / "2.jpg"): ("2.jpg", {"price": 5})}

    write(manifest, '1.jpg,007,"9')
    with pytest.raises(SourceError, match="Row 2"):
        shop.sync(manifest)
    assert len(own(shop, album)) == 2
    shop.remove(manifest)
    assert own(shop, album) == {}


def test_a_failure_names_its_row(shop, album):
    shop.add(picture(9), "mine")
    shop.sync(write(album / "a.csv", "0.jpg,a,1", "absent.jpg,b,1", "1.jpg,a,1", "0.jpg,a,1", "2.jpg,mine,1"))
    shop.sync(write(album / "b.csv", "3.jpg,c,1", "4.jpg,a,1"))
    reasons = [failure.reason for failure in shop.status().failures]
    expected = [
        "Row 4: It has the same key 'a' as row 2",
        "Row 6: The key 'mine' is that of an upload",
        "in row 3 of",
        "a.csv: change it",
    ]
    assert len(reasons) == 4 and all(part in reason for part, reason in zip(expected, reasons, strict=True))
    assert {key: name for key, (name, _) in own(shop, album).items()} == {
        "mine": "",
        "a": "0.jpg",
        "c": "3.jpg",
    } | {"mine": "upload:mine"}


def test_a_renamed_manifest_takes_over_its_items(shop, album):
    shop.sync(write(album / "old.csv", "0.jpg,a,1"))
    shop.sync(write(album / "new.csv", "0.jpg,a,2"))
    assert shop.sync().updated == 0 and own(shop, album) == {"a": ("0.jpg", {"price": 2})}


def test_a_write_holds_until_the_row_changes(shop, album):
    manifest = write(album / "shop.csv", "0.jpg,a,1", "1.jpg,b,1", "2.jpg,c,1")
    shop.sync(manifest)
    shop.update("a", {"price": 5}), shop.delete("b"), shop.add(picture(9), "c")
    assert shop.sync(manifest).failed == 0
    assert own(shop, album) == {"a": ("0.jpg", {"price": 5}), "c": ("upload:c", {})}
    shop.delete("c")
    write(manifest, "0.jpg,a,2", "1.jpg,b,2", "2.jpg,c,1")
    shop.sync(manifest)
    assert own(shop, album) == {"a": ("0.jpg", {"price": 2}), "b": ("1.jpg", {"price": 2})}


def test_a_samples_json_and_text_become_its_metadata(shop, album):
    sample = {"url": "u", "width": 5, "exif": '{"GPS GPSLatitude": "48"}'}
    members = {"1.jpg": jpeg(picture(11)), "1.json": json.dumps(sample).encode(), "1.txt": b"a cat\n"}
    members |= {"2.jpg": jpeg(picture(12)), "2.json": b"{", "2.cls": b"3", "3.jpg": jpeg(picture(13))}
    (album / "0.tar").write_bytes(tar(members))
    for _ in range(2):  # the second time from the kept listing
        assert shop.sync(album / "0.tar").failed == 1
        assert [meta for _, meta in own(shop, album).values()] == [
            {"url": "u", "width": 5, "txt": "a cat"},
            {"cls": "3"},
            {},
        ]
    assert shop.status().failures[0].path.endswith("0.tar/2.json")


def test_a_run_says_what_it_passed_over(shop, album):
    notes = []
    shop.progress = type("Notes", (Progress,), {"note": lambda self, text: notes.append(text)})()
    for name in ("a.zip", "b.RAR", "c.docx"):
        (album / name).touch()
    shop.sync(album)
    assert notes == ["1 document and 2 archives were not read."]


@pytest.mark.parametrize("header", ["path,key", "path,note"])
@pytest.mark.sqlite
def test_the_work_for_a_manifest_grows_no_faster_than_its_rows(shop, album, monkeypatch, header):
    steps, connect = [], SqliteCatalog._connect

    def counting(self, mode):
        (db := connect(self, mode)).set_progress_handler(lambda: steps.append(1), 1_000)
        return db

    def work(count):
        """Thousands of SQLite's steps, to add these rows, to change them all, and to drop most."""
        for n in range(count):
            (album / f"{count}-{n}.jpg").hardlink_to(album / "0.jpg")
        steps.clear()
        for text, rows in [("a", count), ("b", count), ("b", 1)]:
            lines = (f"{count}-{n}.jpg,{text}{count}-{n}" for n in range(rows))
            shop.sync(write(album / f"{count}.csv", *lines, header=header))
        return len(steps)

    monkeypatch.setattr(SqliteCatalog, "_connect", counting)
    assert work(150) * 6 > work(600)
