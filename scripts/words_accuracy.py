"""How often a photo's name finds it first, and what pruning loses for queries by words.

    python scripts/words_accuracy.py PHOTOS --index DIR [--plain]

Each photo is named ID_words_that_describe_it. --plain also scans with transformers, which it then needs.
"""

import argparse
import statistics
import time
from itertools import batched
from pathlib import Path

import numpy as np

from cbir_dist import Index
from cbir_dist.features.arrays import unit
from cbir_dist.features.siglip import Siglip


def plain_first_hits(paths, texts):
    import torch
    from PIL import Image
    from transformers import AutoModel, AutoProcessor

    torch.set_grad_enabled(False)
    model, process = AutoModel.from_pretrained(Siglip.model), AutoProcessor.from_pretrained(Siglip.model)
    words, pictures = [], []
    for some in batched(range(len(paths)), 8, strict=False):
        images, lower = [Image.open(paths[n]).convert("RGB") for n in some], [texts[n].lower() for n in some]
        found = model(**process(images, lower, padding="max_length", max_length=64, return_tensors="pt"))
        words.append(found.text_embeds), pictures.append(found.image_embeds)
    return np.mean((np.vstack(words) @ unit(np.vstack(pictures)).T).argmax(axis=1) == np.arange(len(paths)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--index", type=Path, required=True)
    parser.add_argument("--plain", action="store_true")
    arguments = parser.parse_args()
    with Index(arguments.index) as index:
        index.sync(arguments.photos, recipe="text")
        keys, vectors = index.vectors("text")
        texts = [Path(key).stem.partition("_")[2].replace("_", " ") for key in keys]
        index.warm()
        right, recalls, times = [], [], []
        for number, (key, text) in enumerate(zip(keys, texts, strict=True)):
            start = time.perf_counter()
            found = [hit.key for hit in index.search_text(text)]
            times.append(time.perf_counter() - start)
            right.append(found[0] == key)
            if number % 5 == 0:
                recalls.append(
                    np.isin([hit.key for hit in index.search_text(text, exact=True)], found).mean()
                )
        space = next(space for space in index.status().spaces if space.name == "text")
    print(f"First hit right: {np.mean(right):.1%} of {len(vectors):,}.")
    print(f"A query takes {1000 * statistics.median(times):.0f} ms (median).")
    print(f"Recall@10: {np.mean(recalls):.3f}, reading {space.rows_searched:.0%} of the rows.")
    if arguments.plain:
        print(f"Plain transformers: {plain_first_hits(keys, texts):.1%}.")


if __name__ == "__main__":
    main()
