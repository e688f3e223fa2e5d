"""The parts that a fit starts from. The first pass finds their codes."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from dunsup.decomposition.bases import combined, inner, orthonormal
from dunsup.decomposition.exact import by_covariance
from dunsup.decomposition.nmf.problem import Problem
from dunsup.decomposition.operator import Operator
from dunsup.engine import Block
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.projection import Projection
from dunsup.numerics.scatter import Wanted
from dunsup.numerics.streams import branch

Init: TypeAlias = Literal["nndsvd", "nndsvda", "nndsvdar", "random", "custom"]

# Up to this many columns, one pass for their covariance is quicker than iterating.
_FEW_COLUMNS = 256
# Closer singular vectors than these passes give lead to no better optima.
_PASSES, _EXTRA_DIRECTIONS = 4, 10
# Entries of a unit vector below this are rounding.
_ZERO = 1e-6
# So is a part this much shorter than the longest, since lengths are roots of singular values.
_EMPTY = 1e-3


def first_parts(problem: Problem, count: int, init: Init, seed: int) -> Matrix:
    """`count` parts, of about the size that their codes will have."""
    mean = problem.moments.mean
    typical, random = np.sqrt(mean.mean() / count), np.random.default_rng(branch(seed, "parts"))
    if init == "random" or not typical:
        return typical * abs(random.standard_normal((len(mean), count)))
    parts = _of_singular_vectors(problem, count, seed)
    # Rows can need more non-negative parts than their rank.
    is_empty = (lengths := np.linalg.norm(parts, axis=0)) <= _EMPTY * lengths.max()
    parts[:, is_empty] = typical * abs(random.standard_normal((len(mean), is_empty.sum())))
    if init == "nndsvdar":
        return np.where(parts > 0, parts, typical / 100 * abs(random.standard_normal(parts.shape)))
    return np.where(parts > 0, parts, typical) if init == "nndsvda" else parts


def _of_singular_vectors(problem: Problem, count: int, seed: int) -> Matrix:
    """NNDSVD (Boutsidis and Gallopoulos 2008): the heavier sign of each pair of vectors."""
    data = problem.data
    if data.n_features <= _FEW_COLUMNS:
        vectors = by_covariance(data, Wanted(count), centre=False)[0].first(count).components.T
    else:
        vectors = _rough_vectors(Operator(data, problem.moments, centre=False), count, seed)
    projection = Projection.of(vectors, data.dtype, sparse=data.schema.sparse)
    left = np.sqrt(
        data.sum(_squares_by_sign, projection, scratch=24 * data.layout.block_rows * count)
    )
    halves = np.array([half * (half > _ZERO) for half in (vectors, -vectors)])
    right = np.linalg.norm(halves, axis=1)
    halves *= np.sqrt(np.divide(left, right, out=np.zeros_like(left), where=right > 0))[:, None]
    positive, negative = left * right
    parts = np.zeros((len(vectors), count))
    parts[:, : vectors.shape[1]] = np.where(positive >= negative, *halves)
    return parts


def _rough_vectors(operator: Operator, count: int, seed: int) -> Matrix:
    """Up to `count` leading singular vectors, by power iteration."""
    shape = operator.data.n_features, count + _EXTRA_DIRECTIONS
    basis = np.random.default_rng(seed).random(shape, np.float32) - 0.5
    basis /= np.sqrt(len(basis))
    product = operator.times(basis if operator.fits_float32 else basis.astype(np.float64))
    for n_left in reversed(range(_PASSES - 1)):
        # Not in place: a cluster may hand back unaligned memory, whose products round differently.
        product = product / max(product.max(), -product.min())
        basis = _spread(product) if n_left else orthonormal(product, product[:, :0])
        product = operator.times(basis)
    return combined(basis, np.linalg.eigh(inner(basis, product))[1][:, ::-1][:, :count])


def _spread(columns: Matrix) -> Matrix:
    """Columns of the same span that are roughly orthonormal, for half the work of being so."""
    values, vectors = np.linalg.eigh(inner(columns, columns))
    return combined(
        columns, vectors / np.sqrt(values.clip(np.finfo(columns.dtype).eps * values[-1]))
    )


def _squares_by_sign(block: Block, projection: Projection) -> Vector:
    images, weights = projection.apply(block.values, np.float64), block.weights_or_ones()
    return np.array([weights @ np.maximum(side * images, 0) ** 2 for side in (1, -1)])
