"""Codes under the penalties log(1 + z²) and 1 - exp(-z²), which are smooth and not convex.

Both are z² less a convex function. With that function replaced by its tangent, the objective is
a ridge regression whose matrix is the same for all rows and steps, so a step is one product.
Steps have Nesterov's momentum, which a row gives up whenever it leads uphill.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dunsup.decomposition.dictionary.support import padded
from dunsup.numerics.arrays import Array, Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.elementary import exp, reciprocal
from dunsup.numerics.panels import GROUP, REGISTERS, add_product
from dunsup.numerics.projection import Projection
from dunsup.numerics.simd import (
    aligned_zeros,
    fma,
    lane_count,
    load,
    splat,
    store,
    total,
)

# A row is finished when a step is this share of the code's length, or of 1 if the code is longer.
_TOLERANCE = 1e-6


class Descent(NamedTuple):
    """Finds the local minimum that descent reaches from the ridge regression's code."""

    panels: Array
    """Of `inverse(I + gram / (2 alpha))`."""
    alpha: float
    is_log: bool
    most_steps: int

    @classmethod
    def of(cls, gram: Matrix, alpha: float, is_log: bool, most_steps: int) -> Descent:
        smoother = np.linalg.inv(np.eye(len(gram)) + gram / (2 * alpha))
        return cls(Projection.of(smoother, np.float64).panels, alpha, is_log, most_steps)

    def codes(self, correlations: Matrix) -> Matrix:
        """The codes of rows with these products with the atoms, which are padded to whole lanes."""
        (n_panels, n_atoms, panel), width = self.panels.shape, correlations.shape[1]
        codes = np.zeros_like(correlations)
        ahead, inputs = aligned_zeros((2, GROUP, width), np.float64)
        sums = aligned_zeros((n_panels, GROUP, panel), np.float64)
        stepped = aligned_zeros((max(width, padded(n_atoms, panel)),), np.float64)
        descent = self._replace(panels=np.require(self.panels, requirements="W"))
        rows, n_steps, ages = np.full((3, GROUP), -1)
        _descend(correlations, descent, rows, n_steps, ages, ahead, inputs, sums, stepped, codes)
        return np.ascontiguousarray(codes[:, :n_atoms])


@kernel
def _descend(
    correlations: Matrix,
    descent: Descent,
    rows: Vector,
    n_steps: Vector,
    ages: Vector,
    ahead: Matrix,
    inputs: Matrix,
    sums: Array,
    stepped: Vector,
    codes: Matrix,
) -> None:
    # `GROUP` rows share each product, and one that finishes gives its seat to the next.
    n_panels, n_atoms, panel = descent.panels.shape
    n_seated = n_finished = 0
    while n_finished < len(codes):
        for seat in range(GROUP):
            if rows[seat] < 0 and n_seated < len(codes):
                rows[seat], n_steps[seat], ages[seat] = n_seated, 0, 0
                n_seated += 1
                for j in range(ahead.shape[1]):
                    ahead[seat, j] = 0.0
            if rows[seat] >= 0:
                _linearise(correlations[rows[seat]], ahead[seat], descent, inputs[seat])
        for index in range(n_panels):
            add_product(
                (sums, index * GROUP * panel, False),
                (inputs, 0, inputs.shape[1], 1),
                (descent.panels, index * n_atoms * panel),
                n_atoms,
                REGISTERS,
                (inputs, 0, 0),
            )
        for seat in range(GROUP):
            if rows[seat] < 0:
                continue
            for index in range(n_panels):
                for j in range(panel):
                    stepped[np.uintp(index * panel + j)] = sums[index, seat, j]
            ages[seat], is_still = _advance(codes[rows[seat]], ahead[seat], stepped, ages[seat])
            n_steps[seat] += 1
            if is_still or n_steps[seat] == descent.most_steps:
                rows[seat], n_finished = -1, n_finished + 1


@inlined
def _linearise(correlations: Vector, code: Vector, descent: Descent, result: Vector) -> None:
    """The right-hand side of the ridge regression that touches the objective at `code`."""
    scale = splat(code, 0.5 / descent.alpha)
    for j in range(0, len(code), lane_count(code)):
        z = load(code, j)
        store(result, j, fma(scale, load(correlations, j), z - z * _weight(z, descent.is_log)))


@inlined
def _weight(z: Any, is_log: bool) -> Any:
    """The penalty's slope as a share of that of z²."""
    return reciprocal(fma(z, z, splat(z, 1))) if is_log else exp(splat(z, 0) - z * z)


@inlined
def _advance(code: Vector, ahead: Vector, stepped: Vector, age: int) -> tuple[int, bool]:
    """Take the step from `ahead`. Returns the momentum's new age, and whether the code is still."""
    lanes = lane_count(code)
    agreement = step_size = size = splat(code, 0)
    for j in range(0, len(code), lanes):
        new = load(stepped, j)
        step = new - load(ahead, j)
        agreement = fma(step, new - load(code, j), agreement)
        step_size, size = fma(step, step, step_size), fma(new, new, size)
    age = age + 1 if total(agreement) > 0 else 1
    momentum = splat(code, (age - 1) / (age + 2))
    for j in range(0, len(code), lanes):
        new = load(stepped, j)
        store(ahead, j, fma(momentum, new - load(code, j), new))
        store(code, j, new)
    return age, not total(step_size) > _TOLERANCE**2 * min(1.0, total(size))
