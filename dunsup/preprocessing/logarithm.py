"""Skewed amounts and counts on a scale of ratios."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Dataset, Schema
from dunsup.estimator import RowFunction, Transformer
from dunsup.numerics.arrays import Array, Rows, Vector
from dunsup.numerics.moments import require_weight
from dunsup.preprocessing.choosing import chosen, names_or_numbers
from dunsup.preprocessing.normalizer import checked_weight


class LogScaler(OneToOneFeatureMixin, Transformer):
    """Take log(1 + |x|) with the sign of x, so that a few large values no longer outweigh the rest.

    Zeros stay zero, so sparse rows stay sparse. `fit` makes one pass to check the values.

    Parameters
    ----------
    columns : list of names or positions, optional
        The columns to scale. By default, all.

    Attributes
    ----------
    scaled_ : ndarray of shape (n_features,)
        Whether each column is scaled.

    Examples
    --------
    >>> LogScaler([0]).fit_transform([[0.0, 5.0], [-99.0, 5.0]]).round(2)
    array([[ 0.  ,  5.  ],
           [-4.61,  5.  ]])
    """

    method = "log"

    scaled_: Vector

    def __init__(self, columns: Sequence[str | int] | None = None) -> None:
        self.columns = columns

    def inverse_transform(self, X: Any) -> Any:
        """Bring scaled rows back to their own units. The result is lazy if `X` is."""
        check_is_fitted(self)
        return self._apply_to_results(X, self.n_features_in_, partial(self._signed, np.expm1))

    def _fit(self, data: Dataset, X: Any) -> None:
        self.scaled_ = np.ones(data.n_features, bool)
        if self.columns is not None:
            names = names_or_numbers(data.schema.names, data.n_features)
            self.scaled_ = np.isin(names, chosen(self.columns, names, len(names)))
        require_weight(data.sum(checked_weight))

    def _transformation(self, schema: Schema) -> RowFunction:
        return self._signed(np.log1p, schema)

    def _signed(self, function: Callable[..., Array], schema: Schema) -> RowFunction:
        result = self._feature_schema(schema.dtype, sparse=schema.sparse)
        scaled = None if self.scaled_.all() else self.scaled_
        return RowFunction(partial(_rows, function, scaled), result)


def _rows(function: Callable[..., Array], scaled: Vector | None, values: Rows) -> Rows:
    if isinstance(values, np.ndarray):
        return _entries(function, scaled, values)
    data = _entries(function, None if scaled is None else scaled[values.indices], values.data)
    return scipy.sparse.csr_array((data, values.indices.copy(), values.indptr.copy()), values.shape)


def _entries(function: Callable[..., Array], scaled: Vector | None, values: Array) -> Array:
    """`function` of the magnitudes, with their signs. `scaled` runs along the last axis."""
    if scaled is not None:
        result = values.copy()
        result[..., scaled] = _entries(function, None, values.compress(scaled, axis=-1))
        return result
    result = np.abs(values)
    return np.copysign(function(result, out=result), values, out=result)
