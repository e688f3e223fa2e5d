"""Skewed amounts and counts on a scale of ratios."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Dataset, Schema
from dunsup.estimator import RowFunction, Transformer
from dunsup.numerics.arrays import Array, Rows, Vector, entries_of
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

    def _signed(self, function: np.ufunc, schema: Schema) -> RowFunction:
        result = self._feature_schema(schema.dtype, sparse=schema.sparse)
        scaled = None if self.scaled_.all() else self.scaled_
        return RowFunction.filling(partial(_fill, function, scaled), result)


def _fill(function: np.ufunc, scaled: Vector | None, values: Rows, out: Array) -> None:
    """Write `function` of the magnitudes, with their signs, in the columns that are `scaled`."""
    entries = entries_of(values)
    if scaled is not None:
        scaled = scaled if isinstance(values, np.ndarray) else scaled[values.indices]
        chosen = entries.compress(scaled, axis=-1)
        _fill(function, None, chosen, results := np.empty_like(chosen))
        out[:] = entries
        out[..., scaled] = results
    elif entries.min(initial=0) >= 0:
        function(entries, out=out)
    else:
        np.copysign(function(np.abs(entries, out=out), out=out), entries, out=out)
