"""Two servers and two writers on PostgreSQL and a Milvus server, while each is killed or cut off in turn.

TEST_FAULT_OPERATIONS and TEST_FAULT_SEED give a longer or another run.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count, cycle, islice
from pathlib import Path

import pytest
import urllib3

from cbir_dist import Index, connect
from cbir_dist.search.snapshot import Snapshot
from tests.commands import CBIR
from tests.pictures import TINY, write_pictures
from tests.postgres import Postgres
from tests.serve.running import environment, eventually
from tests.services import workload
from tests.services.history import violations
from tests.services.milvus import Cable, MilvusServer
from tests.services.namespace import free_port

pytestmark = pytest.mark.services

OPERATIONS, SEED = (
    int(os.environ.get("TEST_FAULT_OPERATIONS", 800)),
    int(os.environ.get("TEST_FAULT_SEED", 1)),
)
FAULTS = "server", "writer", "milvus", "postgres", "cut postgres", "cut milvus"


class System:
    """Each server and the direct writer reach both stores through cables of their own."""

    def __init__(self, folder, stack):
        self.folder, self.seeds, self.processes = folder, count(1000 * SEED), {}
        (folder / "milvus").mkdir()
        self.postgres = stack.enter_context(Postgres(free_port()))
        self.milvus = stack.enter_context(MilvusServer(folder / "milvus"))
        self.cables = {
            name: [stack.enter_context(Cable(store.port)) for store in (self.postgres, self.milvus)]
            for name in ("server 0", "server 1", "writer 0")
        }
        self.ports = free_port(), free_port()
        self.urls = [f"http://127.0.0.1:{port}/" for port in self.ports]
        self.index = stack.enter_context(
            Index(folder / "own", catalog_uri=self.postgres.uri(), milvus_uri=self.milvus.uri)
        )
        self.index.sync(write_pictures(folder / "photos", range(150))[0].parent, recipe=TINY)
        stack.callback(lambda: [self.kill(name) for name in list(self.processes)])

    def start(self, name):
        """Each start has an empty cache."""
        seed, settings = next(self.seeds), {}
        if name in self.cables:
            catalog, vectors = self.cables[name]
            settings = {
                "catalog_uri": self.postgres.uri(port=catalog.server_address[1]),
                "milvus_uri": vectors.uri,
            }
        command = [sys.executable, "-m", workload.__name__, self.folder / f"{seed}.jsonl", seed]
        if name.startswith("server"):
            command = [CBIR, "serve", "--actors", 1, "--port", self.ports[int(name[-1])]]
        elif name == "writer 1":
            command += self.urls
        settings |= {
            "index": self.folder / f"cache-{seed}",
            "write_token": workload.TOKEN,
            "milvus_patience": 5,
        }
        with (self.folder / f"{seed}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                list(map(str, command)),
                env=environment(**settings),
                stdout=log,
                stderr=log,
                cwd=Path(__file__).parents[2],
            )

    def kill(self, name):
        (process := self.processes.pop(name)).kill()
        process.wait()

    def is_ready(self):
        with suppress(urllib3.exceptions.HTTPError):
            return all(
                urllib3.request("GET", f"{url}readyz", retries=False).status == 200 for url in self.urls
            )

    def inject(self, fault, rng):
        if fault in ("server", "writer"):
            self.kill(name := f"{fault} {rng.randrange(2)}")
            self.start(name)
        elif fault == "milvus":
            self.milvus.kill(), self.milvus.__enter__()
        elif fault == "postgres":
            self.postgres.kill(), self.postgres.start()
        else:
            # PostgreSQL's is cut between a commit and its answer.
            cable = rng.choice(list(self.cables.values()))[fault == "cut milvus"]
            cable.trigger = b"COMMIT" if fault == "cut postgres" else None
            cable.cut.wait(2), cable.cut.set(), time.sleep(1), cable.mend()

    def history(self):
        lines = (line for log in self.folder.glob("*.jsonl") for line in log.read_text().split("\n")[:-1])
        return list({record["id"]: record for record in map(json.loads, lines)}.values())

    def completed(self):
        for name, process in self.processes.items():
            assert process.poll() is None, f"{name} has ended: see {self.folder}"
        return sum(record["end"] is not None for record in self.history())


def last_reads(index):
    """Every key by `get`, and every item by its picture."""
    start = time.monotonic()
    reads = [read for key in workload.KEYS for read in workload.get(index, key)]
    held = [(key, version) for key, version, _ in reads if key in workload.KEYS and version is not None]
    reads += [read for key, version in held for read in workload.search(index, key, version, False)]
    return {"name": "the last reads", "start": start, "end": time.monotonic(), "writes": [], "reads": reads}


def test_no_write_is_lost_no_item_comes_back_and_no_answer_is_wrong(tmp_path):
    rng, rounds = random.Random(SEED), max(OPERATIONS // 2_500, 1)
    faults = [fault for _ in range(rounds) for fault in rng.sample(FAULTS, len(FAULTS))]
    with ExitStack() as stack:
        system = System(tmp_path, stack)
        system.start("server 0"), system.start("server 1")
        eventually(system.is_ready, 300)
        system.start("writer 0"), system.start("writer 1")
        for fault in (*faults, None):
            goal = system.completed() + OPERATIONS / (len(faults) + 1)
            eventually(lambda goal=goal: time.sleep(0.5) or system.completed() >= goal, 300)
            if fault:
                system.inject(fault, rng)
                eventually(system.is_ready, 300)
        system.kill("writer 0"), system.kill("writer 1")
        history = system.history() + [last_reads(connect(url, workload.TOKEN)) for url in system.urls]
        system.kill("server 0"), system.kill("server 1")
        repaired = [line for line in system.index.check().repaired if "unfinished run" not in line]
        history.append(last_reads(system.index))
    print(Counter(record.get("error", "done" if record["end"] else "killed") for record in history), faults)
    assert (violations(history), repaired) == ([], [])
    assert not [record for record in history if record.get("error") == "InternalError"]
    assert not [log.name for log in tmp_path.glob("*.log") if "Traceback" in log.read_text()]


@pytest.mark.parametrize(
    "planted", [None, "searches miss new rows", "deletes are dropped", "updates are dropped"]
)
def test_a_planted_fault_is_found(index, monkeypatch, planted):
    if planted == "searches miss new rows":
        monkeypatch.setattr(Snapshot, "pending", lambda self, space: [])
    elif planted:
        works, real = cycle([True, False]), getattr(index, name := planted[:6])
        monkeypatch.setattr(index, name, lambda *args: next(works) and real(*args))
    monkeypatch.setattr(workload, "KEYS", workload.KEYS[:6])
    records = islice(workload.operations([index], SEED), 300)
    assert bool(violations({record["id"]: record for record in records}.values())) == bool(planted)
