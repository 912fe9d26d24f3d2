"""One spelling for each place that can hold pictures."""

import os
import re
from urllib.parse import unquote

from cbir_dist.errors import UsageError

STORES = {"s3": "s3", "http": "web", "https": "web"}
"""For each URL scheme, the module here that reads it. A new kind of bucket needs one entry."""

_URL = re.compile(r"([a-z][a-z0-9+.-]+)://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_BUCKET = re.compile(r"[\w.-]+", re.ASCII)
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d+)?")
_SECRET_PARAMETER = re.compile(
    r"[?&][\w.-]*(?:signature|sig|credential|token|secret|password|key|keyid|auth)=", re.IGNORECASE
)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def in_bucket(location: str) -> bool:
    """Whether a canonical location is in a store that can list its objects."""
    return is_url(location) and STORES[location.partition(":")[0]] != "web"


def canonical(location: str | os.PathLike[str]) -> str:
    """The absolute path with links resolved, or the normalised URL. The place need not exist."""
    text = os.fsdecode(location)
    if not text or "\0" in text:
        raise UsageError("A path cannot be empty or hold a null character.")
    url = _URL.match(text)
    if url is None:
        return os.path.realpath(os.path.expanduser(text))
    scheme, host, rest = url[1].lower().replace("s3a", "s3"), url[2], url[3]
    if scheme == "file" and host in ("", "localhost"):
        path = unquote(rest, errors="surrogateescape")
        return canonical(path.lstrip("/") if os.name == "nt" else path)
    if scheme not in STORES:
        known = ", ".join(f"{name}://" for name in STORES)
        raise UsageError(f"Cannot read {scheme}:// locations: use a local path, or one of {known}.")
    if in_bucket(f"{scheme}://") and _BUCKET.fullmatch(host):
        return f"{scheme}://{host}{rest.rstrip('/')}"
    if STORES[scheme] == "web" and _HOST.fullmatch(host) and not _SECRET_PARAMETER.search(rest):
        return f"{scheme}://{host.lower()}{rest.partition('#')[0]}"
    # No message repeats the URL: any part of one that was refused may be a secret.
    if not host:
        raise UsageError("The URL names no bucket or host: write it as s3://bucket/prefix.")
    raise UsageError(
        "The URL is malformed or carries credentials, which the index would store: leave them out. "
        "For S3, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    )


def inside(path: str, folder: str) -> bool:
    """Whether a canonical path is this folder or lies below it."""
    separator = "/" if is_url(folder) else os.sep
    return path == folder or path.startswith(folder.rstrip(separator) + separator)


def resolved(path: str) -> str:
    """A local path with its links followed, or a URL as it is."""
    return path if is_url(path) else os.path.realpath(path)
