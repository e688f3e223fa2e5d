"""The conjugate prior of a mixture, and the posterior that statistics make of it.

Each component has a normal-Wishart distribution (Bishop, 2006, section 10.2). The weights have a
Dirichlet distribution, or are broken off a stick (Blei and Jordan, 2006). For covariances that are
not full, the degrees of freedom and the bound follow scikit-learn's conventions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln

from dunsup.mixture.covariances import (
    behind,
    factors_of,
    log_determinants,
    plus_variances,
    scatter,
    variances,
)
from dunsup.mixture.density import Density
from dunsup.mixture.m_step import RELATIVE_FLOOR, MStep, typical_variances
from dunsup.mixture.statistics import Statistics
from dunsup.numerics.arrays import Array, Matrix, Vector

# Where a column's variance is this many times that within the clusters, a prior made from all rows
# would outweigh thousands of a component's own.
_MOST_SPREAD = 1e4


class Posterior(NamedTuple):
    """What is believed of the weights, means and precisions."""

    concentrations: Matrix
    """One row for a Dirichlet distribution. For a stick, two: each break's beta distribution."""
    mean_precisions: Vector
    freedoms: Vector
    means: Matrix
    covariances: Array
    """The inverses of the expected precisions."""
    factors: Array

    def weights(self) -> Vector:
        """The expected weights."""
        if len(self.concentrations) == 1:
            weights = self.concentrations[0]
        else:
            taken, left = self.concentrations / self.concentrations.sum(axis=0)
            weights = taken * np.r_[1, np.cumprod(left[:-1])]
        return weights / weights.sum()

    def density(self) -> Density:
        """Gaussians whose log densities are the expected ones, as the E-step needs them."""
        if len(self.concentrations) == 1:
            log_weights = digamma(self.concentrations[0]) - digamma(self.concentrations.sum())
        else:
            taken, left = digamma(self.concentrations) - digamma(self.concentrations.sum(axis=0))
            log_weights = taken + np.r_[0, np.cumsum(left[:-1])]
        # How far the expected log density lies below the log density of the expected parameters.
        doubts = digamma(self._half_freedoms()) - np.log(self.freedoms / 2)
        doubts = (doubts - 1 / self.mean_precisions).sum(axis=0) / 2
        return Density(log_weights + doubts, self.means, self.covariances, self.factors)

    def log_normaliser(self) -> float:
        """With the entropy of the responsibilities, this is the lower bound but for a constant."""
        if len(self.concentrations) == 1:
            of_weights = gammaln(self.concentrations).sum() - gammaln(self.concentrations.sum())
        else:
            of_weights = betaln(*self.concentrations).sum()
        n_columns = self.means.shape[1]
        volumes = log_determinants(self.factors) - n_columns / 2 * np.log(self.freedoms / 2)
        of_precisions = self.freedoms @ volumes + gammaln(self._half_freedoms()).sum()
        return of_weights + of_precisions - n_columns / 2 * np.log(self.mean_precisions).sum()

    def _half_freedoms(self) -> Matrix:
        return (self.freedoms - np.arange(self.means.shape[1])[:, None]) / 2


class Prior(NamedTuple):
    """What is believed before any row is seen."""

    is_process: bool
    concentration: float
    mean_precision: float
    mean: Vector
    freedom: float
    covariance: Array
    """A stack of one."""

    @classmethod
    def for_clusters(cls, clusters: Statistics, m_step: MStep) -> Prior:
        """The default prior, which centres on the rows' own mean and covariance."""
        (weight,), (mean,), covariance = clusters.whole()[:3]
        typical, mean_precision = typical_variances(clusters), 1.0
        if (spread := (variances(covariance) / typical).max()) > _MOST_SPREAD:
            covariance, mean_precision = clusters.within(), 1 / spread
        covariance = covariance * (weight / (weight - 1) if weight > 1 else 1)
        floor, freedom = RELATIVE_FLOOR * typical, len(mean)
        # Where the rows do not vary, a component that is off must not be the narrowest.
        if not np.isfinite(factors_of(plus_variances(covariance, -floor))).all():
            covariance = plus_variances(covariance, freedom * np.maximum(floor, m_step.added))
        covariance = m_step.form.constrained(covariance)
        return cls(True, 1 / len(clusters.weights), mean_precision, mean, freedom, covariance)

    def posterior(self, statistics: Statistics, m_step: MStep) -> tuple[Posterior, bool]:
        """The posterior, and whether a covariance had to be widened."""
        counts, gaps = statistics.weights, statistics.means - self.mean
        concentrations = (self.concentration + counts)[None]
        if self.is_process:
            later = np.r_[np.cumsum(counts[:0:-1])[::-1], 0]
            concentrations = np.stack([1 + counts, self.concentration + later])
        mean_precisions = self.mean_precision + counts
        pulls = self.mean_precision / mean_precisions
        own = m_step.covariances(statistics)
        sharers = len(counts) // len(own)
        seen = behind(counts, own) / sharers
        products = self.covariance + seen * own + scatter(counts * pulls, gaps, own) / sharers
        covariances = m_step.form.constrained(products / (self.freedom + seen))
        covariances, factors, widened = m_step.factored(covariances, statistics)
        means = np.where(counts[:, None] > 0, statistics.means - pulls[:, None] * gaps, self.mean)
        freedoms = np.repeat(self.freedom + seen, sharers)
        return Posterior(
            concentrations, mean_precisions, freedoms, means, covariances, factors
        ), widened

    def completed(self, m_step: MStep, statistics: Statistics) -> Array:
        """The statistics' covariances with what the prior adds, for judging their digits."""
        own = m_step.covariances(statistics)
        return own + self.covariance / behind(statistics.weights, own).clip(1e-6)
