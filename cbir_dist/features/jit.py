"""The decorators that compile loops with Numba."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# The NumPy error model drops the zero check from divisions, which would keep loops from being vectorised.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}

inner = numba.njit(**_INNER, **_OPTIONS)
"""For a step of a kernel, which Python cannot call. It must be in the kernel's file, since Numba's cache
watches no other."""


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first imports all that it could need to compile, SciPy included. That takes 0.2 s."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call, and cache the result on disk. It runs without the GIL."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # The installation is read-only and there is no home folder, as in a container.
        config: Any = numba.config
        usual = config.CACHE_DIR
        with suppress(OSError, RuntimeError):  # With nowhere to write, each process compiles for itself.
            config.CACHE_DIR = _temporary_cache()
            compiled._cache = _Cache(function)
        config.CACHE_DIR = usual
    return compiled


def _temporary_cache() -> str:
    """A folder that only this user can write to. Numba runs whatever code it finds in its cache."""
    user = os.getuid() if os.name == "posix" else 0
    folder = os.path.join(tempfile.gettempdir(), f"cbir-numba-{user}")
    os.makedirs(folder, 0o700, exist_ok=True)
    status = os.lstat(folder)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != user or status.st_mode & 0o022:
        raise PermissionError(folder)
    return folder
