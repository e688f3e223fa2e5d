"""The mini-batch Gaussian mixture estimator."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from dunsup.engine import Dataset
from dunsup.estimator.parameters import Count, NonNegative, Rule, Seed
from dunsup.mixture.covariances import CovarianceType
from dunsup.mixture.em import Fit
from dunsup.mixture.history import History
from dunsup.mixture.m_step import MStep
from dunsup.mixture.model import LikelihoodModel
from dunsup.mixture.starts import InitParams
from dunsup.mixture.statistics import Statistics
from dunsup.mixture.stepwise import Memory, Running, Stepping

Decay: TypeAlias = Annotated[float, Rule("above 0.5 and at most 1", lambda x: 0.5 < x <= 1)]


class MiniBatchGaussianMixture(LikelihoodModel):
    """Fit a mixture of Gaussians by EM on small batches, or on a stream.

    Approximate: each batch joins running statistics with a decaying step, and the result is their
    average. Batches are drawn across all blocks, so the order of the rows does not matter, and one
    pass draws many of them. The input is decoded once, and memory grows with the covariances.

    Parameters
    ----------
    n_components : int
        The number of Gaussians.
    covariance_type : str
        "full", "tied", "diag" or "spherical", as for the batch fit.
    batch_size : int
        The rows of a batch.
    learning_decay : float
        Step number t replaces the share t ** -learning_decay of the running statistics.
    tol : float
        Stop when the mixture is estimated to be within this many nats a row of batch EM's.
    reg_covar : float or "auto"
        What is added to every variance. "auto" is a millionth of each column's variance within
        the seeded clusters, and suits any unit.
    max_iter : int
        The most epochs: the times that the batches add up to all rows.
    init_params : str
        How to seed: "kmeans", "k-means++", "random" or "random_from_data", as for the batch fit.
    weights_init, means_init, precisions_init : array, optional
        Parts of the start, shaped like the attributes.
    random_state : int, optional
        The seed.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, cluster_sizes_, reg_covar_
        As for `GaussianMixture`.
    lower_bounds_, lower_bound_, repairs_
        As there, for the rows of each round of batches. After `partial_fit`, for the last batch.
    converged_ : bool
    n_iter_, n_steps_ : int
        The epochs, rounded up, and the batches.

    Examples
    --------
    >>> import dunsup as du
    >>> model = du.MiniBatchGaussianMixture(2, random_state=0)
    >>> for batch in [[0.0], [2.0], [20.0], [22.0]], [[1.0], [21.0]]:
    ...     model = model.partial_fit(batch)
    >>> sorted(model.means_.ravel().round(3).tolist())
    [1.0, 21.0]
    """

    method = "minibatch-gmm"

    def __init__(
        self,
        n_components: Count = 1,
        *,
        covariance_type: CovarianceType = "full",
        batch_size: Count = 8192,
        learning_decay: Decay = 0.6,
        tol: NonNegative = 1e-3,
        reg_covar: NonNegative | Literal["auto"] = "auto",
        max_iter: Count = 100,
        init_params: InitParams = "kmeans",
        weights_init: np.ndarray | None = None,
        means_init: np.ndarray | None = None,
        precisions_init: np.ndarray | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.batch_size = batch_size
        self.learning_decay = learning_decay
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None
    ) -> MiniBatchGaussianMixture:
        """Take one step with all of `X` as the batch. The first batch is also seeded on."""
        first = not self._is_warm
        with self._training(X, sample_weight, reset=first) as data:
            if first:
                with self._starting(data, lloyd_iterations=0) as (starts, m_step):
                    mixture, history = Fit.at(*starts.mixture(0, m_step))
                    running = Running(mixture, Memory.of(mixture, starts.moments.weight), 0)
                    self._step(starts.data, running, m_step, history)
            else:
                self._check_unchanged()
                weights, means, covariances, exposures = self._memory_
                memory = Memory(Statistics(weights, means, covariances), exposures)
                running = Running(self._mixture(), memory, self.n_steps_)
                m_step = MStep(self._form, self.reg_covar_)
                self._step(data.floats(), running, m_step, History.start())
            self.n_rows_ = data.n_rows + (0 if first else self.n_rows_)
        return self

    def _step(self, rows: Dataset, running: Running, m_step: MStep, history: History) -> None:
        running, batch, repaired = Stepping(m_step, self.learning_decay).step(running, rows)
        if weight := batch.weights.sum():
            history = history.after(batch.log_likelihood / weight, repaired=repaired)
            earlier = self.cluster_sizes_.sum() if self._is_warm else 0
            self._store(running.mixture, m_step, history, earlier + weight)
            self._remember(running.memory, running.n_steps)
            self._warn(self._repair_notes())

    def _fit(self, data: Dataset, X: Any) -> None:
        with self._starting(data, lloyd_iterations=0) as (starts, m_step):

            def start() -> Fit:
                if self._is_warm:
                    return Fit(self._mixture(), History.start())
                return Fit.at(*starts.mixture(0, m_step))

            rounds, _, converged = Stepping(m_step, self.learning_decay).until_converged(
                starts.data,
                start,
                starts.moments.weight,
                batch_size=self.batch_size,
                max_epochs=self.max_iter,
                tol=self.tol,
                seed=starts.seed,
            )
        self._store(rounds.average.mixture, m_step, rounds.history, starts.moments.weight)
        self._remember(rounds.average.memory, rounds.running.n_steps)
        self.n_iter_ = min(self.max_iter, math.ceil(rounds.epochs))
        self._report(starts, converged=converged)

    def _remember(self, memory: Memory, n_steps: int) -> None:
        self._memory_, self.n_steps_ = (*memory.statistics[:3], memory.exposures), n_steps
