"""Files that are compared with an index and not added to it."""

from dataclasses import dataclass

import numpy as np

from cbir_dist.model.encoding import Encoding


@dataclass(frozen=True)
class ExternalFile:
    path: str
    width: int
    height: int
    size: int
    encoding: Encoding
    hash: bytes
    inode: str | None
    span: tuple[int, int] | None
    """Offset and size, for a member of a shard."""
    data: bytes | None = None
    """The bytes of an upload, whose `path` is only a name."""
    format: str | None = None
    later: np.ndarray | int = 0
    """The sum of the fusion vectors of its later frames or pages."""
