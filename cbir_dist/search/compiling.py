"""Compiling half of the kernels on another core, while a fresh installation learns its first model."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cbir_dist.features.binary_codes import unpack_keypoints
from cbir_dist.features.sparse import lasso
from cbir_dist.inverted.build import build_segments, learn_vocabulary
from cbir_dist.inverted.index import InvertedIndex
from cbir_dist.inverted.merging import merged
from cbir_dist.inverted.scanning import scan_lists
from cbir_dist.search.nbnn import likeness
from cbir_dist.search.ransac import agreeing_pairs
from cbir_dist.workers.process import ProcessHandle


class Compiler:
    def __init__(self) -> None:
        gc.set_threshold(50_000)  # as in the command: compiling makes many objects

    def run(self) -> None:
        """Call each kernel on random input, in the order in which they are needed. Numba caches them."""
        rng, pictures = np.random.default_rng(0), np.arange(24)
        blobs = [b"\1\0\1\0" + rng.bytes(30 * 100) for _ in pictures]

        lasso(np.eye(4), np.eye(4), 0.1)

        def read(ids: np.ndarray) -> list[bytes]:
            return [blobs[id] for id in ids]

        vocabulary, keypoints = learn_vocabulary(read, pictures), unpack_keypoints(blobs[0])
        index = InvertedIndex(vocabulary, (merged(list(build_segments(vocabulary, read, pictures))),))
        agreeing_pairs(keypoints, keypoints, None)
        index.partners(keypoints, 1)
        likeness(keypoints, list(map(unpack_keypoints, blobs)))


@contextmanager
def compiling_meanwhile() -> Iterator[None]:
    """If Numba has not cached the kernels yet, a child process compiles them while the block lasts."""
    cache = scan_lists.stats.cache_path
    if cache is None or any(Path(cache).glob("scanning.scan_lists-*.nbi")):
        yield
        return
    child = ProcessHandle(Compiler)
    try:
        child.call("run")
        yield
    finally:
        child.kill()
