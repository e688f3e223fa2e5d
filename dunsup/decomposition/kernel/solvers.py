"""The components in feature space, from all pairs of rows or from each row with each landmark."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from dunsup.decomposition.kernel.eigenpairs import leading
from dunsup.decomposition.kernel.similarities import Kernel, Similarities, refuse_overflow
from dunsup.engine import Block, Dataset
from dunsup.engine.team import in_parts
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, read_only, take_rows
from dunsup.numerics.gram import dense_gram
from dunsup.numerics.scatter import Scatter, scatter_bytes, scatter_scratch

TILE_VALUES = 2**19
# Each run of rows costs a matrix of landmarks x landmarks, so it is several times as high as that.
_ROWS_A_LANDMARK = 8
# A landmark is left out if those before it leave less than this share of its square unexplained.
# Rounding in the covariance grows by the inverse of what they leave.
_NOTHING_NEW = 1e-8


class Embedding(NamedTuple):
    """A row's components are `(k(row, basis) - means) @ coefficients`."""

    basis: Rows
    centre: Vector
    """What is taken off rows and basis alike, before the kernel."""
    means: Vector
    coefficients: Matrix
    eigenvalues: Vector
    """Each component's weighted sum of squares, falling."""
    total: float
    """That of all directions of feature space."""


def exactly(rows: Block, kernel: Kernel, count: int | None) -> Embedding:
    """From the eigenvectors of the centred kernel matrix of all rows."""
    values, weights, size = rows.values, rows.weights_or_ones(), rows.n_rows
    centre = kernel.centre(values)
    similarities, matrix = Similarities.of(kernel, values, centre, False), np.empty((size, size))
    height = max(1, TILE_VALUES // size)

    def fill(part: int) -> None:
        span = slice(part * height, (part + 1) * height)
        matrix[span] = similarities.apply(canonical(values[span]))

    in_parts(fill, -(-size // height))
    shares, roots = weights / weights.sum(), np.sqrt(weights)
    refuse_overflow(means := matrix @ shares)
    uncentred = float(weights @ matrix.diagonal())
    matrix -= means
    matrix -= (means - shares @ means)[:, None]
    if np.ptp(weights):
        matrix *= roots
        matrix *= roots[:, None]
    else:
        matrix *= weights[0]
    total = float(matrix.trace())
    eigenvalues, vectors = leading(matrix, count, uncentred)
    coefficients = roots[:, None] * vectors / np.sqrt(eigenvalues)
    # A sum of exactly zero stands in for taking off each new row's mean.
    coefficients -= np.outer(shares, coefficients.sum(axis=0))
    return _with_signs(
        Embedding(values, centre, means, coefficients, eigenvalues, total),
        coefficients / weights[:, None],
    )


def exact_bytes(n_rows: int, count: int | None) -> int:
    """The memory that `exactly` needs beside the rows."""
    wanted = min(n_rows, count or n_rows)
    return 8 * n_rows * (n_rows + 4 * wanted + 64)


def through_landmarks(
    data: Dataset, landmarks: Rows, kernel: Kernel, count: int | None
) -> Embedding:
    """PCA of all rows' projections on the landmarks' span in feature space (Nyström). One pass.

    With `K = U.T @ U` among the landmarks, a row's projection is `k(row) @ inv(U)`. So the pass
    needs only the covariance of the kernel's values, and U is applied once, to that.
    """
    centre = kernel.centre(landmarks)
    among = Similarities.of(kernel, landmarks, centre, False).apply(canonical(landmarks))
    refuse_overflow(among)
    kept, factor, least_new = _independent(among)
    basis, among, size = take_rows(landmarks, kept), among[np.ix_(kept, kept)], len(kept)
    precision = kernel.precision(basis, centre, data.schema, 1 / least_new)
    similarities = Similarities.of(kernel, basis, centre, data.schema.sparse, precision)
    shift = among.mean(axis=0).astype(precision).astype(np.float64)
    height = min(data.layout.block_rows, _run_values(size) // size)
    weight, triangle, sums, uncentred = data.sum(
        _sums,
        similarities,
        shift,
        scratch=2 * precision.itemsize * height * size + 2 * scatter_scratch(height, size),
        statistic_bytes=scatter_bytes(size),
    )
    refuse_overflow(triangle)
    means = shift + sums / weight
    scatter = Scatter(weight, means, triangle).matrix() - np.outer(sums, sums / weight)
    whitened = partial(scipy.linalg.solve_triangular, factor, trans="T", check_finite=False)
    eigenvalues, vectors = leading(whitened(whitened(scatter).T), count, uncentred)
    coefficients = whitened(vectors, trans="N")
    total = float(uncentred - weight * np.square(whitened(means)).sum())
    embedding = Embedding(basis, centre, means, coefficients, eigenvalues, total)
    return _with_signs(embedding, (among - means) @ coefficients)


def landmark_bytes(count: int) -> int:
    """The memory that `through_landmarks` needs in the driver, beside the landmarks."""
    return 8 * 8 * count**2


def _independent(among: Matrix) -> tuple[Vector, Matrix, float]:
    """The landmarks that add to the span, their Cholesky factor, and the least share one adds."""
    lengths = np.sqrt(among.diagonal().clip(0))
    if not lengths.any():
        return np.zeros(1, np.intp), np.ones((1, 1)), 1.0
    divisors = np.where(lengths > 0, lengths, 1.0)
    cosines = among / divisors / divisors[:, None]
    triangle, order, rank, _ = scipy.linalg.lapack.dpstrf(cosines.T, tol=_NOTHING_NEW)
    kept, triangle = order[:rank] - 1, np.triu(triangle[:rank, :rank])
    return kept, triangle * lengths[kept], float(triangle[-1, -1] ** 2)


def _run_values(size: int) -> int:
    return max(TILE_VALUES, _ROWS_A_LANDMARK * size**2)


def _sums(
    block: Block, similarities: Similarities, shift: Vector
) -> tuple[float, Vector, Vector, float]:
    """The weight, the products and sums of kernel values about `shift`, and the sum of k(x, x)."""
    weights, size = block.weights_or_ones(), len(shift)
    triangle, sums = np.zeros(size * (size + 1) // 2), np.zeros(size)
    for rows, found in similarities.runs(block.values, _run_values(size)):
        own = None if block.weights is None else weights[rows]
        products, totals = dense_gram(read_only(found), own, shift, found.dtype)
        triangle += products
        sums += totals
    itself = similarities.kernel.of_itself(similarities.squares(block.values))
    return float(weights.sum()), triangle, sums, float(weights @ itself)


def _with_signs(embedding: Embedding, scores: Matrix) -> Embedding:
    """As in scikit-learn, the row of the basis that lies farthest along a component is positive."""
    signs = np.where(scores.max(axis=0) < -scores.min(axis=0), -1, 1)
    return embedding._replace(coefficients=embedding.coefficients * signs)
