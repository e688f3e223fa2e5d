"""Each column moved and multiplied by numbers of its own."""

from functools import partial
from typing import Any

import numpy as np

from dunsup.engine import Schema
from dunsup.estimator import RowFunction
from dunsup.numerics.arrays import (
    Array,
    Matrix,
    Rows,
    Vector,
    canonical,
    dense,
    read_only,
    require_finite,
)
from dunsup.numerics.compiling import kernel

# Narrow rows are laid side by side up to this many values, so that the loop fills vector registers.
_RUN = 512


def rescaling(
    result: Schema, factor: Vector, before: Vector | float = 0.0, after: Vector | float = 0.0
) -> RowFunction:
    """`(x - before) * factor + after` for each row `x`. A sparse result is only multiplied."""
    if result.sparse:
        return RowFunction.filling(partial(scale_entries, factor), result)
    terms = np.tile(np.broadcast_arrays(before, factor, after), max(1, _RUN // len(factor)))
    return RowFunction.filling(partial(_rescale_rows, terms), result, checks_values=True)


def scale_entries(factor: Vector, values: Any, out: Vector) -> None:
    """Write the entries of canonical sparse rows, each times its column's factor."""
    _scale_entries(values.data, values.indices, read_only(factor), out)


def _rescale_rows(terms: Matrix, values: Rows, out: Array) -> None:
    flat = canonical(dense(values)).reshape(-1)
    before, factor, after = read_only(terms)
    if not _rescale(flat, before, factor, after, out.reshape(-1)):
        require_finite(values)


@kernel
def _rescale(flat: Vector, before: Vector, factor: Vector, after: Vector, result: Vector) -> bool:
    """Returns whether all values are finite."""
    are_finite = True
    for start in range(0, len(flat), len(factor)):
        run, out = flat[start : start + len(factor)], result[start:]
        for j in range(len(run)):
            out[j] = (run[j] - before[j]) * factor[j] + after[j]
            are_finite &= abs(run[j]) < np.inf
    return are_finite


@kernel
def _scale_entries(data: Vector, indices: Vector, factor: Vector, result: Vector) -> None:
    for entry in range(len(data)):
        result[entry] = data[entry] * factor[np.uintp(indices[entry])]
