"""Products and orthonormal bases of a few long columns, on all of this process's threads.

A basis for wide data has a row for each of the data's columns, so it is a tall table itself.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dunsup.engine import Block, aside
from dunsup.engine.inputs import as_dataset
from dunsup.numerics.arrays import Matrix

# Fewer multiplications than this are over before other threads could start on them.
_SMALL_PRODUCT = 2**23


def inner(left: Matrix, right: Matrix) -> Matrix:
    """`left.T @ right`, in float64."""
    return _by_rows(_inner, left, right)


def combined(columns: Matrix, factors: Matrix, onto: Matrix | None = None) -> Matrix:
    """`columns @ factors` in the type of `columns`, added to `onto` in place if that is given."""
    result = np.empty((len(columns), factors.shape[1]), columns.dtype) if onto is None else onto
    work = partial(_multiply if onto is None else _add_product, factors.astype(columns.dtype))
    _by_rows(work, columns, result)
    return result


def orthonormal(columns: Matrix, basis: Matrix, gram: Matrix | None = None) -> Matrix:
    """Orthonormal columns for what `columns` add to the span of `basis`. There may be fewer.

    `columns` must be nearly orthogonal to `basis`. `gram` is `inner(columns, columns)`.
    """
    values, vectors = np.linalg.eigh(inner(columns, columns) if gram is None else gram)
    if not values[-1] > 0:
        return columns[:, :0]
    values = np.maximum(values, np.finfo(columns.dtype).eps * values[-1])
    columns = combined(columns, vectors / np.sqrt(values))
    # Short columns have been stretched, and their rounding with them. Repeat until none is.
    while True:
        if basis.size:
            combined(basis, -inner(basis, columns), onto=columns)
        values, vectors = np.linalg.eigh(inner(columns, columns))
        if not (kept := values > 1e-4).any():
            return columns[:, :0]
        columns = combined(columns, vectors[:, kept] / np.sqrt(values[kept]))
        if values[kept][0] > 0.25:
            return columns


def _by_rows(work: Callable[[Matrix, Matrix], Any], left: Matrix, right: Matrix) -> Any:
    """The sum of `work` over matching runs of rows of both matrices."""
    if left.size * right.shape[1] < _SMALL_PRODUCT:
        return work(left, right)

    def on_block(block: Block) -> Any:
        rows = slice(block.start, block.start + block.n_rows)
        return work(left[rows], right[rows])

    with aside():
        return as_dataset(right).sum(on_block)


def _inner(left: Matrix, right: Matrix) -> Matrix:
    return (left.T @ right).astype(np.float64)


def _multiply(factors: Matrix, columns: Matrix, result: Matrix) -> None:
    np.matmul(columns, factors, out=result)


def _add_product(factors: Matrix, columns: Matrix, result: Matrix) -> None:
    result += columns @ factors
