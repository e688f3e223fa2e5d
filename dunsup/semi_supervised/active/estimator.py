"""The active learner."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator

from dunsup.engine import Block, Dataset, Schema
from dunsup.engine.blas import one_blas_thread
from dunsup.engine.inputs import weighted
from dunsup.estimator.caller import users_level
from dunsup.estimator.parameters import Fraction, Rule, Seed, check_parameters, draw_seed
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, dense
from dunsup.numerics.streams import branch
from dunsup.sampling.spread import spread_rows
from dunsup.semi_supervised.active.batch import Batch
from dunsup.semi_supervised.active.candidates import Appeal, Candidates, candidates
from dunsup.semi_supervised.active.classifier import even_classifier
from dunsup.semi_supervised.active.fingerprints import fingerprints
from dunsup.semi_supervised.active.measures import Guides, Strategy, doubts
from dunsup.semi_supervised.class_weights import class_weights
from dunsup.semi_supervised.labels import Labels
from dunsup.semi_supervised.learners.foreign import Foreign, require_probabilities
from dunsup.semi_supervised.learners.linear import Linear
from dunsup.semi_supervised.learners.model import LearnerModel
from dunsup.semi_supervised.learners.units import Standardize, Units, surveyed

_MOST_PICKS = 10_000
# The pass measures each row's distance from so many of the labelled rows.
_N_GUIDES = 15

BatchSize = Annotated[int, Rule(f"from 1 to {_MOST_PICKS:,}", lambda n: 1 <= n <= _MOST_PICKS)]


class Suggestions(NamedTuple):
    """Rows to label, in the order in which they were picked."""

    rows: Vector
    """Their numbers in the pool."""
    guesses: Vector
    """Each one's most probable class, or None until two classes have labels."""
    doubts: Vector
    """From 0 to 1 by the strategy, or NaN until two classes have labels."""


