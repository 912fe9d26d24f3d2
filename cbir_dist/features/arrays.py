"""Small array operations that several features share."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale along the last axis to length 1. A vector of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return vectors / np.maximum(lengths, 1e-12)


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba compiles once more for each mix of writable and read-only arguments."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def random_rotation(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """A (rows, columns) matrix of independent random rotations, side by side."""
    blocks = [np.linalg.qr(rng.standard_normal((rows, rows)))[0] for _ in range(-(-columns // rows))]
    return np.hstack(blocks)[:, :columns]
