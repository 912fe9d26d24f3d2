import io
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from cbir_dist import AddReport, Index
from cbir_dist.errors import ImageError, NotFoundError, UsageError
from cbir_dist.index import items as item_calls
from cbir_dist.ingest import sync
from cbir_dist.progress import Progress
from tests.items.samples import camera_jpeg
from tests.pictures import TINY, jpeg, picture, small_sample


def first(index, seed, **options):
    return index.search(picture(seed), 1, **options)[0]


def uploads(index):
    return {item.key: item.meta for item in index.items() if item.path.startswith("upload:")}


def test_an_item_is_added_changed_replaced_and_deleted_for_every_reader(shop):
    with Index(shop.settings.index) as reader:
        reader.warm()
        item = shop.add(jpeg(picture(1)), key="007", meta={"price": 12, "tags": {"a": 1, "b": 2}})
        assert (item.key, item.width, item.format) == ("007", 256, "jpeg") and reader.get("007") == item
        assert (first(reader, 1).key, first(reader, 1).meta, first(reader, 1).verified) == (
            "007",
            item.meta,
            True,
        )
        assert shop.add(jpeg(picture(1)), key="007", meta=item.meta) == item

        shop.update("007", meta={"price": np.int64(10), "tags": {"a": None}})
        assert first(reader, 1).meta == {"price": 10, "tags": {"b": 2}}

        shop.add(picture(2), key="007")
        assert (first(reader, 2).key, first(reader, 2).meta) == ("007", {}) and not first(reader, 1).verified
        assert (shop.delete("007"), shop.delete("007")) == (True, False)
        assert not first(reader, 2).verified and reader.status().images == 40
        for call in (reader.get, lambda key: shop.update(key, {})):
            with pytest.raises(NotFoundError, match="007"):
                call("007")


def test_two_keys_may_share_a_picture_with_each_other_and_with_a_file(shop):
    file = next(shop.items())
    shop.add(file.path, "a")
    shop.add(file.path, "b")
    assert {hit.key for hit in shop.search(file.path, 3)} == {file.key, "a", "b"}
    shop.delete("a")
    assert Image.open(io.BytesIO(shop.thumbnail(shop.get("b").id))).size == (256, 192)
    with pytest.raises(UsageError, match="indexed file"):
        shop.add(picture(1), file.path)


def test_a_file_takes_metadata_and_stays_out_once_deleted(shop, album):
    shop.sync(album)
    shop.update(str(album / "1.jpg"), {"liked": True})
    (album / "1.jpg").rename(album / "moved.jpg")
    assert shop.delete(str(album / "2.jpg"))
    shop.sync(album)
    assert (first(shop, 1).key, first(shop, 1).meta) == (str(album / "moved.jpg"), {"liked": True})
    assert not first(shop, 2).verified and (album / "2.jpg").exists()


@pytest.mark.parametrize("key", ["'; DROP TABLE items; --", "../a/b.jpg", "<b>é\n\t=1+1", " ", "k" * 1024])
def test_any_text_is_a_key(shop, key):
    shop.add(picture(1), key, {key[:300]: key})
    assert (first(shop, 1).key, shop.get(key).meta) == (key, {key[:300]: key})


@pytest.mark.parametrize(
    ("image", "key", "meta", "error"),
    [
        (b"junk", "a", None, "Not a picture"),
        (picture(1), "", None, "not empty"),
        (picture(1), 7, None, "is text"),
        (picture(1), "k" * 1025, None, "1,024 bytes"),
        (picture(1), "a", {"x": "y" * 70_000}, "65,536 bytes"),
        (picture(1), "a", {"x": float("nan")}, "finite"),
        (picture(1), "a", ["x"], "mapping"),
    ],
    ids=range(7),
)
def test_a_bad_write_is_refused_and_loses_nothing(shop, image, key, meta, error):
    shop.add(picture(2), "a", {"kept": 1})
    with pytest.raises((UsageError, ImageError), match=error):
        shop.add(image, key, meta)
    assert uploads(shop) == {"a": {"kept": 1}}


