"""What the product's encoder costs: by feature, and by the format and size of the input."""

import statistics
import time
from itertools import batched
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image
from threadpoolctl import threadpool_limits

from cbir_dist.evaluate.datasets import read_dataset
from cbir_dist.evaluate.pictures import pixels
from cbir_dist.features import palette

from .race import CORES, Product, race, workers
from .rivals import BareDecode

RECIPES = ("default", "fast")
_SIZES = {"640 x 480": (640, 480), "12 megapixels": (4000, 3000)}
_FORMATS = {
    "JPEG": {"quality": 92},
    "PNG": {"compress_level": 3},
    "HEIC": {"quality": 50, "enc_params": {"preset": "ultrafast"}},
}


def run(data: Path, work: Path) -> dict:
    photos = read_dataset("holidays", data / "holidays811").paths
    products = {name: Product.learn(name, photos) for name in RECIPES}
    inputs = _write_inputs(data, work / "inputs")
    inputs += [(f"camera file {path.name}", path) for path in sorted(data.glob("formats/camera/*"))]
    rows = []
    with workers() as pool:
        steps = {
            name: pool.submit(_steps, product, photos[:400]).result() for name, product in products.items()
        }
        encoders = {"decode": BareDecode(products["default"].model.recipe.side), **products}
        for name, path in inputs:
            repeats = 2 if path.stat().st_size > 600_000 and path.suffix not in (".jpg", ".jpeg") else 20
            paths = [str(path)] * repeats * CORES
            costs = {
                key: race(pool, encoder, paths, 1).figures()["cpu_ms"] for key, encoder in encoders.items()
            }
            rows.append({"input": name, "bytes": path.stat().st_size, **costs})
    return {"steps_cpu_ms": steps, "inputs_cpu_ms": rows}


def tables(result: dict) -> str:
    steps = result["steps_cpu_ms"]
    lines = [
        f"| step, ms of CPU an image | {' | '.join(f'`{name}`' for name in steps)} |",
        "|---" * (len(steps) + 1) + "|",
    ]
    for step in dict.fromkeys(step for costs in steps.values() for step in costs):
        cells = [f"{c[step]:.2f} ({c[step] / c['all']:.0%})" if step in c else "" for c in steps.values()]
        lines.append(f"| {step} | {' | '.join(cells)} |")
    lines += [
        "",
        "| input, ms of CPU an image | MB | decoding alone | `default` | `fast` |",
        "|---|---|---|---|---|",
    ]
    for row in result["inputs_cpu_ms"]:
        cells = [f"{row[name]:.1f} ({row[name] / row['decode']:.2f} times)" for name in RECIPES]
        lines.append(
            f"| {row['input']} | {row['bytes'] / 1e6:.2f} | {row['decode']:.1f} | {' | '.join(cells)} |"
        )
    note = "Decoding alone is one library call: at reduced size for JPEG, and in full for PNG and HEIC."
    return "\n".join([*lines, "", note, ""])


def _steps(product: Product, paths) -> dict[str, float]:
    """The medians over small batches, so that a machine whose speed drifts slows all steps alike."""
    product.encode(paths[:2])
    batches = [_batch_steps(product, batch) for batch in batched(paths, 16, strict=False)]
    costs = {step: statistics.median(batch[step] for batch in batches) for step in batches[0]}
    whole = costs.pop("all")
    return {**costs, "the rest": whole - sum(costs.values()), "all": whole}


def _batch_steps(product: Product, paths) -> dict[str, float]:
    """Each step on its own, then the whole. The difference is PCA, packing and the thumbnail."""
    model, costs = product.model, {}

    def timed(step: str, action) -> list:
        start = time.process_time()
        results = action()
        costs[step] = 1000 * (time.process_time() - start) / len(paths)
        return results

    with threadpool_limits(1):
        images = timed("decoding", lambda: [model.frame(pixels(path, model.recipe.side)) for path in paths])
        if model.recipe.has_keypoints:
            timed("finding keypoints", lambda: [image.keypoints for image in images])
        for name, feature in model.features.items():
            timed(f"feature `{name}`", lambda feature=feature: feature.transform(images))
        timed(
            "palette", lambda: [(palette.palette_vector(f.rgb), palette.main_colors(f.rgb)) for f in images]
        )
        timed("all", lambda: product.encode(paths))
    return costs


def _write_inputs(data: Path, folder: Path) -> list[tuple[str, Path]]:
    """A mosaic of photos, because one photo enlarged has little detail and decodes too easily."""
    pillow_heif.register_heif_opener()
    folder.mkdir(parents=True, exist_ok=True)
    tiles = read_dataset("ukbench", data / "ukbench2000").paths[::4]
    tiles = [
        np.asarray(Image.open(tiles[at % len(tiles)]).convert("RGB").resize((640, 480))) for at in range(49)
    ]
    mosaic = Image.fromarray(np.vstack([np.hstack(tiles[at : at + 7]) for at in range(0, 49, 7)]))
    inputs = []
    for kind, options in _FORMATS.items():
        for name, size in _SIZES.items():
            path = folder / f"{size[0]}.{kind.lower()}"
            mosaic.crop((0, 0, *size)).save(path, **options)
            inputs.append((f"{kind}, {name}", path))
    return inputs
