"""X.T @ W for sparse rows, with products in float32 and totals in float64."""

from typing import Any

import numpy as np

from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.simd import aligned_empty, fma, lane_count, lanes_of, load, splat, store

# After one row in this many, the float32 sums of that row's columns move to the totals. So a sum
# has about this many terms, however common its column. A prime is out of step with periodic rows.
_TERMS = 127


def sparse_cross(values: Any, weights: Vector | None, codes: Matrix) -> Matrix:
    """`values.T @ (weights * codes)`, for canonical CSR rows and codes of float32."""
    if weights is not None:
        unit = weights.max() or 1.0  # Weights may lie outside the range of float32.
        return unit * sparse_cross(values, None, codes * (weights / unit).astype("f4")[:, None])
    sums = aligned_empty((values.shape[1], lanes_of(np.float32)), np.float32)
    totals = np.zeros((len(sums), codes.shape[1]))
    _add_cross((values.indptr, values.indices, values.data), read_only(codes), sums, totals)
    return totals


def cross_bytes(n_columns: int) -> int:
    """The memory that `sparse_cross` needs beside its result."""
    return 4 * n_columns * lanes_of(np.float32)


@kernel
def _add_cross(rows: tuple[Any, ...], codes: Matrix, sums: Matrix, totals: Matrix) -> None:
    (indptr, indices, data), width = rows, lane_count(sums)
    code = np.zeros(width, np.float32)
    for first in range(0, codes.shape[1], width):
        size = min(width, codes.shape[1] - first)
        for column in range(len(sums)):
            store(sums, column * width, splat(sums, 0))
        for row in range(len(codes)):
            for k in range(size):
                code[k] = codes[row, np.uintp(first + k)]
            span = slice(indptr[row], indptr[row + 1])
            _add_row(indices[span], data[span], load(code, 0), sums)
            if row % _TERMS == 0:
                for column in indices[span]:
                    _move(sums, column, totals, first, size)
        for column in range(len(sums)):
            _move(sums, column, totals, first, size)


@inlined
def _add_row(columns: Vector, entries: Vector, code: Any, sums: Matrix) -> None:
    # No column comes twice, so four can be read before any is written. That doubles the speed.
    whole = len(columns) // 4 * 4
    for i in range(0, whole, 4):
        a, b = _added(columns, entries, i, code, sums), _added(columns, entries, i + 1, code, sums)
        c = _added(columns, entries, i + 2, code, sums)
        d = _added(columns, entries, i + 3, code, sums)
        store(sums, a[0], a[1])
        store(sums, b[0], b[1])
        store(sums, c[0], c[1])
        store(sums, d[0], d[1])
    for i in range(whole, len(columns)):
        place, lanes = _added(columns, entries, i, code, sums)
        store(sums, place, lanes)


@inlined
def _added(columns: Vector, entries: Vector, i: int, code: Any, sums: Matrix) -> tuple[int, Any]:
    """The place of an entry's sums, and what they become."""
    place = columns[np.uintp(i)] * lane_count(sums)
    return place, fma(splat(code, entries[np.uintp(i)]), code, load(sums, place))


@inlined
def _move(sums: Matrix, column: int, totals: Matrix, first: int, size: int) -> None:
    for k in range(size):
        totals[np.uintp(column), np.uintp(first + k)] += sums[np.uintp(column), k]
    store(sums, column * lane_count(sums), splat(sums, 0))
