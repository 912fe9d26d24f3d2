"""Each feature through `Index`, the server and the command, on a small and a large index."""

import os
import shutil
import statistics
import tempfile
from itertools import islice
from pathlib import Path
from unittest.mock import patch

from cbir_dist import Index

from .derived import originals, smaller_copy
from .measure import cbir, median_ms, seconds, table, watched
from .serving import serving

SIZES = 1_000, 100_000
TOKEN = "for-the-benchmark"
_PALETTES = [[f"{a}:70", f"{b}:30"] for a in ("navy", "crimson", "gold", "teal") for b in ("white", "tan")]
_QUERIES, _COMMANDS = 30, 3
_FILTER = "width<400"


def run(data: Path, work: Path) -> dict:
    strangers = originals(data)[1]
    return {
        "help": median_ms(cbir, ["--help"] * 5) / 1000,
        "sizes": [_on(work / f"scale-default-{size}", strangers[::5], work) for size in SIZES],
    }


def _on(folder: Path, strangers: list[Path], work: Path) -> dict:
    with tempfile.TemporaryDirectory(dir=work) as scratch, Index(folder) as index:
        index.warm()
        images = index.status().images
        indexed = list(islice(index.items(), 0, None, images // _QUERIES))[:_QUERIES]
        inputs = {
            "copies": [smaller_copy(item.path) for item in indexed],
            "crops": [smaller_copy(item.path, 0.25) for item in indexed],
            "strangers": [path.read_bytes() for path in strangers[:_QUERIES]],
            "ids": [item.id for item in indexed],
            "new": [path.read_bytes() for path in strangers[_QUERIES:]],
        }
        ms = {"`Index`": _calls(index, inputs, Path(scratch), 0)}
        index.close()
        with patch.dict(os.environ, CBIR_TOKEN=TOKEN, CBIR_WRITE_TOKEN=TOKEN), serving(folder, 2) as served:
            ms["HTTP"] = _calls(served[1], inputs, Path(scratch), 1)
            forwarded = median_ms(lambda _: cbir("search", indexed[0].path, "--index", folder), range(3))
        ms["`cbir`"] = _commands(folder, inputs, Path(scratch))
        long = _long_commands(folder, Path(scratch), small=images <= 10_000)
    return {"images": images, "ms": ms, "long": {"`cbir search`, while `serve` runs": forwarded} | long}


def _calls(calls, inputs: dict, scratch: Path, turn: int) -> dict:
    """Milliseconds through an `Index` or a client. Each `turn` adds other pictures."""
    copies, new = inputs["copies"], inputs["new"][10 * turn : 10 * turn + 10]
    keys = [f"new-{n}" for n in range(len(new))]

    def each(call, *columns):
        return 1000 * statistics.median(seconds(call, *row) for row in zip(*columns, strict=True))

    return {
        "search: a copy": median_ms(calls.search, copies),
        "search: a quarter": median_ms(calls.search, inputs["crops"]),
        "search: nothing to find": median_ms(calls.search, inputs["strangers"]),
        "search: a copy, with a filter": median_ms(lambda copy: calls.search(copy, where=_FILTER), copies),
        "search: a batch of copies, for each": 1000 * seconds(calls.search_many, copies) / len(copies),
        "search: by id": median_ms(calls.search_id, inputs["ids"]),
        "search: by colours": median_ms(calls.search_colors, _PALETTES),
        "thumbnail": median_ms(calls.thumbnail, inputs["ids"]),
        "browse": median_ms(calls.browse, [None] * 5),
        "status": median_ms(lambda _: calls.status(), range(5)),
        "add": each(calls.add, new, keys),
        "update": each(calls.update, keys, [{"price": 1}] * len(keys)),
        "delete": each(calls.delete, keys),
        "list every item": 1000 * seconds(lambda: sum(1 for _ in calls.items())),
        "export": 1000 * seconds(calls.export, scratch / f"{turn}.parquet"),
        "duplicates of 10 outside files": 1000
        * seconds(calls.duplicates, against=[(f"{n}.jpg", copy) for n, copy in enumerate(copies[:10])]),
    }


def _commands(folder: Path, inputs: dict, scratch: Path) -> dict:
    """The same work, each time in a new process."""

    def saved(name, pictures):
        (scratch / name).mkdir()
        for n, picture in enumerate(pictures):
            (scratch / name / f"{n}.jpg").write_bytes(picture)
        return sorted((scratch / name).iterdir())

    def cold(*runs):
        return 1000 * statistics.median(seconds(cbir, *args, "--index", folder) for args in runs)

    copies = saved("copies", inputs["copies"])
    crops, strangers, new = (saved(name, inputs[name][-_COMMANDS:]) for name in ("crops", "strangers", "new"))
    saved("outside", inputs["copies"][:10])
    return {
        "search: a copy": cold(*(("search", path) for path in copies[:_COMMANDS])),
        "search: a quarter": cold(*(("search", path) for path in crops)),
        "search: nothing to find": cold(*(("search", path) for path in strangers)),
        "search: a copy, with a filter": cold(
            *(("search", p, "--where", _FILTER) for p in copies[:_COMMANDS])
        ),
        "search: a batch of copies, for each": cold(("search", scratch / "copies")) / len(copies),
        "search: by colours": cold(*[("search", "--color", "navy")] * _COMMANDS),
        "status": cold(*[("status",)] * _COMMANDS),
        "add": cold(*(("add", path, "--key", path.name) for path in new)),
        "update": cold(*(("update", path.name, "--meta", "price=1") for path in new)),
        "delete": cold(*(("delete", path.name) for path in new)),
        "list every item": cold(("items", "--json")),
        "export": cold(("export", scratch / "command.parquet")),
        "duplicates of 10 outside files": cold(("duplicates", "--against", scratch / "outside")),
    }


def _long_commands(folder: Path, scratch: Path, *, small: bool) -> dict:
    def once(*args, index=folder):
        return 1000 * seconds(cbir, *args, "--index", index)

    cbir("index", "--index", folder)  # takes in the writes above
    ms = {
        "`cbir index`, nothing changed": once("index"),
        "`cbir check`": once("check"),
        "`cbir rebuild --clusters-only`": once("rebuild", "--clusters-only"),
        "`cbir backup`": once("backup", scratch / "backup"),
        "`cbir restore`": once("restore", scratch / "backup", index=scratch / "restored"),
    }
    shutil.rmtree(scratch / "backup"), shutil.rmtree(scratch / "restored")
    for cache in folder.glob("duplicates.sqlite*"):
        cache.unlink()
    with watched() as duplicates:
        cbir("duplicates", "--json", "--index", folder)
    ms |= {
        "`cbir duplicates`": 1000 * duplicates["seconds"],
        "the same again": once("duplicates", "--json"),
        "`cbir reclaim`, the plan": once("reclaim", "--to", scratch / "spare"),
        "`cbir audit`, after `duplicates`": once("audit", "--json"),
    }
    if small:  # at any size it costs what indexing from nothing does
        ms["`cbir rebuild`"] = once("rebuild")
    return ms | {"peak_gb": duplicates["peak_gb"]}


def _duration(ms: float | None) -> str:
    if ms is None:
        return ""
    if ms < 1000:
        return f"{ms:.{1 if ms < 10 else 0}f} ms"
    return f"{ms / 1000:.{1 if ms < 10_000 else 0}f} s"


def tables(result: dict) -> str:
    sizes = result["sizes"]
    columns = {f"{way}, {size['images']:,}": ms for size in sizes for way, ms in size["ms"].items()}
    names = next(iter(columns.values()))
    calls = [[name, *(_duration(ms.get(name)) for ms in columns.values())] for name in names]
    long = [
        [name, *(_duration(size["long"].get(name)) for size in sizes)]
        for name in sizes[0]["long"]
        if name != "peak_gb"
    ]
    long.append(["`cbir duplicates`, peak memory", *(f"{size['long']['peak_gb']:.1f} GB" for size in sizes)])
    return "\n".join(
        [
            table(["", *columns], calls),
            table(["", *(f"{size['images']:,} pictures" for size in sizes)], long),
            f"`cbir --help` takes {result['help']:.2f} s.\n",
        ]
    )
