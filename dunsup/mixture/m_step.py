"""The M-step: from statistics to Gaussians, with the repairs that keep every component alive."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dunsup.mixture.covariances import (
    Form,
    factors_of,
    inverse_diagonals,
    inverses,
    log_determinants,
    outer,
    plus_variances,
    variances,
    whitened,
    widest_axis,
)
from dunsup.mixture.density import Density
from dunsup.mixture.statistics import Statistics
from dunsup.numerics.arrays import Array, Matrix, Vector

RELATIVE_FLOOR = 1e-6
"""The default regularisation, as a share of a column's typical variance."""

# Less than one row of the largest data set.
_LOST_SHARE = 1e-15
# A variance this far below the column's own, given the other columns, is only rounding.
_SINGULAR = 1e-13
# So is a standard deviation this far below the mean.
_RESOLUTION = 8 * np.finfo(np.float64).eps
# The mean of either half of a standard normal.
_HALF_MEAN = np.sqrt(2 / np.pi)


class Mixture(NamedTuple):
    """Gaussians, and weights that add up to 1."""

    weights: Vector
    means: Matrix
    covariances: Array
    factors: Array

    def density(self) -> Density:
        return Density(np.log(self.weights.clip(np.finfo(np.float64).tiny)), *self[1:])

    def divergence(self, other: Mixture) -> float:
        """The Kullback-Leibler divergence of rows together with their components, in nats.

        It bounds the divergence of the two densities from above.
        """
        traces = (inverses(other.factors) * self.covariances).reshape(len(self.factors), -1).sum(1)
        shifts = np.square(whitened(self.means - other.means, other.factors)).sum(axis=1)
        volumes = log_determinants(self.factors) - log_determinants(other.factors)
        odds = self.density().log_weights - other.density().log_weights
        return float(self.weights @ (odds + volumes + (traces + shifts - self.means.shape[1]) / 2))


class MStep(NamedTuple):
    """How statistics become a mixture."""

    form: Form
    added: Vector
    """The regularisation: what is added to each column's variance."""
    per_class: int | None = None
    """If runs of so many components are classes: a lost one is then repaired within its class."""
    prior: Callable[[Statistics], Array] | None = None
    """Gives covariances to use in the place of the statistics' own."""

    def covariances(self, statistics: Statistics) -> Array:
        """The regularised covariances of the form."""
        found = self.prior(statistics) if self.prior else statistics.covariances
        return self.form.constrained(plus_variances(found, self.added))

    def mixture(self, statistics: Statistics) -> tuple[Mixture, bool]:
        """The most likely mixture, and whether a component had to be repaired."""
        kin = self.per_class or len(statistics.weights)
        groups = statistics.weights.reshape(-1, kin)
        lost = np.flatnonzero(groups <= _LOST_SHARE * groups.sum(axis=1, keepdims=True))
        for component in lost.tolist():
            statistics = _reseated(statistics, component, kin)
        covariances, factors, widened = self.factored(self.covariances(statistics), statistics)
        weights = statistics.weights / statistics.weights.sum()
        return Mixture(weights, statistics.means, covariances, factors), widened or len(lost) > 0

    def factored(self, covariances: Array, statistics: Statistics) -> tuple[Array, Array, bool]:
        """The covariances, widened where they are singular, their factors, and whether any was."""
        means = statistics.means if len(covariances) > 1 else np.abs(statistics.means).max(axis=0)
        share = 0.0
        while True:
            factors = factors_of(covariances)
            least = _SINGULAR * variances(covariances) + np.square(_RESOLUTION * means)
            with np.errstate(over="ignore", invalid="ignore"):
                singular = ~(least * inverse_diagonals(factors) < 1).all(axis=1, keepdims=True)
            if not singular.any():
                return covariances, factors, share > 0
            if share > 1:
                raise ValueError("The variances are too small or too large for float64. Rescale.")
            share = 10 * share or RELATIVE_FLOOR
            added = singular * (share * typical_variances(statistics) + 10 * least)
            covariances = self.form.constrained(plus_variances(covariances, added))


def typical_variances(statistics: Statistics) -> Vector:
    """Each column's variance within the components, which is positive and in the column's unit.

    A column that is constant within them has its whole variance. One that is constant throughout
    has the mean of the others.
    """
    whole = statistics.whole()
    noise = np.square(_RESOLUTION * statistics.means[statistics.weights > 0]).max(axis=0)
    within, overall = variances(statistics.within())[0], variances(whole.covariances)[0]
    typical = np.where(within > noise, within, overall)
    varies = typical > noise
    others = typical[varies].mean() if varies.any() else np.square(whole.means).mean() or 1.0
    return np.maximum(np.where(varies, typical, others), 10 * noise / RELATIVE_FLOOR)


def _reseated(statistics: Statistics, lost: int, kin: int) -> Statistics:
    """The statistics with one half of the most scattered of its run given to a lost component."""
    weights, means, covariances = (part.copy() for part in statistics[:3])
    offered = weights * (np.arange(len(weights)) // kin == lost // kin)
    scatters = offered * variances(covariances).sum(axis=1)
    donor = int((scatters if scatters.any() else offered).argmax())
    shift = _HALF_MEAN * widest_axis(covariances[min(donor, len(covariances) - 1)])
    weights[[donor, lost]] = weights[donor] / 2
    means[[donor, lost]] = means[donor] - shift, means[donor] + shift
    if len(covariances) > 1:
        covariances[[donor, lost]] = covariances[donor] - outer(shift[None], covariances)
    return Statistics(weights, means, covariances)
