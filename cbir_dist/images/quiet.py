"""Silence for decoders' complaints, without hiding the warnings of the rest of the program.

`warnings.catch_warnings` would do, but it is not safe with threads, and a server decodes in several.
"""

import ctypes
import functools
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from PIL import Image

_decoding = ContextVar("decoding", default=False)

# With no handler at all, logging prints Pillow's complaints on stderr.
logging.getLogger("PIL").addHandler(logging.NullHandler())


class _MatchesWhileDecoding(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _decoding.get() or subclass is cls


class _DecoderWarning(Warning, metaclass=_MatchesWhileDecoding):
    """As a filter's category, matches every warning raised inside `quiet`, and no other."""


@functools.cache
def silence_libtiff() -> None:
    """libtiff prints on stderr what Pillow also raises. Pillow unsets only its handler for warnings."""
    with suppress(OSError, AttributeError):  # Not every build exports the function.
        ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)


@contextmanager
def quiet() -> Iterator[None]:
    if not warnings.filters or warnings.filters[0][2] is not _DecoderWarning:
        warnings.simplefilter("ignore", _DecoderWarning)
    token = _decoding.set(True)
    try:
        yield
    finally:
        _decoding.reset(token)
