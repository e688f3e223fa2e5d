"""The estimator that learns a dictionary."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from dunsup.decomposition.dictionary.atoms import Learner
from dunsup.decomposition.dictionary.base import (
    ALGORITHMS,
    Penalty,
    SparseCoding,
    TransformAlgorithm,
)
from dunsup.decomposition.dictionary.batch import alternate
from dunsup.decomposition.dictionary.coding import Rule, coder_bytes
from dunsup.decomposition.dictionary.minibatch import Running, Stepping
from dunsup.decomposition.dictionary.statistics import (
    Costs,
    costs_of,
    statistics_bytes,
    statistics_of,
)
from dunsup.engine import Block, Dataset, require_memory
from dunsup.estimator.caller import users_level, warn_unconverged
from dunsup.estimator.parameters import Count, NonNegative, Seed, draw_seed
from dunsup.estimator.pictures import Axis, Picture, convergence
from dunsup.estimator.refitting import Moves
from dunsup.numerics.arrays import Matrix, Rows
from dunsup.numerics.streams import branch
from dunsup.preprocessing.covariance import column_moments
from dunsup.sampling.draws import sample_by_weight

# The sample gives the first atoms and those that replace the dead, and judges mini-batch fits.
_SAMPLE_ROWS, _SAMPLE_BYTES = 4096, 2**23
_LEAST_ROWS, _LEAST_ROWS_AN_ATOM = 64, 2
# The statistics that a step holds at once, counting atoms that are being tried as such.
_STATISTICS_HELD = 5


class DictionaryLearning(SparseCoding):
    """Learn atoms such that each row is a sum of a few of them.

    It finds a local minimum of half the squared error plus the codes' penalty, over atoms of length
    1. There may be more atoms than columns. An iteration is one pass, or a few where a step is
    tried again. The input is decoded once, and memory grows with atoms x (atoms + columns).

    Parameters
    ----------
    n_components : int, optional
        The number of atoms. By default that of the columns.
    penalty : {"l1", "l0", "log", "exp"}
        What a code z costs. "l1" is the sum of |z|, "log" that of log(1 + z²) and "exp" that of
        1 - exp(-z²). "l0" limits the number of atoms in a code.
    alpha : float
        The weight of the penalty, unless it is "l0". With "l1" it is in the units of the values.
    n_nonzero_coefs : int, optional
        For "l0", the most atoms in a code. By default a tenth of the columns.
    batch_size : int, optional
        Learn from batches of this many rows, such as 1024, which is much quicker on large inputs.
        By default each step uses all rows.
    max_iter : int
        The most iterations or, with batches, the most times that they add up to all rows.
    tol : float
        Stop when an iteration or a round of batches lowers the objective by less than this share.
    max_no_improvement : int, optional
        With batches, stop only after this many have failed to. None never stops early.
    dict_init : array of shape (n_components, n_features), optional
        The atoms to start from.
    positive_code : bool
        Whether codes must not be negative.
    positive_dict : bool
        Whether atoms must not be negative.
    transform_algorithm : {"omp", "lasso_lars", "lasso_cd", "lars", "threshold"}, optional
        How the fitted model codes rows, if not by the penalty that it was fitted with.
    transform_n_nonzero_coefs : int, optional
        The most atoms in those codes. Given alone, it chooses "omp".
    transform_alpha : float, optional
        The weight of those codes' penalty, or their threshold. By default alpha.
    transform_max_iter : int, optional
        The most steps for a row's code. By default all that "l1" needs, and 1,000 for the others.
    split_sign : bool
        Whether to give the codes' positive and negative parts as separate columns.
    sparse_output : bool
        Whether to give the codes as sparse rows.
    random_state : int, optional
        The seed.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The atoms. Unless they were given a start, they are in order of their shares.
    component_shares_ : array of shape (n_components,)
        Each atom's share of the codes' sum of squares.
    error_ : array
        The objective after each iteration. With batches, a sample's estimate after each round.
    nonzero_share_ : float
        The share of the atoms that `transform` uses for a training row, on average.
    residual_share_ : float
        The share of those rows' sum of squares that their codes leave out.
    n_iter_ : int
        The iterations or, with batches, the times that all rows were drawn, rounded up.

    Examples
    --------
    >>> rows = [[3.0, 4.0], [-6.0, -8.0], [5.0, 0.0], [2.0, 0.0], [0.0, 7.0]]
    >>> model = DictionaryLearning(3, penalty="l0", random_state=0).fit(rows)
    >>> sorted(abs(model.components_).round(3).tolist())
    [[0.0, 1.0], [0.6, 0.8], [1.0, 0.0]]
    """

    method = "dictionary"

    def __init__(
        self,
        n_components: Count | None = None,
        *,
        penalty: Penalty = "l1",
        alpha: NonNegative = 1.0,
        n_nonzero_coefs: Count | None = None,
        batch_size: Count | None = None,
        max_iter: Count = 1000,
        tol: NonNegative = 1e-5,
        max_no_improvement: Count | None = 10,
        dict_init: np.ndarray | None = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        transform_algorithm: TransformAlgorithm | None = None,
        transform_n_nonzero_coefs: Count | None = None,
        transform_alpha: NonNegative | None = None,
        transform_max_iter: Count | None = None,
        split_sign: bool = False,
        sparse_output: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.alpha = alpha
        self.n_nonzero_coefs = n_nonzero_coefs
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.dict_init = dict_init
        self.positive_code = positive_code
        self.positive_dict = positive_dict
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.transform_max_iter = transform_max_iter
        self.split_sign = split_sign
        self.sparse_output = sparse_output
        self.random_state = random_state

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> DictionaryLearning:
        """Take one step with all of `X` as the batch. The first also seeds the atoms."""
        first = not hasattr(self, "components_")
        with self._training(X, sample_weight, reset=first) as given, given.cached_floats() as data:
            learner = self._learner(data)
            seed = draw_seed(self.random_state)
            sample = self._checked_sample(data, seed)
            if first:
                before = self._first(learner, sample, data.n_rows, seed)
            else:
                before = Running(self.components_, **self._memory_)
            after = before.after(data, sample, learner, 1.0)
            costs = costs_of(sample, after.atoms, learner.rule)
            self._store(after, learner, costs, sample)
            self.error_, self.n_iter_ = np.array([costs.objective]), 1
            self.n_rows_ = data.n_rows + (0 if first else self.n_rows_)
        return self

    def fit_from(self, earlier: DictionaryLearning, X: Any) -> Moves:
        """Fit to `X` from the atoms of `earlier`, so that each keeps its number."""
        atoms, own = earlier.components_, self.dict_init
        self.dict_init = atoms
        try:
            self.fit(X)
        finally:
            self.dict_init = own
        return Moves.of_directions("atom", atoms, self.components_)

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """For reports: how many rows use each atom, and the fit's history."""
        yield from super().pictures(data, sample)
        caption = "Half the squared error plus the penalty. It levels off as the fit converges."
        yield convergence(self.error_, Axis("objective"), caption)

    def _fit(self, data: Dataset, X: Any) -> None:
        learner = self._learner(data)
        with self._iterating(data) as (rows, seed):
            sample = self._checked_sample(rows, seed)
            first = partial(self._first, learner, sample, rows.n_rows, seed)
            stepping = Stepping(rows, sample, learner, self.tol, self.max_no_improvement, seed)

            def start() -> Matrix:
                if self.dict_init is not None:
                    return self._first_atoms(learner, sample, seed)
                return stepping.warm_up(first, self._n_atoms(rows.n_features))

            if self.batch_size:
                state = stepping.until_converged(first, self.batch_size, self.max_iter)
                running, self.error_ = state.running, state.objectives
                costs = costs_of(sample, running.atoms, learner.rule)
                self.n_iter_ = min(self.max_iter, math.ceil(state.epochs))
            else:
                last = alternate(rows, sample, learner, start, max_iter=self.max_iter, tol=self.tol)
                running, self.error_ = Running.settled(last.atoms, last.statistics), last.objectives
                costs, self.n_iter_ = last.statistics.costs, len(self.error_)
            running = running.in_order() if self.dict_init is None else running
            self._store(running, learner, costs, sample)
        if self.tol and self.n_iter_ >= self.max_iter:
            warn_unconverged("The dictionary", self.max_iter)
        if self.nonzero_share_ == 0 < costs.squares:
            warnings.warn(
                "All codes are zero, so nothing was learned. Lower alpha or scale the values up.",
                ConvergenceWarning,
                stacklevel=users_level(),
            )

    def _learner(self, data: Dataset) -> Learner:
        """The problem to solve. Parameters that cannot work are refused here, before any pass."""
        if self.n_nonzero_coefs is not None and self.penalty != "l0":
            raise ValueError(f'n_nonzero_coefs is for the penalty "l0", not "{self.penalty}".')
        if self.penalty == "l0" and self.alpha != 1 and self.transform_algorithm is None:
            raise ValueError('alpha has no effect with the penalty "l0". Set n_nonzero_coefs.')
        shape = self._n_atoms(data.n_features), data.n_features
        if self.dict_init is not None and np.shape(self.dict_init) != shape:
            raise ValueError(f"dict_init must have shape {shape}, not {np.shape(self.dict_init)}.")
        nbytes = coder_bytes(*shape) + _STATISTICS_HELD * statistics_bytes(*shape)
        require_memory(nbytes, f"Learning {shape[0]:,} atoms", "Lower n_components")
        self._rule()  # That of `transform` too.
        rule = self._rule_of(self.penalty, self.alpha, self.n_nonzero_coefs)
        return Learner(rule, bool(self.positive_dict))

    def _n_atoms(self, n_columns: int) -> int:
        return self.n_components or (n_columns if self.dict_init is None else len(self.dict_init))

    def _checked_sample(self, data: Dataset, seed: int) -> Block:
        """Check all values, and draw the sample."""
        moments, _ = column_moments(data)
        size = min(_SAMPLE_ROWS, int(_SAMPLE_BYTES / data.layout.row_bytes))
        size = max(size, _LEAST_ROWS, _LEAST_ROWS_AN_ATOM * self._n_atoms(data.n_features))
        return sample_by_weight(data, size, moments.weight, branch(seed, "sample"))

    def _first_atoms(self, learner: Learner, sample: Block, seed: int) -> Matrix:
        atoms = learner.seeded(sample, self._n_atoms(sample.values.shape[1]), branch(seed, "atoms"))
        if self.dict_init is None:
            return atoms
        given = check_array(self.dict_init, dtype=np.float64, input_name="dict_init")
        return learner.allowed(given, atoms)

    def _first(self, learner: Learner, sample: Block, n_rows: int, seed: int) -> Running:
        atoms = self._first_atoms(learner, sample, seed)
        if self.dict_init is None:
            return Running.afresh(atoms)
        # With nothing remembered, one small batch would undo what the given atoms have learned.
        own = sample._replace(weights=sample.weights_or_ones() * (sample.n_rows / n_rows))
        return Running.settled(atoms, statistics_of(own, atoms, learner.rule))

    def _store(self, running: Running, learner: Learner, costs: Costs, sample: Block) -> None:
        memory = running._asdict()
        self.components_, self._memory_ = memory.pop("atoms"), memory
        self.n_components_, energies = len(self.components_), running.code_products.diagonal()
        self.component_shares_ = energies / (energies.sum() or 1)
        if (rule := self._rule()) != learner.rule:
            costs = costs_of(sample, self.components_, rule)
        self.nonzero_share_ = costs.nonzero_share
        self.residual_share_ = costs.squared_error / (costs.squares or 1)

    def _rule(self) -> Rule:
        unnamed = "l0" if self.transform_n_nonzero_coefs else self.penalty
        algorithm = ALGORITHMS[self.transform_algorithm] if self.transform_algorithm else unnamed
        return self._transform_rule(algorithm, self.alpha, self.n_nonzero_coefs)
