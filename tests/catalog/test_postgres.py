"""What is particular to a catalog in PostgreSQL. `pytest --postgres` runs the other tests on it."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from cbir_dist import Index
from cbir_dist.catalog.engines import locked_catalog, open_catalog
from cbir_dist.errors import BusyError, NotFoundError, StorageError, UsageError
from cbir_dist.progress import Progress
from tests.commands import CBIR, cbir
from tests.pictures import TINY, jpeg, listed, picture, small_sample, write_pictures
from tests.postgres import PASSWORD, Postgres
from tests.serve.running import environment, eventually

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def server():
    with Postgres() as server:
        yield server


@pytest.fixture
def uri(server):
    return server.uri(server.new_database())


@pytest.fixture
def shared(uri, built, tmp_path):
    """The index of `built`, restored into PostgreSQL."""
    with Index(tmp_path / "first", catalog_uri=uri) as index:
        assert index.restore(built).images == 48
        yield index


def life_of_an_index(folder, album, **settings):
    """Everything that an index reports while files come, change, move, fail and go."""
    shutil.rmtree(album, ignore_errors=True)
    files = write_pictures(album, range(40)) + write_pictures(album / "trip", range(1000, 1004))
    shutil.copy(files[0], album / "copy.jpg")
    (album / "broken.jpg").write_bytes(b"junk")
    with Index(folder, workers=1, **settings) as index:
        yield index.sync(album, recipe=TINY, exclude="raw")
        files[1].write_bytes(jpeg(picture(50)))
        files[2].rename(album / "moved.jpg")
        files[3].unlink()
        (album / "dead.jpg").symlink_to("nowhere")
        yield index.sync()
        source, report = index.sync_folder(album / "trip")
        yield report, listed(index, folder=source)
        yield [(hit.path, hit.verified) for hit in index.search(files[5], 3)]
        yield [group.paths for group in index.duplicates()], index.browse().images
        yield (
            replace(index.status(), bytes=0, sources=(), catalog=None),
            index.remove(files[6]),
            index.prune(),
        )
        (manifest := album / "items.csv").write_text("path,key,price\n7.jpg,a,1\n8.jpg,b,2\n8.jpg,c,3")
        index.sync(manifest), index.add(picture(60), "d", {"price": 4}), index.update("a", {"price": 5})
        index.delete("b"), index.add_many([(picture(61), "c")])
        for where in ("price>2", "folder=trip", "format=jpeg", "taken<2020"):
            yield sorted((item.key, item.meta) for item in index.items(where))
        yield index.sync(manifest), index.delete("c"), index.delete("d")
        index.rebuild()
        yield index.check(), listed(index), [(s.location, s.images) for s in index.status().sources]


def test_postgres_gives_what_sqlite_gives(uri, tmp_path):
    album = tmp_path.resolve() / "album"
    expected = list(life_of_an_index(tmp_path / "sqlite", album))
    assert (expected[0].added, expected[1].moved, expected[-1][0].images) == (45, 1, 43)
    # The index that is in the folder stays as it is.
    assert list(life_of_an_index(tmp_path / "sqlite", album, catalog_uri=uri)) == expected
    assert Index(tmp_path / "sqlite").check() == expected[-1][0]


def test_a_machine_with_an_empty_or_damaged_cache_answers_alike_and_rebuilds_nothing(shared, uri, tmp_path):
    shared.add(picture(7000), key := "é" * 512, {"price": 5})
    crop = picture(3)[60:150, 90:220]
    expected, version = shared.search(crop, exact=True), shared.version()
    for damage in (None, "models/*/*.npy", "inverted/*"):
        for path in (tmp_path / "second").glob(f".cache-*/{damage}"):
            path.unlink()
            path.write_bytes(b"damaged")
        with Index(tmp_path / "second", catalog_uri=uri) as other:
            assert other.search(crop, exact=True) == expected
            assert other.thumbnail(other.get(key).id) == shared.thumbnail(shared.get(key).id)
    assert (expected[0].verified, shared.version()) == (True, version)


def test_a_backup_moves_an_index_between_the_engines(shared, server, tmp_path):
    shared.add(picture(7000), "toy", {"price": 5})
    shared.backup(tmp_path / "backup")
    with Index(tmp_path / "third", catalog_uri=server.uri(server.new_database())) as third:
        third.restore(tmp_path / "backup")
        for other in (Index(tmp_path / "backup"), third):
            assert list(other.items()) == list(shared.items())
            assert other.search(picture(7000), where="price<9")[0].key == "toy"
            assert other.add(picture(7001), "next").id == shared.get("toy").id + 1
            assert other.check().repaired == ()
        with pytest.raises(UsageError, match="already holds an index"):
            third.restore(tmp_path / "backup")


class Meeting(Progress):
    """Holds a job in its encoding until the other is there too."""

    def __init__(self, barrier):
        self._barrier, self._met = barrier, False

    def start(self, stage, total=None):
        if stage == "Encoding" and not self._met:
            self._met = True
            self._barrier.wait(60)


def test_two_jobs_encode_at_once_into_a_new_index(uri, tmp_path):
    barrier, recipe = threading.Barrier(2), small_sample(tmp_path)
    # Either may be the first to learn, and the other must then bring enough to outgrow its model.
    paths = [write_pictures(tmp_path / "a", range(50)), write_pictures(tmp_path / "b", range(40, 90))]

    def job(name):
        with Index(
            tmp_path / f"cache-{name}", catalog_uri=uri, progress=Meeting(barrier), workers=1
        ) as index:
            return index.sync(tmp_path / name, recipe=recipe).added

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(job, "ab")) == [50, 50]
    with Index(tmp_path / "reader", catalog_uri=uri) as index:
        assert listed(index) == sorted(str(path.resolve()) for path in paths[0] + paths[1])
        assert (index.status().generation, index.status().pending) == (2, 0)  # the last one learned again


def test_learning_waits_for_other_jobs_and_a_dead_holder_gives_up_the_lock(shared, uri, server, tmp_path):
    layout = shared.settings.layout
    with locked_catalog(layout) as job, job.beside_others():
        with pytest.raises(BusyError), locked_catalog(layout, wait=0):
            pass
        assert shared.add(picture(7000), "toy").key == "toy"
    command = [CBIR, "rebuild", "--index", tmp_path / "other"]
    with subprocess.Popen(command, env=environment(catalog_uri=uri)) as holder:
        eventually(lambda: server.run("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"))
        holder.kill()
    assert shared.check().images == 49


def test_a_long_reader_holds_up_no_writer(shared):
    with closing(open_catalog(shared.settings.layout)) as reader, reader.transaction():
        count = reader.value("SELECT count(*) FROM c1_placements")
        shared.rebuild(clusters_only=True)
        assert reader.value("SELECT count(*) FROM c1_placements") == count
    assert shared.check().repaired == ()
    with shared._reading() as catalog:
        assert catalog.column("SELECT id FROM clusterings") == [2]


def test_an_index_outlives_a_restart_of_the_server(shared, server):
    shared.add(picture(7000), "toy")
    server.kill()
    with pytest.raises(StorageError, match="Cannot use the catalog"):
        shared.status()
    assert shared.unreachable() == ["catalog"]
    server.start()
    assert (shared.search(picture(7000))[0].key, shared.delete("toy")) == ("toy", True)


def test_no_message_holds_the_password(shared, uri, server, tmp_path):
    encoded = uri.partition("cbir:")[2].partition("@")[0]
    done = [cbir("status", *flags, env={"CBIR_CATALOG_URI": uri}) for flags in ((), ("--json",))]
    assert uri.replace(f"cbir:{encoded}@", "") in done[0].stdout
    for wrong, code in (
        (uri + "-absent", 1),
        (uri.replace("s3cret", "s3cret-wrong"), 1),
        (uri.replace(encoded, PASSWORD), 2),
        (uri.replace(encoded, "s3cret%zz"), 2),
        (uri + "?no=such", 2),
        (uri.replace("postgresql", "mysql"), 2),
    ):
        done.append(cbir("status", code=code, env={"CBIR_CATALOG_URI": wrong}))
    assert not [one for one in done if "s3cret" in one.stdout + one.stderr]
    assert "s3cret" not in repr(shared.settings) + repr(shared.settings.layout)


def test_a_database_without_an_index_or_with_other_tables_is_named(server, tmp_path, photos):
    server.run("CREATE TABLE files (id integer)", name := server.new_database())
    with Index(tmp_path, catalog_uri=server.uri(name)) as index:
        with pytest.raises(NotFoundError, match="no index in postgresql://"):
            index.status()
        with pytest.raises(StorageError, match="another program"):
            index.sync(photos)
