"""A writer of the fault test: `python -m tests.services.workload LOG SEED [SERVER...]`.

With servers it is their client, and otherwise it opens the index of its settings. It logs each operation
before it starts, and again if it ends well.
"""

import hashlib
import json
import random
import sys
import time
from itertools import count

from cbir_dist import Index, connect
from cbir_dist.errors import CbirError, NotFoundError
from tests.pictures import jpeg, picture

KEYS = [f"item-{number}" for number in range(60)]
TOKEN = "a-token-that-writes"


def image(version, quality=90):
    """Every version has a picture of its own. A query has other bytes, so its hash cannot find it."""
    return jpeg(picture(1000 * version, 160, 120), quality)


def state(key, item=None):
    """The reads that an item, a hit or their absence amounts to."""
    meta = item.meta if item else {}
    whole = item is None or item.hash == hashlib.sha256(image(meta["version"])).hexdigest()
    return [
        (key, meta.get("version") if whole else "another picture", True),
        (f"{key} note", meta.get("note"), True),
    ]


def get(index, key):
    try:
        return state(key, index.get(key))
    except NotFoundError:
        return state(key)


def search(index, key, version, verify):
    hits = index.search(image(version, 75), 5, exact=True, verify=verify)
    reads = [read for hit in hits if hit.key in KEYS for read in state(hit.key, hit)]
    return [*reads, (key, version, any(hit.meta.get("version") == version for hit in hits))]


def operations(indexes, seed):
    """Yields each operation twice: as begun, and as it ended."""
    rng, known = random.Random(seed), {}
    for id in count(seed * 100_000):
        index, key = rng.choice(indexes), rng.choice(KEYS)
        name = rng.choices(["add", "update", "delete", "get", "search"], [25, 10, 10, 25, 30])[0]
        name = "get" if name == "search" and not known else name
        writes = {
            "add": [(key, id), (f"{key} note", id)],
            "update": [(f"{key} note", id)],
            "delete": [(key, None), (f"{key} note", None)],
        }.get(name, [])
        record = {
            "id": id,
            "name": name,
            "start": time.monotonic(),
            "end": None,
            "writes": writes,
            "reads": [],
        }
        yield record
        try:
            if name == "add":
                index.add(image(id), key, {"version": id, "note": id})
                known[key] = id
            elif name == "update":
                index.update(key, {"note": id})
            elif name == "delete":
                index.delete(key)
            elif name == "get":
                record["reads"] = get(index, key)
                known |= {key: version} if isinstance(version := record["reads"][0][1], int) else {}
            else:
                record["reads"] = search(index, *rng.choice(list(known.items())), rng.random() < 0.1)
        except CbirError as error:
            if name == "update" and isinstance(error, NotFoundError):
                yield record | {"writes": [], "reads": state(key), "end": time.monotonic()}
                continue
            yield record | {"error": type(error).__name__}
            time.sleep(0.2)
            continue
        yield record | {"end": time.monotonic()}


if __name__ == "__main__":
    log, seed, *servers = sys.argv[1:]
    with open(log, "a", buffering=1) as file:
        for record in operations([connect(url, TOKEN, 40, 0) for url in servers] or [Index()], int(seed)):
            print(json.dumps(record), file=file)
