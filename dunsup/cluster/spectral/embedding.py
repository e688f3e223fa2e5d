"""The eigenvectors of a graph's normalized Laplacian that have the least eigenvalues.

Each piece of the graph has one with the eigenvalue 0, which is known. The others come from LOBPCG
(Knyazev, SIAM J. Sci. Comput. 23, 2001).
"""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array, diags_array, eye_array
from sklearn.exceptions import ConvergenceWarning

from dunsup.cluster.spectral.multigrid import restriction, rough_inverse
from dunsup.engine import progress
from dunsup.estimator.caller import users_level
from dunsup.numerics.arrays import Matrix, Vector

N_SPARE = 3
"""More vectors than wanted are followed, which speeds up the last wanted ones."""
BYTES_AN_ENTRY = 112
"""What the solver needs for each node and vector."""

_MOST_DENSE = 500
_MAX_ITER = 500
# A wanted eigenvalue's error, as a share of the first that is not wanted.
_TOLERANCE, _ROUNDING = 1e-5, 1e-14
# A direction of which no more than this share is new is left out of a step.
_LEAST_NEW = 1e-12


class Spectrum(NamedTuple):
    values: Vector
    """From 0 up: the wanted ones, and upper bounds on up to `N_SPARE` more."""
    vectors: Matrix
    """A column for each wanted one."""


def spectrum(graph: csr_array, pieces: Vector, count: int, random: np.random.Generator) -> Spectrum:
    """`count` eigenvectors of a graph that has fewer pieces than that, and no lone node."""
    roots = np.sqrt(graph.sum(axis=1))
    scaling = diags_array(1 / roots)
    laplacian = csr_array(eye_array(len(roots)) - scaling @ graph @ scaling)
    known = restriction(pieces, roots)[0]
    n_pieces = known.shape[0]
    wanted, width = count - n_pieces, min(count + N_SPARE, len(roots)) - n_pieces
    if len(roots) <= max(_MOST_DENSE, 5 * (count + N_SPARE)):
        # No eigenvalue exceeds 2, so this moves the known ones out of the way.
        moved = (laplacian + 3 * known.T @ known).toarray()
        values, vectors = scipy.linalg.eigh(moved, subset_by_index=(0, width - 1))
    else:
        start = random.standard_normal((len(roots), width))
        values, vectors = _lobpcg(laplacian, roots, known, start, wanted)
    values = np.append(np.zeros(n_pieces), values.clip(min=0))
    return Spectrum(values, np.hstack([known.T.toarray(), vectors[:, :wanted]]))


def _lobpcg(
    laplacian: csr_array, roots: Vector, known: csr_array, start: Matrix, wanted: int
) -> tuple[Vector, Matrix]:
    inverse, width = rough_inverse(laplacian, roots), start.shape[1]

    def deflated(block: Matrix) -> Matrix:
        block -= known.T @ (known @ block)
        return block

    # The best vectors so far and the last step to them, each with its product.
    kept = kept_products = np.empty((len(roots), 0))
    corrections = deflated(inverse(deflated(start)))
    with progress.stage("eigenvectors", "steps", _MAX_ITER) as advance:
        for _ in range(_MAX_ITER):
            basis = np.hstack([kept, corrections])
            products = np.hstack([kept_products, laplacian @ corrections])
            values, mixes = _least_within(basis.T @ basis, basis.T @ products, width)
            if kept.size:
                mixes = np.hstack([mixes, mixes * (np.arange(len(mixes)) >= width)[:, None]])
            kept, kept_products = basis @ mixes, products @ mixes
            residuals = deflated(kept_products[:, :width] - kept[:, :width] * values)
            corrections = deflated(inverse(residuals))
            errors = np.einsum("ij,ij->j", residuals, corrections)
            if advance:
                advance()
            if errors[:wanted].max() <= _TOLERANCE * values[wanted] + _ROUNDING:
                break
        else:
            warnings.warn(
                f"The eigenvectors have not settled in {_MAX_ITER} steps, so the clusters may be "
                "poor. More neighbours (n_neighbors) make a graph that is easier.",
                ConvergenceWarning,
                stacklevel=users_level(),
            )
    return values, kept[:, :width]


def _least_within(gram: Matrix, projected: Matrix, width: int) -> tuple[Vector, Matrix]:
    """The least eigenvalues within a basis, and the mixes of it that are their vectors."""
    lengths = np.sqrt(gram.diagonal())
    lengths = np.where(lengths > 0, lengths, 1)
    sizes, directions = np.linalg.eigh(gram / lengths / lengths[:, None])
    is_new = sizes > _LEAST_NEW * sizes[-1]
    is_new[-width:] = True
    whitening = directions[:, is_new] / np.sqrt(sizes[is_new].clip(1e-16)) / lengths[:, None]
    values, mixes = np.linalg.eigh(whitening.T @ projected @ whitening)
    return values[:width], whitening @ mixes[:, :width]
