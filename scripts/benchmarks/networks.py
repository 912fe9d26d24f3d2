"""DINOv2 and SigLIP 2 as the recipes run them, beside plain transformers at its best precision. One core."""

import time

import numpy as np

from cbir_dist.features.base import WorkingImage
from cbir_dist.features.dino import Dino
from cbir_dist.features.siglip import Siglip
from cbir_dist.images.decode import decode
from cbir_dist.model.recipe import load_recipe

from .measure import table

PICTURES, BATCH = 24, 8
WORDS = "a red bus in the rain", "two dogs", "a lighthouse at dusk", "snow", "a plate of fruit", "an old door"


def cpu_ms(call, inputs, each=1):
    call(inputs[0])
    start = time.process_time()
    outputs = np.vstack([call(value) for value in inputs])
    return 1000 * (time.process_time() - start) / len(inputs) / each, outputs


def plain_networks():
    """By name, functions from a batch of pictures, or from words, to vectors."""
    import torch
    from transformers import AutoModel, AutoProcessor

    torch.set_num_threads(1), torch.set_grad_enabled(False)
    # bfloat16 is about twice as fast where the processor has it, and far slower where it has not.
    dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    dino, siglip = (AutoModel.from_pretrained(kind.model, dtype=dtype) for kind in (Dino, Siglip))
    for_dino, for_siglip = (AutoProcessor.from_pretrained(kind.model) for kind in (Dino, Siglip))

    def run(network, inputs):
        return network(**inputs.to(dtype=dtype)).pooler_output.float().numpy()

    as_words = {"padding": "max_length", "max_length": 64, "return_tensors": "pt"}
    return {
        "DINOv2-small, a picture": lambda rgbs: run(dino, for_dino(images=rgbs, return_tensors="pt")),
        "SigLIP 2, a picture": lambda rgbs: run(
            siglip.vision_model, for_siglip(images=rgbs, return_tensors="pt")
        ),
        "SigLIP 2, a query": lambda text: run(siglip.text_model, for_siglip(text=text, **as_words)),
    }


def run(data, work):
    rgbs = [decode(path.read_bytes(), 320).rgb for path in sorted((data / "holidays811").glob("*.jpg"))[::30]]
    batches = [rgbs[start : start + BATCH] for start in range(0, PICTURES, BATCH)]
    dino, siglip = Dino(**load_recipe("deep").features["dino"]), Siglip(**load_recipe("text").text)
    ours = (
        (lambda batch: dino.describe_all(list(map(WorkingImage, batch))), batches, BATCH),
        (lambda batch: siglip.describe_all(list(map(WorkingImage, batch))), batches, BATCH),
        (siglip.describe_words, WORDS, 1),
    )
    return {
        name: [cpu_ms(call, inputs, each)[0] for call in (plain, fast)]
        for (name, plain), (fast, inputs, each) in zip(plain_networks().items(), ours, strict=True)
    }


def tables(result):
    rows = [
        [name, f"{plain:.0f} ms", f"{ours:.0f} ms", f"{plain / ours:.1f}"]
        for name, (plain, ours) in result.items()
    ]
    return table(["CPU time of", "plain transformers", "cbir-dist", "times as fast"], rows)
