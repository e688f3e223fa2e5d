"""Block Lanczos with thick restarts: the leading eigenvectors of an operator.

Each pass multiplies the operator with one block of directions. All blocks so far span the space in
which the eigenvectors are sought, so this needs far fewer passes than power iteration, which keeps
only the last.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from dunsup.decomposition.bases import combined, inner, orthonormal
from dunsup.engine import Outcome, iterate
from dunsup.numerics.arrays import Matrix, Vector


class Symmetric(Protocol):
    """A matrix with no negative eigenvalue."""

    def times(self, directions: Matrix) -> Matrix:
        """Its product with some columns, in their type."""

    @property
    def cancelled(self) -> float:
        """The size of what a product adds and takes off again."""


class Krylov(NamedTuple):
    """An orthonormal basis, the operator within it, and the block that comes next."""

    basis: Matrix
    projected: Matrix
    """The lower triangle of `basis.T @ A @ basis`."""
    block: Matrix
    n_coupled: int
    """`A @ block` is orthogonal to all but this many of the last columns of the basis."""
    values: Vector
    """The eigenvalues of `projected`, from the largest down."""
    vectors: Matrix
    residual: float
    """The largest |A v - λ v| / λ of the wanted pairs, leaving out those down to rounding."""


def basis_size(width: int, block_size: int) -> int:
    """The most columns of a basis. When it is full, it is cut down to the best `2 * width`."""
    return 2 * width + 4 * block_size


def lanczos(
    operator: Symmetric,
    start: Matrix,
    count: int,
    width: int,
    *,
    max_iter: int,
    until: Callable[[Krylov, Krylov], bool],
) -> Outcome[Krylov]:
    """Seek `count` eigenvectors and follow `width`, in the type and with blocks like `start`."""
    n_columns, block_size = start.shape
    room = np.empty((n_columns, min(basis_size(width, block_size), n_columns)), start.dtype)
    epsilon, nothing = float(np.finfo(start.dtype).eps), np.empty((0, 0))

    def first() -> Krylov:
        block = orthonormal(start, room[:, :0])
        return Krylov(room[:, :0], nothing, block, 0, np.empty(0), nothing, np.inf)

    def step(space: Krylov) -> Krylov:
        nonlocal room
        product, size = operator.times(space.block), space.block.shape[1]
        if space.basis.shape[1] + size > room.shape[1]:
            # The last state's basis lies in the old room, and may yet go into a checkpoint.
            space, room = _restarted(space, 2 * width), np.empty_like(room)
        # The basis grows where it lies. NumPy skips the first copy if it is already there.
        old = space.basis.shape[1]
        room[:, :old], room[:, old : old + size] = space.basis, space.block
        basis, near = room[:, : old + size], slice(old - space.n_coupled, None)

        projected = np.pad(space.projected, (0, size))
        projected[old:, near] = (overlaps := inner(basis[:, near], product)).T
        values, vectors = np.linalg.eigh(projected)
        values, vectors = np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])

        # Of the whole basis, only this block has a product that leads out of it.
        combined(basis[:, near], -overlaps, onto=product)
        product /= (scale := values[0] or 1.0)
        gram, newest = inner(product, product), vectors[old:, :count]
        residuals = np.sqrt(np.abs(np.sum(newest * (gram @ newest), axis=0)))
        above = residuals > 16 * epsilon * np.sqrt(1 + operator.cancelled / scale)
        worst = (residuals / np.maximum(values[:count] / scale, epsilon))[above].max(initial=0)
        block = orthonormal(product, basis, gram)
        worst = float(worst) if len(values) >= width else np.inf
        return Krylov(basis, projected, block, size, values, vectors, worst)

    def finished(before: Krylov, after: Krylov) -> bool:
        return after.block.size == 0 or until(before, after)

    name = f"{count} components in {start.dtype}, {block_size} at a time"
    return iterate(name, Krylov, first, step, max_iter=max_iter, until=finished)


def _restarted(space: Krylov, count: int) -> Krylov:
    basis = combined(space.basis, space.vectors[:, :count])
    return space._replace(basis=basis, projected=np.diag(space.values[:count]), n_coupled=count)
