"""Running means of sparse rows, kept so that a batch costs its entries and no more."""

from __future__ import annotations

from typing import Any

import numpy as np

from dunsup.engine import Block
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import kernel
from dunsup.numerics.distances import paired_squares
from dunsup.numerics.nearest import Centres, nearest_labels
from dunsup.numerics.simd import prefetch

# |x|² + |c|² - 2 x·c, in float64, is used if a batch's mean is at least this share of |x|².
_MOST_CANCELLED = 1e-8
# The sums of a column are asked for this many entries before they are needed.
_AHEAD = 8


class Totals:
    """Each centre as a sum of rows and a factor, so that a row changes only its own columns."""

    def __init__(self, means: Matrix, weights: Vector, *, spherical: bool) -> None:
        self.weights, self._spherical = weights, spherical
        self._sums = np.multiply(means.T, self._divisors, order="C")
        self._norms = np.einsum("jc,jc->c", self._sums, self._sums)

    def finish(self) -> Matrix:
        """The means, in the memory of the sums, column after column."""
        return np.divide(self._sums, self._divisors, out=self._sums).T

    def add(self, batch: Block) -> float:
        """Give each row to its nearest centre, and return their mean squared distance."""
        values: Any = batch.values
        weights, factors = batch.weights_or_ones(), self._factors
        rows = values.data, values.indices, values.indptr, weights
        labels, cost, norm = _nearest(*rows, self._sums, self._norms, factors)
        if not cost > _MOST_CANCELLED * norm:
            centres = (self._sums * factors).T
            found = nearest_labels(values, Centres.of(centres, values.dtype, sparse=True))
            labels = found.astype(np.intp)
            cost = float(weights @ paired_squares(values, centres, found))
        joined = np.bincount(labels, weights, len(factors))
        if (are_first := (self.weights == 0) & (joined > 0)).any():  # A start is forgotten.
            self._sums *= ~are_first
            self._norms[are_first] = 0
        _add(*rows, labels, self._sums, self._norms)
        self.weights = self.weights + joined
        return float(cost / weights.sum())

    @property
    def _divisors(self) -> Vector:
        return np.where(self.weights > 0, self.weights, 1)

    @property
    def _factors(self) -> Vector:
        if self._spherical:
            return np.where(self._norms > 0, self._norms, 1) ** -0.5
        return 1 / self._divisors


@kernel
def _nearest(
    data: Vector,
    indices: Vector,
    indptr: Vector,
    weights: Vector,
    sums: Matrix,
    norms: Vector,
    factors: Vector,
) -> tuple[Vector, float, float]:
    """The labels, and the weighted sums of the rows' squared distances and squared norms."""
    labels, products = np.zeros(len(weights), np.intp), np.empty(len(factors))
    cost = norm = 0.0
    for row, weight in enumerate(weights):
        products[:] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            upcoming = indices[min(entry + _AHEAD, len(indices) - 1)] * len(products)
            for line in range(0, len(products) + 7, 8):
                prefetch(sums, upcoming + line)
            value, column = np.float64(data[entry]), np.uint64(indices[entry])
            norm += weight * value * value
            for centre in range(len(products)):
                products[centre] += value * sums[column, centre]
        least = np.inf
        for centre, factor in enumerate(factors):
            score = (norms[centre] * factor - 2 * products[centre]) * factor
            if score < least:
                least, labels[row] = score, centre
        cost += weight * least
    return labels, cost + norm, norm


@kernel
def _add(
    data: Vector,
    indices: Vector,
    indptr: Vector,
    weights: Vector,
    labels: Vector,
    sums: Matrix,
    norms: Vector,
) -> None:
    for row, label in enumerate(labels):
        growth = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            old, step = sums[indices[entry], label], weights[row] * data[entry]
            sums[indices[entry], label] = old + step
            growth += step * (2 * old + step)
        norms[label] += growth
