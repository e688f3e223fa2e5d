"""The four types of covariance. No other module asks which one a mixture has.

Within the package, covariances have the shape (components, columns, columns), or (1, columns,
columns) if they are tied. Diagonal and spherical ones have the shape (components, columns). A
*factor* has the same shape, and whitens a row: it is upper triangular, and times its transpose it
gives the precision.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from dunsup.numerics.arrays import Array, Matrix, Vector

CovarianceType: TypeAlias = Literal["full", "tied", "diag", "spherical"]


class Form(NamedTuple):
    """A type of covariance."""

    name: str

    @property
    def is_matrix(self) -> bool:
        return self.name in ("full", "tied")

    @property
    def is_tied(self) -> bool:
        return self.name == "tied"

    def shape(self, n_components: int, n_columns: int) -> tuple[int, ...]:
        """The shape of covariances within the package."""
        if not self.is_matrix:
            return n_components, n_columns
        return 1 if self.is_tied else n_components, n_columns, n_columns

    def n_parameters(self, n_components: int, n_columns: int) -> int:
        """The free parameters of a whole mixture."""
        triangle = n_columns * (n_columns + 1) // 2
        each = {"full": triangle, "tied": 0, "diag": n_columns, "spherical": 1}[self.name]
        return n_components * (1 + n_columns + each) - 1 + self.is_tied * triangle

    def public(self, covariances: Array) -> Array:
        """In scikit-learn's shape, which has no axis along which nothing changes."""
        if self.name == "spherical":
            return covariances[:, 0].copy()
        return covariances[0] if self.is_tied else covariances

    def public_one(self, covariance: Array) -> Any:
        """A stack of one, as one covariance in scikit-learn's shape."""
        return covariance[0, 0] if self.name == "spherical" else covariance[0]

    def public_shape(self, n_components: int, n_columns: int) -> tuple[int, ...]:
        """The shape that `public` gives."""
        return self.public(np.empty(self.shape(n_components, n_columns), bool)).shape

    def internal(self, covariances: Array, n_columns: int) -> Array:
        """The reverse of `public`."""
        if self.name == "spherical":
            return np.repeat(covariances[:, None], n_columns, axis=1)
        return covariances[None] if self.is_tied else covariances

    def checked(self, given: Any, name: str, n_components: int, n_columns: int) -> Array:
        """A user's covariances or precisions, which must be positive definite."""
        spreads = checked_array(given, name, self.public_shape(n_components, n_columns))
        return _definite(self.internal(spreads, n_columns), name)

    def checked_one(self, given: Any, name: str, n_columns: int) -> Array:
        """As `checked`, for one covariance, which becomes a stack of one."""
        shape = self.shape(1, n_columns)
        spread = checked_array(given, name, self.public_one(np.empty(shape, bool)).shape)
        return _definite(np.broadcast_to(spread, shape).copy(), name)

    def constrained(self, covariances: Array) -> Array:
        """Covariances of this shape, made equal in all directions if the type says so."""
        if self.name != "spherical":
            return covariances
        return np.repeat(covariances.mean(axis=1, keepdims=True), covariances.shape[1], axis=1)


def checked_array(given: Any, name: str, shape: tuple[int, ...]) -> Array:
    """A user's array in float64, which must have this shape and be finite."""
    array = np.array(given, np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity.")
    return array


def _definite(spreads: Array, name: str) -> Array:
    if spreads.ndim == 3:
        scales = np.sqrt(np.abs(variances(spreads)))
        if (np.abs(spreads - spreads.mT) > 1e-4 * outer(scales, spreads)).any():
            raise ValueError(f"{name} must be symmetric.")
    if not np.isfinite(factors_of(spreads)).all():
        raise ValueError(f"{name} must be positive definite.")
    return spreads


def variances(covariances: Array) -> Matrix:
    """The diagonals."""
    return covariances if covariances.ndim == 2 else np.diagonal(covariances, axis1=1, axis2=2)


def plus_variances(covariances: Array, added: Array) -> Array:
    """With `added` on the diagonals."""
    if covariances.ndim == 2:
        return covariances + added
    result, columns = covariances.copy(), np.arange(covariances.shape[1])
    result[:, columns, columns] += added
    return result


def outer(gaps: Matrix, like: Array) -> Array:
    """Each row times its transpose, as matrices or diagonals like these covariances."""
    return gaps * gaps if like.ndim == 2 else gaps[:, :, None] * gaps[:, None, :]


def scatter(weights: Vector, gaps: Matrix, like: Array) -> Array:
    """Each component's weighted `outer`, or their sum if `like` is one covariance for all."""
    rooted = gaps * np.sqrt(weights)[:, None]
    if like.ndim == 3 and len(like) == 1:
        return (rooted.T @ rooted)[None]
    return outer(rooted, like)


def behind(weights: Vector, like: Array) -> Array:
    """The weight behind each covariance, in a shape to multiply them by."""
    pooled = weights if len(like) == len(weights) else weights.sum(keepdims=True)
    return pooled.reshape(-1, *[1] * (like.ndim - 1))


def factors_of(covariances: Array) -> Array:
    """The factors, with NaN for a covariance that is not positive definite."""
    if covariances.ndim == 2:
        return np.where(covariances > 0, covariances, np.nan) ** -0.5
    factors = np.empty(covariances.shape)
    for factor, covariance in zip(factors, covariances, strict=True):
        root, failed = dpotrf(covariance.T)
        factor[...] = np.nan if failed else dtrtri(root, overwrite_c=True)[0]
    return factors


def inverses(factors: Array) -> Array:
    """The inverses of the matrices that these are the factors of."""
    return factors * factors if factors.ndim == 2 else factors @ factors.mT


def inverse_diagonals(factors: Array) -> Matrix:
    """The diagonals of `inverses`: 1 over each column's variance given all the others."""
    return factors * factors if factors.ndim == 2 else np.einsum("kij,kij->ki", factors, factors)


def log_determinants(factors: Array) -> Vector:
    """The log determinant of each factor, which is half that of the precision."""
    return np.log(variances(factors)).sum(axis=1)


def whitened(gaps: Matrix, factors: Array) -> Matrix:
    """Each row times its own factor, or all times the only one."""
    return gaps * factors if factors.ndim == 2 else (gaps[:, None, :] @ factors)[:, 0]


def coloured(noise: Matrix, covariance: Array) -> Matrix:
    """Standard normal rows, turned into rows of one covariance."""
    if covariance.ndim == 1:
        return noise * np.sqrt(covariance)
    return noise @ np.linalg.cholesky(covariance).T


def widest_axis(covariance: Array) -> Vector:
    """One standard deviation along the direction in which one covariance is widest."""
    if covariance.ndim == 1:
        return np.sqrt(covariance) * (np.arange(len(covariance)) == covariance.argmax())
    spreads, axes = np.linalg.eigh(covariance)
    return axes[:, -1] * np.sqrt(max(spreads[-1], 0))
