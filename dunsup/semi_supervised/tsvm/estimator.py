"""The transductive SVM estimator."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy.special import softmax

from dunsup.engine import Dataset, Schema
from dunsup.estimator import RowFunction
from dunsup.estimator.base import Result
from dunsup.estimator.caller import warn_unconverged
from dunsup.estimator.parameters import Count, NonNegative, Positive, Seed
from dunsup.estimator.pictures import Axis, Bars, Layer, Picture, Plot, Threshold
from dunsup.estimator.results import single
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, float_type
from dunsup.semi_supervised.base import Classifier
from dunsup.semi_supervised.labels import Labels
from dunsup.semi_supervised.tsvm.annealing import Survey, fit_boundaries
from dunsup.semi_supervised.tsvm.objective import Objective, Scorer, winners

# For the class of a row that lies on the margins of all boundaries: a probability of 0.95.
_ODDS_ON_MARGIN = 19
_BYTES_A_DECISION = 32
_N_BARS = 40


class TransductiveSVM(Classifier):
    """A linear SVM whose boundary also keeps clear of the unlabelled rows.

    It starts as the SVM of the labelled rows. Then the unlabelled rows get the labels that suit it
    best while each class keeps its share, and their cost is raised step by step. More than two
    classes are each set against the rest. For a curved boundary, put `KernelPCA` before it.

    The cost is raised on a sample of up to 32,768 unlabelled rows. Each step of the descent that
    follows makes two passes over all rows, and it ends in a local minimum. Memory grows with
    classes times columns and with the labels, and not with the rows.

    Parameters
    ----------
    C : float or "scale"
        The cost of a labelled row's squared hinge loss, as in scikit-learn's LinearSVC. "scale" is
        1 over the rows' mean squared distance from their mean, so their unit does not matter.
    unlabelled_weight : float
        What all unlabelled rows count together, if all labelled rows count 1. 0 gives the
        supervised SVM.
    priors : array of shape (n_classes,), optional
        Each class's share of the unlabelled rows, in the order of the sorted classes. The default
        is its share of the labels, corrected by what the supervised SVM predicts for those rows.
    max_iter : int
        The most steps on all rows.
    tol : float
        The fit stops when a step promises to lower the objective by less than this share.
    random_state : int, optional
        The seed of the sample. A small input is its own sample.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    coef_ : array of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : array of shape (n_classes,) or (1,)
    transduction_ : shape (n_rows,)
        Each row's label, or else its prediction. Lazy, and not saved, if the input was lazy.
    C_ : float
    priors_ : array of shape (n_classes,)
    objective_ : float
        What the fit minimizes, summed over the boundaries.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    Two labels alone would draw a slanted boundary through both stripes.

    >>> X = np.c_[np.tile(np.linspace(-2, 2, 50), 2), np.repeat([-2.0, 2.0], 50)]
    >>> model = TransductiveSVM().fit(X, {5: "low", 94: "high"})
    >>> model.predict([[2.0, -1.0], [-2.0, 1.0]]).tolist()
    ['low', 'high']
    """

    method = "tsvm"

    def __init__(
        self,
        C: Positive | Literal["scale"] = "scale",
        *,
        unlabelled_weight: NonNegative = 1.0,
        priors: tuple[float, ...] | np.ndarray | None = None,
        max_iter: Count = 1000,
        tol: NonNegative = 1e-6,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.unlabelled_weight = unlabelled_weight
        self.priors = priors
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def decision_function(self, X: Any) -> Any:
        """`X @ coef_.T + intercept_`, with one value a row for two classes. Lazy if `X` is."""
        return self._apply(X, self._decisions)

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        values = canonical(sample.astype(float_type(sample.dtype)))
        decisions = self._decisions(data.schema._replace(dtype=values.dtype)).function(values)
        if decisions.ndim > 1:
            decisions = np.diff(np.sort(decisions)[:, -2:]) / 2
        counts, edges = np.histogram(decisions.clip(-3, 3), _N_BARS)
        layers: list[Layer] = [Bars((edges[1:] + edges[:-1]) / 2, counts / counts.sum())]
        yield Plot(
            "Distance from the boundary",
            Axis("distance, in margins"),
            Axis("rows", from_zero=True, percent=True),
            [*layers, Threshold("boundary", x=0)],
            "The method looks for a gap between the classes. If the bars do not dip at the "
            "boundary it has found none, and the unlabelled rows may not have helped. The outer "
            "bars include all rows that are more than 3 margins away.",
        )

    def _fit_labelled(self, data: Dataset, labels: Labels, X: Any) -> None:
        given = None if self.priors is None else _shares_of(self.priors, len(labels.classes))
        with self._iterating_with(data, labels) as (rows, seed):
            survey = Survey.of(rows, labels)
            moments, weight = survey.moments, survey.class_weights.sum()
            priors = survey.class_weights / weight if given is None else given
            self.C_ = float(1 / (moments.variance.sum() or 1) if self.C == "scale" else self.C)
            cost = float(self.unlabelled_weight * weight / (survey.unlabelled_weight or np.inf))
            objective = Objective(rows, labels, moments, self.C_, cost, priors)
            (search, self.n_iter_, self.converged_), self.priors_ = fit_boundaries(
                objective,
                survey,
                seed,
                estimate=given is None,
                max_iter=self.max_iter,
                tol=self.tol,
            )
        self.coef_, self._centre_ = search.points[:, :-1].copy(), moments.mean
        self.intercept_ = search.points[:, -1] - self.coef_ @ moments.mean
        self.objective_ = float(search.values.sum())
        if not self.converged_:
            warn_unconverged("The SVM", self.max_iter, "lower C")
        self._transduce(X, data, labels)

    def _results(self) -> dict[str, Result]:
        return super()._results() | {"decision": self._decisions}

    def _codes(self, schema: Schema) -> RowFunction:
        return self._from_decisions(winners, schema, single("label", np.int32))

    def _probabilities(self, schema: Schema) -> RowFunction:
        columns = self._class_columns("probability", schema.dtype)
        return self._from_decisions(_softened, schema, columns)

    def _decisions(self, schema: Schema) -> RowFunction:
        if len(self.coef_) == 1:
            return self._from_decisions(_of_second, schema, single("decision", schema.dtype))
        columns = self._class_columns("decision", schema.dtype)
        return self._from_decisions(np.asarray, schema, columns)

    def _from_decisions(self, finish: Any, schema: Schema, result: Schema) -> RowFunction:
        # About the centre, float32 keeps its digits for rows that are far from zero.
        scorer = Scorer.of(self.coef_, self._centre_, schema)
        intercepts = self.intercept_ + self.coef_ @ self._centre_
        function = partial(_finished, scorer, intercepts, finish, result.dtype)
        return RowFunction(function, result, _BYTES_A_DECISION * len(self.classes_))


def _shares_of(priors: Any, n_classes: int) -> Vector:
    shares = np.asarray(priors, np.float64)
    if shares.shape != (n_classes,) or not ((shares > 0).all() and abs(shares.sum() - 1) < 0.011):
        raise ValueError(
            f"priors must be {n_classes} shares above 0 that sum to 1, one for each class, and "
            f"not {shares.tolist()}."
        )
    return shares / shares.sum()


def _finished(scorer: Scorer, intercepts: Vector, finish: Any, dtype: Any, values: Rows) -> Rows:
    return finish(scorer.scores(values) + intercepts).astype(dtype, copy=False)


def _of_second(decisions: Matrix) -> Vector:
    return decisions[:, 0]


def _softened(decisions: Matrix) -> Matrix:
    each = decisions * [-1, 1] if decisions.shape[1] == 1 else decisions
    return softmax(each * (np.log(_ODDS_ON_MARGIN * (each.shape[1] - 1)) / 2), axis=1)
