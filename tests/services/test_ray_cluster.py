"""`--ray-address`, on a real cluster of several nodes. The head offers no CPU, as in deploy/."""

import json
import os
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from cbir_dist import Index, SyncReport
from cbir_dist.serve.actor import query_actor
from cbir_dist.workers.placement import nth_node
from cbir_dist.workers.ray_session import import_ray, ray_session
from tests.commands import CBIR, cbir, cbir_json
from tests.pictures import TINY, listed, names, picture, write_pictures
from tests.postgres import Postgres
from tests.serve.running import eventually, serving
from tests.services.milvus import MilvusServer
from tests.services.namespace import require_loopback_only
from tests.services.trace import traced_cbir

pytestmark = pytest.mark.services

# Each runs at the start of every Python process of a node.
# This one notes each batch, and holds the node's second batch until the test lets it go.
PAUSING = """
import os, sys, time
if sys.orig_argv[1].endswith("default_worker.py"):
    from cbir_dist.ingest.encoder import Encoder

    def encode(self, *args, real=Encoder.encode):
        with open({folder!r} + "/" + os.environ["TEST_NODE"], "a") as log:
            log.write(".")
            later = log.tell() > 1
        while later and not os.path.exists({folder!r} + "/go"):
            time.sleep(0.05)
        return real(self, *args)

    Encoder.encode = encode
"""
# This one gives the process mounts of its own, in which a folder is empty.
UNMOUNTED = """
import ctypes
libc = ctypes.CDLL(None)
assert libc.unshare(0x20000) == 0
assert libc.mount(None, b"/", None, 0x4000 | 0x40000, None) == 0
assert libc.mount(b"tmpfs", {folder!r}.encode(), b"tmpfs", 0, None) == 0
"""


class Nodes:
    def __init__(self, folder):
        require_loopback_only()
        import_ray()
        from ray.cluster_utils import Cluster

        self.folder, self.cluster = folder, Cluster()
        # A dead node or head is noticed in seconds, where the defaults take up to a minute.
        checks = {
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 1000,
            "gcs_rpc_server_reconnect_timeout_s": 15,
        }
        self.add("head", num_cpus=0, include_dashboard=False, _system_config=checks)
        self.address = self.cluster.address

    def add(self, name, startup="", **options):
        (self.folder / name).mkdir()
        (self.folder / name / "sitecustomize.py").write_text(startup)
        variables = {"TEST_NODE": name, "PYTHONPATH": str(self.folder / name)}
        return self.cluster.add_node(
            resources={"TPU": 0}, node_ip_address="127.0.0.1", env_vars=variables, **options
        )


@pytest.fixture
def nodes(tmp_path_factory):
    nodes = Nodes(tmp_path_factory.mktemp("nodes"))
    yield nodes
    nodes.cluster.shutdown()


def batches(folder, node):
    return len((folder / node).read_text()) if (folder / node).exists() else 0


@contextmanager
def indexing(*args):
    command = [CBIR, "index", *map(str, args), "--recipe", TINY, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            yield run
        finally:
            run.kill()


def test_every_image_is_indexed_once_though_one_node_dies_and_another_joins(nodes, many, tmp_path):
    pausing = PAUSING.format(folder=str(tmp_path))
    nodes.add("stays", pausing)
    doomed = nodes.add("dies", pausing)
    with indexing(many[0].parent, "--ray-address", nodes.address, "--index", tmp_path / "index") as run:
        eventually(lambda: batches(tmp_path, "stays") == batches(tmp_path, "dies") == 2, 180)
        nodes.cluster.remove_node(doomed, allow_graceful=False)
        nodes.add("joins", pausing)
        eventually(lambda: batches(tmp_path, "joins") == 2, 180)
        (tmp_path / "go").touch()
        output, errors = run.communicate(timeout=180)
    assert json.loads(output) == vars(SyncReport(added=len(many))), errors
    assert "Traceback" not in errors and batches(tmp_path, "head") == 0
    with Index(tmp_path / "index") as index:
        assert listed(index) == names(many) and index.check().repaired == ()
        assert index.search(many[5], 1)[0].path == str(many[5])


def test_a_worker_that_cannot_see_the_photos_says_so_and_none_is_marked(
    nodes, index_folder, photos, tmp_path
):
    new = write_pictures(tmp_path.resolve() / "new", range(5000, 5004))
    blind = nodes.add("blind", UNMOUNTED.format(folder=str(new[0].parent)))
    command = ["index", new[0].parent, "--ray-address", nodes.address, "--index", index_folder]
    error = cbir(*command, code=1).stderr
    assert f"cannot see {new[0].parent}" in error and "same mounts" in error
    with Index(index_folder) as index:
        assert index.status().failed == 0 and listed(index) == names(photos.iterdir())

    nodes.cluster.remove_node(blind)
    nodes.add("sighted")
    done, beyond, _ = traced_cbir(tmp_path, *command)
    assert json.loads(done.stdout) == vars(SyncReport(added=4))
    assert beyond == set()  # left to itself, Ray finds its own address by aiming at a public one


def test_a_node_with_another_version_is_refused(nodes, index_folder, tmp_path):
    nodes.add("old")
    info = nodes.folder / "old" / "cbir_dist-0.0.1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: cbir-dist\nVersion: 0.0.1\n")
    (new,) = write_pictures(tmp_path / "new", [5000])
    done = cbir("index", new, "--ray-address", nodes.address, "--index", index_folder, code=1)
    assert "has cbir-dist 0.0.1" in done.stderr


