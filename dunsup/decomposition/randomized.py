"""The solver for a few components of many columns: iteration from a random start.

It begins with the quickest means, small blocks and float32, and takes slower ones only when the
result shows that they are needed.
"""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
import scipy.linalg
from sklearn.exceptions import ConvergenceWarning

from dunsup.decomposition.bases import combined, inner
from dunsup.decomposition.exact import by_tsqr
from dunsup.decomposition.lanczos import Krylov, basis_size, lanczos
from dunsup.decomposition.operator import Operator
from dunsup.decomposition.spectrum import RESOLUTION, Spectrum
from dunsup.engine import Dataset, iterate, require_memory
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.scatter import Wanted
from dunsup.preprocessing.covariance import column_moments

_EPSILON = float(np.finfo(np.float64).eps)
# By default the residuals are taken to the first of these while each pass divides them by
# `_QUICK_GAIN`, and else to the second, which leaves the singular values good to about 0.1%.
_TIGHT, _LOOSE, _QUICK_GAIN = 1e-8, 1e-2, 4
# Products in float32 serve for residuals, and for eigenvalues as shares of the largest, above this.
_FLOAT32_RESOLUTION = 1e-4
# Smaller blocks need fewer products in all, but more passes, and memory is then the limit.
_BLOCK_SIZE = 32
_MOST_PASSES = 1000
_FIRST_GUESS = 32


class Effort(NamedTuple):
    """How far the solver goes."""

    n_oversamples: int
    tol: float | None
    """The residual to reach, where 0 is as low as rounding allows and None is the default."""
    n_iter: int | None
    """A fixed number of power iterations, in the place of a tolerance."""

    def is_enough(self, before: float, after: float) -> bool:
        """Whether to stop at a pass that took the residual from `before` to `after`."""
        if self.n_iter is not None:
            return False
        if self.tol is not None:
            return after <= self.tol
        return after <= _TIGHT or before / _QUICK_GAIN < after <= _LOOSE


def require_room(wanted: Wanted, effort: Effort, n_columns: int) -> None:
    """Refuse an iteration that cannot fit under the memory limit."""
    width = min(_first_count(wanted) + effort.n_oversamples, n_columns)
    n_vectors = 2 * min(basis_size(width, width), n_columns) + 6 * width
    work = f"Iterating on {width:,} directions in {n_columns:,} columns"
    require_memory(8 * n_vectors * n_columns, work, "Ask for fewer components")


def by_iteration(
    data: Dataset, wanted: Wanted, centre: bool, effort: Effort, seed: int
) -> Spectrum:
    """The leading components of cached float rows, to the accuracy that `effort` asks for."""
    moments, typical_weight = column_moments(data)
    operator, random = Operator(data, moments, centre), np.random.default_rng(seed)
    count = _first_count(wanted)
    while True:
        spectrum = _leading(operator, count, effort, random)
        if count == wanted.number or spectrum.count_for(wanted.share) <= count:
            return spectrum._replace(typical_weight=typical_weight)
        count = min(2 * count, wanted.number)
        require_room(Wanted(count), effort, data.n_features)


def _first_count(wanted: Wanted) -> int:
    return wanted.number if wanted.share == 1 else min(_FIRST_GUESS, wanted.number)


def _leading(
    operator: Operator, count: int, effort: Effort, random: np.random.Generator
) -> Spectrum:
    """A spectrum whose first `count` components are accurate."""
    data = operator.data
    width = min(count + effort.n_oversamples, data.n_features)
    size = _block_size(width, data.schema.sparse) if effort.n_iter is None else width
    # Few components often converge quickly, and float64 rows then deserve all their digits.
    needs_float64 = size == width and data.dtype == np.float64 and effort.tol is None
    needs_float64 |= effort.tol is not None and effort.tol < _FLOAT32_RESOLUTION
    precision = np.float32 if operator.fits_float32 and not needs_float64 else np.float64

    def filled(found: Matrix, size: int) -> Matrix:
        draws = random.random((data.n_features, size - found.shape[1]), np.float32) - 0.5
        return np.hstack([found, draws], dtype=precision)

    found = np.empty((data.n_features, 0))
    while True:
        values, found, residual = _eigenpairs(operator, filled(found, size), count, width, effort)
        wants_digits = data.dtype == np.float64 and residual < _FLOAT32_RESOLUTION
        if precision == np.float32 and (
            wants_digits or _is_beyond_float32(values, count, operator)
        ):
            precision = np.float64
        elif size == width or not _may_hide_copies(values, count, size, residual):
            break
        else:
            found = found[:, :0]
        size = width
    spectrum = _spectrum(operator, values, found)
    if values[: count + 1][-1] >= RESOLUTION * values[0]:
        return spectrum
    return _power_iteration(operator, spectrum, count)


