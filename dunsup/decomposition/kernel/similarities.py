"""A kernel's values between rows and a fixed basis. Each row's depend on that row alone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from dunsup.decomposition.residuals import squared_distances
from dunsup.engine import Schema
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical
from dunsup.numerics.compiling import kernel
from dunsup.numerics.elementary import exp
from dunsup.numerics.projection import Projection, precision_for
from dunsup.numerics.simd import lane_count, load, store

Name: TypeAlias = Literal["rbf", "poly", "cosine", "linear"]

# Products in float32 neither overflow nor underflow while gamma is within this factor of 1.
_FLOAT32_RANGE = 1e30


class Kernel(NamedTuple):
    """A kernel function, with scikit-learn's parameters."""

    name: Name
    gamma: float
    degree: int
    coef0: float

    def centre(self, basis: Rows) -> Vector:
        """What is taken off all rows to save digits, where that changes no component."""
        if self.name in ("rbf", "linear") and isinstance(basis, np.ndarray):
            return basis.mean(axis=0, dtype=np.float64)
        return np.zeros(basis.shape[1])

    def of_itself(self, squares: Vector) -> Vector:
        """k(x, x) for rows of these squared lengths."""
        if self.name == "poly":
            return (self.gamma * squares + self.coef0) ** self.degree
        if self.name == "cosine":
            return np.sign(squares)
        return squares if self.name == "linear" else np.ones_like(squares)

    def precision(
        self, basis: Rows, centre: Vector, schema: Schema, growth: float
    ) -> np.dtype[Any]:
        """The type for values of rows of this schema, whose errors will grow by this factor."""
        is_in_range = 1 / _FLOAT32_RANGE < self.gamma < _FLOAT32_RANGE
        if self.name != "rbf" or schema.sparse or not is_in_range:
            return np.dtype(np.float64)
        exponent = self.gamma * squared_distances(canonical(basis), centre).mean()
        return precision_for(schema.dtype, growth * max(1.0, exponent), 1.0)


class Similarities(NamedTuple):
    """The map from a row to its kernel value with each row of a basis."""

    kernel: Kernel
    centre: Vector
    products: Projection | scipy.sparse.csr_array
    """The part of the kernel that is linear in the row."""
    offsets: Vector

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        basis: Rows,
        centre: Vector,
        sparse: bool,
        precision: DTypeLike = np.float64,
    ) -> Similarities:
        """For rows that are `sparse` or not. With a sparse basis, products are always float64."""
        squares = squared_distances(canonical(basis), centre)
        factors, offsets = np.ones_like(squares), np.zeros_like(squares)
        if kernel.name == "rbf":
            factors, offsets = 2 * kernel.gamma * factors, -kernel.gamma * squares
        elif kernel.name == "poly":
            factors, offsets = kernel.gamma * factors, offsets + kernel.coef0
        elif kernel.name == "cosine":
            factors = _inverse_roots(squares)
        if not isinstance(basis, np.ndarray):
            return cls(kernel, centre, (basis.T * factors).tocsr(), offsets)
        matrix = (basis - centre).T * factors
        products = Projection.of(matrix, precision, sparse=sparse, centre=centre, offset=offsets)
        return cls(kernel, centre, products, offsets)

    def apply(self, values: Rows) -> Matrix:
        """Rows x basis, for canonical float rows."""
        if isinstance(self.products, Projection):
            found = self.products.apply(values, self.products.panels.dtype)
        else:
            found = (scipy.sparse.csr_array(values) @ self.products).toarray()
            found += self.offsets
        name, gamma, degree, _ = self.kernel
        if name == "rbf":
            shifts = np.minimum(gamma * self.squares(values), np.finfo(found.dtype).max)
            _exponentiate(found, shifts.astype(found.dtype))
        elif name == "cosine":
            found *= _inverse_roots(self.squares(values))[:, None]
        elif name == "poly":
            _raise(found.reshape(-1), int(degree))
        return found

    def squares(self, values: Rows) -> Vector:
        """The rows' squared distances from the centre."""
        return squared_distances(values, self.centre)

    def runs(self, values: Rows, n_values: int) -> Iterator[tuple[slice, Matrix]]:
        """`apply` for one run of rows after another, with about this many results in each."""
        height = max(1, n_values // len(self.offsets))
        for first in range(0, values.shape[0], height):
            rows = slice(first, first + height)
            yield rows, self.apply(canonical(values[rows]))


def refuse_overflow(sums: Any) -> None:
    """Raise unless these sums of the kernel's values are finite."""
    if not np.isfinite(sums).all():
        raise ValueError(
            "The kernel's values overflow. Rescale the rows, or lower gamma or degree."
        )


def _inverse_roots(squares: Vector) -> Vector:
    return 1 / np.sqrt(np.where(squares > 0, squares, np.inf))


@kernel
def _exponentiate(values: Matrix, shifts: Vector) -> None:
    """Replace each value x by exp(x - shift of its row), which is at most 1."""
    step = lane_count(values)
    row = np.zeros(values.shape[1] + step, values.dtype)
    for i in range(len(values)):
        for j in range(values.shape[1]):
            exponent = values[i, j] - shifts[i]
            # A row so far away that its products overflow gives NaN, and is like no other.
            row[j] = min(exponent, row[-1]) if exponent == exponent else -np.inf
        for j in range(0, values.shape[1], step):
            store(row, j, exp(load(row, j)))
        for j in range(values.shape[1]):
            values[i, j] = row[j]


@kernel
def _raise(values: Vector, degree: int) -> None:
    for first in range(0, len(values), 1024):
        run = values[first : first + 1024]
        bases = run.copy()
        for _ in range(degree - 1):
            run *= bases
