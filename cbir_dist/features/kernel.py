"""The one way in which loops are compiled."""

from numba import njit

# Without the GIL, threads can share a model. The NumPy error model drops the zero check from
# divisions, which would keep loops from being vectorised.
kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True)

# For a function that only other kernels call: it compiles faster without an entry from Python.
inner = njit(
    fastmath=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True
)
