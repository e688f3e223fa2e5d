"""How far rows lie along the components, and how far from them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical
from dunsup.numerics.compiling import kernel
from dunsup.numerics.projection import Projection

# Rows are restored a tile at a time, which stays in the second-level cache.
_TILE_VALUES = 2**15
# A difference of squared lengths that is this share of them still has ten good digits.
_CLEAR = 1e-5


class Residuals(NamedTuple):
    """Splits rows into their parts within the span of the components and outside it."""

    project: Projection
    restore: Projection
    centre: Vector

    @classmethod
    def of(cls, components: Matrix, centre: Vector, sparse: bool) -> Residuals:
        project = Projection.of(components.T, np.float64, sparse=sparse, centre=centre)
        return cls(project, Projection.of(components, np.float64), centre)

    def weighted_squares(self, along: Vector, away: float, constant: float, values: Rows) -> Vector:
        """`constant + components**2 @ along + away * distance**2` for each row, in its type."""
        result = np.empty(values.shape[0], values.dtype)
        step = max(48, 16 * _TILE_VALUES // self.project.n_outputs)
        for first in range(0, len(result), step):
            rows = values if step >= len(result) else canonical(values[first : first + step])
            parts = canonical(self.project.apply(rows, np.float64))
            result[first : first + step] = constant + _squares(parts, np.array(along))
            result[first : first + step] += away * self._distances(rows, parts) if away else 0
        return result

    def _distances(self, values: Rows, parts: Matrix) -> Vector:
        """Squared distances from the span: by Pythagoras, but directly where that would cancel."""
        centre, lengths = self.centre, squared_distances(values, self.centre)
        sizes = lengths if isinstance(values, np.ndarray) else lengths + centre @ centre
        distances = lengths - _squares(parts, np.ones(parts.shape[1]))
        close, step = (
            np.flatnonzero(distances <= _CLEAR * sizes),
            max(1, _TILE_VALUES // len(centre)),
        )
        for first in range(0, len(close), step):
            rows = close[first : first + step]
            gaps = np.asarray(values[rows] - centre) - self.restore.apply(canonical(parts[rows]))
            distances[rows] = _squares(canonical(gaps), np.ones(len(centre)))
        return distances


def squared_distances(values: Rows, centre: Vector) -> Vector:
    """Each canonical float row's squared distance from a point, in float64."""
    if isinstance(values, np.ndarray):
        return _dense_lengths(values, np.array(centre))
    return _sparse_lengths(values.data, values.indices, values.indptr, np.array(centre))


@kernel
def _squares(rows: Matrix, factors: Vector) -> Vector:
    sums = np.zeros(len(rows))
    for i in range(len(rows)):
        total = 0.0
        for j in range(len(factors)):
            total += factors[j] * rows[i, j] ** 2
        sums[i] = total
    return sums


@kernel
def _dense_lengths(values: Matrix, centre: Vector) -> Vector:
    lengths = np.zeros(len(values))
    for i in range(len(values)):
        total = 0.0
        for j in range(len(centre)):
            total += (values[i, j] - centre[j]) ** 2
        lengths[i] = total
    return lengths


@kernel
def _sparse_lengths(data: Vector, indices: Vector, indptr: Vector, centre: Vector) -> Vector:
    lengths = np.full(len(indptr) - 1, np.sum(centre * centre))
    for row in range(len(lengths)):
        for entry in range(indptr[row], indptr[row + 1]):
            lengths[row] += data[entry] * (data[entry] - 2 * centre[indices[entry]])
    return lengths
