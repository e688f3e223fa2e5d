"""The weight, mean and centred products of all pairs of columns: a covariance before division."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical
from dunsup.numerics.compiling import kernel
from dunsup.numerics.gram import dense_gram, row_start, sparse_gram, tile_bytes
from dunsup.numerics.moments import moments_of, refuse_overflow

# The mean of this many rows is near enough to the block's to serve as a shift.
_SHIFT_ROWS = 128
# An eigenvalue that is this share of the columns' sums of squares has four or five good digits
# when the products are float32.
_FLOAT32_RESOLUTION = 2**-8
# Checking `k` eigenvalues costs as much as products in float64 do for about `k² / d` times this
# many rows.
_ROWS_FOR_CHECK = 16
# Squares below this may have been lost to underflow in float32.
_FLOAT32_TINY = 1e-28


class Scatter(NamedTuple):
    """Weight, mean and centred products of some rows, in float64."""

    weight: float
    mean: Vector
    triangle: Vector
    """Each row of the matrix of products from the diagonal on."""

    def matrix(self) -> Matrix:
        """The whole symmetric matrix."""
        square = np.empty((len(self.mean),) * 2)
        _unpack(_plain(self.triangle), square)
        return square

    def merge(self, other: Scatter) -> Scatter:
        if other.weight == 0 or self.weight == 0:
            return self if other.weight == 0 else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        triangle = self.triangle + other.triangle
        _add_outer(triangle, gap, self.weight * (other.weight / weight))
        return Scatter(weight, self.mean + gap * (other.weight / weight), triangle)


class Wanted(NamedTuple):
    """The eigenvalues that must be accurate: the largest, up to either of two limits."""

    number: int
    share: float = 1.0
    """Of the trace."""


def scatter_of(values: Rows, weights: Vector | None, wanted: Wanted | None = None) -> Scatter:
    """The scatter of canonical float rows. A constant column has exactly its value and no spread.

    Products of float32 rows are float32 if that resolves the `wanted` eigenvalues of this block,
    and so of any sum of such blocks. Raises `BadValue` for NaN or infinity.
    """
    n_rows, n_columns = values.shape
    weight = float(n_rows if weights is None else weights.sum())
    if not isinstance(values, np.ndarray):
        return _centred(values, weight, *_sparse_products(values, weights))
    if weights is None:
        sample = canonical(values[:: max(1, n_rows // _SHIFT_ROWS)])
        shift = _mean_if_finite(sample)
    else:
        shift = moments_of(values, weights).mean
    if values.dtype == np.float32 and wanted and _worth_checking(wanted, n_rows, n_columns):
        rounded = shift.astype(np.float32).astype(np.float64)
        with np.errstate(all="ignore"):
            triangle, sums = dense_gram(values, weights, rounded, np.float32)
        squares = _diagonal(triangle, n_columns)
        tiny = squares < _FLOAT32_TINY * max(weight, n_rows)
        if np.isfinite(squares).all() and not _varies(sums[tiny], shift[tiny]):
            scatter = _centred(values, weight, rounded, triangle, sums)
            if _resolves(triangle, squares, *wanted):
                return scatter
    return _centred(values, weight, shift, *dense_gram(values, weights, shift, np.float64))


def scatter_bytes(n_columns: int) -> int:
    """The size of a `Scatter`."""
    return 4 * n_columns * (n_columns + 3)


def scatter_scratch(n_rows: int, n_columns: int) -> int:
    """The memory that `scatter_of` needs beside its result."""
    return 2 * scatter_bytes(n_columns + 64) + tile_bytes(n_rows, n_columns)


def _mean_if_finite(sample: Matrix) -> Vector:
    """The mean, or zeros. A fault is left to be found among all rows, to name the right one."""
    try:
        return moments_of(sample, None).mean
    except ValueError:
        return np.zeros(sample.shape[1])


def _worth_checking(wanted: Wanted, n_rows: int, n_columns: int) -> bool:
    return wanted.share < 1 or _ROWS_FOR_CHECK * wanted.number**2 <= n_rows * n_columns


def _varies(sums: Vector, shift: Vector) -> bool:
    """Whether any of these columns, whose squares are tiny, is other than constant."""
    return bool(sums.any() or shift[shift**2 < _FLOAT32_TINY / np.finfo(np.float32).eps ** 2].any())


def _sparse_products(values: Any, weights: Vector | None) -> tuple[Vector, Vector, Vector]:
    # A column whose mean exceeds its spread would cancel. It has few zeros, so it can be shifted.
    moments = moments_of(values, weights)
    far = moments.weight * moments.mean**2 > 16 * moments.squares
    shift, n_rows = np.where(far, moments.mean, 0.0), values.shape[0]
    each = np.ones(n_rows) if weights is None else np.array(weights)
    sums = moments.weight * moments.mean
    if far.any():
        shifts = scipy.sparse.csr_array(np.ones((n_rows, 1))) @ scipy.sparse.csr_array(shift[None])
        values = canonical(values - shifts)
        sums = each @ values
    return shift, sparse_gram(values, each), sums


def _centred(values: Rows, weight: float, shift: Vector, triangle: Vector, sums: Vector) -> Scatter:
    """The scatter, from products and sums about `shift`. It takes `triangle` over."""
    refuse_overflow(_diagonal(triangle, len(shift)), values)
    gap = sums / weight if weight > 0 else sums
    _add_outer(triangle, gap, -weight)
    return Scatter(weight, shift + gap, triangle)


def _diagonal(triangle: Vector, size: int) -> Vector:
    rows = np.arange(size)
    return triangle[rows * (2 * size - rows + 1) // 2]


def _plain(triangle: Vector) -> Vector:
    return np.require(triangle, requirements="W")


@kernel
def _add_outer(triangle: Vector, vector: Vector, factor: float) -> None:
    for i in range(len(vector)):
        row, rest = triangle[row_start(i, len(vector)) + i :], vector[i:]
        scaled = factor * vector[i]
        for j in range(len(rest)):
            row[j] += scaled * rest[j]


@kernel
def _unpack(triangle: Vector, square: Matrix) -> None:
    for i in range(len(square)):
        start = row_start(i, len(square))
        for j in range(i, len(square)):
            square[i, j] = square[j, i] = triangle[start + j]


@kernel
def _resolves(triangle: Vector, squares: Vector, count: int, share: float) -> bool:
    """Whether the wanted eigenvalues stand clear of float32's rounding of the `squares`.

    The pivots of a Cholesky factorisation stand in for the eigenvalues. Each is compared with the
    columns not yet factored, so the columns' units do not matter.
    """
    size, trace = len(squares), 0.0
    left, row, waiting = np.empty(size), np.empty(size), np.empty(size)
    for j in range(size):
        left[j], waiting[j] = triangle[row_start(j, size) + j], squares[j]
        trace += left[j]
    least_wanted = (1 - share) * trace / size
    factor = np.empty((min(count, size), size))
    for step in range(len(factor)):
        pivot, noise = 0, 0.0
        for j in range(size):
            pivot = j if left[j] > left[pivot] else pivot
            noise = max(noise, _FLOAT32_RESOLUTION * waiting[j])
        if noise <= least_wanted or left[pivot] < noise:
            return noise <= least_wanted
        for j in range(size):
            row[j] = triangle[row_start(min(j, pivot), size) + max(j, pivot)]
        for earlier in range(step):
            overlap = factor[earlier, pivot]
            for j in range(size):
                row[j] -= overlap * factor[earlier, j]
        scale = 1 / np.sqrt(left[pivot])
        for j in range(size):
            factor[step, j] = row[j] * scale
            left[j] -= factor[step, j] ** 2
        left[pivot], waiting[pivot] = -np.inf, 0.0
    return True
