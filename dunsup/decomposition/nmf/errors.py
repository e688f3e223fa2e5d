"""How far rows lie from what their codes give back."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dunsup.decomposition.residuals import Residuals
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical
from dunsup.numerics.projection import Projection


class Errors(NamedTuple):
    """Adds a row's distance from the components' span to that within it, so no row is restored."""

    code: Callable[[Rows], Rows]
    span: Residuals
    within: Projection
    """From codes to the span's coordinates."""

    @classmethod
    def of(cls, code: Callable[[Rows], Rows], components: Matrix, sparse: bool) -> Errors:
        basis, coordinates = np.linalg.qr(components.T)
        span = Residuals.of(basis.T, np.zeros(len(basis)), sparse)
        return cls(code, span, Projection.of(coordinates.T, np.float64))

    def squares(self, values: Rows) -> Vector:
        """Each row's squared error, in its type."""
        gaps = self.within.apply(canonical(self.code(values)), np.float64)
        gaps -= self.span.project.apply(values, np.float64)
        errors = self.span.weighted_squares(np.zeros(gaps.shape[1]), 1.0, 0.0, values)
        errors += np.square(gaps, out=gaps).sum(axis=1)
        return errors
