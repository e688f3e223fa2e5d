"""The base classes of estimators that take labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from dunsup.engine import Block, Dataset, Schema, collections
from dunsup.estimator import Estimator, RowFunction
from dunsup.estimator.base import Result
from dunsup.estimator.results import in_kind_of, single
from dunsup.numerics.arrays import Rows, Vector
from dunsup.semi_supervised.labels import Labels, aligned


class Guided(Estimator):
    """An estimator that is fitted to rows of which some have labels.

    A subclass writes `_fit_labelled`.
    """

    least_classes: ClassVar[int] = 2
    """Labels of fewer classes are refused."""

    classes_: Vector
    class_count_: Vector
    """The number of labelled rows in each class."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit the model to the rows of `X`, of which some have labels.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, Dask collection, Zarr array or Dataset
            Shape (n_rows, n_features).
        y : array, Series or lazy column of shape (n_rows,), or dict
            Whole numbers or words, with -1 or a gap for an unlabelled row. A dict has the labels
            of some rows, by their numbers.
        sample_weight : array or Dask collection of shape (n_rows,), optional
            A row of weight 2 counts as two rows. A `Dataset` may bring its own weights.
        """

        def work(data: Dataset) -> None:
            if y is None and self.least_classes:
                raise ValueError(
                    f"{type(self).__name__} requires y to be passed, but the target y is None."
                )
            labels = Labels.of({} if y is None else aligned(y, X))
            if (lengths := data.layout.lengths) is not None and any(lengths):
                labels.require_rows(sum(lengths))
            labels.require_classes(self.least_classes)
            self.classes_, self.class_count_ = labels.classes, labels.counts
            self._fit_labelled(data, labels, X)

        return self._fit_by(work, X, sample_weight)

    def _fit_labelled(self, data: Dataset, labels: Labels, X: Any) -> None:
        """Set the fitted attributes but `classes_`. `data` is the user's `X` with its weights."""
        raise TypeError(f"{type(self).__name__} does not define _fit_labelled.")

    @contextmanager
    def _iterating_with(self, data: Dataset, labels: Labels) -> Iterator[tuple[Dataset, int]]:
        """As `_iterating`. The rows are counted, and a checkpoint is of these labels only."""
        with self._iterating(data, (labels.rows, labels.codes)) as (rows, seed):
            if not rows.n_rows:
                raise ValueError("The input has no rows.")
            labels.require_rows(rows.n_rows)
            yield rows, seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.least_classes > 0
        return tags


class Classifier(ClassifierMixin, Guided):
    """An estimator that gives each row a class.

    A subclass writes `_codes`, and `_probabilities` if it has them. Its fit ends with `_transduce`.
    """

    transduction_: Any

    def predict(self, X: Any) -> Any:
        """The class of each row of `X`. The result is lazy if `X` is."""
        return self._apply(X, self._label)

    @available_if(lambda self: hasattr(self, "_probabilities"))
    def predict_proba(self: Any, X: Any) -> Any:
        """Each row's probability of each class in `classes_`. The result is lazy if `X` is."""
        return self._apply(X, self._probabilities)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit the model to `X`, and return the class of each row."""
        self.fit(X, y, sample_weight=sample_weight)
        return self.transduction_ if hasattr(self, "transduction_") else self.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows of `X` whose class is predicted rightly. `y` has no gap."""
        return float(accuracy_score(y, np.asarray(self.predict(X)), sample_weight=sample_weight))

    def results_table(self, data: Dataset, names: Sequence[str], training: bool) -> Dataset | None:
        return getattr(self, "transduction_", None) if training else None

    def _codes(self, schema: Schema) -> RowFunction:
        """The function that gives each row's place in `classes_`."""
        raise TypeError(f"{type(self).__name__} does not define _codes.")

    def _results(self) -> dict[str, Result]:
        probabilities = getattr(self, "_probabilities", None)
        return {"label": self._label} | ({"probabilities": probabilities} if probabilities else {})

    def _class_columns(self, prefix: str, dtype: Any) -> Schema:
        """The schema of a column for each class, such as `probability_spam`."""
        names = tuple(f"{prefix}_{name}" for name in self.classes_)
        return Schema((len(names),), np.dtype(dtype), names)

    def _transduce(
        self, X: Any, data: Dataset, labels: Labels | None, codes: Dataset | None = None
    ) -> None:
        """Set `transduction_`, with the classes of `labels` for their rows.

        The other rows get `codes`, which has the blocks and ids of `data`, or are predicted.
        """
        if codes is None:
            codes = self._codes(data.floats().schema).on(data)
        schema, values = label_column(self.classes_)
        found = codes.map(partial(with_given, labels, values), schema)
        is_frame = collections.is_frame(X)
        self.transduction_ = collections.to_frame(found, X) if is_frame else in_kind_of(X, found)

    def _label(self, schema: Schema) -> RowFunction:
        return as_classes(self._codes(schema), self.classes_)


def as_classes(codes: RowFunction, classes: Vector) -> RowFunction:
    """The result that is one of these classes, from the one that is a place among them."""
    column, values = label_column(classes)
    function = partial(_looked_up, codes.function, values)
    return RowFunction(function, column, codes.scratch_row_bytes + 8)


def label_column(classes: Vector) -> tuple[Schema, Vector]:
    """The schema of a result that is one of these classes, and what stands there for each."""
    if not classes.dtype.hasobject:
        values = classes if classes.dtype.kind == "b" else classes.astype(np.int64)
        return single("label", values.dtype), values
    words = single("label", np.int32)._replace(classes=tuple(classes))
    return words, np.arange(len(classes), dtype=np.int32)


def _looked_up(codes_of: Any, values: Vector, rows: Rows) -> Vector:
    return values[codes_of(rows)]


def with_given(labels: Labels | None, values: Vector, block: Block) -> Vector:
    """A block of codes as the `values` of `label_column`, with its labels' own in their rows."""
    found = values[block.values]
    if labels is not None:
        places, codes = labels.within(block)
        found[places] = values[codes]
    return found