@pytest.mark.parametrize("in_process", [256, 2], ids=["in this process", "by workers"])
def test_a_batch_reports_its_bad_items_and_adds_the_rest(shop, album, monkeypatch, in_process):
    monkeypatch.setattr(item_calls, "_IN_PROCESS", in_process)
    shop.add(album / "0.jpg", "same")
    shop.add(picture(9), "replaced")
    batch = [
        (album / "0.jpg", "same"),
        {"image": album / "1.jpg", "key": "replaced", "meta": {"n": 1}},
        (b"junk", "bad"),
        (album / "absent.jpg", "absent"),
        (picture(2), "new", {"n": 2}),
        (picture(2), "twin"),
        (next(shop.items()).path, "known"),
    ]
    report = shop.add_many(iter(batch))
    assert report == AddReport(3, 1, 1, report.failures)
    assert sorted(failure.path for failure in report.failures) == ["absent", "bad"]
    assert uploads(shop) == {"same": {}, "replaced": {"n": 1}, "new": {"n": 2}, "twin": {}, "known": {}}
    assert all(shop.thumbnail(shop.get(key).id) for key in uploads(shop)) and shop.status().failed == 0
    assert first(shop, 1).key == "replaced"


def test_an_index_grows_by_uploads_alone_and_learns_again_from_them(tmp_path):
    with Index(tmp_path / "index", recipe=str(TINY), workers=1) as index:
        with pytest.raises(ImageError):
            index.add(b"junk", "bad")
        for seed in range(4):
            index.add(jpeg(picture(seed, 1280, 960)), str(seed))
        assert index.status().generation == 2
        index.rebuild()
        assert index.sync().failed == 0 and index.check().repaired == ()
        hits = [index.search(picture(seed, 1280, 960)[100:800, 200:1100], 1)[0] for seed in range(4)]
        (part,) = index.search_id(hits[1].id, 1, region=(640, 480, 640, 480))
        assert part.key == "1" and np.allclose(np.min(part.outline, 0), (640, 480), atol=20)
        assert [(hit.key, hit.verified, hit.width) for hit in hits] == [
            (str(n), True, 1280) for n in range(4)
        ]


def test_writes_beside_a_rebuild_outlive_its_switch(shop, tmp_path):
    shop.add(picture(1), "goes")
    done = []

    class Meddler(Progress):
        def start(self, stage, total=None):
            if stage == "Scanning":  # which is one transaction, so a write would wait for this thread
                return
            with Index(shop.settings.index) as other:
                other.add(picture(10 + len(done)), f"at {len(done)}")
                if stage == "Encoding":
                    other.delete("goes")
            done.append(stage)

    shop.progress = Meddler()
    shop.rebuild(small_sample(tmp_path))
    shop.progress = Progress()
    assert {"Sampling", "Encoding", "Clustering"} <= set(done) and shop.status().generation == 2
    assert [first(shop, 10 + n).key for n in range(len(done))] == [f"at {n}" for n in range(len(done))]
    assert "goes" not in uploads(shop)


def test_writers_queue_and_a_backlog_is_published(shop, monkeypatch):
    monkeypatch.setattr(sync, "BACKLOG", 4)
    start = threading.Barrier(3)

    def write(writer):
        with Index(shop.settings.index, workers=1) as index:
            start.wait()
            for n in range(4):
                index.add(picture(writer * 4 + n), f"{writer}-{n}", {"n": n})
                index.update(f"{writer}-{n}", {"by": writer})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert uploads(shop) == {f"{w}-{n}": {"n": n, "by": w} for w in range(3) for n in range(4)}
    shop.maintain()
    assert shop.status().pending < 4


def test_an_acknowledged_write_survives_kill_9(shop):
    code = f"""
import os
from cbir_dist import Index
from tests.pictures import picture
index = Index({str(shop.settings.index)!r})
index.add(picture(1), "a"), index.add(picture(2), "b"), index.update("a", {{"n": 1}}), index.delete("b")
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert uploads(shop) == {"a": {"n": 1}} and first(shop, 1).key == "a"


@pytest.mark.sqlite
def test_no_location_is_stored_and_prune_erases_what_was_deleted(shop):
    def stored():
        return b"".join(path.read_bytes() for path in shop.settings.index.glob("catalog.sqlite*"))

    item = shop.add(camera_jpeg(1), "secret-key", {"note": "secret-value"})
    assert (item.taken, item.camera) == ("2020-05-17T12:30:00", "Canon EOS R5")
    assert b"secret-value" in stored() and b"SECRET-PLACE" not in stored()
    shop.delete("secret-key")
    shop.prune()
    assert b"secret" not in stored()
