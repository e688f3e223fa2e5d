"""A classifier that the user gives."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from dunsup.engine import Block, Schema
from dunsup.numerics.arrays import Matrix, Rows, Vector

# What a classifier needs for a row is not known, so it gets few at a time.
_ROWS_AT_ONCE = 2**14


class Foreign(NamedTuple):
    """A fitted scikit-learn classifier, whose classes are the model's."""

    classifier: Any

    @classmethod
    def fitted(cls, estimator: Any, rows: Block, labels: Vector, seed: int) -> Foreign:
        """A clone, fitted to rows that all have weight. Seeds that are not set get this one."""
        classifier, weights = clone(estimator), rows.weights_or_ones()
        classifier.set_params(
            **{
                name: seed % 2**32
                for name, value in classifier.get_params().items()
                if name.endswith("random_state") and value is None
            }
        )
        if (weights == 1).all():
            return cls(classifier.fit(rows.values.copy(), labels))
        if not has_fit_parameter(classifier, "sample_weight"):
            raise ValueError(f"The rows have weights, and {type(estimator).__name__} takes none.")
        return cls(classifier.fit(rows.values.copy(), labels, sample_weight=weights.copy()))

    def probabilities(self, schema: Schema) -> Callable[[Rows], Matrix]:
        """The function that gives them for rows of this schema, in the rows' type."""
        return partial(_probabilities, self.classifier)


def require_probabilities(estimator: Any) -> None:
    """Raise unless this classifier will have `predict_proba`."""
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"estimator must be a classifier with predict_proba, and this "
            f"{type(estimator).__name__} has none. CalibratedClassifierCV gives it one."
        )


def _probabilities(classifier: Any, values: Rows) -> Matrix:
    pieces = [
        classifier.predict_proba(values[first : first + _ROWS_AT_ONCE])
        for first in range(0, values.shape[0], _ROWS_AT_ONCE)
    ]
    probabilities = np.concatenate(pieces, dtype=values.dtype)
    if not np.isfinite(probabilities).all():
        raise ValueError(f"{type(classifier).__name__} gives probabilities that are NaN.")
    return np.ascontiguousarray(probabilities)
