"""Columns scaled to unit variance."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Dataset, Schema
from dunsup.estimator import RowFunction, Transformer
from dunsup.numerics.arrays import Vector
from dunsup.numerics.moments import Moments
from dunsup.preprocessing.covariance import column_moments
from dunsup.preprocessing.rescaling import rescaling


class StandardScaler(OneToOneFeatureMixin, Transformer):
    """Give each column mean 0 and variance 1, so that its unit no longer matters.

    It is exact and makes one pass, with memory for a few numbers a column. A constant column is
    centred and not scaled. A model fitted on sparse rows scales without centring, so they stay
    sparse; that changes nothing for PCA or Euclidean k-means.

    Parameters
    ----------
    with_mean : bool
        Subtract each column's mean, unless the model is fitted on sparse rows.
    with_std : bool
        Divide by each column's standard deviation.

    Attributes
    ----------
    mean_, var_ : ndarray of shape (n_features,)
        Each column's mean and variance.
    scale_ : ndarray of shape (n_features,) or None
        What each column is divided by. None without `with_std`.
    centred_ : bool
        Whether `transform` subtracts the mean.
    n_samples_seen_ : int or float
        The number of rows, or the sum of their weights.

    Examples
    --------
    >>> StandardScaler().fit_transform([[1.0, 0.1], [5.0, 0.1]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    method = "standardize"

    mean_: Vector
    var_: Vector
    n_samples_seen_: float

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        self.with_mean = with_mean
        self.with_std = with_std

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Update the model with more rows. The first call decides whether it centres."""
        if not hasattr(self, "mean_"):
            return self.fit(X, y, sample_weight)
        with self._training(X, sample_weight, reset=False) as data:
            seen = Moments(self.n_samples_seen_, self.mean_, self.var_ * self.n_samples_seen_)
            self._adopt(seen.merge(column_moments(data)[0]))
            self.n_rows_ += data.n_rows
        return self

    def inverse_transform(self, X: Any) -> Any:
        """Bring scaled rows back to their own units. The result is lazy if `X` is."""
        check_is_fitted(self)
        return self._apply_to_results(X, self.n_features_in_, self._inverse)

    def _fit(self, data: Dataset, X: Any) -> None:
        self._adopt(column_moments(data)[0])
        self.centred_ = bool(self.with_mean) and not data.schema.sparse

    def _adopt(self, moments: Moments) -> None:
        weight = float(moments.weight)
        self.n_samples_seen_ = int(weight) if weight.is_integer() and weight < 2**53 else weight
        self.mean_, self.var_ = moments.mean, moments.variance
        scale = np.where(varies(self.mean_, self.var_), np.sqrt(self.var_), 1.0)
        self.scale_ = scale if self.with_std else None

    def _transformation(self, schema: Schema) -> RowFunction:
        centre, scale = self._centre_and_scale()
        return rescaling(self._result_for(schema), 1 / scale, before=centre)

    def _inverse(self, schema: Schema) -> RowFunction:
        centre, scale = self._centre_and_scale()
        return rescaling(self._result_for(schema), scale, after=centre)

    def _centre_and_scale(self) -> tuple[Vector, Vector]:
        centre = self.mean_ if self.centred_ else np.zeros_like(self.mean_)
        return centre, np.ones_like(centre) if self.scale_ is None else self.scale_

    def _result_for(self, schema: Schema) -> Schema:
        return self._feature_schema(schema.dtype, sparse=schema.sparse and not self.centred_)


def varies(mean: Vector, variance: Vector) -> Vector:
    """Whether each column varies by more than the rounding of a constant."""
    return np.sqrt(variance) > 4 * np.finfo(np.float64).eps * np.abs(mean)