def _block_size(width: int, sparse: bool) -> int:
    n_blocks = max(1 if sparse else 2, width // (4 * _BLOCK_SIZE))
    return min(width, n_blocks * _BLOCK_SIZE)


def _is_beyond_float32(values: Vector, count: int, operator: Operator) -> bool:
    return values[: count + 1][-1] <= _FLOAT32_RESOLUTION * (values[0] + operator.cancelled)


def _may_hide_copies(values: Vector, count: int, size: int, residual: float) -> bool:
    """Whether an eigenvalue may be repeated more often than blocks of this size can find it."""
    if len(values) < count:
        return True
    blur = 1 + 2 * max(residual, _FLOAT32_RESOLUTION)
    firsts, lasts = values[: max(0, count - size)], values[size - 1 : max(count, size) - 1]
    return bool(np.any((firsts <= blur * lasts) & (lasts > blur * values[count - 1])))


def _eigenpairs(
    operator: Operator, start: Matrix, count: int, width: int, effort: Effort
) -> tuple[Vector, Matrix, float]:
    """Up to `width` eigenvalues, their vectors, and the residual of the first `count`."""

    def finished(before: Krylov, after: Krylov) -> bool:
        is_settled = len(after.values) >= 2 * width and start.dtype == np.float32
        is_in_vain = is_settled and _is_beyond_float32(after.values, count, operator)
        return is_in_vain or effort.is_enough(before.residual, after.residual)

    # The first pass multiplies the random block, and the last only weighs the directions.
    n_passes = _MOST_PASSES if effort.n_iter is None else effort.n_iter + 2
    space, _, converged = lanczos(operator, start, count, width, max_iter=n_passes, until=finished)
    if not converged and effort.n_iter is None:
        message = f"The components have not converged in {n_passes} passes. Raise tol."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return space.values[:width], combined(space.basis, space.vectors[:, :width]), space.residual


def _spectrum(operator: Operator, values: Vector, vectors: Matrix) -> Spectrum:
    weight, mean, squares = operator.moments
    if vectors.dtype == np.float32:  # Make them orthonormal to the last digit.
        vectors = vectors.astype(np.float64)
        vectors = combined(vectors, np.linalg.inv(np.linalg.cholesky(inner(vectors, vectors)).T))
    spreads = values if operator.centre else np.maximum(values - weight * (mean @ vectors) ** 2, 0)
    remainder = max(0.0, squares.sum() - spreads.sum())
    return Spectrum(weight, 0.0, mean, np.sqrt(values), vectors.T, spreads, remainder)


def _power_iteration(operator: Operator, spectrum: Spectrum, count: int) -> Spectrum:
    """Resolve values whose squares are lost beside the largest, by QR of the projected rows."""
    _, mean, squares = operator.moments

    def step(stage: Spectrum) -> Spectrum:
        product = operator.times(np.ascontiguousarray(stage.components.T))
        directions = scipy.linalg.qr(product, mode="economic")[0]
        within = by_tsqr(operator.rows_along(directions), operator.centre)
        remainder = squares.sum() - within.spreads.sum()
        return within._replace(
            mean=mean,
            components=within.components @ directions.T,
            remainder=float(remainder) if remainder > 64 * _EPSILON * squares.sum() else 0.0,
        )

    def finished(before: Spectrum, after: Spectrum) -> bool:
        old, new = before.singular_values[:count], after.singular_values[:count]
        rounding = 64 * _EPSILON * np.sqrt(new[0] ** 2 + operator.cancelled)
        return np.allclose(old, new, rtol=2e-4, atol=rounding)

    name, first = f"{count} small components", lambda: step(spectrum)
    return iterate(name, Spectrum, first, step, max_iter=_MOST_PASSES, until=finished).state
