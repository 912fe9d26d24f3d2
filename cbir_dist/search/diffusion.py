"""Re-ranking by diffusion (Zhou and others, 2004), inside one shortlist."""

import numpy as np

_NEIGHBOURS = 10
_SPREAD = 0.9
_POWER = 3
# 1 would average over the neighbours. Less favours pictures in the middle of a group.
_BALANCE = 0.75


def diffuse(likeness: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Let each picture's likeness to the query (0 to 1) flow to its mutual nearest neighbours.

    A picture gains when those most like it are like the query too. One with no neighbours keeps its value.
    """
    count = len(vectors)
    if count <= 2 * _NEIGHBOURS:
        # Among so few, everything is a neighbour of everything.
        return likeness
    links = np.maximum(vectors @ vectors.T, 0).astype(np.float64) ** _POWER
    np.fill_diagonal(links, 0)
    near = links >= np.partition(links, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS, None]
    links = links * (near & near.T) + 1e-3 * np.eye(count)
    degrees = links.sum(1)
    flow = links / np.outer(degrees**_BALANCE, degrees ** (1 - _BALANCE))
    spread = (1 - _SPREAD) * np.linalg.solve(np.eye(count) - _SPREAD * flow, likeness**_POWER)
    return spread.clip(0, 1) ** (1 / _POWER)
