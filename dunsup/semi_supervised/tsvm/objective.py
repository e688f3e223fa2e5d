"""The objective of the transductive SVM, with the best labels for the unlabelled rows.

For each boundary it is `|w|² / 2 + C * (labelled rows' loss + cost * unlabelled rows' loss)`, with
the squared hinge as the loss (Sindhwani and Keerthi, SIGIR 2006). Switching a positive row with a
negative one of a higher score lowers it and keeps the balance. When no such pair is left, the
positive rows are those above a cut. So one pass finds the cuts, which switches all pairs at once,
a second sums the losses, and no row's label is ever stored.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dunsup.engine import Block, Dataset, Schema
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, read_only
from dunsup.numerics.gram import dense_cross
from dunsup.numerics.moments import Moments
from dunsup.numerics.projection import Projection
from dunsup.semi_supervised.labels import UNLABELLED, Labels
from dunsup.semi_supervised.tsvm.hinges import N_BINS, count_scores, to_slopes

# A block's scores are made this many at a time.
_SLAB_SCORES = 2**16
_BYTES_A_SCORE, _BYTES_A_ROW = 24, 12


class Scorer(NamedTuple):
    """The map from `x` to `(x - centre) @ coefficients.T`, for dense rows or for sparse ones."""

    centre: Vector
    matrix: Projection | Matrix

    @classmethod
    def of(cls, coefficients: Matrix, centre: Vector, schema: Schema) -> Scorer:
        if schema.sparse:  # A projection would pad the few columns of a long matrix to a vector.
            return cls(centre, np.ascontiguousarray(coefficients.T))
        return cls(centre, Projection.of(coefficients.T, schema.dtype, centre=centre))

    def scores(self, values: Rows) -> Matrix:
        """In float64. Each row's depend on that row alone."""
        if isinstance(self.matrix, Projection):
            return self.matrix.apply(values).astype(np.float64, copy=False)
        return values @ self.matrix - self.centre @ self.matrix

    def gradient(self, values: Rows, slopes: Matrix, totals: Vector) -> Matrix:
        """`slopes.T @ (values - centre)`, given the sums of the slopes."""
        if isinstance(self.matrix, Projection):
            shift = self.matrix.shift
            products = dense_cross(values, None, shift, slopes.astype(values.dtype, copy=False))
            return products.T - np.outer(totals, self.centre - shift)
        return (values.T @ slopes).T - np.outer(totals, self.centre)


class Objective(NamedTuple):
    """A function of a matrix with a row for each boundary: its coefficients, then its intercept.

    The intercept is the decision at the mean of the rows, and is not penalized.
    """

    data: Dataset
    labels: Labels
    moments: Moments
    C: float
    cost: float
    priors: Vector
    """Each class's share of the unlabelled rows' weight."""

    @property
    def shape(self) -> tuple[int, int]:
        """Of the boundaries. With two classes, only the second has one."""
        return len(self.priors) - (len(self.priors) == 2), self.data.n_features + 1

    def at(self, boundaries: Matrix) -> tuple[Vector, Matrix]:
        """The value for each boundary, and the gradient."""
        coefficients, intercepts = boundaries[:, :-1], boundaries[:, -1]
        scorer = Scorer.of(coefficients, self.moments.mean, self.data.schema)
        spreads = np.sqrt(coefficients**2 @ self.moments.variance) + np.finfo(np.float64).tiny
        n_rows = self.data.layout.block_rows
        n_scores = min(n_rows, _slab_rows(*coefficients.shape)) * len(boundaries)
        scratch = _BYTES_A_ROW * n_rows + _BYTES_A_SCORE * n_scores + 3 * boundaries.nbytes
        given, cuts = (self.labels, scorer, spreads), np.zeros(len(boundaries))
        if self.cost:
            nbytes = 8 * N_BINS * len(boundaries)
            bins = self.data.sum(_bins, *given, scratch=scratch, statistic_bytes=nbytes)
            cuts = np.array(list(map(_cut, bins, self.priors[-len(boundaries) :])))
        losses, gradient = self.data.sum(
            _losses,
            *given,
            self.cost,
            intercepts,
            cuts,
            scratch=scratch,
            statistic_bytes=boundaries.nbytes,
        )
        gradient = self.C * gradient
        gradient[:, :-1] += coefficients
        return np.square(coefficients).sum(axis=1) / 2 + self.C * losses, gradient


def winners(decisions: Matrix) -> Vector:
    """The class of each row, from its decision for each boundary."""
    best = decisions[:, 0] > 0 if decisions.shape[1] == 1 else decisions.argmax(axis=1)
    return best.astype(np.int32)


def codes_of(block: Block, labels: Labels) -> Vector:
    """Each row's class, or `UNLABELLED`."""
    codes = np.full(block.n_rows, UNLABELLED, np.int32)
    places, known = labels.within(block)
    codes[places] = known
    return codes


def _cut(bins: Vector, share: float) -> float:
    """The place, counted in bins, above which this share of the weight lies."""
    totals = np.cumsum(bins)
    below = (1 - share) * totals[-1]
    last = int(np.searchsorted(totals, below))
    return last + 1 - (totals[last] - below) / (bins[last] or 1)


def _slab_rows(n_boundaries: int, n_columns: int) -> int:
    # Each slab makes a gradient, so one of wide rows has no fewer scores than that has entries.
    return max(_SLAB_SCORES // n_boundaries, n_columns)


def _slabs(
    block: Block, labels: Labels, n_boundaries: int
) -> Iterator[tuple[Rows, Vector, Vector]]:
    """Runs of rows, each with their codes and weights."""
    codes, weights = codes_of(block, labels), block.weights_or_ones()
    step = _slab_rows(n_boundaries, block.values.shape[1])
    for first in range(0, block.n_rows, step):
        run = slice(first, first + step)
        values = block.values if step >= block.n_rows else canonical(block.values[run])
        yield values, codes[run], weights[run]


def _bins(block: Block, labels: Labels, scorer: Scorer, spreads: Vector) -> Matrix:
    bins = np.zeros((len(spreads), N_BINS))
    for values, codes, weights in _slabs(block, labels, len(spreads)):
        count_scores(scorer.scores(values), codes, weights, read_only(spreads), bins)
    return bins


def _losses(
    block: Block,
    labels: Labels,
    scorer: Scorer,
    spreads: Vector,
    cost: float,
    intercepts: Vector,
    cuts: Vector,
) -> tuple[Vector, Matrix]:
    losses, gradient = np.zeros(len(cuts)), np.zeros((len(cuts), len(scorer.centre) + 1))
    columns = [read_only(each) for each in (intercepts, spreads, cuts)]
    for values, codes, weights in _slabs(block, labels, len(cuts)):
        slopes = scorer.scores(values)
        loss, totals = to_slopes(slopes, codes, weights, cost, *columns)
        losses += loss
        gradient[:, :-1] += scorer.gradient(values, slopes, totals)
        gradient[:, -1] += totals
    return losses, gradient