class ActiveLearner(LearnerModel):
    """Pick the rows that are most worth a label, and classify the rest.

    `fit` and each `query` make one pass. Memory grows with the labelled rows and the batch. A
    query looks at every row, and chooses among a few thousand that it draws by doubt and distance.

    Parameters
    ----------
    estimator : classifier, optional
        Any scikit-learn classifier with `predict_proba`. The default is a logistic regression in
        which the classes count equally. With more columns than labels, its intercepts come from
        cross-validation.
    strategy : str
        A row is in doubt if its two most probable classes are close ("margin"), or if its
        probability is spread over many ("entropy").
    exploration : float
        The share of picks that go to rows far from all labelled ones, whatever the doubt. They
        find the classes that have no label yet.
    standardize : bool or "auto"
        Whether distances and the default classifier take each column in units of its own spread.
        "auto" does for dense rows, and keeps the proportions of sparse ones.
    random_state : int, optional
        The seed.

    Attributes
    ----------
    classes_, class_count_ : array of shape (n_classes,)
        The classes, and the number of labels in each.
    coef_, intercept_ : array of shape (n_classes, n_features), and (n_classes,)
        The default classifier, whose probabilities are the softmax of these scores.
    estimator_ : classifier
        The fitted clone of `estimator`, if there is one.
    transduction_ : array of shape (n_rows,)
        Each training row's label, or its predicted class. It takes two classes.

    Examples
    --------
    >>> import dunsup as du
    >>> X = [[0.0], [1.0], [2.0], [5.0], [8.0], [9.0], [10.0]]
    >>> learner = du.ActiveLearner(random_state=0).fit(X, {0: "low", 6: "high"})
    >>> learner.query(X, 1).tolist()
    [3]
    >>> learner.predict([[3.0]]).tolist()
    ['low']
    """

    method = "active"
    least_classes = 0

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        strategy: Strategy = "margin",
        exploration: Fraction = 0.25,
        standardize: Standardize = "auto",
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.strategy = strategy
        self.exploration = exploration
        self.standardize = standardize
        self.random_state = random_state

    def query(self, X: Any, n: BatchSize = 10, sample_weight: Any = None) -> Vector:
        """The numbers of the `n` rows of `X` to label next, from one pass.

        No two are copies of each other, and none is a copy of a labelled row. So `X` may be the
        rows of the fit, or other ones. With no labels yet, the rows are typical ones.
        """
        return self.suggestions(X, n, sample_weight).rows

    def suggestions(self, X: Any, n: BatchSize = 10, sample_weight: Any = None) -> Suggestions:
        """As `query`, with the model's guess and doubt for each row."""
        check_parameters(ActiveLearner.query, {"n": n})
        check_parameters(type(self).__init__, self.get_params(deep=False))
        with one_blas_thread(), _counted(weighted(self._matched(X), sample_weight)) as pool:
            labelled, units = self._labelled(pool.schema), Units(self.mean_, self.factors_)
            seed, known = branch(self.seed_, "query", labelled.shape[0]), units.scaled(labelled)
            classify = self._class_probabilities(pool.schema) if self._classifies else None
            guides = _guides(known, units, pool.schema, seed)
            appeal = Appeal(guides, classify, len(self.classes_), self.strategy)
            found = candidates(pool, appeal, fingerprints(labelled), n, seed)
            guesses, doubt = self._opinions(found, classify)
            picks = self._picks(found, doubt, known, units, n, branch(seed, "batch"))
        if len(picks) < n:
            warnings.warn(
                f"Only {len(picks):,} distinct rows have no label, and {n:,} were asked for.",
                stacklevel=users_level(),
            )
        return Suggestions(found.numbers[picks], guesses[picks], doubt[picks])

    @property
    def _classifies(self) -> bool:
        return len(self.classes_) > 1

    def _fit_labelled(self, data: Dataset, labels: Labels, X: Any) -> None:
        if self.estimator is not None:
            require_probabilities(self.estimator)
        with _counted(data) as rows:
            moments, labelled = surveyed(rows, labels, "labelled rows")
        units = Units.of(moments, self.standardize, sparse=data.schema.sparse)
        self.mean_, self.factors_, self.seed_ = *units, draw_seed(self.random_state)
        self.labelled_ = labelled.values
        if not self._classifies:
            return
        class_weights(labels, labelled.weights_or_ones())  # Raises for a class without weight.
        if self.estimator is None:  # Chosen labels say nothing of how common each class is.
            self.coef_, self.intercept_, _ = even_classifier(labelled, labels.codes, units)
        else:
            learner = self._learn(labelled, labels.codes, units, self.seed_)
            assert isinstance(learner, Foreign)
            self.estimator_ = learner.classifier
        self._transduce(X, data, labels)

    def _class_probabilities(self, schema: Schema) -> Callable[[Rows], Matrix]:
        if not self._classifies:
            state = f'all are "{self.classes_[0]}"' if len(self.classes_) else "there are none"
            raise ValueError(
                f"Predicting takes labels of more than one class, and {state}. "
                "Label the rows that query picks, and fit again."
            )
        if hasattr(self, "estimator_"):
            return Foreign(self.estimator_).probabilities(schema)
        return Linear(self.coef_, self.intercept_, self.mean_).probabilities(schema)

    def _labelled(self, schema: Schema) -> Rows:
        """The labelled rows, as they would stand in a pool of this schema."""
        values = (scipy.sparse.csr_array if schema.sparse else dense)(self.labelled_)
        return canonical(values.astype(schema.dtype))

    def _opinions(
        self, found: Candidates, classify: Callable[[Rows], Matrix] | None
    ) -> tuple[Vector, Vector]:
        """The guess and the doubt for each candidate."""
        if not (classify and len(found.numbers)):
            return np.full(len(found.numbers), None), np.full(len(found.numbers), np.nan)
        probabilities = classify(found.values)
        doubt = doubts(probabilities, self.strategy).astype(np.float64)
        return self.classes_[probabilities.argmax(axis=1)], doubt

    def _picks(
        self, found: Candidates, doubt: Vector, known: Rows, units: Units, n: int, seed: int
    ) -> list[int]:
        if not (n := min(n, len(found.numbers))):
            return []
        batch, n_known = Batch(units.scaled(found.values), known, n, seed), known.shape[0]
        ranks = np.argsort(np.argsort(-doubt, kind="stable"))
        # Turns are counted from the first label, so that batches of one row explore too.
        for explores in np.diff(np.floor(self.exploration * np.arange(n_known, n_known + n + 1))):
            if not n_known:
                batch.add_typical(found.masses)
            elif explores or not self._classifies:
                batch.add_far(found.masses)
            else:
                batch.add_doubtful(ranks)
        return batch.picks


def _counted(data: Dataset) -> AbstractContextManager[Dataset]:
    """The rows as floats. If they must be counted before the pass, they are still read once."""
    return data.cached_floats() if data.layout.lengths is None else nullcontext(data.floats())


def _guides(known: Rows, units: Units, schema: Schema, seed: int) -> Guides:
    if known.shape[0] > _N_GUIDES:
        known, _ = spread_rows(Block(known), _N_GUIDES, np.random.default_rng(seed))
    return Guides.of(known, units, schema)
