"""Each command and call, on a small and a large index."""

import shutil
import tempfile
from pathlib import Path

from cbir_dist import Index

from .derived import originals
from .measure import cbir, median_ms, seconds, table, watched
from .serving import serving

_PALETTES = [
    [a + ":70", b + ":30"] for a in ("navy", "crimson", "gold", "teal") for b in ("white", "olive", "tan")
]


def run(data: Path, work: Path) -> dict:
    indexed, strangers = originals(data)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "photos").mkdir()
        for path in strangers[:50]:
            shutil.copy(path, Path(scratch, "photos"))
        arguments = "search", strangers[0], "--in", f"{scratch}/photos", "--index", f"{scratch}/index"
        first = seconds(cbir, *arguments, env={"NUMBA_CACHE_DIR": f"{scratch}/compiled"})
    return {
        "first_search": first,
        "help": median_ms(cbir, ["--help"] * 5) / 1000,
        "evaluate": seconds(cbir, "evaluate", "holidays", data / "holidays811"),
        "sizes": [_on(work / f"scale-default-{size}", indexed[::50], strangers) for size in (1_000, 100_000)],
    }


def _on(folder: Path, known: list[Path], strangers: list[Path]) -> dict:
    def cold(*args):
        return median_ms(lambda _: cbir(*args, "--index", folder), range(3))

    with Index(folder) as index:
        index.warm()
        images = index.status().images
        ids = [hit.id for hit in index.search(strangers[0], 100, verify=False)]
        known_bytes, stranger_bytes = ([path.read_bytes() for path in paths] for paths in (known, strangers))
        ms = {
            "`Index.search`, warm, from JPEG bytes to verified hits": median_ms(index.search, known_bytes),
            "`Index.search_many`, for each photo": 1000
            * seconds(index.search_many, stranger_bytes)
            / len(strangers),
            "`Index.search_colors`": median_ms(index.search_colors, _PALETTES),
            "`Index.thumbnail`": median_ms(index.thumbnail, ids),
            "`Index.browse`": median_ms(index.browse, [None] * 5),
        }
    ms["`cbir search`, cold"] = cold("search", strangers[0])
    with serving(folder, 1) as (_, client):
        client.search(strangers[1])
        ms["`cbir search`, while `serve` runs"] = cold("search", strangers[0])
    ms["`cbir search --color`, cold"] = cold("search", "--color", "navy")
    ms["`cbir status`"] = cold("status")
    ms["`cbir index`, nothing changed"] = cold("index")
    ms["`cbir check`"] = 1000 * seconds(cbir, "check", "--index", folder)
    ms["`cbir rebuild --clusters-only`"] = 1000 * seconds(
        cbir, "rebuild", "--clusters-only", "--index", folder
    )
    with watched() as duplicates:
        cbir("duplicates", "--json", "--index", folder)
    ms["`cbir duplicates`"] = 1000 * duplicates["seconds"]
    if images <= 10_000:  # at any size it costs what indexing from nothing does
        ms["`cbir rebuild`"] = 1000 * seconds(cbir, "rebuild", "--index", folder)
    return {"images": images, "ms": ms, "duplicates_gb": duplicates["peak_gb"]}


def _duration(ms: float | None) -> str:
    if ms is None:
        return ""
    return f"{ms:.1f} ms" if ms < 100 else f"{ms / 1000:.{2 if ms < 10_000 else 0}f} s"


def tables(result: dict) -> str:
    sizes = result["sizes"]
    rows = [[name, *(_duration(size["ms"].get(name)) for size in sizes)] for name in sizes[0]["ms"]]
    rows.append(["`cbir duplicates`, peak memory", *(f"{size['duplicates_gb']:.1f} GB" for size in sizes)])
    return table(["", *(f"{size['images']:,} images" for size in sizes)], rows) + (
        f"\n`cbir --help` takes {result['help']:.2f} s. The first `cbir search --in` on 50 photos, with "
        f"nothing compiled yet, takes {result['first_search']:.1f} s. `cbir evaluate holidays` on 811 photos "
        f"takes {result['evaluate']:.0f} s.\n"
    )
