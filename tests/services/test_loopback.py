"""With default settings, nothing is bound or contacted beyond loopback."""

import json
import sys

import pytest

from tests.services.trace import traced, traced_cbir

pytestmark = pytest.mark.services


def test_the_trace_would_show_a_bind_to_every_interface(tmp_path):
    code = "import socket; socket.socket().bind(('', 0))"
    assert traced(tmp_path, sys.executable, "-c", code)[1] == {"0.0.0.0"}


def test_indexing_through_ray_and_searching_stay_on_loopback(many, tmp_path):
    index = ["--index", tmp_path / "index"]
    done, beyond, trace = traced_cbir(tmp_path, "index", many[0].parent, *index)
    assert json.loads(done.stdout)["added"] == len(many)
    assert "/raylet" in trace and "127.0.0.1" in trace
    assert beyond == set()

    done, beyond, trace = traced_cbir(tmp_path, "search", many[7], *index)
    assert json.loads(done.stdout)["hits"][0]["path"] == str(many[7])
    assert "AF_UNIX" in trace and "/raylet" not in trace
    assert beyond == set()
