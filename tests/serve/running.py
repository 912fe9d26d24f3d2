"""A real `cbir serve`, run as a user would run it."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile

import psutil
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from cbir_dist import connect
from tests.commands import CBIR


def environment(**settings):
    return os.environ | {f"CBIR_{name.upper()}": str(value) for name, value in settings.items()}


def eventually(check, seconds=60):
    """What `check` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return found


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Server:
    def __init__(self, process, log, token):
        self.process, self._log = process, log
        self.link = process.stdout.readline().strip()
        assert self.link, self.log()
        self.url, _, generated = self.link.partition("?token=")
        self.token = token or generated
        self.client = connect(self.url, token=self.token)
        self._http = urllib3.PoolManager(retries=False, maxsize=64, timeout=60)

    def request(self, method, path, headers=None, token=True, **arguments):
        auth = {"Authorization": f"Bearer {self.token}"} if token else {}
        return self._http.request(method, self.url + path, headers=auth | (headers or {}), **arguments)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("GET", "metrics", token=False).data.decode())
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def actors(self):
        found = []
        for child in self.children():
            with suppress(psutil.NoSuchProcess):
                if "".join(child.cmdline()).startswith("ray::QueryActor"):
                    found.append(child)
        return found

    @contextmanager
    def actors_paused(self):
        """Requests stay in flight for as long as the block runs."""
        actors = self.actors()
        for actor in actors:
            actor.suspend()
        try:
            yield actors
        finally:
            for actor in filter(alive, actors):
                actor.resume()

    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()


@contextmanager
def serving(index, **settings):
    command = [CBIR, "serve", "--index", index, "--port", "0"]
    with (
        TemporaryFile() as log,
        subprocess.Popen(
            command, env=environment(**settings), stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        try:
            yield Server(process, log, settings.get("token"))
        finally:
            process.send_signal(signal.SIGTERM)
