"""Write a small index of a shipped recipe, with what this release computes for it, for the format tests.

    python -m scripts.store_format RECIPE PHOTOS OUT.zip

Run it once for each recipe when a format is released. PHOTOS is a new folder, whose path the index keeps.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from cbir_dist import Index
from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.generations import active_generation
from cbir_dist.catalog.model_files import load_model
from cbir_dist.images.decode import decode
from cbir_dist.layout import Layout
from tests.pictures import jpeg, picture, write_pictures

KEPT = [kind * 1000 + number for kind in range(4) for number in range(3)]
# `balance` is off in a model that was learned from fewer pictures than it has dimensions.
LEARNED_FROM = [kind * 1000 + number for kind in range(4, 64) for number in range(10)]


def main(recipe: str, photos: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        stored = Path(scratch)
        paths = write_pictures(photos / "kept", KEPT)
        write_pictures(photos / "others", LEARNED_FROM)
        queries = shutil.copytree(photos / "kept", stored / "queries")
        for seed in KEPT[::3]:
            (queries / f"{seed}-crop.jpg").write_bytes(jpeg(picture(seed)[20:170, 30:230]))
        with Index(stored / "index") as index:
            index.sync(photos / "kept", photos / "others", recipe=recipe)
            index.remove(photos / "others")
            index.rebuild(clusters_only=True)
            answers = {
                query.name: [asdict(hit) for hit in index.search(query.read_bytes(), len(paths))]
                for query in sorted(queries.iterdir())
            }
        catalog = open_catalog(Layout(stored / "index"))
        model = load_model(catalog, active_generation(catalog))
        catalog.close()
        encodings = model.encode([decode(path.read_bytes(), model.recipe.side).rgb for path in paths])
        arrays = {}
        for path, encoding in zip(paths, encodings, strict=True):
            arrays |= {f"{path.stem}-{space}": vector for space, vector in encoding.vectors.items()}
            arrays[f"{path.stem}-keypoints"] = np.frombuffer(encoding.keypoints, np.uint8)
        np.savez(stored / "encodings.npz", **arrays)
        (stored / "answers.json").write_text(json.dumps(answers))
        shutil.rmtree(stored / "index" / "run")
        shutil.make_archive(str(out.with_suffix("")), "zip", stored)
    shutil.rmtree(photos)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
