"""The co-training estimator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from dunsup.engine import Block, Dataset, Schema
from dunsup.estimator.parameters import Count, CountOrZero, Seed
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical
from dunsup.numerics.moments import Moments
from dunsup.numerics.streams import branch
from dunsup.semi_supervised.class_weights import class_weights
from dunsup.semi_supervised.co_training.rounds import co_train, discounted
from dunsup.semi_supervised.co_training.views import columns_of
from dunsup.semi_supervised.labels import UNLABELLED, Labels
from dunsup.semi_supervised.learners.foreign import Foreign, require_probabilities
from dunsup.semi_supervised.learners.linear import Linear
from dunsup.semi_supervised.learners.model import Learner, LearnerModel
from dunsup.semi_supervised.learners.units import Standardize, Units, surveyed

# A classifier such as a tree gives probabilities of 0, which must not silence the other view.
_LEAST_PROBABILITY = 1e-6


class CoTraining(LearnerModel):
    """Classify with two sets of columns, whose classifiers label rows for each other.

    It helps where each view would be enough, given many labels, and their mistakes are unrelated.
    One pass draws the rows that the rounds work on, and memory grows with those and the labels.

    Parameters
    ----------
    estimator : classifier, optional
        Any scikit-learn classifier with `predict_proba`. The default is a logistic regression.
    views : list or str, optional
        Two lists of columns, or text such as "a,b;c,d". Columns go by number, name, span (0:76) or
        pattern (title_*). If there is one list, the second has all other columns. The default is
        the first and the second half.
    n_rounds : int
        The number of rounds. With 0, each view learns from the labelled rows alone.
    pool_size : int
        The number of unlabelled rows that are drawn for the rounds.
    standardize : bool or "auto"
        Whether the default classifier takes each column in units of its own spread. "auto" does
        for dense rows, and keeps the proportions of sparse ones.
    random_state : int, optional
        The seed.

    Attributes
    ----------
    classes_, class_count_ : array of shape (n_classes,)
        The classes, and the number of labels in each.
    views_ : list of two arrays
        The numbers of the views' columns.
    coef_, intercept_ : array of shape (n_classes, n_features), and (n_classes,)
        Both default classifiers as one, whose probabilities are the softmax of these scores.
    estimators_ : list of two classifiers
        The fitted clones of `estimator`, if there is one.
    transduction_ : array of shape (n_rows,)
        Each training row's label, or its predicted class.

    Examples
    --------
    >>> import dunsup as du
    >>> X = [[0, 1], [1, 0], [1, 1], [8, 9], [9, 8], [8, 8]]
    >>> model = du.CoTraining(views=[[0], [1]]).fit(X, {0: "low", 3: "high"})
    >>> model.transduction_.tolist()
    ['low', 'low', 'low', 'high', 'high', 'high']
    """

    method = "co-training"

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        views: list[Any] | tuple[Any, ...] | str | None = None,
        n_rounds: CountOrZero = 10,
        pool_size: Count = 5000,
        standardize: Standardize = "auto",
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.views = views
        self.n_rounds = n_rounds
        self.pool_size = pool_size
        self.standardize = standardize
        self.random_state = random_state

    def stored_parameters(self) -> dict[str, Any]:
        parameters = super().stored_parameters()
        if not (isinstance(self.views, str) or all(map(_is_plain, self.views or ()))):
            parameters["views"] = [view.tolist() for view in self.views_]
        return parameters

    def _fit_labelled(self, data: Dataset, labels: Labels, X: Any) -> None:
        if self.estimator is not None:
            require_probabilities(self.estimator)
        self.views_ = columns_of(self.views, data.schema.names, data.n_features)
        with self._iterating_with(data, labels) as (rows, seed):
            chosen = _with_pool(labels, rows.n_rows, self.pool_size, branch(seed, "pool"))
            moments, sample = surveyed(rows, chosen, "labelled and drawn rows")
            totals = class_weights(labels, sample.weights_or_ones()[chosen.codes != UNLABELLED])
            views = [self._view(sample, moments, columns) for columns in self.views_]

            def learn(view: int, codes: Vector) -> Learner:
                part, units = views[view]
                if self.estimator is None or has_fit_parameter(self.estimator, "sample_weight"):
                    part = part._replace(
                        weights=discounted(sample.weights_or_ones(), chosen.codes, codes)
                    )
                return self._learn(part, codes, units, branch(seed, "view", view))

            def opinions(view: int, codes: Vector) -> Matrix:
                return learn(view, codes).probabilities(rows.schema)(views[view][0].values)

            proportions, ties = totals / totals.sum(), branch(seed, "ties")
            codes = co_train(opinions, chosen.codes, proportions, self.n_rounds, ties)
            self._store([learn(view, codes[view]) for view in range(2)], moments.mean)
        self._transduce(X, data, labels)

    def _view(self, sample: Block, moments: Moments, columns: Vector) -> tuple[Block, Units]:
        own = Moments(moments.weight, moments.mean[columns], moments.squares[columns])
        units = Units.of(own, self.standardize, sparse=not isinstance(sample.values, np.ndarray))
        return sample._replace(values=canonical(sample.values[:, columns])), units

    def _store(self, learners: list[Any], mean: Vector) -> None:
        if self.estimator is not None:
            self.estimators_ = [learner.classifier for learner in learners]
            return
        # The geometric mean of two softmaxes is the softmax of their mean scores.
        self.coef_, self.mean_ = np.zeros((len(self.classes_), len(mean))), mean
        self.intercept_ = np.mean([learner.intercepts for learner in learners], axis=0)
        for learner, columns in zip(learners, self.views_, strict=True):
            self.coef_[:, columns] = learner.coefficients / 2

    def _class_probabilities(self, schema: Schema) -> Callable[[Rows], Matrix]:
        if not hasattr(self, "estimators_"):
            return Linear(self.coef_, self.intercept_, self.mean_).probabilities(schema)
        functions = [Foreign(each).probabilities(schema) for each in self.estimators_]
        return partial(_geometric_mean, functions, self.views_)


def _is_plain(view: Any) -> bool:
    """Whether a model file can hold it as it was given."""
    return isinstance(view, list) and all(isinstance(item, int | str) for item in view)


def _with_pool(labels: Labels, n_rows: int, size: int, seed: int) -> Labels:
    """The labelled rows and a draw of the others, which have the code -1."""
    n_free = n_rows - len(labels.rows)
    drawn = np.random.default_rng(seed).choice(n_free, min(size, n_free), replace=False)
    drawn += np.searchsorted(labels.rows - np.arange(len(labels.rows)), drawn, "right")
    order = np.argsort(rows := np.r_[labels.rows, drawn])
    codes = np.pad(labels.codes, (0, len(drawn)), constant_values=UNLABELLED)
    return Labels(rows[order], codes[order], labels.classes)


def _geometric_mean(
    functions: Sequence[Callable[[Rows], Matrix]], views: Sequence[Vector], values: Rows
) -> Matrix:
    first, second = (
        np.maximum(function(values[:, columns]), _LEAST_PROBABILITY)
        for function, columns in zip(functions, views, strict=True)
    )
    odds = np.sqrt(first * second)
    return odds / odds.sum(axis=1, keepdims=True)
