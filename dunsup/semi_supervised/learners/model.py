"""The base of estimators that take any classifier with probabilities, and have a default."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from dunsup.engine import Block, Schema
from dunsup.estimator import RowFunction
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, take_rows
from dunsup.semi_supervised.base import Classifier
from dunsup.semi_supervised.learners.foreign import Foreign
from dunsup.semi_supervised.learners.linear import Linear
from dunsup.semi_supervised.learners.units import Standardize, Units
from dunsup.semi_supervised.probabilities import most_probable

Learner: TypeAlias = Linear | Foreign


class LearnerModel(Classifier):
    """A subclass writes `_class_probabilities`."""

    estimator: Any
    standardize: Standardize

    def stored_parameters(self) -> dict[str, Any]:
        if self.estimator is not None:
            raise ValueError(
                f"The model cannot be saved: its estimator is a {type(self.estimator).__name__}, "
                "and a model file holds no code. Use the default classifier, or pickle the model."
            )
        return super().stored_parameters()

    def _learn(self, rows: Block, codes: Vector, units: Units, seed: int) -> Learner:
        """The classifier, fitted to those of the rows that have a class and a weight."""
        weights = rows.weights_or_ones()
        used = np.flatnonzero((codes >= 0) & (weights > 0))
        rows, codes = Block(canonical(take_rows(rows.values, used)), weights[used]), codes[used]
        if self.estimator is None:
            return Linear.fitted(rows, codes, units)
        return Foreign.fitted(self.estimator, rows, self.classes_[codes], seed)

    def _class_probabilities(self, schema: Schema) -> Callable[[Rows], Matrix]:
        """The function that gives each row's probability of each class."""
        raise TypeError(f"{type(self).__name__} does not define _class_probabilities.")

    def _probabilities(self, schema: Schema) -> RowFunction:
        columns = self._class_columns("probability", schema.dtype)
        return RowFunction(self._class_probabilities(schema), columns, 4)

    def _codes(self, schema: Schema) -> RowFunction:
        return most_probable(self._probabilities(schema))
