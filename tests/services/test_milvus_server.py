"""`--milvus-uri`, on a real server."""

import base64
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from cbir_dist import Index, SyncReport
from cbir_dist.errors import DamagedError, StorageError
from cbir_dist.vectors.imports import MilvusClient
from tests.commands import CBIR, cbir, cbir_json
from tests.pictures import TINY, listed, names, picture, write_pictures
from tests.serve.running import eventually
from tests.services.milvus import Cable, MilvusServer

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with MilvusServer(tmp_path_factory.mktemp("milvus")) as server:
        yield server


@pytest.fixture
def admin(server):
    """A client of a server that is emptied afterwards."""
    with closing(MilvusClient(server.uri, dedicated=True)) as client:
        yield client
        for name in client.list_collections():
            client.drop_collection(name)


@pytest.fixture
def cable(server, admin):
    with Cable(server.port) as cable:
        yield cable


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """An embedded index whose photos are gone, and their paths."""
    folder = tmp_path_factory.mktemp("original").resolve()
    files = write_pictures(folder / "photos", range(60))
    with Index(folder / "index") as index:
        index.sync(folder / "photos", recipe=TINY)
    shutil.rmtree(folder / "photos")
    return folder / "index", files


@pytest.fixture
def folder(original, tmp_path):
    return copy(original[0], tmp_path / "index")


@pytest.fixture
def new(tmp_path):
    """Too few to make the index learn or cluster again."""
    return write_pictures(tmp_path.resolve() / "new", range(100, 108))


def copy(folder, target):
    return shutil.copytree(folder, target, ignore=shutil.ignore_patterns("run"))


def move(folder, uri, **options):
    return cbir("rebuild", "--clusters-only", "--milvus-uri", uri, "--index", folder, **options)


def hits(folder):
    with Index(folder) as index:
        found = index.search_many([picture(seed) for seed in (3, 30, 999)], 10)
    return [[(hit.path, round(hit.score, 4)) for hit in row] for row in found]


def whole(folder, files):
    with Index(folder) as index:
        return listed(index) == names(files) and index.check().repaired == ()


def test_an_index_moves_to_a_server_and_back_with_no_photo_at_hand(server, admin, folder, original):
    before, embedded = hits(folder), folder / "milvus" / "collections"
    spaces = len(list(embedded.iterdir()))
    move(folder, server.uri)
    assert len(admin.list_collections()) == spaces and not list(embedded.iterdir())
    assert hits(folder) == before and whole(folder, original[1])
    move(folder, "embedded")
    assert admin.list_collections() == [] and len(list(embedded.iterdir())) == spaces
    assert hits(folder) == before


def test_another_address_of_the_same_server_moves_nothing(server, admin, cable, folder, original, new):
    move(folder, cable.uri)
    collections = set(admin.list_collections())
    cable.cut.set()
    with Index(folder, milvus_uri=server.uri) as index:
        assert index.check().repaired == ()
        index.sync(new[0].parent)
    assert set(admin.list_collections()) == collections and not cable.refused
    assert whole(folder, [*original[1], *new])  # at the address that it now remembers


def test_two_indexes_and_a_copy_never_touch_each_others_collections(server, admin, folder, original, new):
    move(folder, server.uri)
    theirs, other = set(admin.list_collections()), folder.with_name("other")
    with Index(other, milvus_uri=server.uri) as index:
        assert index.sync(new[0].parent, recipe=TINY).added == len(new)
        assert listed(index) == names(new)
        index.remove(new[0].parent)
    assert set(admin.list_collections()) == theirs

    with Index(copy(folder, folder.with_name("copy"))) as index:
        with pytest.raises(DamagedError, match="moved or copied"):
            index.search(picture(3))
        index.remove(original[1][3])
        assert listed(index) == names({*original[1]} - {original[1][3]})
    assert set(admin.list_collections()) > theirs and whole(folder, original[1])


def test_a_lost_collection_is_named_and_check_restores_it(server, admin, folder, original):
    move(folder, server.uri)
    before = hits(folder)
    admin.drop_collection(next(name for name in admin.list_collections() if name.endswith("fusion")))
    with pytest.raises(DamagedError, match="cbir check"):
        hits(folder)
    assert cbir_json("check", "--index", folder)[0]["repaired"]
    assert hits(folder) == before


def test_a_short_outage_in_the_middle_of_a_write_is_waited_out(cable, admin, folder, original, new):
    move(folder, cable.uri)
    collections, cable.trigger = set(admin.list_collections()), b"Upsert"
    with ThreadPoolExecutor() as threads:
        run = threads.submit(cbir_json, "index", new[0].parent, "--index", folder)
        eventually(lambda: cable.refused >= 3, 120)
        cable.mend()
    assert run.result() == [vars(SyncReport(added=len(new)))]
    assert whole(folder, original[1] + new) and set(admin.list_collections()) == collections


def test_a_long_outage_ends_clearly_and_the_next_run_resumes(cable, folder, original, new):
    move(folder, cable.uri)
    cable.trigger, command = b"Upsert", ["index", new[0].parent, "--index", folder]
    error = cbir(*command, code=1, env={"CBIR_MILVUS_PATIENCE": "3"}).stderr.splitlines()[-1]
    assert f"{cable.uri} is not available" in error and "run the command again" in error
    assert 2 <= cable.refused <= 20  # it tried again, ever more slowly
    cable.mend()
    assert cbir_json(*command) == [vars(SyncReport(unchanged=len(new)))]
    assert whole(folder, original[1] + new)


def test_a_move_that_is_cut_off_leaves_the_index_where_it_was_and_no_litter(cable, admin, folder):
    before, cable.trigger = hits(folder), b"Upsert"
    move(folder, cable.uri, code=1, env={"CBIR_MILVUS_PATIENCE": "0"})
    assert hits(folder) == before and admin.list_collections()
    cable.mend()
    cbir("check", "--index", folder)
    assert admin.list_collections() == []


def test_a_run_outlasts_a_kill_and_restart_of_the_server(server, admin, folder, original, new):
    move(folder, server.uri)
    collections = set(admin.list_collections())
    server.kill()
    command = [CBIR, "index", new[0].parent, "--index", folder]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        notice = run.stderr.readline()
        server.__enter__()
    assert "Waiting up to 120 s" in notice and run.returncode == 0
    assert whole(folder, original[1] + new) and set(admin.list_collections()) == collections


def test_the_server_that_an_index_leaves_is_not_shown_the_new_ones_token(server, cable, folder):
    move(folder, cable.uri)
    cable.trigger = base64.b64encode(b"user:secret")
    with Index(folder, milvus_token="user:secret", milvus_patience=0) as index, pytest.raises(StorageError):
        index.search(picture(3))
    assert cable.cut.is_set()  # so the cable can tell
    cable.cut.clear()
    move(folder, server.uri, env={"CBIR_MILVUS_TOKEN": "user:secret"})
    assert not cable.cut.is_set()
