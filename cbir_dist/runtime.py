"""The one place that starts or joins Ray.

A plain `ray.init()` listens on every interface and asks cloud metadata addresses for usage reports.
Get the `ray` module from here, never by a top-level import, so that the settings come first.
"""

import logging
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cbir_dist.errors import ClusterError

NAMESPACE = "cbir"
_OBJECT_STORE_BYTES = 1 << 30  # Ray would reserve 30% of the memory; we store a model and small batches.


def cores() -> int:
    """The cores that this process may use, within a container's quota too."""
    from joblib import cpu_count

    return int(cpu_count())


def import_ray(*, local: bool = True) -> Any:
    """Import Ray with reporting off and, for a Ray of our own, on loopback behind a token."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # or Ray uploads the working directory
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")
    if local:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # means loopback on Linux too
        os.environ["RAY_AUTH_MODE"] = "token"
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray

    if local:
        _keep_local()
    return ray


def _keep_local() -> None:
    from ray._private import ray_constants
    from ray._private.node import Node

    if not hasattr(Node, "start_api_server"):
        raise ClusterError(
            "This Ray cannot be kept from calling out: install the version that cbir-dist names."
        )
    if ray_constants.ENABLE_RAY_CLUSTER:
        raise ClusterError(
            "Ray was imported before cbir-dist could confine it to loopback: start Ray yourself "
            "before indexing, or import it with cbir_dist.runtime.import_ray()."
        )
    # The API server asks cloud metadata addresses even with the dashboard and usage reports off.
    Node.start_api_server = lambda *args, **kwargs: None  # type: ignore[method-assign]


@contextmanager
def ray_session(address: str | None = None, cpus: int | None = None) -> Iterator[Any]:
    """Yield the `ray` module, connected: to the caller's own Ray, else to `address`, else to a local one."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield sys.modules["ray"]
        return
    ray = import_ray(local=address is None)
    where: dict[str, Any] = {"address": address}
    if address is None:
        where = {
            "address": "local",
            "include_dashboard": False,
            "num_cpus": cpus,
            "num_gpus": 0,
            "resources": {"TPU": 0},  # or Ray asks a metadata address whether there is one
            "object_store_memory": _OBJECT_STORE_BYTES,
            "_node_ip_address": "127.0.0.1",
        }
    with _signal_handlers_kept():
        try:
            ray.init(**where, namespace=NAMESPACE, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ClusterError(f"Cannot reach Ray at {address or 'this machine'}: {cause}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


@contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """Ray installs a SIGTERM handler that exits at once, which would cut off requests in flight."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
