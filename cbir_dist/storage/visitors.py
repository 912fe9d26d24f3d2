"""Files that are compared with an index and not added to it."""

import os
from dataclasses import dataclass

from cbir_dist.features.encoding import Encoding
from cbir_dist.storage.catalog import Catalog


@dataclass(frozen=True)
class Visitor:
    path: str
    width: int
    height: int
    size: int
    encoding: Encoding
    twin: int | None
    """The indexed picture with the same bytes."""


def is_indexed(catalog: Catalog, path: str) -> bool:
    return bool(catalog.value("SELECT 1 FROM present WHERE path = ?", os.fsencode(path)))
