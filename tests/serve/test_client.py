import io
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from PIL import Image

from cbir_dist import connect, errors
from cbir_dist.client.client import local_server
from cbir_dist.layout import Layout
from cbir_dist.queries import Indexed, Palette
from tests.pictures import jpeg, names, picture
from tests.serve.conftest import BYTES_NAME, MARKUP_NAME


@pytest.mark.parametrize(
    "options",
    [{}, {"k": 3, "by": "lcf"}, {"exact": True, "verify": False}, {"verified_only": True},
     {"region": (20, 10.5, 200, 150)}, {"folder": 2}, {"folder": [1, 2], "min_score": 0.2},
     {"where": ["folder=trips", "width>=256"]}, {"exclude_self": True}],
    ids=str,
)  # fmt: skip
def test_each_option_gives_the_hits_of_the_index(server, local, albums, options):
    hits = server.client.search(albums / "home" / "3.jpg", **options)
    assert hits
    assert hits == local.search(albums / "home" / "3.jpg", **options)


@pytest.mark.parametrize("k", [1, 5])
def test_each_of_two_identical_files_finds_itself_first(server, local, albums, k):
    identical = [albums / "home" / "5.jpg", albums / "trips" / "5 again.jpg"]
    found = server.client.search_many(identical, k)
    assert [hits[0].path for hits in found] == list(map(str, identical))
    assert found == local.search_many(identical, k)
    queries = [*identical, identical[0].read_bytes()]
    others = server.client.search_many(queries, k, exclude_self=True)
    assert others == local.search_many(queries, k, exclude_self=True)
    assert [hits[0].path for hits in others[:2]] == list(map(str, identical[::-1]))


def test_a_batch_of_every_kind_of_query_keeps_its_order(server, local, albums):
    first = local.search(albums / "home" / "1.jpg")[0]
    clear = Image.fromarray(picture(7)).convert("RGBA")
    clear.putalpha(Image.linear_gradient("L").resize(clear.size))
    queries = [
        str(albums / "home" / "1.jpg"),
        picture(1002, 640, 480),
        Indexed(first.id),
        clear,
        Palette(("#c0392b:70", "navy:30")),
        *(jpeg(picture(seed)) for seed in range(2000, 2018)),
    ]
    assert server.client.search_many(queries, k=3) == [local.search(query, k=3) for query in queries]


def test_a_batch_past_the_upload_limit_still_goes_through(server):
    noise = np.random.default_rng(0).integers(0, 256, (2, 480, 480, 3), np.uint8)
    assert len(server.client.search_many(noise)) == 2


@pytest.mark.parametrize("name", [MARKUP_NAME, BYTES_NAME], ids=ascii)
def test_awkward_names_arrive_unchanged(server, albums, name):
    path = albums / "home" / name
    hit = server.client.search(path)[0]
    assert hit.path == server.client.entry(hit.id).path == str(path)


def test_the_collection_calls_agree_with_the_index(server, local):
    root = server.client.browse()
    assert root == local.browse()
    branch = root.branches[0]
    assert server.client.browse(branch.node, 1, 2) == local.browse(branch.node, 1, 2)
    assert server.client.status() == local.status()
    id = branch.samples[0].id
    assert server.client.entry(id) == local.entry(id)
    assert Image.open(io.BytesIO(server.client.thumbnail(id, 64))).size == (64, 48)


def test_browsing_reaches_every_file_that_is_counted_identical_ones_too(server, local, albums):
    def paths(node, where):
        page = server.client.browse(node, limit=1000, where=where)
        found = [entry.path for entry in page.entries]
        found += [path for branch in page.branches for path in paths(branch.node, where)]
        assert len(found) == page.images
        return sorted(found)

    assert len(paths(None, None)) == local.status().images
    assert paths(None, "folder=trips") == names((albums / "trips").iterdir())


@pytest.mark.slow
def test_duplicates_agree_with_the_index(server, local):
    groups = connect(server.url, server.token, timeout=1).duplicates()  # too short for one request
    assert [len(group.members) for group in groups] == [3]
    assert groups == local.duplicates()
    assert [len(group.members) for group in server.client.duplicates(where="folder=trips")] == [2]


