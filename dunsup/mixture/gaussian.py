"""The Gaussian mixture estimator."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from dunsup.engine import Dataset
from dunsup.engine.loop import best_of
from dunsup.estimator.parameters import Count, CountOrZero, NonNegative, Seed
from dunsup.mixture.covariances import CovarianceType
from dunsup.mixture.em import Fit, expectation_maximization
from dunsup.mixture.history import History
from dunsup.mixture.model import LikelihoodModel
from dunsup.mixture.starts import InitParams


class _Run(NamedTuple):
    loss: float
    fit: Fit
    converged: bool


class GaussianMixture(LikelihoodModel):
    """Find soft clusters and a density, as a mixture of Gaussians fitted by EM.

    Exact: each iteration is one of EM on all rows, in one pass. Seeding takes about five more
    passes. The input is decoded once, and memory grows with the size of the covariances.

    Parameters
    ----------
    n_components : int
        The number of Gaussians.
    covariance_type : str
        "full" gives each component a matrix, "tied" gives all the same matrix, "diag" gives each
        a variance for each column, and "spherical" gives each one variance.
    tol : float
        Stop when an iteration changes the mean log-likelihood by less than this.
    reg_covar : float or "auto"
        What is added to every variance. "auto" is a millionth of each column's variance within
        the seeded clusters, and suits any unit.
    max_iter : int
        The most iterations of a start.
    n_init : int
        The number of starts, of which the best is kept.
    init_params : str
        The centres whose nearest rows start the components: those of "kmeans", well-spread rows
        ("k-means++"), or random rows ("random" or "random_from_data").
    weights_init, means_init, precisions_init : array, optional
        Parts of the start, shaped like the attributes. Given means serve as the centres.
    random_state : int, optional
        The seed.
    warm_start : bool
        Whether `fit` on a fitted estimator goes on from its mixture.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
    means_ : array of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : array
        Of shape (n_components, n_features, n_features) if full, (n_features, n_features) if tied,
        (n_components, n_features) if diagonal and (n_components,) if spherical.
    cluster_sizes_ : array of shape (n_components,)
        `weights_` times the weight of the training rows.
    reg_covar_ : array of shape (n_features,)
        What was added to the variances.
    lower_bounds_ : array of shape (n_iter_,)
        The mean log-likelihood at the start of each iteration. `lower_bound_` is the last.
    repairs_ : array
        The positions in `lower_bounds_` that follow a repair of a component.
    converged_ : bool
    n_iter_ : int

    Examples
    --------
    >>> import dunsup as du
    >>> model = du.GaussianMixture(2, random_state=0).fit([[0.0], [2.0], [20.0], [22.0]])
    >>> sorted(model.means_.ravel().round(3).tolist())
    [1.0, 21.0]
    >>> model.predict_proba([[11.0]]).round(3).tolist()
    [[0.5, 0.5]]
    """

    method = "gmm"

    def __init__(
        self,
        n_components: Count = 1,
        *,
        covariance_type: CovarianceType = "full",
        tol: NonNegative = 1e-3,
        reg_covar: NonNegative | Literal["auto"] = "auto",
        max_iter: CountOrZero = 100,
        n_init: Count = 1,
        init_params: InitParams = "kmeans",
        weights_init: np.ndarray | None = None,
        means_init: np.ndarray | None = None,
        precisions_init: np.ndarray | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start

    def _fit(self, data: Dataset, X: Any) -> None:
        with self._starting(data) as (starts, m_step):

            def start(index: int) -> Fit:
                if self._is_warm:
                    return Fit(self._mixture(), History.start(bound=self.lower_bound_))
                return Fit.at(*starts.mixture(index, m_step))

            def run(index: int) -> _Run:
                fit, _, converged = expectation_maximization(
                    starts.data, partial(start, index), m_step, max_iter=self.max_iter, tol=self.tol
                )
                return _Run(-fit.history.bound, fit, converged)

            is_fixed = self._is_warm or self.means_init is not None
            _, (mixture, history), converged = best_of(1 if is_fixed else self.n_init, _Run, run)
        self._store(mixture, m_step, history, starts.moments.weight)
        self.n_iter_ = len(history.bounds)
        self._report(starts, converged=converged)
