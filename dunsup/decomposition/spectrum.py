"""What every solver finds, and how a covariance or its factor gives it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.linalg

from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.factor import Factor
from dunsup.numerics.scatter import Scatter

RESOLUTION = 1e-7
"""An eigenvalue that is this share of the largest has eight good digits in float64."""
_EMPTY = 16 * np.finfo(np.float64).eps


class Spectrum(NamedTuple):
    """The leading singular values and right singular vectors of weighted rows, in float64."""

    weight: float
    typical_weight: float
    mean: Vector
    singular_values: Vector
    components: Matrix
    spreads: Vector
    """The centred sum of squares along each component."""
    remainder: float
    """The centred sum of squares along all other directions."""

    @property
    def total(self) -> float:
        return float(self.spreads.sum() + self.remainder)

    @property
    def shares(self) -> Vector:
        """Each component's share of the variance."""
        return self.spreads / (self.total or 1.0)

    @property
    def rank(self) -> int:
        """How many of the singular values are more than rounding."""
        return int(np.sum(self.singular_values > _EMPTY * self.singular_values[0]))

    @property
    def n_samples(self) -> int:
        """The rows, counted by their weights, or by a typical one's if those are small."""
        return max(round(max(self.weight, self.weight / self.typical_weight)), self.rank)

    def padded(self, count: int) -> Spectrum:
        """At least `count` components, of which the empty ones follow from the others alone.

        A solver's own choice among the directions that hold nothing would follow its rounding.
        """
        rank, n_columns = self.rank, len(self.mean)
        if count <= rank:
            return self
        found, zeros = self.components[:rank], np.zeros(count - rank)
        others = np.random.default_rng(0).standard_normal((count - rank, n_columns)).T
        for _ in range(2):
            others = np.linalg.qr(others - found.T @ (found @ others))[0]
        return self._replace(
            singular_values=np.concatenate([self.singular_values[:rank], zeros]),
            components=np.vstack([found, others.T]),
            spreads=np.concatenate([self.spreads[:rank], zeros]),
        )

    def first(self, count: int) -> Spectrum:
        """The leading components, each with its largest entry positive, as in scikit-learn."""
        components = np.array(self.components[:count], order="C")
        components[components.max(axis=1) < -components.min(axis=1)] *= -1
        return self._replace(
            singular_values=self.singular_values[:count].copy(),
            components=components,
            spreads=self.spreads[:count].copy(),
            remainder=float(self.remainder + self.spreads[count:].sum()),
        )

    def count_for(self, share: float) -> int:
        """The fewest components that hold more than this share, or one more than there are."""
        return int(np.searchsorted(np.cumsum(self.shares), share, "right")) + 1 if self.total else 1


def largest_eigenpairs(matrix: Matrix, count: int) -> tuple[Vector, Matrix]:
    """At least `count` eigenvalues, falling, and their vectors. The matrix is overwritten."""
    size = len(matrix)
    few = {"subset_by_index": (size - count, size - 1)} if 6 * count < size else {"driver": "evd"}
    values, vectors = scipy.linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, **few)
    return values[::-1], vectors[:, ::-1]


def by_eigenvalues(scatter: Scatter, typical_weight: float, count: int, centre: bool) -> Spectrum:
    """The `count` leading components. Squared values below `RESOLUTION` are inaccurate."""
    matrix, size = scatter.matrix(), len(scatter.mean)
    total, raw = matrix.trace(), 0 if centre else scatter.weight
    if raw:
        matrix += np.outer(raw * scatter.mean, scatter.mean)
    values, vectors = largest_eigenpairs(matrix, count)
    values, components = np.maximum(values, 0), vectors.T
    spreads = np.maximum(values - raw * (components @ scatter.mean) ** 2, 0)
    remainder = max(0.0, total - spreads.sum()) if len(values) < size else 0.0
    return Spectrum(
        scatter.weight,
        typical_weight,
        scatter.mean,
        np.sqrt(values),
        components,
        spreads,
        remainder,
    )


def by_singular_values(factor: Factor, typical_weight: float, centre: bool) -> Spectrum:
    """A component for each row of the factor, accurate to the rounding of the largest value."""
    rows = factor.rows if centre else np.vstack([np.sqrt(factor.weight) * factor.mean, factor.rows])
    # LAPACK is quicker on a tall matrix than on a wide one.
    vectors, values, _ = scipy.linalg.svd(rows.T, full_matrices=False, check_finite=False)
    spreads = values**2 if centre else np.square(factor.rows @ vectors).sum(axis=0)
    return Spectrum(factor.weight, typical_weight, factor.mean, values, vectors.T, spreads, 0.0)


def cholesky_factor(scatter: Scatter) -> tuple[Factor, float]:
    """A factor of the scatter in which no column's unit matters, and its least good singular value.

    Columns in very different units make eigenvalues small without making them inaccurate. What
    does that is a column which others nearly explain.
    """
    matrix = scatter.matrix()
    lengths = np.sqrt(np.maximum(matrix.diagonal(), 0))
    divisors = np.where(lengths > 0, lengths, 1.0)
    triangle, order, rank, _ = scipy.linalg.lapack.dpstrf((matrix / divisors / divisors[:, None]).T)
    triangle, order = np.triu(triangle), order - 1
    triangle[rank:] = 0
    rows = np.empty_like(triangle)
    rows[:, order] = triangle * lengths[order]
    explained = order[triangle.diagonal() ** 2 < RESOLUTION]
    least_good = np.sqrt(RESOLUTION) * lengths[explained].max(initial=0)
    return Factor(scatter.weight, scatter.mean, rows), float(least_good)
