"""Columns that count for more or less, such as the cells of a map by their area."""

from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Dataset, Schema
from dunsup.engine.grid import Grid
from dunsup.estimator import RowFunction, Transformer
from dunsup.estimator.parameters import Positive
from dunsup.numerics.arrays import Vector
from dunsup.numerics.moments import require_weight
from dunsup.preprocessing.normalizer import checked_weight
from dunsup.preprocessing.rescaling import rescaling


class ColumnWeighter(OneToOneFeatureMixin, Transformer):
    """Weight each column's share of variances and squared distances, as a map's cells by area.

    A column is multiplied by the square root of its weight. The fit makes one pass, only to check
    the values. Sparse rows stay sparse.

    Parameters
    ----------
    weights : "coslat", float or array
        "coslat" is the cosine of each cell's latitude, which the input's coordinates must give.
        A number holds for all columns. An array has a weight for each, or the shape of a row.

    Attributes
    ----------
    factors_ : ndarray of shape (n_features,)
        What each column is multiplied by.

    Examples
    --------
    >>> ColumnWeighter([4, 1]).fit_transform([[1.0, 1.0], [3.0, 5.0]])
    array([[2., 1.],
           [6., 5.]])
    """

    method = "weight-columns"

    factors_: Vector

    def __init__(self, weights: Literal["coslat"] | Positive | np.ndarray = "coslat") -> None:
        self.weights = weights

    def inverse_transform(self, X: Any) -> Any:
        """Bring weighted rows back to their own units. A column of weight 0 comes back as NaN."""
        check_is_fitted(self)
        inverses = 1 / np.where(self.factors_ > 0, self.factors_, np.nan)
        return self._apply_to_results(X, self.n_features_in_, partial(self._scaling, inverses))

    def _fit(self, data: Dataset, X: Any) -> None:
        grid = data.schema.grid or Grid((data.n_features,))
        weights = _areas(grid) if isinstance(self.weights, str) else _given(self.weights, grid)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError("The columns' weights must be finite and not negative.")
        require_weight(data.sum(checked_weight))
        self.factors_ = np.sqrt(weights)

    def _transformation(self, schema: Schema) -> RowFunction:
        return self._scaling(self.factors_, schema)

    def _scaling(self, factors: Vector, schema: Schema) -> RowFunction:
        return rescaling(self._feature_schema(schema.dtype, sparse=schema.sparse), factors)


def _areas(grid: Grid) -> Vector:
    if (latitudes := grid.latitudes()) is None:
        raise ValueError(
            "coslat needs each column's latitude, and the input has no coordinate that is named "
            "lat or latitude or has the units degrees_north."
        )
    if np.abs(latitudes).max() > 90.001:
        raise ValueError(f"coslat needs latitudes up to 90, not {np.abs(latitudes).max():g}.")
    return np.cos(np.radians(latitudes.clip(-90, 90)))


def _given(weights: Any, grid: Grid) -> Vector:
    weights = np.asarray(weights, np.float64)
    if weights.shape in ((), (grid.n_columns,)):
        return np.broadcast_to(weights, grid.n_columns)
    if weights.shape != grid.shape:
        raise ValueError(f"The weights have shape {weights.shape}, and a row has {grid.shape}.")
    return weights.reshape(-1)[slice(None) if grid.cells is None else grid.cells]
