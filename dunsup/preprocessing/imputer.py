"""Gaps filled with each column's mean."""

import logging
import warnings
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from dunsup.engine import Block, Dataset, Schema
from dunsup.estimator import RowFunction, Transformer
from dunsup.estimator.caller import users_level
from dunsup.io.gaps import gap_positions
from dunsup.numerics.arrays import Array, Vector, entries_of, require_finite, with_entries
from dunsup.numerics.moments import require_weight
from dunsup.preprocessing.choosing import names_or_numbers
from dunsup.wording import listed

_log = logging.getLogger(__name__)


class SimpleImputer(OneToOneFeatureMixin, Transformer):
    """Fill each gap with its column's mean, or with a constant.

    It is exact and makes one pass, with memory for a few numbers a column. A gap is NaN. Sparse
    rows stay sparse, and their zeros are values.

    Parameters
    ----------
    strategy : {"mean", "constant"}
        What a gap is filled with.
    fill_value : float or None
        The constant, which also fills a column that has no value at all. None stands for 0.

    Attributes
    ----------
    statistics_ : ndarray of shape (n_features,)
        What fills each column's gaps.

    Examples
    --------
    >>> SimpleImputer().fit_transform([[1.0, 4.0], [3.0, np.nan]])
    array([[1., 4.],
           [3., 4.]])
    """

    method = "impute"

    statistics_: Vector

    def __init__(
        self, *, strategy: Literal["mean", "constant"] = "mean", fill_value: float | None = None
    ) -> None:
        self.strategy = strategy
        self.fill_value = fill_value

    def _fit(self, data: Dataset, X: Any) -> None:
        scratch = 3 * 8 * data.layout.block_bytes // data.dtype.itemsize
        weight, sums, weights, n_gaps = data.floats().sum(_sums, scratch=scratch)
        require_weight(weight)
        self.statistics_ = np.full(data.n_features, self.fill_value or 0.0, np.float64)
        if self.strategy == "constant":
            return
        has_values = weights > 1e-12 * weight
        np.divide(sums, weights, self.statistics_, where=has_values)
        _log.info("Filled %s gaps with their columns' means.", f"{n_gaps:,}")
        if not has_values.all():
            names = np.array(names_or_numbers(data.schema.names, data.n_features))[~has_values]
            warnings.warn(
                f"These columns have no value, and are filled with {self.fill_value or 0}: "
                f"{listed(names)}.",
                stacklevel=users_level(),
            )

    def inverse_transform(self, X: Any) -> Any:
        """The rows as they are, since filling gaps changes no unit."""
        return X

    def _transformation(self, schema: Schema) -> RowFunction:
        result = self._feature_schema(schema.dtype, sparse=schema.sparse)
        return RowFunction.filling(partial(_fill, self.statistics_), result, checks_values=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _fill(fills: Vector, values: Any, out: Array) -> None:
    """Write the entries with a value for each column in the place of NaN. Infinity is refused."""
    out[:], is_dense = entries_of(values), isinstance(values, np.ndarray)
    gaps = np.flatnonzero(np.isnan(out))
    columns = gaps % len(fills) if is_dense else values.indices[gaps]
    out.reshape(-1)[gaps] = fills[columns]
    require_finite(with_entries(values, out))


def _sums(block: Block) -> tuple[float, Vector, Vector, int]:
    """The weight of the rows, each column's sum and the weight of its values, and the gaps."""
    values: Any = block.values
    weights, n_columns = block.weights_or_ones(), values.shape[1]
    rows, columns = gap_positions(values)
    _fill(np.zeros(n_columns), values, out := np.empty_like(entries_of(values)))
    sums = weights @ with_entries(values, out)
    weight = weights.sum()
    return weight, sums, weight - np.bincount(columns, weights[rows], n_columns), len(rows)
