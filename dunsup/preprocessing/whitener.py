"""Columns made uncorrelated, with unit variance."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Dataset, Schema
from dunsup.estimator import RowFunction, Transformer
from dunsup.numerics.arrays import Matrix, Vector, float_type
from dunsup.numerics.moments import degrees_of_freedom
from dunsup.numerics.projection import Projection, precision_for
from dunsup.numerics.scatter import Wanted
from dunsup.preprocessing.covariance import column_scatter
from dunsup.preprocessing.projecting import projecting
from dunsup.preprocessing.scaler import varies


class Whitener(OneToOneFeatureMixin, Transformer):
    """Remove the correlations between columns, so that Euclidean distance is Mahalanobis distance.

    The columns are standardised and then multiplied by the inverse square root of their
    correlation matrix. So their units do not matter, and each result stays as close to its own
    column as whitening allows. A direction in which the training rows do not vary, such as a
    constant or repeated column, is mapped to zero.

    It is exact and makes one pass, with memory that grows as the square of the columns. Its
    results are dense, for sparse rows too.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
    covariance_ : ndarray of shape (n_features, n_features)
        As `numpy.cov` gives it, divided by one less than the number of rows.
    whitening_ : ndarray of shape (n_features, n_features)
        `transform(X)` is `(X - mean_) @ whitening_`.
    rank_ : int
        The number of directions in which the training rows vary.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 2)) @ [[1, 3000], [0, 1000]]
    >>> np.allclose(np.cov(Whitener().fit_transform(X).T), np.eye(2))
    True
    """

    method = "whiten"

    def __init__(self) -> None:
        pass

    def inverse_transform(self, X: Any) -> Any:
        """Bring whitened rows back to their own units. The result is lazy if `X` is."""
        check_is_fitted(self)
        return self._apply_to_results(X, self.n_features_in_, self._inverse)

    def _fit(self, data: Dataset, X: Any) -> None:
        advice = "Use PCA with whiten=True and fewer components"
        scatter, typical_weight = column_scatter(data, Wanted(data.n_features), advice)
        self.mean_ = scatter.mean
        self.covariance_ = scatter.matrix() / degrees_of_freedom(scatter.weight, typical_weight)
        rounding = np.finfo(float_type(data.dtype)).eps if data.dtype.kind == "f" else 0.0
        self.whitening_, self.rank_ = _whitening(self.covariance_, self.mean_, float(rounding))

    def _transformation(self, schema: Schema) -> RowFunction:
        sizes = self.covariance_.diagonal() + (self.mean_**2 if schema.sparse else 0)
        precision = precision_for(schema.dtype, np.sqrt(sizes @ self.whitening_**2).max(), 1.0)
        whiten = Projection.of(self.whitening_, precision, sparse=schema.sparse, centre=self.mean_)
        return projecting(whiten, schema, self._feature_schema(schema.dtype))

    def _inverse(self, schema: Schema) -> RowFunction:
        colouring = self.whitening_.T @ self.covariance_
        colour = Projection.of(colouring, schema.dtype, sparse=schema.sparse, offset=self.mean_)
        return projecting(colour, schema, self._feature_schema(schema.dtype))


def _whitening(covariance: Matrix, mean: Vector, rounding: float) -> tuple[Matrix, int]:
    """The whitening matrix and its rank, for values with a relative error of `rounding`."""
    used = np.flatnonzero(varies(mean, covariance.diagonal()))
    deviations, among_used = np.sqrt(covariance.diagonal()[used]), np.ix_(used, used)
    variances, directions = np.linalg.eigh(
        covariance[among_used] / deviations / deviations[:, None]
    )
    # A direction is empty if it holds no more than the eigensolver's error, or than what rounding
    # the values adds to a column that is a sum of others.
    from_solver = 16 * np.finfo(np.float64).eps * np.sqrt(len(used)) * variances.max(initial=0)
    from_values = rounding**2 * (1 + (mean[used] / deviations) ** 2) @ directions**2
    kept = variances > from_solver + np.minimum(from_values, 1e-3)
    variances, directions = variances[kept], directions[:, kept]
    whitening = np.zeros_like(covariance)
    whitening[among_used] = directions / np.sqrt(variances) @ directions.T / deviations[:, None]
    return whitening, len(variances)
