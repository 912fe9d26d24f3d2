"""Reading a picture's bytes from a local file, a URL or a member of a tar shard."""

from contextlib import suppress

from cbir_dist.errors import AbsentError
from cbir_dist.sources import files, shards
from cbir_dist.sources.locations import resolved


def read_bytes(path: str, span: shards.Span | None = None) -> bytes:
    """The bytes at a path that the user gave or a scan just found. Links are followed.

    `span` is a member's offset and size, which saves listing its shard. Raises AbsentError if nothing
    is there, ReadError if the cause may pass, and TooLargeError rather than read past the byte limit.
    """
    return read_indexed(resolved(path), span)


def read_indexed(path: str, span: shards.Span | None = None) -> bytes:
    """As `read_bytes`, for a path from the catalog. Raises AbsentError if any part of it is now a link.

    Indexed paths hold no links, so one that appeared since could lead to a file that was never indexed.
    """
    # A bucket may have a folder named like a shard, so each reading of the path gets its turn.
    for shard, name in shards.splits(path):
        with suppress(AbsentError):
            return shards.read_member(shard, name, span)
    return files.read_whole(path)
