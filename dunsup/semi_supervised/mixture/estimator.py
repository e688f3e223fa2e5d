"""The semi-supervised Gaussian mixture."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any, Literal

import numpy as np

from dunsup.engine import Block, Dataset, Schema
from dunsup.estimator import RowFunction
from dunsup.estimator.base import Result
from dunsup.estimator.parameters import Count, CountOrZero, Fraction, NonNegative, Seed
from dunsup.estimator.results import single
from dunsup.mixture.covariances import CovarianceType
from dunsup.mixture.density import Scorer
from dunsup.mixture.em import expectation_maximization
from dunsup.mixture.gaussians import Gaussians
from dunsup.mixture.m_step import RELATIVE_FLOOR, MStep, typical_variances
from dunsup.mixture.statistics import Guidance, Statistics
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.preprocessing.covariance import column_moments
from dunsup.semi_supervised.base import Classifier
from dunsup.semi_supervised.labels import Labels
from dunsup.semi_supervised.mixture.shrinkage import Shrinkage
from dunsup.semi_supervised.mixture.start import first_fit, labelled_statistics
from dunsup.semi_supervised.probabilities import most_probable

# By default, the unlabelled rows together weigh at most this many times the labelled ones. Else
# millions of them would draw the Gaussians to clusters that have nothing to do with the classes.
_MOST_UNLABELLED = 3


class SemiSupervisedGaussianMixture(Classifier, Gaussians):
    """Classify with Gaussians for each class, fitted by EM to labelled and unlabelled rows.

    Exact: each iteration is one of EM on all rows, in one pass, and the start takes three more.
    The input is decoded once, and memory grows with the covariances and the number of labels.

    Parameters
    ----------
    n_components_per_class : int
        The number of Gaussians that each class has.
    covariance_type : str
        "tied" gives all components the same matrix, "full" gives each its own, "diag" gives each
        a variance for each column, and "spherical" gives each one variance.
    unlabelled_weight : float or "auto"
        What an unlabelled row counts for, beside 1 for a labelled one. 0 fits the labelled rows
        alone. "auto" is 1, or less if the unlabelled rows would weigh over 3 times the others.
    shrinkage : float or "auto"
        The share that is taken off every correlation. "auto" follows the number of rows behind a
        covariance, and also keeps variances from vanishing where those are few.
    reg_covar : float or "auto"
        What is added to every variance. "auto" is a millionth of each column's variance within
        the classes, and suits any unit.
    tol : float
        Stop when an iteration changes the weighted mean log-likelihood by less than this.
    max_iter : int
        The most iterations.
    random_state : int, optional
        The seed, which matters if a class has several components.

    Attributes
    ----------
    classes_, class_count_ : array of shape (n_classes,)
        The classes, and the number of labels in each.
    weights_, means_, covariances_, precisions_, precisions_cholesky_, reg_covar_ : array
        As in `GaussianMixture`. The components of the first class come first.
    unlabelled_weight_ : float
    transduction_ : array of shape (n_rows,)
        Each training row's label, or its predicted class.
    lower_bounds_ : array of shape (n_iter_,)
        The weighted mean log-likelihood at the start of each iteration.
    converged_ : bool
    n_iter_ : int

    Examples
    --------
    >>> import dunsup as du
    >>> X = [[0.0], [1.0], [2.0], [20.0], [21.0], [22.0]]
    >>> model = du.SemiSupervisedGaussianMixture().fit(X, [0, -1, -1, 1, -1, -1])
    >>> model.transduction_.tolist(), model.means_.ravel().round(1).tolist()
    ([0, 0, 0, 1, 1, 1], [1.0, 21.0])
    """

    method = "semi-gmm"

    def __init__(
        self,
        n_components_per_class: Count = 1,
        *,
        covariance_type: CovarianceType = "tied",
        unlabelled_weight: Fraction | Literal["auto"] = "auto",
        shrinkage: Fraction | Literal["auto"] = "auto",
        reg_covar: NonNegative | Literal["auto"] = "auto",
        tol: NonNegative = 1e-3,
        max_iter: CountOrZero = 100,
        random_state: Seed = None,
    ) -> None:
        self.n_components_per_class = n_components_per_class
        self.covariance_type = covariance_type
        self.unlabelled_weight = unlabelled_weight
        self.shrinkage = shrinkage
        self.reg_covar = reg_covar
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    @property
    def _n_gaussians(self) -> int:
        return self.n_components_per_class * len(self.classes_)

    def _fit_labelled(self, data: Dataset, labels: Labels, X: Any) -> None:
        self._check_size(data)
        form, per_class = self._form, self.n_components_per_class
        with self._iterating_with(data, labels) as (rows, seed):
            moments, typical_weight = column_moments(rows)
            of_classes = rows.sum(_class_weights, labels)
            weight = self._unlabelled_weight(of_classes.sum(), moments.weight)
            prior = Shrinkage(self.shrinkage, moments.variance, of_classes, weight, typical_weight)
            first = labelled_statistics(rows, labels, moments, form, per_class, seed)
            m_step = MStep(form, self._regularisation(first), per_class, prior)
            (mixture, history), self.n_iter_, self.converged_ = expectation_maximization(
                rows,
                partial(first_fit, first, m_step),
                m_step,
                max_iter=self.max_iter,
                tol=self.tol,
                guidance=Guidance(labels.within, per_class, weight),
            )
        self._store_gaussians(mixture, m_step, history)
        self.unlabelled_weight_ = weight
        self._warn([*self._repair_notes(), *self._convergence_notes()])
        self._transduce(X, data, labels)

    def _regularisation(self, labelled: Statistics) -> Vector:
        if self.reg_covar == "auto":
            return RELATIVE_FLOOR * typical_variances(labelled)
        return np.full(self.n_features_in_, float(self.reg_covar))

    def _unlabelled_weight(self, labelled: float, total: float) -> float:
        if self.unlabelled_weight != "auto":
            return float(self.unlabelled_weight)
        most = _MOST_UNLABELLED * labelled
        return 1.0 if total - labelled <= most else float(most / (total - labelled))

    def _results(self) -> dict[str, Result]:
        return super()._results() | {"log_density": self._log_density}

    def _codes(self, schema: Schema) -> RowFunction:
        scorer, column = self._density().for_rows(schema.dtype), single("label", np.int32)
        if len(self.means_) == len(self.classes_):
            return RowFunction(scorer.labels, column)
        return most_probable(self._probabilities(schema))

    def _probabilities(self, schema: Schema) -> RowFunction:
        scorer = self._density().for_rows(schema.dtype)
        function = partial(_class_probabilities, scorer, len(self.classes_))
        columns = self._class_columns("probability", schema.dtype)
        return RowFunction(function, columns, len(self.means_) * schema.dtype.itemsize)


def _class_weights(block: Block, labels: Labels) -> Vector:
    places, codes = labels.within(block)
    weights = None if block.weights is None else block.weights[places]
    return np.bincount(codes, weights, len(labels.classes)).astype(np.float64)


def _class_probabilities(scorer: Scorer, n_classes: int, values: Matrix) -> Matrix:
    shares = scorer.probabilities(values).reshape(len(values), n_classes, -1)
    return reduce(np.add, np.moveaxis(shares, 2, 0))
