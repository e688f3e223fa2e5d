"""A square root of the scatter matrix, by QR. It keeps the digits that squaring would lose."""

from __future__ import annotations

from typing import NamedTuple

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, dense
from dunsup.numerics.compiling import kernel
from dunsup.numerics.moments import moments_of
from dunsup.numerics.scatter import scatter_of, scatter_scratch

# SciPy's wrapper holds the GIL, and a kernel that holds an address cannot be cached. A name can.
llvmlite.binding.add_symbol(
    "dunsup_dtpqrt", get_cython_function_address("scipy.linalg.cython_lapack", "dtpqrt")
)
_dtpqrt = types.ExternalFunction("dunsup_dtpqrt", types.void(*[types.voidptr] * 12))

# Rows are folded into the triangle in tiles that stay in the second-level cache.
_TILE_ROWS = 512
_REFLECTORS = 8
# Cholesky's factor is as good as Householder's while no eigenvalue of the columns' correlations
# is below this: each singular value is then within about 1e-14 of itself.
_WELL_CONDITIONED = 2**-6


class Factor(NamedTuple):
    """Weight and mean of some rows, and `rows`, such that `rows.T @ rows` is their scatter."""

    weight: float
    mean: Vector
    rows: Matrix
    """float64. An upper triangle, or fewer rows than columns."""

    def merge(self, other: Factor) -> Factor:
        if other.weight == 0 or self.weight == 0:
            return self if other.weight == 0 else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        between = gap[None] * np.sqrt(self.weight * (other.weight / weight))
        rows = stacked(self.rows, other.rows, between)
        return Factor(weight, self.mean + gap * (other.weight / weight), rows)


def factor_of(values: Rows, weights: Vector | None) -> Factor:
    """The factor of canonical float rows. Raises `BadValue` for NaN or infinity."""
    n_rows, n_columns = values.shape
    if n_rows >= 2 * n_columns and (factor := _by_cholesky(values, weights)):
        return factor
    weight, mean, _ = moments_of(values, weights)
    roots = np.ones(n_rows) if weights is None else np.sqrt(weights)
    if n_rows < n_columns:
        rows = dense(values) - mean
        rows *= roots[:, None]
        return Factor(weight, mean, rows)
    triangle = np.zeros((n_columns, n_columns), order="F")
    step = n_rows if isinstance(values, np.ndarray) else _TILE_ROWS
    for first in range(0, n_rows, step):
        tile = slice(first, first + step)
        _fold(triangle.T, canonical(dense(values[tile])), mean, roots[tile], False)
    return Factor(weight, mean, triangle)


def stacked(*pieces: Matrix) -> Matrix:
    """The `rows` of a factor for several such `rows` together."""
    n_columns = pieces[0].shape[1]
    if sum(map(len, pieces)) < n_columns:
        return np.concatenate(pieces)
    rest = sorted(pieces, key=len)
    triangle = np.zeros((n_columns, n_columns), order="F")
    if len(rest[-1]) == n_columns:
        triangle[:] = rest.pop()
    for rows in rest:
        zeros, ones = np.zeros(n_columns), np.ones(len(rows))
        _fold(triangle.T, canonical(rows), zeros, ones, len(rows) == n_columns)
    return triangle


def factor_scratch(n_rows: int, n_columns: int) -> int:
    """The memory that `factor_of` needs beside its result."""
    if n_rows < n_columns:
        return 8 * n_rows * n_columns
    return scatter_scratch(n_rows, n_columns) + 32 * n_columns**2 + 8 * _TILE_ROWS * n_columns


def _by_cholesky(values: Rows, weights: Vector | None) -> Factor | None:
    """The factor from the scatter matrix, which is several times quicker, if that is as good."""
    n_rows, n_columns = values.shape
    # A look at a few rows saves the rest of the work where it would be in vain.
    if weights is None and n_rows >= 4 * (n_first := 4 * n_columns + 64):
        first = scatter_of(canonical(values[:n_first]), None)
        if not _is_well_conditioned(first.matrix()):
            return None
    scatter = scatter_of(values, weights)
    if not _is_well_conditioned(matrix := scatter.matrix()):
        return None
    return Factor(scatter.weight, scatter.mean, np.linalg.cholesky(matrix).T)


def _is_well_conditioned(matrix: Matrix) -> bool:
    if matrix.diagonal().min() < np.sqrt(
        np.finfo(np.float64).tiny
    ):  # Squares may have underflowed.
        return False
    try:
        np.linalg.cholesky(matrix - np.diag(_WELL_CONDITIONED * matrix.diagonal()))
    except np.linalg.LinAlgError:
        return False
    return True


@kernel
def _fold(columns: Matrix, values: Matrix, mean: Vector, roots: Vector, is_triangle: bool) -> None:
    """Update the triangle whose transpose is `columns` with the rows `roots * (values - mean)`."""
    n_rows, n_columns = values.shape
    tile_rows = n_rows if is_triangle else min(n_rows, max(_TILE_ROWS, 2**12 // n_columns))
    # An odd number of cache lines spreads the columns over the cache's sets.
    stride = tile_rows // 16 * 16 + 24
    n_reflectors = min(n_columns, max(_REFLECTORS, n_columns // 24))
    tile, work = np.empty((n_columns, stride)), np.empty((2, n_reflectors * n_columns))
    # LAPACK takes each integer by its address.
    sizes = np.empty((6, 1), np.int32)
    m, n, trapezoid, nb, ldb, info = sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5]
    n[0], trapezoid[0], nb[0], ldb[0] = n_columns, is_triangle * n_columns, n_reflectors, stride
    for first in range(0, n_rows, tile_rows):
        m[0] = count = min(tile_rows, n_rows - first)
        for start in range(0, count, 8):  # Eight rows fill a cache line of each column.
            rows, scales = values[first + start : first + count][:8], roots[first + start :]
            for j in range(n_columns):
                line = tile[j, start:]
                for i in range(len(rows)):
                    line[i] = (rows[i, j] - mean[j]) * scales[i]
        _dtpqrt(
            m.ctypes, n.ctypes, trapezoid.ctypes, nb.ctypes, columns.ctypes, n.ctypes,
            tile.ctypes, ldb.ctypes, work[0].ctypes, nb.ctypes, work[1].ctypes, info.ctypes,
        )  # fmt: skip
