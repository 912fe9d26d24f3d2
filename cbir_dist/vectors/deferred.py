"""Putting off the imports that a library makes and that we seldom need. They slow a cold search."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

enabled = False
"""Every thread would see a stand-in, so only `cbir search` sets this, whose process is all ours."""


class _StandIn(ModuleType):
    """Imports the real module when one of its names is read or, for a test of types, called."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name.startswith(("is_", "infer_")):
            return lambda *args, **options: self._real(name)(*args, **options)
        return self._real(name)

    def _real(self, name: str) -> Any:
        _withdraw()
        return getattr(import_module(self.__name__), name)


@contextmanager
def deferred(*names: str) -> Iterator[None]:
    """In the block, these modules have stand-ins, unless their package is loaded. Parents come first."""
    for name in [name for name in names if enabled and name.partition(".")[0] not in sys.modules]:
        sys.modules[name] = module = _StandIn(name)
        if "." in name:
            parent, _, last = name.rpartition(".")
            setattr(sys.modules[parent], last, module)
    try:
        yield
    finally:
        _withdraw()


def _withdraw() -> None:
    for name, module in list(sys.modules.items()):
        if type(module) is _StandIn:
            del sys.modules[name]
