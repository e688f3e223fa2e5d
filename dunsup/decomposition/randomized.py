"""The solver for a few components of many columns: block Lanczos from a random start.

Each pass multiplies the scatter matrix, which is never formed, with a block of directions. All
blocks so far span the space in which the components are sought, so this needs far fewer passes
than power iteration, which keeps only the last (Musco and Musco 2015).
"""

from __future__ import annotations

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import DTypeLike
from sklearn.exceptions import ConvergenceWarning

from dunsup.decomposition.exact import by_tsqr
from dunsup.decomposition.spectrum import RESOLUTION, Spectrum
from dunsup.engine import Block, Dataset, Schema, iterate, require_memory
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.moments import Moments
from dunsup.numerics.projection import Projection
from dunsup.numerics.scatter import Wanted
from dunsup.preprocessing.covariance import column_moments

_EPSILON = float(np.finfo(np.float64).eps)
# A component's residual is |A v - λ v| / λ. The default is to reach the first while each pass
# gains a digit, and else the second, which leaves the singular values good to about 0.1%.
_TIGHT, _LOOSE = 1e-8, 1e-2
# Products in float32 serve while the eigenvalues are at least this share of the largest.
_FLOAT32_RESOLUTION = 1e-4
# When the space has this many blocks, it is cut down to its best two.
_MOST_BLOCKS = 6
_MOST_PASSES = 1000
_FIRST_GUESS = 32


class Effort(NamedTuple):
    """How far the solver goes."""

    n_oversamples: int
    tol: float | None
    """The residual to reach, where 0 is as low as rounding allows and None is the default."""
    n_iter: int | None
    """A fixed number of power iterations, in the place of a tolerance."""


class Operator(NamedTuple):
    """The scatter matrix of a data set, about the mean or about zero."""

    data: Dataset
    moments: Moments
    centre: bool

    def times(self, directions: Matrix, precision: DTypeLike) -> Matrix:
        """`directions @ A`. One pass."""
        weight, mean, _ = self.moments
        sparse = self.data.schema.sparse
        projection = Projection.of(directions.T, precision, sparse=sparse, centre=mean)
        size, n_rows = 8 * (len(directions) + 32), self.data.layout.block_rows
        product, sums = self.data.sum(
            _there_and_back,
            projection,
            scratch=size * (len(mean) + n_rows) + 8 * min(n_rows, 256) * len(mean) * (not sparse),
            statistic_bytes=directions.nbytes,
        )
        product = np.ascontiguousarray(product, np.float64)
        product -= np.outer(sums, mean - projection.shift)
        if not self.centre:
            product += np.outer(weight * (directions @ mean), mean)
        return product

    @property
    def cancelled(self) -> float:
        """The size of what is added and taken off again, since sparse rows are not shifted."""
        weight, mean, _ = self.moments
        return float(weight * (mean @ mean)) if self.data.schema.sparse else 0.0


class Krylov(NamedTuple):
    """An orthonormal basis, the operator within it, and the block that comes next."""

    basis: Matrix
    projected: Matrix
    block: Matrix
    values: Vector
    """The eigenvalues of `projected`, from the largest down."""
    vectors: Matrix
    residual: float
    """The worst of the wanted components, or 0 if all are as low as rounding allows."""


def by_iteration(
    data: Dataset, wanted: Wanted, centre: bool, effort: Effort, seed: int
) -> Spectrum:
    """The leading components of cached float rows, to the accuracy that `effort` asks for."""
    count = wanted.count if wanted.share == 1 else min(_FIRST_GUESS, wanted.count)
    _require_room(count + effort.n_oversamples, data.n_features)
    moments, squared_weights = column_moments(data)
    operator, random = Operator(data, moments, centre), np.random.default_rng(seed)
    found = np.empty((0, data.n_features))
    while True:
        width = min(count + effort.n_oversamples, data.n_features)
        _require_room(width, data.n_features)
        start = np.vstack([found, random.uniform(-1, 1, (width - len(found), data.n_features))])
        spectrum = _leading(operator, start, count, effort)
        if count == wanted.count or spectrum.count_for(wanted.share) <= count:
            return spectrum._replace(squared_weights=squared_weights)
        count, found = min(2 * count, wanted.count), spectrum.components[:count]


def _require_room(width: int, n_columns: int) -> None:
    # The basis is held before and after a step, beside a few blocks.
    n_vectors = 2 * min(_MOST_BLOCKS * width, n_columns) + 6 * min(width, n_columns)
    work = f"Iterating on {width:,} directions in {n_columns:,} columns"
    require_memory(8 * n_vectors * n_columns, work, "Ask for fewer components")


def _leading(operator: Operator, start: Matrix, count: int, effort: Effort) -> Spectrum:
    """`len(start)` components, of which `count` are accurate. Precision rises as they need."""
    weight, mean, squares = operator.moments
    # Far from 1, products in float32 would overflow or underflow.
    in_range = squares.sum() > 1e-16 * max(1, weight) and (squares + weight * mean**2).sum() < 1e30
    is_tight = effort.tol is not None and effort.tol < 1e-4
    if operator.data.dtype == np.float32 and in_range and not is_tight:
        spectrum = _lanczos(operator, start, count, effort, np.float32)
        if _float32_resolves(spectrum.singular_values**2, count, operator):
            return spectrum
        start = spectrum.components
    spectrum = _lanczos(operator, start, count, effort, np.float64)
    values = spectrum.singular_values[: count + 1] ** 2
    if values[-1] >= RESOLUTION * values[0]:
        return spectrum
    return _power_iteration(operator, spectrum, count)


def _float32_resolves(values: Vector, count: int, operator: Operator) -> bool:
    return bool(values[: count + 1][-1] > _FLOAT32_RESOLUTION * (values[0] + operator.cancelled))


