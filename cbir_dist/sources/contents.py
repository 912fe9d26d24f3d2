"""Opening a file that may be a video, which is too large to read whole."""

import hashlib
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cbir_dist.images.formats import VIDEO, Content
from cbir_dist.sources import files, shards
from cbir_dist.sources.locations import is_url
from cbir_dist.sources.names import suffix
from cbir_dist.sources.ranges import open_ranges
from cbir_dist.sources.read import read_indexed

_WINDOW = 8 << 20
_VIDEOS = frozenset(VIDEO.extensions.split())


@contextmanager
def open_content(path: str, span: shards.Span | None = None) -> Iterator[Content]:
    """A video as an open file, and anything else as `read_indexed` gives it."""
    if suffix(path) in _VIDEOS and not any(shards.splits(path)):
        size = files.stat(path)[0]
        if size > _WINDOW or not is_url(path):
            with open_ranges(path, size, _WINDOW) as file:
                if re.match(VIDEO.signature, file.read(1024), re.DOTALL):
                    yield file
                    return
    yield read_indexed(path, span)


def digest_of(content: Content, alive: Callable[[], None] = lambda: None) -> bytes:
    """The SHA-256. `alive` is called after each block of a file."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).digest()
    digest = hashlib.sha256()
    content.seek(0, io.SEEK_SET)
    while block := content.read(1 << 20):
        digest.update(block)
        alive()
    return digest.digest()
