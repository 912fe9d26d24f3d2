"""A server's life: its start, changes to its index, a killed actor, and its end."""

import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from cbir_dist import Index, connect
from cbir_dist.client.client import local_server
from cbir_dist.errors import AbsentError, NotFoundError
from cbir_dist.layout import Layout
from tests.commands import CBIR, cbir, cbir_json
from tests.pictures import TINY, picture, write_pictures
from tests.serve.running import alive, eventually, serving


@pytest.mark.slow
def test_a_server_follows_its_index_and_ends_cleanly(tmp_path):
    photos, folder = tmp_path.resolve() / "photos", tmp_path / "index"
    first = write_pictures(photos, range(8))[0]
    folder.mkdir()
    with serving(folder, actors=1) as server:
        client = connect(server.link)  # the generated token is in the link
        with pytest.raises(NotFoundError):
            client.search(first)
        with Index(folder) as index:
            index.sync(photos, recipe=TINY)
        assert client.search(first)[0].path == str(first)

        added = write_pictures(photos, range(1000, 1004))[0]
        with Index(folder) as index:
            index.sync()
            assert client.search(added)[0].path == str(added)
            generation = index.status().generation
            index.rebuild()
            assert client.status().generation != generation
            hits = index.search(added)
        assert client.search(added) == hits

        added.unlink()
        with pytest.raises(AbsentError):
            client.thumbnail(hits[0].id)

        children = server.children()
        for process in [psutil.Process(server.process.pid), *children]:
            for listener in [c for c in process.net_connections() if c.status == psutil.CONN_LISTEN]:
                assert listener.laddr.ip.removeprefix("::ffff:") in ("127.0.0.1", "::1")

        with ThreadPoolExecutor(3) as threads, server.actors_paused():
            held = [threads.submit(client.search, first) for _ in range(3)]
            eventually(lambda: server.metric("cbir_queries_in_flight") == 3)
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: local_server(Layout(folder)) is None)
        assert [call.result()[0].path for call in held] == [str(first)] * 3
        assert server.process.wait(60) == 0
        eventually(lambda: not any(map(alive, children)), 5)
        assert "Traceback" not in server.log()


@pytest.mark.slow
def test_a_request_survives_the_death_of_its_actor(server):
    expected = server.client.search(picture(2))
    restarts = server.metric("cbir_actor_restarts_total")
    with ThreadPoolExecutor(4) as threads, server.actors_paused() as actors:
        held = [threads.submit(server.client.search, picture(2)) for _ in range(4)]
        eventually(lambda: server.metric("cbir_queries_in_flight") == 4)
        actors[0].kill()
        actors[1].resume()
    assert [call.result() for call in held] == [expected] * 4
    eventually(lambda: server.request("GET", "healthz").json() == {"ok": True, "actors": 2})
    assert server.metric("cbir_actor_restarts_total") == restarts + 1


@pytest.mark.slow
def test_the_command_line_searches_through_the_server(server, served, albums):
    query = str(albums / "home" / "2.jpg")
    before = server.metric("cbir_query_seconds_count")
    (line,) = cbir_json("search", query, "--index", served)
    assert line["hits"][0]["path"] == query
    assert server.metric("cbir_query_seconds_count") == before + 1


@pytest.mark.slow
def test_the_command_line_takes_a_query_past_the_upload_limit(server, served, albums, tmp_path):
    (tmp_path / "large.jpg").write_bytes((albums / "home" / "2.jpg").read_bytes() + bytes(2 << 20))
    (line,) = cbir_json("search", tmp_path / "large.jpg", "--index", served)
    assert line["hits"][0]["path"] == str(albums / "home" / "2.jpg")


def test_a_taken_port_is_one_clear_line(served):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cbir("serve", "--index", served, "--port", taken.getsockname()[1], code=2)
    assert len(result.stderr.splitlines()) == 1
    assert "--port" in result.stderr


@pytest.mark.sqlite
def test_a_missing_index_is_refused_and_not_made(tmp_path):
    assert "cbir index" in cbir("serve", "--index", tmp_path / "typo", "--port", 0, code=1).stderr
    assert not (tmp_path / "typo").exists()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("children", [1, 4, None], ids=["ray-starts", "actors-start", "serving"])
def test_no_process_outlives_a_signal(served, number, children):
    command = [CBIR, "serve", "--index", served, "--port", "0", "--actors", "1"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        if children is None:
            assert process.stdout.readline()
        family = eventually(lambda: len(found := process.children(True)) >= (children or 1) and found)
        process.send_signal(number)
        try:
            process.wait(60)
        finally:
            if alive(process):  # or leaving the block would wait for good
                process.kill()
        eventually(lambda: not any(map(alive, family)), 30)
        assert b"Traceback" not in process.stderr.read()