@pytest.mark.slow
def test_a_folder_here_is_compared_with_the_index_there(server, local, albums, tmp_path):
    (tmp_path / BYTES_NAME).write_bytes(jpeg(picture(9), quality=60))
    (tmp_path / "new.jpg").write_bytes(jpeg(picture(9000)))
    (tmp_path / "broken.jpg").write_bytes(b"not a picture")
    (tmp_path / "over the upload limit.jpg").write_bytes(bytes(2 << 20))
    groups = server.client.duplicates(against=tmp_path)
    assert len(groups) == 1
    assert groups == local.duplicates(against=tmp_path)
    assert server.client.duplicates(against=albums / "trips") == []


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (errors.ImageError, lambda calls: calls.search(b"not a picture")),
        (errors.ImageError, lambda calls: calls.search(b"")),
        (errors.NotFoundError, lambda calls: calls.search_id(10**9)),
        (errors.NotFoundError, lambda calls: calls.thumbnail(10**9)),
        (errors.NotFoundError, lambda calls: calls.browse(10**9)),
        (errors.NotFoundError, lambda calls: calls.search(picture(1), folder=99)),
        (errors.UsageError, lambda calls: calls.search_colors(["sky-ish"])),
        (errors.UsageError, lambda calls: calls.search(picture(1), region=(900, 0, 10, 10))),
        (errors.AbsentError, lambda calls: calls.search("no-such-file.jpg")),
    ],
)
def test_errors_are_those_of_the_index(server, local, error, call):
    with pytest.raises(error) as here:
        call(local)
    with pytest.raises(error) as there:
        call(server.client)
    assert (type(there.value), str(there.value)) == (type(here.value), str(here.value))


def test_the_bad_file_of_a_batch_is_named(server, albums):
    good, bad = server.client.search_many([albums / "home" / "1.jpg", albums / "home" / "broken.jpg"])
    assert good[0].identical and isinstance(bad.error, errors.ImageError) and "broken.jpg" in str(bad.error)


def test_a_wrong_token_and_a_large_upload_have_their_own_errors(server):
    with pytest.raises(errors.AuthError):
        connect(server.url, token="wrong").status()
    with pytest.raises(errors.TooLargeError, match="1 MiB"):
        server.client.search(bytes(8 << 20))


@pytest.mark.parametrize("url", ["", "127.0.0.1:8000", "ftp://127.0.0.1", "http://", "http://[::1"])
def test_a_bad_address_is_a_usage_error(url):
    with pytest.raises(errors.UsageError):
        connect(url)


def test_a_silent_server_times_out_and_an_absent_one_is_unreachable():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        client = connect(f"http://127.0.0.1:{port.getsockname()[1]}", timeout=0.05)
        with pytest.raises(errors.UnreachableError):
            client.status()
        port.listen()
        with pytest.raises(errors.TimedOutError):
            client.status()


@pytest.mark.parametrize("status", [200, 302, 502])
def test_another_program_at_the_address_is_reported_and_not_followed(status):
    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(b"<html>")

    with HTTPServer(("127.0.0.1", 0), Other) as other:
        threading.Thread(target=other.handle_request).start()
        with pytest.raises(errors.UnreachableError, match=f"HTTP {status}"):
            connect(f"http://127.0.0.1:{other.server_port}").status()


@pytest.mark.sqlite
def test_searching_loads_no_engine(server, albums):
    script = (
        "import sys; from cbir_dist import connect;"
        "assert connect(sys.argv[1], sys.argv[2]).search(sys.argv[3]);"
        "print({'ray', 'cv2', 'pymilvus', 'milvus_lite', 'numpy', 'pydantic'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, server.url, server.token, albums / "home" / "1.jpg"]
    assert subprocess.check_output(command, text=True) == "set()\n"


@pytest.mark.sqlite
def test_the_local_server_needs_no_token(server, local, served):
    assert local_server(Layout(served)).search(picture(4)) == local.search(picture(4))


def test_the_socket_of_a_killed_server_is_not_trusted(tmp_path):
    assert local_server(Layout(tmp_path)) is None
    assert not list(tmp_path.iterdir())
    layout = Layout(tmp_path)
    layout.claim()
    with socket.socket(socket.AF_UNIX) as left:
        left.bind(str(layout.socket_path("serve")))
    assert local_server(Layout(tmp_path)) is None
    layout.socket_path("serve").unlink()
