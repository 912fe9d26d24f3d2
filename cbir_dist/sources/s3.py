"""The store behind s3:// URLs."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cbir_dist.errors import ReadError
from cbir_dist.images.limits import MAX_BYTES, check_bytes
from cbir_dist.sources.found import TransientError
from cbir_dist.sources.remote import retried, status_error

_PAGE = 1000
_FIRST_READ = 16 * 2**20

# S3 sends many errors with status 400 or 403, so only their codes tell them apart.
# A code is transient if it holds one of these words, which cover the lists that botocore retries.
_TRANSIENT = ("RequestTimeout", "PriorRequestNotComplete", "SlowDown", "Throttl", "LimitExceeded", "TooMany")
_ADVICE = {
    "ExpiredToken TokenRefreshRequired": "The S3 credentials have expired: sign in again, or renew them.",
    "InvalidToken InvalidAccessKeyId SignatureDoesNotMatch": "S3 does not accept these credentials.",
    "RequestTimeTooSkewed": "S3 refuses requests because this machine's clock is wrong: set it.",
    "InvalidObjectState": "The object is archived: restore it in S3 first.",
    "AuthorizationHeaderMalformed IllegalLocationConstraintException PermanentRedirect": (
        "The bucket is in another region: set AWS_DEFAULT_REGION."
    ),
}


@retried
def stat(url: str) -> tuple[int, str]:
    with _connection() as s3:
        try:
            return _size_and_stamp(s3.call_s3("head_object", **_address(url, "Key")), "ContentLength")
        except OSError as error:
            if _answer(error)[0] not in (400, 403):
                raise
            # The answer to HEAD has no body, and so no code. That to GET says what is wrong.
            s3.cat_file(url, start=0, end=1)
            return _size_and_stamp(s3.call_s3("head_object", **_address(url, "Key")), "ContentLength")


@retried
def read_range(url: str, start: int, size: int) -> bytes:
    with _connection() as s3:
        try:
            return s3.cat_file(url, start=start, end=start + size)
        except OSError as error:
            if _answer(error)[0] == 416:
                return b""
            raise


def read_whole(url: str) -> bytes:
    # One request serves nearly every photo. Only a large object has its size asked first.
    data = read_range(url, 0, _FIRST_READ)
    if len(data) == _FIRST_READ:
        check_bytes(stat(url)[0])
        data = read_range(url, 0, MAX_BYTES)
    return data


def objects(url: str, page: int | None = None) -> Iterator[tuple[str, int, str]]:
    """The URL, size and stamp of each object below a prefix, fetched `page` at a time."""
    request: dict[str, Any] = {**_address(url + "/", "Prefix"), "MaxKeys": page or _PAGE}
    while True:
        answer = _list_page(request)
        for item in answer.get("Contents", ()):
            yield f"s3://{request['Bucket']}/{item['Key']}", *_size_and_stamp(item, "Size")
        if not answer.get("IsTruncated"):
            return
        request["ContinuationToken"] = answer["NextContinuationToken"]


@retried
def _list_page(request: dict[str, Any]) -> dict[str, Any]:
    # Not fsspec's find, which holds the whole listing in memory.
    with _connection() as s3:
        return s3.call_s3("list_objects_v2", **request)


def _address(url: str, field: str) -> dict[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, field: key}


def _size_and_stamp(item: dict[str, Any], size_field: str) -> tuple[int, str]:
    return item[size_field], item.get("ETag", "").strip('"') or str(item["LastModified"])


@functools.cache
def _client(pid: int) -> Any:
    """One for each process, since a client does not survive a fork."""
    try:
        import fsspec.config
        import s3fs
    except ImportError:
        raise ReadError('Reading s3:// needs the s3 extra: run pip install ".[s3]" in a clone.') from None
    # botocore and s3fs each retry too. Stacked, the three would take minutes to report an outage.
    own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    client = s3fs.S3FileSystem(
        skip_instance_cache=True, config_kwargs={"retries": {"total_max_attempts": 1}, **own}
    )
    client.retries = 1
    return client


@contextmanager
def _connection() -> Iterator[Any]:
    """The client. Its errors come out as `ReadError`."""
    client = _client(os.getpid())
    from botocore import exceptions

    try:
        yield client
    except exceptions.NoCredentialsError, exceptions.PartialCredentialsError, exceptions.ProfileNotFound:
        raise ReadError(
            "No S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, "
            "or FSSPEC_S3_ANON=true for a public bucket."
        ) from None
    except exceptions.SSOError, exceptions.TokenRetrievalError, exceptions.CredentialRetrievalError:
        raise ReadError("Cannot get the S3 credentials: sign in again, or renew them.") from None
    except exceptions.ParamValidationError, UnicodeError:
        raise ReadError("Not a valid S3 bucket and key.") from None
    except Exception as error:
        raise _read_error(error) from None


def _read_error(error: Exception) -> ReadError:
    status, code = _answer(error)
    if status is None:
        return TransientError(f"Cannot reach the S3 server ({type(error).__name__}).")
    if any(word in code for word in _TRANSIENT):
        return TransientError(f"The S3 server is busy or timed out ({code}).")
    advice = next((text for codes, text in _ADVICE.items() if code in codes.split()), None)
    return ReadError(advice) if advice else status_error(status, code)


def _answer(error: Exception) -> tuple[int | None, str]:
    """The HTTP status and S3's error code behind an error of s3fs. None if no answer came."""
    response = getattr(error.__cause__, "response", None) or {}
    code = response.get("Error", {}).get("Code") or ""
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode"), code[:50] if code.isalpha() else ""
