"""What is factored, and what is charged for the factors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset
from dunsup.numerics.arrays import BadValue, Matrix, Rows, Vector, require_finite
from dunsup.numerics.moments import (
    Moments,
    moments_of,
    refuse_underflow,
    require_weight,
)


class Penalty(NamedTuple):
    """`l1 * x + l2 * x² / 2` for each entry of a factor."""

    l1: float
    l2: float

    def of(self, factor: Matrix, weights: Vector | None = None) -> float:
        """The charge for a factor whose rows have these weights."""
        if not any(self):
            return 0.0
        each = np.einsum("ik,ik->i", factor, self.l1 + self.l2 / 2 * factor, dtype=np.float64)
        return float(each.sum() if weights is None else weights @ each)


class Problem(NamedTuple):
    """Checked rows, as cached floats, with the penalties on both factors."""

    data: Dataset
    moments: Moments
    on_codes: Penalty
    on_parts: Penalty

    @property
    def squares(self) -> float:
        """The weighted sum of the squares of all values."""
        weight, mean, squares = self.moments
        return float(squares.sum() + weight * (mean @ mean))


def checked_moments(data: Dataset) -> Moments:
    """The moments of the columns, if no value is negative. One pass."""
    moments = data.sum(_moments, statistic_bytes=16 * data.n_features)
    require_weight(moments.weight)
    refuse_underflow(moments.squares, moments.mean)
    return moments


def require_non_negative(values: Rows) -> None:
    """Raise `BadValue` at the first value that is negative or not a number."""
    if (values if isinstance(values, np.ndarray) else values.data).min(initial=0) >= 0:
        return
    require_finite(values)
    entries = scipy.sparse.coo_array(values)
    first = np.argmax(entries.data < 0)
    problem = (
        f"it is {entries.data[first]:g}. Negative values in data have no non-negative factors. "
        "Pass the columns uncentred: --standardize and --pca make negative values."
    )
    raise BadValue(int(entries.row[first]), int(entries.col[first]), problem)


def _moments(block: Block) -> Moments:
    require_non_negative(block.values)
    return moments_of(block.values, block.weights)
