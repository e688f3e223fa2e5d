"""Covariances that stay usable when they stand on fewer rows than they have columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dunsup.mixture.covariances import behind, outer, plus_variances, variances
from dunsup.mixture.statistics import Statistics
from dunsup.numerics.arrays import Array, Vector


@dataclass(frozen=True)
class Shrinkage:
    """Takes a share off every correlation. If that is "auto", it also steadies the variances."""

    share: float | Literal["auto"]
    overall: Vector
    """Each column's variance in all rows."""
    labelled: Vector
    """The weight of each class's labelled rows."""
    unlabelled_weight: float
    typical_weight: float
    """A weight counts as that many rows, unless this is too small for a count."""

    def __call__(self, statistics: Statistics) -> Array:
        """The shrunk covariances."""
        own = statistics.covariances
        if self.share != "auto":
            return _decorrelated(own, np.array(self.share))
        freedoms = self._freedoms(statistics.weights)
        pooled = _shrunk(statistics.within(), freedoms.sum(keepdims=True))
        # A column that happens not to vary in a few rows must not decide everything.
        lacking = self.overall / (1 + freedoms.sum()) - variances(pooled)
        pooled = plus_variances(pooled, np.maximum(lacking, 0))
        if len(own) == 1:
            return pooled
        # The pooled one counts as the fewest rows that give an inverse Wishart prior a mean.
        n_joint = own.shape[1] if own.ndim == 3 else 1
        trust = behind(freedoms / (freedoms + n_joint + 2), own)
        return trust * _shrunk(own, freedoms) + (1 - trust) * pooled

    def _freedoms(self, weights: Vector) -> Vector:
        """The rows that each component is worth (Kish's effective number), less 1 for its mean."""
        by_class = weights.reshape(len(self.labelled), -1)
        labelled = np.minimum(1, self.labelled / by_class.sum(axis=1))[:, None]
        worth = by_class / (labelled + self.unlabelled_weight * (1 - labelled))
        return np.maximum(worth.ravel() / min(1, self.typical_weight) - 1, 0)


def _shrunk(covariances: Array, freedoms: Vector) -> Array:
    """With the oracle approximating shrinkage (Chen and others, 2010) of the correlations."""
    if covariances.ndim == 2:
        return covariances
    spreads = np.sqrt(variances(covariances))
    scales = (spreads > 0) / np.where(spreads > 0, spreads, 1)
    squares = np.square(covariances * outer(scales, covariances)).sum(axis=(1, 2))
    n_columns = np.count_nonzero(spreads, axis=1)
    noise, signal = squares + n_columns**2, (freedoms + 1) * (squares - n_columns)
    shares = np.divide(noise, signal, out=np.ones_like(noise), where=signal > noise)
    return _decorrelated(covariances, shares)


def _decorrelated(covariances: Array, shares: Array) -> Array:
    if covariances.ndim == 2:
        return covariances
    shares = shares.reshape(-1, 1)
    return plus_variances((1 - shares[:, None]) * covariances, shares * variances(covariances))
