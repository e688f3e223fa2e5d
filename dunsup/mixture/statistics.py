"""The sufficient statistics of a mixture, and the passes that find them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dunsup.engine import Block, Dataset
from dunsup.mixture.covariances import (
    Form,
    behind,
    factors_of,
    plus_variances,
    scatter,
    variances,
)
from dunsup.mixture.density import PIECE_BYTES, Density, Scorer, fits_float32, pieces
from dunsup.mixture.e_step import stretch_bytes
from dunsup.mixture.sums import Known, Sums, add_rows
from dunsup.numerics.arrays import (
    Array,
    Matrix,
    Vector,
    read_only,
    require_finite,
    weights_or_empty,
)
from dunsup.numerics.nearest import Centres, nearest_labels

# A responsibility is negligible below this share of rounding, times the component's weight. All
# that a component leaves out is then below its own rounding, even with squared gaps of 1,000 σ².
_NEGLIGIBLE = 2**-10
_LEAST_WEIGHT = 1e-9
# Sums about a point whose squared distance from the mean is this many variances are made again.
_FAR_ANCHOR = 2**8
_MOST_PASSES = 3

_NO_LABELS = read_only(np.empty(0, np.int32))
_NONE_KNOWN = Known(read_only(np.empty(0, np.int64)), _NO_LABELS, 1, 1.0)


class Statistics(NamedTuple):
    """The weight, mean and covariance of the rows that each component is responsible for."""

    weights: Vector
    means: Matrix
    covariances: Array
    """With no regularisation. Spherical ones are still diagonal."""
    log_likelihood: float = 0.0
    """The weighted sum of the rows' log densities in the E-step."""
    entropy: float = 0.0
    """The weighted sum of the entropies of their responsibilities."""

    def merge(self, other: Statistics) -> Statistics:
        """The statistics of both sets of rows."""
        weights, gaps, like = (
            self.weights + other.weights,
            other.means - self.means,
            self.covariances,
        )
        shares = other.weights / _or_one(weights)
        products = (
            behind(self.weights, like) * self.covariances
            + behind(other.weights, like) * other.covariances
            + scatter(self.weights * shares, gaps, like)
        )
        return Statistics(
            weights,
            np.where(shares[:, None] == 1, other.means, self.means + shares[:, None] * gaps),
            products / _or_one(behind(weights, like)),
            self.log_likelihood + other.log_likelihood,
            self.entropy + other.entropy,
        )

    def scaled(self, factors: Vector | float) -> Statistics:
        """As if the rows weighed this much more or less."""
        return Statistics(self.weights * factors, self.means, self.covariances)

    def within(self) -> Array:
        """The covariance about the components' own means, as a stack of one."""
        weights = behind(self.weights, self.covariances)
        return (weights * self.covariances).sum(axis=0, keepdims=True) / weights.sum()

    def whole(self) -> Statistics:
        """The statistics of all components' rows as one component."""
        shares, pivot = self.weights / self.weights.sum(), self.means[self.weights.argmax()]
        mean, within = pivot + shares @ (self.means - pivot), self.within()
        between = scatter(shares, self.means - mean, within).sum(axis=0)
        return Statistics(self.weights.sum(keepdims=True), mean[None], within + between)


Completion: TypeAlias = Callable[[Statistics], Array]
"""Gives the covariances that an M-step will make of statistics, which must have their digits."""


class Guidance(NamedTuple):
    """Rows whose class is known, as in `Known`, for any block."""

    within: Callable[[Block], tuple[Vector, Vector]]
    """Gives those of a block, and their classes' codes."""
    per_class: int
    others_weight: float

    def known(self, block: Block, rows: slice) -> Known:
        """For these rows of a block."""
        places, codes = self.within(block)
        start, stop, _ = rows.indices(block.n_rows)
        own = slice(*np.searchsorted(places, [start, stop]))
        places, codes = read_only(places[own] - start), read_only(codes[own])
        return Known(places, codes, int(self.per_class), float(self.others_weight))


def expected_statistics(
    rows: Dataset | Block,
    density: Density,
    completion: Completion | None = None,
    guidance: Guidance | None = None,
) -> Statistics:
    """The E-step: the statistics of the rows as the density shares them out. As a rule, one pass.

    With no `completion`, errors are small beside the density's own covariances.
    """
    return _accurate(rows, density, None, completion, guidance)


def nearest_statistics(rows: Dataset, centres: Matrix, form: Form) -> Statistics:
    """The statistics of the rows that are nearest to each centre."""
    unit = plus_variances(np.zeros(form.shape(*centres.shape)), np.ones(1))
    search = Centres.of(centres, rows.dtype, sparse=False)
    places = Density(np.zeros(len(centres)), centres, unit, unit)
    return _accurate(rows, places, search, lambda found: found.covariances, None)


def scratch_bytes(n_rows: int, n_columns: int, n_components: int) -> int:
    """The memory that a task needs beside a block of this many rows and its statistics."""
    copies = 2 * min(PIECE_BYTES, 8 * n_rows * n_columns)
    return 3 * stretch_bytes(n_rows, n_columns, n_components) + copies + 20 * n_rows