def _lanczos(
    operator: Operator, start: Matrix, count: int, effort: Effort, precision: DTypeLike
) -> Spectrum:
    width, (weight, mean, squares) = len(start), operator.moments

    def first() -> Krylov:
        nothing = np.empty((0, 0))
        return Krylov(
            start[:0], nothing, _orthonormal(start, start[:0]), np.empty(0), nothing, np.inf
        )

    def step(space: Krylov) -> Krylov:
        product = operator.times(space.block, precision)
        if len(space.basis) + len(space.block) > _MOST_BLOCKS * width:
            space = _restarted(space, 2 * width)
        return _extended(space, product, count, float(np.finfo(precision).eps), operator.cancelled)

    def finished(before: Krylov, after: Krylov) -> bool:
        is_hopeless = len(before.basis) > 0 and not _float32_resolves(after.values, count, operator)
        if len(after.block) == 0 or (precision == np.float32 and is_hopeless):
            return True
        if effort.n_iter is not None:
            return False
        if effort.tol is not None:
            return after.residual <= effort.tol
        return after.residual <= _TIGHT or before.residual / 10 < after.residual <= _LOOSE

    # The first pass multiplies the random block, and the last only weighs the directions.
    n_passes = _MOST_PASSES if effort.n_iter is None else effort.n_iter + 2
    name = f"{count} components in {np.dtype(precision)}"
    space, _, converged = iterate(name, Krylov, first, step, max_iter=n_passes, until=finished)
    if not converged and effort.n_iter is None:
        message = f"The components have not converged in {n_passes} passes. Raise tol."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    values, components = space.values[:width], space.vectors[:, :width].T @ space.basis
    spreads = (
        values if operator.centre else np.maximum(values - weight * (components @ mean) ** 2, 0)
    )
    remainder = max(0.0, squares.sum() - spreads.sum())
    return Spectrum(weight, 0.0, mean, np.sqrt(values), components, spreads, remainder)


def _extended(
    space: Krylov, product: Matrix, count: int, epsilon: float, cancelled: float
) -> Krylov:
    """The space with its block added, given that block's product with the operator."""
    basis, old = np.vstack([space.basis, space.block]), len(space.basis)
    overlaps = product @ basis.T
    projected = np.zeros((len(basis),) * 2)
    projected[:old, :old], projected[old:] = space.projected, overlaps
    values, vectors = np.linalg.eigh(projected)  # It reads the lower triangle.
    values, vectors = np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])
    # Of the whole basis, only this block has a product that leads out of it.
    product -= overlaps @ basis
    product /= (scale := values[0] or 1.0)
    squares = product @ product.T
    newest = vectors[old:, :count]
    residuals = scale * np.sqrt(np.abs(np.sum(newest * (squares @ newest), axis=0)))
    above = residuals > 16 * epsilon * np.sqrt(scale) * np.sqrt(scale + cancelled)
    worst = (residuals / np.maximum(values[:count], _EPSILON * scale))[above].max(initial=0)
    return Krylov(basis, projected, _orthonormal(product, basis, squares), values, vectors, worst)


def _restarted(space: Krylov, count: int) -> Krylov:
    basis = space.vectors[:, :count].T @ space.basis
    return space._replace(basis=basis, projected=np.diag(space.values[:count]))


def _orthonormal(rows: Matrix, basis: Matrix, squares: Matrix | None = None) -> Matrix:
    """Orthonormal rows for what `rows`, which are nearly orthogonal to `basis`, add to its span."""
    values, vectors = np.linalg.eigh(rows @ rows.T if squares is None else squares)
    if not values[-1] > 0:
        return rows[:0]
    rows = (vectors / np.sqrt(np.maximum(values, _EPSILON * values[-1]))).T @ rows
    # Short rows have been stretched, and their rounding with them, so all is done once more.
    rows -= (rows @ basis.T) @ basis
    values, vectors = np.linalg.eigh(rows @ rows.T)
    kept = values > 1e-4
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ rows


def _power_iteration(operator: Operator, spectrum: Spectrum, count: int) -> Spectrum:
    """Resolve values whose squares are lost beside the largest, by QR of the projected rows."""
    data, (_, mean, squares) = operator.data, operator.moments

    def step(stage: Spectrum) -> Spectrum:
        product = operator.times(stage.components, np.float64)
        directions = scipy.linalg.qr(product.T, mode="economic")[0]
        centre = mean if operator.centre else 0.0
        projection = Projection.of(directions, np.float64, sparse=data.schema.sparse, centre=centre)
        schema = Schema((len(product),), np.dtype(np.float64))
        within = by_tsqr(data.map(partial(_projected, projection), schema), operator.centre)
        remainder = squares.sum() - within.spreads.sum()
        return within._replace(
            mean=mean,
            components=within.components @ directions.T,
            remainder=float(remainder) if remainder > 64 * _EPSILON * squares.sum() else 0.0,
        )

    def finished(before: Spectrum, after: Spectrum) -> bool:
        old, new = (stage.singular_values[:count] for stage in (before, after))
        rounding = 64 * _EPSILON * np.sqrt(new[0] ** 2 + operator.cancelled)
        return np.allclose(old[: len(new)], new, rtol=2e-4, atol=rounding)

    name, start = f"{count} small components", lambda: step(spectrum)
    return iterate(name, Spectrum, start, step, max_iter=_MOST_PASSES, until=finished).state


def _there_and_back(block: Block, projection: Projection) -> tuple[Matrix, Vector]:
    return projection.there_and_back(block.values, block.weights)


def _projected(projection: Projection, block: Block) -> Matrix:
    return projection(block.values, np.float64)
