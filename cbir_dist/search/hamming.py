"""The Hamming distances between all the codes of two pictures.

Few processors count bits quickly, and all add bytes quickly. So for a block of one picture's codes, a table
holds their distances from each of the 16 values of each nibble. A code of the other picture then picks one
row of the table for each of its nibbles, and the rows are summed.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cbir_dist.features.binary_codes import HALF
from cbir_dist.features.jit import kernel

NO_CODE = 255
"""The distance in the columns that only fill a row up."""

_NIBBLES = HALF // 4  # The table of half a code fits the first cache.
_BLOCK = 64
_ROW = 128  # LLVM's loops take so many bytes at a time, and any rest one by one.
_BYTE = ir.IntType(8)
_VECTOR = ir.VectorType(_BYTE, _BLOCK)
_intrinsic: Any = intrinsic  # Callers leave out the first argument.


def hamming_distances(a: np.ndarray, b: np.ndarray, *, mirror: bool) -> np.ndarray:
    """uint8 (n, m or more), for codes (6, n) and (6, m). With `mirror`, the lesser of plain and mirrored."""
    count = b.shape[1]
    width = -(-count // _ROW) * _ROW
    found = np.zeros((a.shape[1], width), np.uint8)
    found[:, count:] = NO_CODE
    nibbles, rows = np.zeros((2 * _NIBBLES, width), np.uint8), np.empty((2, len(found), _NIBBLES), np.uint8)
    table = np.empty((16 * _NIBBLES + 1) * _BLOCK, np.uint8)
    _distances(np.array(a, order="C"), np.array(b, order="C"), mirror, nibbles, rows, table, found)
    return found


@kernel
def _distances(
    a: np.ndarray,
    b: np.ndarray,
    mirror: bool,
    nibbles: np.ndarray,
    rows: np.ndarray,
    table: np.ndarray,
    found: np.ndarray,
) -> None:
    """`nibbles` gets those of `b`, and `rows` the offsets that those of `a` pick, in units of 8 bytes."""
    for word in range(len(b)):
        for n in range(8):
            for j in range(b.shape[1]):
                nibbles[8 * word + n, j] = b[word, j] >> 4 * n & 15
        for i in range(a.shape[1]):
            for n in range(8):
                rows[word // 3, i, word % 3 * 8 + n] = (a[word, i] >> 4 * n & 15) * (_BLOCK // 8)
    width, aligned = found.shape[1], (np.int64(table.ctypes.data) + _BLOCK - 1) & -_BLOCK
    for start in range(0, b.shape[1], _BLOCK):
        for half in range(2):
            for n in range(_NIBBLES):
                _fill(nibbles.ctypes.data + (_NIBBLES * half + n) * width + start, aligned + 16 * _BLOCK * n)
            picks, inverted = rows.ctypes.data + half * rows.strides[0], HALF if mirror and half else NO_CODE
            for i in range(len(found)):
                _add(aligned, picks + i * rows.strides[1], inverted, found.ctypes.data + i * width + start)


def _at(builder: Any, address: Any, offset: Any, kind: Any = _VECTOR) -> Any:
    return builder.inttoptr(builder.add(address, offset), kind.as_pointer())


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{_BLOCK}i8"), vectors
    )


@_intrinsic
def _fill(_: Any, nibbles: Any, table: Any) -> Any:
    """Write the 16 rows of the table for a block of nibbles. Both are given by their addresses."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        nibbles, table = values
        block = builder.load(_at(builder, nibbles, nibbles.type(0)), align=1)
        for value in range(16):
            bits = _llvm(builder, "ctpop", builder.xor(block, _VECTOR([value] * _BLOCK)))
            builder.store(bits, _at(builder, table, table.type(value * _BLOCK)), align=_BLOCK)

    return types.void(types.intp, types.intp), lower


@_intrinsic
def _add(_: Any, table: Any, rows: Any, inverted: Any, out: Any) -> Any:
    """Add to `out` the sum of these rows of the table, or `inverted` less that sum if it is lower."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        table, rows, inverted, out = values
        total = _VECTOR(None)
        for n in range(_NIBBLES):
            row = builder.zext(builder.load(_at(builder, rows, rows.type(n), _BYTE)), table.type)
            row = builder.add(builder.mul(row, row.type(8)), row.type(16 * _BLOCK * n))
            total = builder.add(total, builder.load(_at(builder, table, row), align=_BLOCK))
        first = builder.insert_element(_VECTOR(None), builder.trunc(inverted, _BYTE), ir.IntType(32)(0))
        everywhere = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _BLOCK)(None))
        total, out = (
            _llvm(builder, "umin", total, builder.sub(everywhere, total)),
            _at(builder, out, out.type(0)),
        )
        builder.store(_llvm(builder, "uadd.sat", builder.load(out, align=1), total), out, align=1)

    return types.void(*[types.intp] * 4), lower
