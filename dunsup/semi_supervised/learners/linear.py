"""The default classifier: logistic regression, in units that come from all rows."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from dunsup.engine import Block, Schema
from dunsup.numerics.arrays import Matrix, Rows, Vector
from dunsup.numerics.projection import Projection
from dunsup.sampling.spread import without_empty_columns
from dunsup.semi_supervised.learners.softmax import softmax
from dunsup.semi_supervised.learners.units import Units

# The variance of a class's score among the rows, before any label is seen.
_PRIOR_VARIANCE = 100.0
_TOLERANCE, _MOST_NEWTON_STEPS = 1e-10, 200


class Linear(NamedTuple):
    """The probabilities `softmax(coefficients @ x + intercepts)`."""

    coefficients: Matrix
    intercepts: Vector
    centre: Vector
    """A point near the rows, about which the products keep their digits."""

    @classmethod
    def fitted(cls, rows: Block, codes: Vector, units: Units) -> Linear:
        """Fitted to rows in which every class has weight."""
        narrow, used = without_empty_columns(Block(units.scaled(rows.values)))
        solver = LogisticRegression(solver="newton-cg", tol=_TOLERANCE, max_iter=_MOST_NEWTON_STEPS)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes is greater than")
            # So near the optimum, the loss may no longer show a step's gain.
            warnings.filterwarnings("ignore", ".*line search")
            # Weights stand in for the strength of the penalty, whose name differs between releases.
            solver.fit(narrow.values, codes, _PRIOR_VARIANCE * rows.weights_or_ones())
        found, intercepts = solver.coef_, solver.intercept_
        if len(found) == 1:
            found, intercepts = np.r_[-found, found] / 2, np.r_[-intercepts, intercepts] / 2
        coefficients = np.zeros((len(found), len(units.factors)))
        coefficients[:, used] = found * units.factors[used]
        origin = units.origin(sparse=not isinstance(rows.values, np.ndarray))
        return cls(coefficients, intercepts - coefficients @ origin, units.mean)

    def probabilities(self, schema: Schema) -> Callable[[Rows], Matrix]:
        """The function that gives them for rows of this schema, in the rows' type."""
        projection = Projection.of(
            self.coefficients.T,
            np.float64 if schema.sparse else schema.dtype,
            sparse=schema.sparse,
            centre=self.centre,
            offset=self.intercepts + self.coefficients @ self.centre,
        )
        return partial(_probabilities, projection)


def _probabilities(projection: Projection, values: Rows) -> Matrix:
    return softmax(projection.apply(values))