class _Summing(NamedTuple):
    """All that a task needs to sum a block."""

    scorer: Scorer
    search: Centres | None
    guidance: Guidance | None
    negligible: Vector
    anchors: Matrix
    shape: tuple[int, ...]

    def __call__(self, block: Block) -> Sums:
        n_components = len(self.anchors)
        sums = Sums(
            np.zeros(n_components), np.zeros(self.anchors.shape), np.zeros(self.shape), np.zeros(2)
        )
        # Weights of at most 1 fit float32 whatever their unit.
        scale = 1.0 if block.weights is None else block.weights.max() or 1.0
        weights = weights_or_empty(
            None if block.weights is None else read_only(block.weights / scale)
        )
        labels = _NO_LABELS
        if self.search:
            labels = read_only(nearest_labels(block.values, self.search))
        for rows, piece in pieces(block.values, self.scorer.dtype):
            model = self.scorer.scoring, self.negligible, self.anchors
            known = self.guidance.known(block, rows) if self.guidance else _NONE_KNOWN
            add_rows(piece, weights[rows], labels[rows], known, *model, sums)
        if not np.isfinite(sums.gaps).all():
            require_finite(block.values)
        return sums if scale == 1 else Sums(*(part * scale for part in sums))


def _accurate(
    rows: Dataset | Block,
    density: Density,
    search: Centres | None,
    completion: Completion | None,
    guidance: Guidance | None,
) -> Statistics:
    """Sum about the density's means. If that loses digits, sum about the new ones in float64."""
    run, dtype = _pass_over(rows, density)
    anchors, shares = density.means, np.exp(density.log_weights).clip(_LEAST_WEIGHT, 1)
    for _ in range(_MOST_PASSES):
        with np.errstate(over="ignore", invalid="ignore"):
            scorer, dtype = density.for_rows(dtype), np.float64
            anchors = read_only(anchors.astype(scorer.dtype))
            negligible = read_only(_NEGLIGIBLE * float(np.finfo(scorer.dtype).eps) * shares)
            shape = _padded_shape(density)
            sums = run(_Summing(scorer, search, guidance, negligible, anchors, shape))
            found, shifts = _centred(sums, anchors, scorer)
        narrow = scorer.dtype == np.float32
        lowest = -np.sqrt(np.finfo(scorer.dtype).max) * found.weights.sum()
        if np.isfinite(found.covariances).all() and found.log_likelihood >= lowest:
            if not completion or _has_digits(found, shifts, completion(found), narrow=narrow):
                break
            anchors = found.means
        elif narrow:
            anchors = density.means
        else:
            raise ValueError(
                "Some rows are so far from every component that their squares overflow."
            )
    return found


def _pass_over(rows: Dataset | Block, density: Density) -> tuple[Callable[[_Summing], Sums], Any]:
    if isinstance(rows, Block):
        return lambda summing: summing(rows), rows.values.dtype
    scratch = scratch_bytes(rows.layout.block_rows, rows.n_features, len(density.means))
    size = density.factors.nbytes + density.means.nbytes
    return partial(rows.sum, scratch=scratch, statistic_bytes=size), rows.dtype


def _padded_shape(density: Density) -> tuple[int, ...]:
    count, n_columns = density.factors.shape[:2]
    even = n_columns + n_columns % 2
    return (count, even, even) if density.factors.ndim == 3 else (count, 1, n_columns)


def _centred(sums: Sums, anchors: Matrix, scorer: Scorer) -> tuple[Statistics, Array]:
    """The statistics, and the variances that the anchors' distance from the means had added."""
    n_columns = anchors.shape[1]
    if scorer.scoring.triangular:
        products = sums.products[:, :n_columns, :n_columns]
        products = np.where(np.tri(n_columns, dtype=bool), products, products.mT)
    else:
        products = sums.products[:, 0]
    gaps, weights = sums.gaps / _or_one(sums.weights)[:, None], behind(sums.weights, products)
    shifts = scatter(sums.weights, gaps, products) / _or_one(weights)
    covariances = products / _or_one(weights) - shifts
    covariances = plus_variances(covariances, np.maximum(-variances(covariances), 0))
    log_likelihood = sums.scores[0] + scorer.level * sums.weights.sum()
    found = Statistics(sums.weights, anchors + gaps, covariances, log_likelihood, sums.scores[1])
    return found, variances(shifts)


def _has_digits(found: Statistics, shifts: Array, covariances: Array, *, narrow: bool) -> bool:
    live = behind(found.weights, covariances).ravel() > 0
    shifts, covariances = shifts[live], covariances[live]
    if (shifts > _FAR_ANCHOR * variances(covariances)).any():
        return False
    return not narrow or fits_float32(variances(covariances) + shifts, factors_of(covariances))


def _or_one(weights: Array) -> Array:
    return np.where(weights > 0, weights, 1.0)
