"""The singular value decomposition of a matrix with many more rows than columns."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from dunsup.decomposition.base import check_count
from dunsup.decomposition.exact import by_tsqr
from dunsup.decomposition.spectrum import Spectrum
from dunsup.engine import Block, Dataset
from dunsup.engine.blas import one_blas_thread
from dunsup.estimator import numbered
from dunsup.estimator.parameters import Count, check_parameters
from dunsup.estimator.results import in_kind_of, table_of
from dunsup.numerics.arrays import Matrix, Vector, canonical
from dunsup.numerics.projection import Projection
from dunsup.numerics.scatter import Wanted
from dunsup.numerics.streams import uniforms
from dunsup.preprocessing.covariance import column_scatter

_EPSILON = float(np.finfo(np.float64).eps)
# `X V / s` is orthonormal to rounding times the condition number. Up to this, that will do.
_WELL_CONDITIONED = 100
_FILLING_SEED = 0x5EED


def svd(
    X: Any, n_components: Count | None = None, *, compute_u: bool = True
) -> tuple[Any, Vector, Matrix]:
    """`U, s, Vt` such that `X = U * s @ Vt`, for any number of rows.

    It is exact, as accurate as LAPACK at any condition number, and `U` is orthonormal even where
    `X` has lower rank. One pass of tall-skinny QR gives `s` and `Vt`, with memory that grows as the
    square of the columns. If `s` spans more than a factor of 100, a second pass works out how to
    keep `U` orthonormal. For a few components of many columns, use `TruncatedSVD`.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame, Dask collection, Zarr array or Dataset
        Shape (n_rows, n_columns). Sample weights of a `Dataset` play no part.
    n_components : int, optional
        How many of the largest singular values to keep. The default is all.
    compute_u : bool
        False gives None for `U`, and so never needs the second pass.

    Returns
    -------
    U : shape (n_rows, n_components)
        Lazy if `X` is: computing it reads `X` again.
    s : ndarray of shape (n_components,)
        From the largest down.
    Vt : ndarray of shape (n_components, n_columns)
        The largest entry of each row is positive.

    Examples
    --------
    >>> import dask.array as da
    >>> U, s, Vt = svd(da.ones((10_000, 4), chunks=(1000, 4)), 1)
    >>> s.round(6), Vt.round(6), U.shape
    (array([200.]), array([[0.5, 0.5, 0.5, 0.5]]), (10000, 1))
    """
    check_parameters(svd, {"n_components": n_components, "compute_u": compute_u})
    data = table_of(X).floats()
    check_count(n_components, data)
    unweighted = data.map(_without_weights, data.schema) if data.schema.weighted else data
    with one_blas_thread():
        spectrum = by_tsqr(unweighted, centre=False)
        check_count(n_components, data)
        spectrum = spectrum.first(n_components or min(data.n_rows, data.n_features))
        left = _left_vectors(unweighted, spectrum) if compute_u else None
    U = left and in_kind_of(X, left.on(data, data.dtype))
    return U, spectrum.singular_values.astype(data.dtype), spectrum.components.astype(data.dtype)


class LeftVectors(NamedTuple):
    """The map from a block of `X` to its rows of `U`."""

    scaled: Projection
    """`V / s`, with zeros where `s` is."""
    rank: int
    """Columns from here on are filled with random numbers, since `X` says nothing of them."""
    filling: float
    corrections: tuple[Projection, ...] = ()
    """Triangular matrices that each bring the columns nearer to orthonormal."""

    def on(self, data: Dataset, dtype: Any) -> Dataset:
        schema = numbered("component", self.scaled.n_outputs, dtype)
        scratch = 8 * data.layout.block_rows * (2 * self.scaled.n_outputs - self.rank)
        return data.map(partial(self.of, dtype), schema, scratch=scratch)

    def of(self, dtype: Any, block: Block) -> Matrix:
        count = self.scaled.n_outputs
        if self.rank == count and not self.corrections:
            return self.scaled.apply(block.values, dtype)
        rows = self.scaled.apply(block.values, np.float64)
        if n_empty := count - self.rank:
            draws = uniforms(_FILLING_SEED, block.start * n_empty, len(rows) * n_empty)
            draws -= 0.5
            np.multiply(draws.reshape(-1, n_empty), self.filling, out=rows[:, self.rank :])
        for correction in self.corrections:
            correction.apply_into(canonical(rows), rows)
        return rows.astype(dtype, copy=False)


def _left_vectors(data: Dataset, spectrum: Spectrum) -> LeftVectors:
    """Make `X V / s` orthonormal by Cholesky QR, which moves `U * s` by no more than rounding.

    That works because a row's image has the same bits in every pass, rounding errors and all.
    """
    values, count = spectrum.singular_values, len(spectrum.singular_values)
    left = _uncorrected(data, spectrum, spectrum.rank)
    # In float32 it is enough that the error, rounding times the condition number, does not show.
    allowed = _WELL_CONDITIONED if data.dtype == np.float64 else 1e7
    is_orthonormal = left.rank == count and values[0] <= allowed * values[-1]
    while not is_orthonormal:
        scatter, _ = column_scatter(left.on(data, np.float64), Wanted(count), "Ask for fewer")
        gram = scatter.matrix() + scatter.weight * np.outer(scatter.mean, scatter.mean)
        least, largest = np.linalg.eigvalsh(gram)[[0, -1]]
        is_orthonormal = largest <= _WELL_CONDITIONED * least
        if not is_orthonormal:  # The shift lets Cholesky finish, and another round mends the rest.
            gram.flat[:: count + 1] += 8 * count * _EPSILON * largest
        triangle = scipy.linalg.cholesky(gram)
        # A column with little of its own has a singular value that was only rounding.
        if len(hollow := np.flatnonzero(triangle.diagonal()[: left.rank] < 0.1)):
            left, is_orthonormal = _uncorrected(data, spectrum, int(hollow[0])), False
            continue
        correction = Projection.of(scipy.linalg.lapack.dtrtri(triangle)[0], np.float64)
        left = left._replace(corrections=(*left.corrections, correction))
    return left


def _uncorrected(data: Dataset, spectrum: Spectrum, rank: int) -> LeftVectors:
    matrix = np.zeros_like(spectrum.components.T)
    matrix[:, :rank] = spectrum.components[:rank].T / spectrum.singular_values[:rank]
    scaled = Projection.of(matrix, np.float64, sparse=data.schema.sparse)
    return LeftVectors(scaled, rank, np.sqrt(12 / data.n_rows))


def _without_weights(block: Block) -> Block:
    return block._replace(weights=None)
