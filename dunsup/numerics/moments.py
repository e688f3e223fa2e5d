"""The weight, mean and spread of each column."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.numerics.arrays import Matrix, Rows, Vector, require_finite, weights_or_empty
from dunsup.numerics.compiling import kernel

# Narrow rows are laid side by side up to this many values, so that the loop fills vector registers.
_RUN = 64
# Each tile is centred on its own mean while it is in the first-level cache.
_TILE_VALUES = 4096


class Moments(NamedTuple):
    """Weight, mean and centred sum of squares of some rows, in float64."""

    weight: float
    mean: Vector
    squares: Vector

    @property
    def variance(self) -> Vector:
        return self.squares / self.weight

    def merge(self, other: Moments) -> Moments:
        # Merging centred sums keeps the digits that E[x²] - E[x]² loses far from zero.
        if other.weight == 0 or self.weight == 0:
            return self if other.weight == 0 else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        squares = self.squares + other.squares + gap**2 * (self.weight * share)
        return Moments(weight, self.mean + gap * share, squares)


def moments_of(values: Rows, weights: Vector | None) -> Moments:
    """The moments of canonical float rows. A constant column has exactly its value and no spread.

    Raises `BadValue` for NaN or infinity.
    """
    n_rows, n_columns = values.shape
    weight = float(n_rows if weights is None else weights.sum())
    weights = weights_or_empty(weights)
    if isinstance(values, np.ndarray):
        mean, squares = _dense_moments(values, weights)
    else:
        mean, squares = _sparse_moments(
            values.data, values.indices, values.indptr, n_columns, weights, weight
        )
    refuse_overflow(squares, values)
    return Moments(weight, mean, squares)


def refuse_overflow(squares: Vector, values: Rows) -> None:
    """Raise, with the cause, unless these sums of squares of the rows are finite."""
    if not np.isfinite(squares).all():
        require_finite(values)
        raise ValueError("The values are too large: their squares overflow. Rescale them.")


def refuse_underflow(squares: Vector, mean: Vector) -> None:
    """Raise if all rows, with these sums of squares and this mean, are too small to be squared."""
    if squares.max() < 1e-290 and 0 < abs(mean).max() < 1e-145:
        raise ValueError("The values are too small: their squares underflow. Rescale them.")


def require_weight(weight: float) -> None:
    """Raise if the rows have no weight at all."""
    if not weight > 0:
        raise ValueError("The sample weights are all zero, so there is nothing to fit.")


def degrees_of_freedom(weight: float, typical_weight: float) -> float:
    """What centred squares are divided by for an unbiased variance.

    A weight counts as that many rows, so one is taken off. Weights too small to be counts, such
    as those that sum to 1, lose only the weight of a typical row.
    """
    require_weight(weight)
    freedom = weight - min(1.0, typical_weight)
    if not freedom > 4 * np.finfo(np.float64).eps * weight:
        raise ValueError("A covariance needs at least 2 rows with weight, and got 1 sample.")
    return freedom


@kernel
def _dense_moments(values: Matrix, weights: Vector) -> tuple[Vector, Vector]:
    n_rows, n_columns = values.shape
    mean, squares, seen = np.zeros(n_columns), np.zeros(n_columns), 0.0
    abreast = max(1, _RUN // n_columns) if len(weights) == 0 else 1
    width = abreast * n_columns
    shift, sums, powers = np.empty(width), np.empty(width), np.empty(width)
    flat, tile_rows = values.reshape(-1), abreast * max(64, _TILE_VALUES // width)
    for first in range(0, n_rows, tile_rows):
        last = min(first + tile_rows, n_rows)
        # About one of the tile's own rows, the sums lose no more digits than the tile has rows.
        pivot = first if len(weights) == 0 else first + np.argmax(weights[first:last])
        for j in range(width):
            shift[j], sums[j], powers[j] = values[pivot, j % n_columns], 0.0, 0.0
        weight = 0.0
        for row in range(first, last, abreast):
            run = flat[row * n_columns : min(row + abreast, last) * n_columns]
            w = 1.0 if len(weights) == 0 else weights[row]
            weight += w * min(abreast, last - row)
            for j in range(len(run)):
                gap = run[j] - shift[j]
                sums[j] += w * gap
                powers[j] += w * gap * gap
        for j in range(width - 1, n_columns - 1, -1):
            sums[j - n_columns] += sums[j]
            powers[j - n_columns] += powers[j]
        seen += weight
        for j in range(n_columns):
            squares[j] += powers[j]
            if weight > 0:
                gap = shift[j] - mean[j] + sums[j] / weight
                mean[j] += gap * (weight / seen)
                squares[j] += gap * gap * (weight * (1 - weight / seen))
                squares[j] -= sums[j] * (sums[j] / weight)  # The square of a sum may underflow.
    return mean, squares


@kernel
def _sparse_moments(
    data: Vector, indices: Vector, indptr: Vector, n_columns: int, weights: Vector, weight: float
) -> tuple[Vector, Vector]:
    # Welford's update over the stored entries, then one merge with each column's zeros.
    mean, squares, stored = np.zeros(n_columns), np.zeros(n_columns), np.zeros(n_columns)
    seen = 0.0
    for row in range(len(indptr) - 1):
        w = 1.0 if len(weights) == 0 else weights[row]
        seen += w
        for entry in range(indptr[row], indptr[row + 1]):
            j = indices[entry]
            gap = data[entry] - mean[j]
            stored[j] += w
            mean[j] += gap * (w / stored[j]) if w > 0 else 0.0
            squares[j] += w * gap * (data[entry] - mean[j])
    for j in range(n_columns if weight > 0 else 0):
        share = stored[j] / seen
        squares[j] += mean[j] ** 2 * share * (seen - stored[j])
        mean[j] *= share
    return mean, squares
