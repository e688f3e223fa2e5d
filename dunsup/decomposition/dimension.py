"""How many components stand out from the noise, by Minka's evidence.

T. P. Minka, "Automatic choice of dimensionality for PCA", NIPS 2000, equation 30.
"""

import numpy as np
from scipy.special import gammaln

from dunsup.numerics.arrays import Vector


def most_likely_count(variances: Vector, n_rows: float) -> int:
    """The rank, from 1 to one less than all, under which these eigenvalues are most likely."""
    # Below this, eigenvalues are rounding. They are taken as equal, so no rank includes them.
    variances = np.maximum(variances / (variances[0] or 1.0), 1e-15)
    ranks = [rank for rank in range(1, len(variances)) if variances[rank - 1] > variances[rank]]
    return max(ranks, key=_evidences(variances, n_rows).__getitem__, default=1)


def _evidences(variances: Vector, n: float) -> Vector:
    """The log evidence of each rank, at that index."""
    d, logs = len(variances), np.log(variances)
    evidences, prior, curvature = np.full(d, -np.inf), 0.0, 0.0
    for k in range(1, d):
        newest, noise = variances[k - 1], variances[k:].mean()
        prior += gammaln((d - k + 1) / 2) - (d - k + 1) / 2 * np.log(np.pi) - np.log(2)
        # The Hessian has a factor for each pair of a kept eigenvalue and a later one.
        curvature += _log_sum(newest - variances[k:]) + _log_sum(
            1 / newest - 1 / variances[: k - 1]
        )
        against_noise = (d - k) * _log_sum(1 / noise - 1 / variances[:k])
        n_pairs = d * k - k * (k + 1) / 2
        evidences[k] = (
            prior
            - n / 2 * (logs[:k].sum() + (d - k) * np.log(noise))
            + (n_pairs + k) / 2 * np.log(2 * np.pi / n)
            - (curvature + against_noise) / 2
        )
    return evidences


def _log_sum(gaps: Vector) -> float:
    return np.log(np.maximum(gaps, np.finfo(np.float64).tiny)).sum()
