"""A rough inverse of a graph's Laplacian, by ever coarser graphs.

Without it, an eigensolver needs about as many products as the graph has steps from end to end.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components

from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.streams import uniforms

_COARSEST = 600
# One pairing leaves about a third of the nodes, and nearly all of the links.
_PAIRINGS = 2
# Eigenvalues reach 2, so a full Jacobi step would leave the roughest errors as they are.
_DAMPING = 0.8
# Steps from group to group stand for smooth slopes, and have more energy than those.
_OVERCORRECTION = 1.6
_JITTER = 0.5
# Added to the diagonal, since a Laplacian is singular.
_SHIFT = 1e-11


def rough_inverse(laplacian: csr_array, roots: Vector) -> Callable[[Matrix], Matrix]:
    """One V-cycle for a normalized Laplacian, whose nodes have these roots of their degrees."""
    if len(roots) > _COARSEST:
        coarse, coarse_roots, down = laplacian, roots, eye_array(len(roots), format="csr")
        for _ in range(_PAIRINGS):
            step, coarse_roots = restriction(_paired(coarse), coarse_roots)
            coarse, down = step @ coarse @ step.T.tocsr(), step @ down
        if len(coarse_roots) < len(roots):
            steps = _DAMPING / np.maximum(laplacian.diagonal(), _SHIFT)[:, None]
            below = rough_inverse(coarse, coarse_roots)
            return partial(
                _cycle, laplacian, steps, down, csr_array(_OVERCORRECTION * down.T), below
            )
    factor = scipy.linalg.cho_factor(laplacian.toarray() + _SHIFT * np.eye(len(roots)))
    return partial(scipy.linalg.cho_solve, factor, check_finite=False)


def restriction(groups: Vector, roots: Vector) -> tuple[csr_array, Vector]:
    """A unit row for each group of nodes, in proportion to their `roots`, and the groups' roots."""
    totals = np.sqrt(np.bincount(groups, roots**2))
    return csr_array((roots / totals[groups], (groups, np.arange(len(groups))))), totals


def _paired(laplacian: csr_array) -> Vector:
    """The groups that form when each node holds on to its strongest neighbour."""
    count, lengths = laplacian.shape[0], np.diff(laplacian.indptr)
    nodes = np.repeat(np.arange(count), lengths)
    # On a grid or an even slope all nodes would hold on in one direction, and make long strings.
    links = laplacian.data * (1 + _JITTER * uniforms(0, 0, count))[laplacian.indices]
    least = np.zeros(count)
    np.minimum.at(least, nodes, links)
    strongest = np.flatnonzero(links == least[nodes])
    partners = np.arange(count)
    partners[nodes[strongest]] = laplacian.indices[strongest]
    holds = csr_array((np.ones(count), partners, np.arange(count + 1)), (count, count))
    return connected_components(holds, directed=False)[1]


def _cycle(
    laplacian: csr_array,
    steps: Matrix,
    down: csr_array,
    up: csr_array,
    below: Callable[[Matrix], Matrix],
    given: Matrix,
) -> Matrix:
    solution = steps * given
    solution += up @ below(down @ (given - laplacian @ solution))
    solution += steps * (given - laplacian @ solution)
    return solution
