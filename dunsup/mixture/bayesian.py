"""The variational Gaussian mixture estimator."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from dunsup.engine import Dataset
from dunsup.engine.loop import best_of
from dunsup.estimator.parameters import Count, CountOrZero, NonNegative, Positive, Seed
from dunsup.estimator.refitting import Moves
from dunsup.mixture.covariances import CovarianceType, checked_array
from dunsup.mixture.density import Density
from dunsup.mixture.history import History
from dunsup.mixture.m_step import Mixture, MStep
from dunsup.mixture.model import MixtureModel
from dunsup.mixture.posterior import Posterior, Prior
from dunsup.mixture.starts import InitParams, Starts
from dunsup.mixture.variational import Belief, Inference


class _Run(NamedTuple):
    loss: float
    belief: Belief
    converged: bool


class BayesianGaussianMixture(MixtureModel):
    """Fit a mixture of Gaussians that switches off the components it does not need.

    Variational inference on all rows, with one pass for each iteration and a few for each trial
    merge or seeding. The input is decoded once, and memory grows with the covariances.

    Parameters
    ----------
    n_components : int
        The most Gaussians. Those that are not needed get a weight near 0.
    covariance_type : str
        "full", "tied", "diag" or "spherical", as for the fit by EM.
    tol : float
        Stop when an iteration changes the lower bound by less than this, for each 10,000 rows if
        there are more.
    reg_covar : float or "auto"
        What is added to every variance. "auto" is a millionth of each column's variance within
        the seeded clusters, and suits any unit.
    max_iter : int
        The most iterations of a start.
    n_init : int
        The number of starts, of which the best is kept.
    init_params : str
        How to seed: "kmeans", "k-means++", "random" or "random_from_data", as for the fit by EM.
    means_init : array of shape (n_components, n_features), optional
        The centres whose nearest rows start the components.
    merge_components : bool
        Whether to merge overlapping components where that raises the bound. Without it, few are
        switched off among many rows.
    weight_concentration_prior_type : str
        "dirichlet_process" or "dirichlet_distribution".
    weight_concentration_prior : float, optional
        The lower, the fewer components are used. By default 1 / n_components.
    mean_precision_prior : float, optional
        How many rows the prior mean is worth. By default 1.
    mean_prior : array of shape (n_features,), optional
        By default the mean of the rows.
    degrees_of_freedom_prior : float, optional
        How many rows the prior covariance is worth: above n_features - 1, by default n_features.
    covariance_prior : float or array, optional
        Shaped like one covariance. By default that of the rows, or that within the seeded
        clusters if those are hundreds of standard deviations apart.
    random_state : int, optional
        The seed.
    warm_start : bool
        Whether `fit` on a fitted estimator goes on from its posterior.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, cluster_sizes_, reg_covar_
        As for `GaussianMixture`, of the expected parameters.
    weight_concentration_, mean_precision_, degrees_of_freedom_
        The posterior. The first is a pair of arrays for a Dirichlet process. Each prior is kept
        too, under its parameter's name and an underscore.
    lower_bounds_, lower_bound_, repairs_, converged_, n_iter_
        As for `GaussianMixture`. The bound is on the evidence of all rows, but for a constant.

    Examples
    --------
    >>> import dunsup as du
    >>> rows, _ = du.make_blobs(20_000, 4, centers=3, random_state=0)
    >>> model = du.BayesianGaussianMixture(10, random_state=0).fit(rows)
    >>> int((model.weights_ > 0.001).sum())
    3
    """

    method = "bayesian-gmm"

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
        means_init: np.ndarray | None = None,
        merge_components: bool = True,
        weight_concentration_prior_type: Literal[
            "dirichlet_process", "dirichlet_distribution"
        ] = "dirichlet_process",
        weight_concentration_prior: Positive | None = None,
        mean_precision_prior: Positive | None = None,
        mean_prior: np.ndarray | None = None,
        degrees_of_freedom_prior: Positive | None = None,
        covariance_prior: Positive | np.ndarray | None = None,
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
        self.means_init = means_init
        self.merge_components = merge_components
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start

    def fit_from(self, earlier: MixtureModel, X: Any) -> Moves:
        """Fit to `X` from the mixture of `earlier`. Nothing is merged, which would renumber."""
        merge, self.merge_components = self.merge_components, False
        try:
            return super().fit_from(earlier, X)
        finally:
            self.merge_components = merge

    def _fit(self, data: Dataset, X: Any) -> None:
        given = self._given_priors(data.n_features)
        with self._starting(data) as (starts, m_step):
            prior = Prior.for_clusters(starts.seeded, m_step)._replace(**given)
            inference = Inference(starts.data, starts.moments.weight, prior, m_step)

            def run(index: int) -> _Run:
                belief, _, converged = inference.until_converged(
                    partial(self._start, starts, index, prior, m_step),
                    merge=self.merge_components,
                    max_iter=self.max_iter,
                    tol=self.tol,
                )
                return _Run(-belief.history.bound, belief, converged)

            is_fixed = self._is_warm or self.means_init is not None
            _, belief, converged = best_of(1 if is_fixed else self.n_init, _Run, run)
        posterior = belief.posterior
        mixture = Mixture(posterior.weights(), *posterior[3:])
        self._store(mixture, m_step, belief.history, starts.moments.weight)
        self._store_beliefs(prior, posterior)
        self.n_iter_ = len(belief.history.bounds)
        self._report(starts, converged=converged)

    def _start(self, starts: Starts, index: int, prior: Prior, m_step: MStep) -> Belief:
        if self._is_warm:
            return Belief(self._posterior(), History.start(bound=self.lower_bound_))
        posterior, repaired = prior.posterior(starts.clusters(index), m_step)
        return Belief(posterior, History.start(repaired=repaired))

    def _given_priors(self, n_columns: int) -> dict[str, Any]:
        """The fields of the prior that the parameters set, checked."""
        mean, freedom, covariance = (
            self.mean_prior,
            self.degrees_of_freedom_prior,
            self.covariance_prior,
        )
        if mean is not None:
            mean = checked_array(mean, "mean_prior", (n_columns,))
        if freedom is not None and freedom <= n_columns - 1:
            raise ValueError(
                f"degrees_of_freedom_prior must be above {n_columns - 1}, not {freedom}."
            )
        if covariance is not None:
            covariance = self._form.checked_one(covariance, "covariance_prior", n_columns)
        fields = {
            "is_process": self.weight_concentration_prior_type == "dirichlet_process",
            "concentration": self.weight_concentration_prior,
            "mean_precision": self.mean_precision_prior,
            "mean": mean,
            "freedom": freedom,
            "covariance": covariance,
        }
        return {name: value for name, value in fields.items() if value is not None}

    def _store_beliefs(self, prior: Prior, posterior: Posterior) -> None:
        concentrations, self.mean_precision_, freedoms = posterior[:3]
        self.weight_concentration_ = (
            tuple(concentrations) if prior.is_process else concentrations[0]
        )
        self.degrees_of_freedom_ = freedoms[0] if self._form.is_tied else freedoms
        self.weight_concentration_prior_ = prior.concentration
        self.mean_precision_prior_, self.mean_prior_ = prior.mean_precision, prior.mean
        self.degrees_of_freedom_prior_ = prior.freedom
        self.covariance_prior_ = self._form.public_one(prior.covariance)

    def _posterior(self) -> Posterior:
        freedoms = np.broadcast_to(self.degrees_of_freedom_, len(self.means_))
        concentrations = np.atleast_2d(self.weight_concentration_)
        return Posterior(concentrations, self.mean_precision_, freedoms, *self._mixture()[1:])

    def _density(self) -> Density:
        return self._posterior().density()
