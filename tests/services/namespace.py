"""Milvus's server listens on every interface whatever it is told, so it starts only where there is one."""

import socket

import psutil
import pytest


def require_loopback_only():
    up = sorted(name for name, link in psutil.net_if_stats().items() if link.isup)
    if up != ["lo"]:
        pytest.fail(
            f"This test starts a server, and the interfaces {up} are up. Run it with .ci/services, or inside "
            "unshare -n sh -c 'ip link set lo up; ...'",
            pytrace=False,
        )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
