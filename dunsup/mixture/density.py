"""A mixture's density, and what it says of each row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dunsup.mixture.covariances import inverse_diagonals, log_determinants, variances, whitened
from dunsup.mixture.e_step import AT_ONCE, Scoring, describe_rows
from dunsup.numerics.arrays import Array, Matrix, Vector, read_only

PIECE_BYTES = 2**21
"""Rows of float32 are widened, if they must be, in pieces of this size."""

# float32 leaves about four digits of a variance that is this much less than what it is made from.
_MOST_CANCELLATION = 2**12
# Variances beyond this, or below its inverse, come too near the ends of float32's range.
_MOST_VARIANCE = 1e20
# Far below any score that counts, and still a number in float32.
_LOWEST_OFFSET = -1e30


class Density(NamedTuple):
    """Weighted Gaussians in float64. The weights need not add up to 1."""

    log_weights: Vector
    means: Matrix
    covariances: Array
    factors: Array

    def for_rows(self, dtype: Any) -> Scorer:
        """Laid out for rows of this type, in float64 if float32 would not be accurate."""
        if dtype == np.float32 and not fits_float32(variances(self.covariances), self.factors):
            dtype = np.float64
        n_columns = self.means.shape[1]
        offsets = self.log_weights + log_determinants(self.factors)
        top = offsets.max()
        means, factors = self.means.astype(dtype), self.factors * np.sqrt(0.5)
        nudges = whitened(means - self.means, factors)
        if triangular := factors.ndim == 3:
            groups = _padded(factors, 2).reshape(len(factors), n_columns, -1, AT_ONCE)
            factors, nudges = groups.swapaxes(1, 2).reshape(len(factors), -1), _padded(nudges, 1)
        else:
            means, factors, nudges = (_padded(part, 0) for part in (means, factors, nudges))
        parts = means, factors, nudges, np.maximum(offsets - top, _LOWEST_OFFSET)
        scoring = Scoring(triangular, *(read_only(np.asarray(part, dtype)) for part in parts))
        return Scorer(scoring, top - n_columns / 2 * np.log(2 * np.pi))


class Scorer(NamedTuple):
    """A density that is ready for rows."""

    scoring: Scoring
    level: float
    """What the kernel's log densities lack. Leaving it out keeps their digits in any unit."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.scoring.means.dtype

    def labels(self, values: Matrix) -> Vector:
        """The most probable component of each row."""
        labels = np.empty(len(values), np.int32)
        for rows, piece in pieces(values, self.dtype):
            describe_rows(piece, self.scoring, labels[rows], *self._blank(0, 0))
        return labels

    def probabilities(self, values: Matrix) -> Matrix:
        """Each component's probability for each row."""
        result = np.empty((len(values), len(self.scoring.offsets)), values.dtype)
        for rows, piece in pieces(values, self.dtype):
            direct = values.dtype == self.dtype
            found, nothing = self._blank(0 if direct else len(piece), 0)
            describe_rows(
                piece, self.scoring, _NO_LABELS, result[rows] if direct else found, nothing
            )
            if not direct:
                result[rows] = found
        return result

    def log_densities(self, values: Matrix) -> Vector:
        """The log density at each row."""
        result = np.empty(len(values), values.dtype)
        for rows, piece in pieces(values, self.dtype):
            nothing, found = self._blank(0, len(piece))
            describe_rows(piece, self.scoring, _NO_LABELS, nothing, found)
            with np.errstate(over="ignore"):
                np.add(found, np.float64(self.level), out=result[rows])
        return result

    def _blank(self, n_probabilities: int, n_densities: int) -> tuple[Matrix, Vector]:
        shape = n_probabilities, len(self.scoring.offsets)
        return np.empty(shape, self.dtype), np.empty(n_densities, self.dtype)


_NO_LABELS = np.empty(0, np.int32)


def fits_float32(squares: Matrix, factors: Array) -> bool:
    """Whether float32 can find these factors among columns with these mean squares."""
    in_range = squares.min() > 1 / _MOST_VARIANCE and squares.max() < _MOST_VARIANCE
    return bool(in_range and (squares * inverse_diagonals(factors)).max() < _MOST_CANCELLATION)


def pieces(values: Matrix, dtype: Any) -> Iterator[tuple[slice, Matrix]]:
    """The rows in this type with their places: all at once, unless that is a copy."""
    n_rows, n_columns = values.shape
    if values.dtype == dtype:
        yield slice(None), values
        return
    step = max(64, PIECE_BYTES // (8 * n_columns))
    for rows in (slice(first, first + step) for first in range(0, n_rows, step)):
        yield rows, read_only(values[rows].astype(dtype))


def _padded(array: Array, axis: int) -> Array:
    """With zeros up to a whole number of groups along an axis."""
    shape = list(array.shape)
    shape[axis] = -shape[axis] % AT_ONCE
    return np.concatenate([array, np.zeros(shape)], axis) if shape[axis] else array