def test_query_actors_stay_on_the_node_of_the_index_also_when_replaced(nodes, index_folder):
    nodes.add("roomy", num_cpus=4)
    with (
        serving(index_folder, ray_address=nodes.address, actors=2) as server,
        ray_session(nodes.address) as ray,
    ):

        def places():
            def where(_):
                return os.environ["TEST_NODE"], os.getpid()

            actors = [query_actor(index_folder, number) for number in range(2)]
            return ray.get([one.__ray_call__.options(max_task_retries=-1).remote(where) for one in actors])

        before = places()
        os.kill(before[0][1], 9)
        assert server.client.search(picture(3), 1)[0].path.endswith("/3.jpg")
        after = places()
        assert {node for node, _ in before + after} == {"head"} and after[0] != before[0]


def test_a_programs_own_ray_is_used_and_left_running(nodes, many, tmp_path):
    (tmp_path / "go").touch()
    nodes.add("worker", PAUSING.format(folder=str(tmp_path)))
    ray = import_ray()
    ray.init(address=nodes.address)
    try:
        with Index(tmp_path / "index") as index:
            assert index.sync(many[0].parent, recipe=TINY).added == len(many)
        assert batches(tmp_path, "worker") > 1
        assert ray.get(ray.remote(lambda: "its CPU is free again").remote(), timeout=60)
    finally:
        ray.shutdown()


def test_each_way_of_failing_to_join_ends_with_a_clear_line(nodes, index_folder, tmp_path):
    (new,) = write_pictures(tmp_path / "new", [5000])

    def error(address, *before, **variables):
        command = [*before, CBIR, "index", new, "--index", index_folder, "--ray-address", address, "--json"]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=50)
        assert (done.returncode, done.stdout) == (1, "") and "Traceback" not in done.stderr, done.stderr
        assert done.stderr.splitlines()[-1].startswith("Error: ")
        return done.stderr

    refusal = error(nodes.address, RAY_AUTH_TOKEN="not-the-token")
    assert "RAY_AUTH_TOKEN" in refusal and "not-the-token" not in refusal
    assert "RAY_AUTH_TOKEN" in error(nodes.address, RAY_AUTH_MODE="disabled")
    # With a process table of its own it sees no raylet, as on another machine.
    assert "not a node" in error(nodes.address, "unshare", "--pid", "--fork", "--mount-proc")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "No Ray answers" in error(f"127.0.0.1:{silent.getsockname()[1]}")


def test_losing_the_whole_cluster_ends_the_run_and_the_next_resumes(nodes, many, tmp_path):
    nodes.add("worker", PAUSING.format(folder=str(tmp_path)))
    index = ["--index", tmp_path / "index"]
    with indexing(many[0].parent, "--ray-address", nodes.address, *index) as run:
        eventually(lambda: batches(tmp_path, "worker") == 2, 180)
        nodes.cluster.shutdown()
        output, errors = run.communicate(timeout=180)
    assert (run.returncode, output) == (1, "") and "Traceback" not in errors
    (report,) = cbir_json("index", *index)
    assert report["unchanged"] > 0 and report["added"] + report["unchanged"] == len(many)


def test_the_actors_of_two_servers_of_a_shared_index_spread_over_the_nodes(nodes, built, tmp_path):
    for name in ("first", "second"):
        nodes.add(name)
    with Postgres() as postgres, MilvusServer(tmp_path) as milvus, ExitStack() as stack:
        stores = {"catalog_uri": postgres.uri(), "milvus_uri": milvus.uri}
        with Index(tmp_path / "loader", **stores) as index:
            index.restore(built)
            expected = index.search(crop := picture(3)[60:150, 90:220])
        settings = stores | {"ray_address": nodes.address, "actors": 2, "shards": 2}
        servers = [stack.enter_context(serving(tmp_path / "cache", **settings)) for _ in range(2)]
        assert [server.client.search(crop) for server in servers] == [expected] * 2
        with ray_session(nodes.address) as ray:
            alive = [actor for actor in ray._private.state.actors().values() if actor["State"] == "ALIVE"]
        for kind, each in ("query-", 2), ("shard-", 1):
            places = [actor["Address"]["NodeID"] for actor in alive if actor["Name"].startswith(kind)]
            assert list(Counter(places).values()) == [each, each]
        milvus.kill()
        eventually(lambda: servers[0].request("GET", "readyz", token=False).json()["waiting"])
        assert servers[0].request("GET", "healthz", token=False).status == 200


def test_numbered_actors_that_claim_no_cpu_take_the_nodes_in_turn(nodes):
    class Actor:
        def node(self):
            return sys.modules["ray"].get_runtime_context().get_node_id()

    ids = sorted(nodes.add(name).node_id for name in ("first", "second"))
    with ray_session(nodes.address) as ray:
        actors = [ray.remote(num_cpus=0, **nth_node(ray, n))(Actor).remote() for n in range(8)]
        assert ray.get([actor.node.remote() for actor in actors]) == 4 * ids
