"""The solvers that sum up all columns in one pass."""

import numpy as np

from dunsup.decomposition.spectrum import (
    RESOLUTION,
    Spectrum,
    by_eigenvalues,
    by_singular_values,
    cholesky_factor,
)
from dunsup.engine import Dataset
from dunsup.numerics.arrays import float_type
from dunsup.numerics.scatter import Wanted
from dunsup.preprocessing.covariance import column_factor, column_scatter

_ADVICE = 'Ask for fewer components from the "randomized" solver'


def by_covariance(data: Dataset, wanted: Wanted, centre: bool) -> tuple[Spectrum, bool]:
    """The spectrum from the covariance, and whether the wanted part of it is accurate."""
    # The next eigenvalue stands for all the rest, whose sum is the noise variance.
    with_next = wanted._replace(number=min(wanted.number + 1, data.n_features))
    scatter, typical_weight = column_scatter(data, with_next, _ADVICE)
    spectrum = by_eigenvalues(scatter, typical_weight, with_next.number, centre)
    largest = spectrum.singular_values[0]
    if _least(spectrum, with_next) >= np.sqrt(RESOLUTION) * largest:
        return spectrum, True
    factor, least_good = cholesky_factor(scatter)
    spectrum = by_singular_values(factor, typical_weight, centre)
    # Products in float64 resolve all that float32 values can hold.
    is_float32 = float_type(data.dtype) == np.float32
    return spectrum, is_float32 or _least(spectrum, wanted) >= least_good


def by_tsqr(data: Dataset, centre: bool) -> Spectrum:
    """The whole spectrum from a tall-skinny QR, with LAPACK's accuracy."""
    return by_singular_values(*column_factor(data, _ADVICE), centre)


def _least(spectrum: Spectrum, wanted: Wanted) -> float:
    count = spectrum.count_for(wanted.share) if wanted.share < 1 else wanted.number
    return spectrum.singular_values[:count][-1]
