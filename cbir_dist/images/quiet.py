"""Silence for decoders' warnings about odd metadata, with no effect on the rest of the program.

`warnings.catch_warnings` would do, but it is not safe with threads, and a server decodes in several.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_decoding = ContextVar("decoding", default=False)

# With no handler at all, logging prints Pillow's complaints on stderr.
logging.getLogger("PIL").addHandler(logging.NullHandler())


class _MatchesWhileDecoding(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _decoding.get() or subclass is cls


class _DecoderWarning(Warning, metaclass=_MatchesWhileDecoding):
    """As a filter's category, matches every warning raised inside `quiet`, and no other."""


@contextmanager
def quiet() -> Iterator[None]:
    if not warnings.filters or warnings.filters[0][2] is not _DecoderWarning:
        warnings.simplefilter("ignore", _DecoderWarning)
    token = _decoding.set(True)
    try:
        yield
    finally:
        _decoding.reset(token)
