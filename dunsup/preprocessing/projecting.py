"""Rows times a matrix as a model's result, with a kernel of its own for narrow rows."""

from functools import partial
from typing import Any

import numpy as np

from dunsup.engine import Schema
from dunsup.estimator import RowFunction
from dunsup.numerics.arrays import Matrix, Vector, read_only, require_finite
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.projection import Projection
from dunsup.numerics.simd import fma, lane_count, lanes_of, load_like, register, splat, store, total

# Up to this many columns, copying rows to tiles and back takes longer than their products.
_NARROW = 24


def projecting(projection: Projection, rows: Schema, result: Schema) -> RowFunction:
    """The images of such rows, under a projection that was made for them."""
    panels, shift = projection.panels, projection.shift
    if rows.sparse or len(shift) > _NARROW or shift.dtype != rows.dtype:
        return RowFunction.filling(projection.apply_into, result)
    terms = np.vstack([np.hstack(list(panels)), projection.offsets.reshape(-1)])
    terms = np.pad(terms, [(0, 0), (0, -terms.shape[1] % lanes_of(shift.dtype))])
    fill = partial(_fill, read_only(shift), read_only(terms))
    return RowFunction.filling(fill, result, checks_values=True)


def _fill(shift: Vector, terms: Matrix, values: Matrix, out: Matrix) -> None:
    if not _project(values, read_only(shift), read_only(terms), out.shape[1], out.reshape(-1)):
        require_finite(values)


@kernel
def _project(values: Matrix, shift: Vector, terms: Matrix, n_outputs: int, out: Vector) -> bool:
    """`terms` is the matrix over the offset. Returns whether the results are finite."""
    spare = np.empty(lane_count(out), out.dtype)
    if 2 * n_outputs <= len(spare):
        zero, spare = register(out, 0), spare[: len(spare) // 2]
        return _in_lanes(zero, values, shift, terms, n_outputs, out, spare)
    return _in_lanes(splat(out, 0), values, shift, terms, n_outputs, out, spare)


@inlined
def _in_lanes(
    zero: Any,
    values: Matrix,
    shift: Vector,
    terms: Matrix,
    n_outputs: int,
    out: Vector,
    spare: Vector,
) -> bool:
    # Four rows go at once. Whole lanes are stored, and what runs on into the next row is then
    # overwritten, so the last columns come first.
    (n_rows, depth), step, width, faults = values.shape, len(spare), terms.shape[1], zero
    last_column = (n_outputs - 1) // step * step
    for first in range(0, n_rows, 4):
        x0, x1 = values[first], values[min(first + 1, n_rows - 1)]
        x2, x3 = values[min(first + 2, n_rows - 1)], values[min(first + 3, n_rows - 1)]
        column = last_column
        while column >= 0:
            y0 = y1 = y2 = y3 = load_like(terms, depth * width + column, zero)
            for j in range(depth):
                factor, centre = load_like(terms, j * width + column, zero), splat(zero, shift[j])
                y0 = fma(splat(zero, x0[j]) - centre, factor, y0)
                y1 = fma(splat(zero, x1[j]) - centre, factor, y1)
                y2 = fma(splat(zero, x2[j]) - centre, factor, y2)
                y3 = fma(splat(zero, x3[j]) - centre, factor, y3)
            faults = fma((y0 + y1) + (y2 + y3), zero, faults)
            position = first * n_outputs + column
            _put(y0, out, position, spare)
            _put(y1, out, position + n_outputs, spare)
            _put(y2, out, position + 2 * n_outputs, spare)
            _put(y3, out, position + 3 * n_outputs, spare)
            column -= step
    return total(faults) == 0


@inlined
def _put(lanes: Any, out: Vector, position: int, spare: Vector) -> None:
    """Store as many of the lanes as `out` has room for."""
    if position + len(spare) <= len(out):
        store(out, position, lanes)
    else:
        store(spare, 0, lanes)
        for j in range(len(out) - position):
            out[position + j] = spare[j]
