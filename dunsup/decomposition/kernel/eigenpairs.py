"""The leading eigenvalues and eigenvectors of a matrix that this process holds."""

from typing import NamedTuple

import numpy as np

from dunsup.decomposition.bases import combined
from dunsup.decomposition.lanczos import Krylov, lanczos
from dunsup.decomposition.spectrum import largest_eigenpairs
from dunsup.engine import aside
from dunsup.engine.team import in_parts
from dunsup.numerics.arrays import Matrix, Vector

# Iteration is quicker than LAPACK for a matrix this many times wider than its blocks.
_WIDTH_FOR_LANCZOS = 40
_EXTRA_DIRECTIONS, _MOST_PRODUCTS, _RESIDUAL = 6, 40, 1e-10
_ROWS_OF_A_PART = 256
# An eigenvalue below this share of the largest is rounding.
_ZERO = 1e-12


class _Dense(NamedTuple):
    matrix: Matrix
    cancelled: float = 0.0

    def times(self, directions: Matrix) -> Matrix:
        def of_part(part: int) -> Matrix:
            return self.matrix[part * _ROWS_OF_A_PART :][:_ROWS_OF_A_PART] @ directions

        return np.concatenate(in_parts(of_part, -(-len(self.matrix) // _ROWS_OF_A_PART)))


def leading(matrix: Matrix, count: int | None, uncentred: float) -> tuple[Vector, Matrix]:
    """Up to `count` eigenvalues, falling, with their vectors. The matrix is overwritten.

    Those that may be rounding are left out. `uncentred` is the trace before the matrix was centred.
    """
    size, rounding = len(matrix), 16 * np.finfo(np.float64).eps * uncentred
    count = min(size, count or size)
    if matrix.trace() <= rounding:
        return np.empty(0), np.empty((size, 0))
    values, vectors = _by_iteration(matrix, count) or largest_eigenpairs(matrix, count)
    n_kept = np.sum(values[:count] > max(rounding, _ZERO * values[0]))
    return values[:n_kept], vectors[:, :n_kept]


def _by_iteration(matrix: Matrix, count: int) -> tuple[Vector, Matrix] | None:
    """None if LAPACK would be quicker."""
    if len(matrix) < _WIDTH_FOR_LANCZOS * (width := count + _EXTRA_DIRECTIONS):
        return None

    def finished(before: Krylov, after: Krylov) -> bool:
        return after.residual <= _RESIDUAL

    start = np.random.default_rng(0).standard_normal((len(matrix), width))
    with aside():
        space, _, converged = lanczos(
            _Dense(matrix), start, count, width, max_iter=_MOST_PRODUCTS, until=finished
        )
    return (space.values, combined(space.basis, space.vectors[:, :count])) if converged else None
