"""Products of a block's columns with each other or with a few more, summed over its rows."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dunsup.numerics.arrays import Array, Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.panels import (
    GROUP,
    REGISTERS,
    add_product,
    pack_panel,
    panel_width,
    register_width,
)
from dunsup.numerics.simd import aligned_zeros

# Products are summed in registers over this many rows, and then in float64.
_TILE_ROWS = 256


def dense_gram(
    values: Matrix, weights: Vector | None, shift: Vector, precision: DTypeLike
) -> tuple[Vector, Vector]:
    """`Y.T @ (weights * Y)` as a packed triangle, and `weights @ Y`, for `Y = values - shift`.

    A packed triangle holds each row of a symmetric matrix from the diagonal on. `shift` must be
    exact in `precision`, the type of the products.
    """
    n_columns, width = values.shape[1], panel_width(precision)
    padded_shift, roots, sums = _padded(len(values), weights, shift, precision)
    tile = aligned_zeros((len(sums) // width, min(len(values), _TILE_ROWS), width), precision)
    panels = aligned_zeros((len(tile) * (len(tile) + 1) // 2 * width, width), np.float64)
    _sum_squares(values, roots, padded_shift, tile, sums, panels)
    triangle = np.empty(n_columns * (n_columns + 1) // 2)
    _to_triangle(panels, n_columns, triangle)
    return triangle, sums[:n_columns]


def dense_cross(values: Matrix, weights: Vector | None, shift: Vector, others: Matrix) -> Matrix:
    """`(values - shift).T @ (weights * others)`, with products in the type of `others`."""
    n_others, width, dtype = others.shape[1], panel_width(others.dtype), others.dtype
    padded_shift, roots, sums = _padded(len(values), weights, shift, dtype)
    n_padded, tile_rows = -(-n_others // GROUP) * GROUP, min(len(values), _TILE_ROWS)
    left, right = (
        aligned_zeros((tile_rows, n_padded), dtype),
        aligned_zeros((tile_rows, width), dtype),
    )
    panels = aligned_zeros((len(sums) // width, n_padded, width), np.float64)
    _sum_crosses(values, roots, padded_shift, sums, others, left, right, panels)
    return panels[:, :n_others].transpose(0, 2, 1).reshape(-1, n_others)[: values.shape[1]]


def sparse_gram(values: Any, weights: Vector) -> Vector:
    """`values.T @ (weights * values)` of canonical CSR rows, as a packed triangle in float64."""
    n_columns = values.shape[1]
    triangle = np.zeros(n_columns * (n_columns + 1) // 2)
    _sum_sparse_squares(values.data, values.indices, values.indptr, weights, n_columns, triangle)
    return triangle


def tile_bytes(n_rows: int, n_columns: int) -> int:
    """The most memory that the dense functions need beside the size of their result."""
    return 8 * (n_rows + min(n_rows, _TILE_ROWS) * (n_columns + panel_width(np.float32)))


@inlined
def row_start(row: int, size: int) -> int:
    """Where entry `(row, 0)` of a packed triangle would be. Add a column from `row` on."""
    return row * (2 * size - row - 1) // 2


def _padded(
    n_rows: int, weights: Vector | None, shift: Vector, precision: DTypeLike
) -> tuple[Vector, Vector, Vector]:
    """The shift filled up to whole panels, the roots of the weights, and room for column sums."""
    padded_shift = np.zeros(len(shift) + -len(shift) % panel_width(precision), precision)
    padded_shift[: len(shift)] = shift
    # Without weights, all tiles share one run of ones.
    roots = np.ones(min(n_rows, _TILE_ROWS)) if weights is None else np.sqrt(weights)
    return padded_shift, roots.astype(precision), np.zeros(len(padded_shift))


@kernel
def _sum_squares(
    values: Matrix, roots: Vector, shift: Vector, tile: Array, sums: Vector, panels: Matrix
) -> None:
    # Panel p of the result has the rows of panels 0 to p, and starts at the diagonal's register.
    (n_rows, n_columns), (n_panels, tile_rows, _) = values.shape, tile.shape
    lanes = register_width(tile)
    width = REGISTERS * lanes
    n_groups = (len(panels) - (n_panels * width - n_columns)) // GROUP
    pace = -(-n_columns // max(1, n_groups))  # Spreads the fetch of the next tile over this one.
    for first in range(0, n_rows, tile_rows):
        depth = min(tile_rows, n_rows - first)
        scales = roots[first if len(roots) == n_rows else 0 :][:depth]
        upcoming = (first + depth) * n_columns
        for panel in range(n_panels):
            column = panel * width
            source = (values, first * n_columns + column, n_columns, n_columns - column)
            pack_panel((tile, column * tile_rows), source, (shift, column), scales, (sums, column))
            used = min(REGISTERS, -((column - n_columns) // lanes))
            for row in range(0, min(column + width, n_columns), GROUP):
                skip = max(0, row - column) // lanes
                add_product(
                    (panels, (column * (panel + 1) // 2 + row) * width + skip * lanes, True),
                    (tile, row // width * width * tile_rows + row % width, 1, width),
                    (tile, column * tile_rows + skip * lanes),
                    depth,
                    used - skip,
                    (values, upcoming, pace * values.itemsize),
                )
                upcoming = min(upcoming + pace * depth, (first + 2 * depth) * n_columns)


@kernel
def _sum_crosses(
    values: Matrix,
    roots: Vector,
    shift: Vector,
    sums: Vector,
    others: Matrix,
    left: Matrix,
    right: Matrix,
    panels: Array,
) -> None:
    (n_rows, n_columns), (tile_rows, n_padded) = values.shape, left.shape
    lanes, width = register_width(right), right.shape[1]
    for first in range(0, n_rows, tile_rows):
        depth = min(tile_rows, n_rows - first)
        scales = roots[first if len(roots) == n_rows else 0 :][:depth]
        for i in range(depth):
            for j in range(others.shape[1]):
                left[i, j] = others[first + i, j] * scales[i]
        for column in range(0, n_columns, width):
            source = (values, first * n_columns + column, n_columns, n_columns - column)
            pack_panel((right, 0), source, (shift, column), scales, (sums, column))
            for group in range(n_padded // GROUP):
                # Each group fetches another cache line of every row of the next panel.
                upcoming = source[1] + width + (group * 64 + 63) // values.itemsize
                add_product(
                    (panels, column * n_padded + group * GROUP * width, True),
                    (left, group * GROUP, 1, n_padded),
                    (right, 0),
                    depth,
                    min(REGISTERS, -((column - n_columns) // lanes)),
                    (values, upcoming, n_columns * values.itemsize),
                )


@kernel
def _to_triangle(panels: Matrix, size: int, triangle: Vector) -> None:
    width = panels.shape[1]
    for column in range(0, size, width):
        stop = min(column + width, size)
        for row in range(stop):
            start = max(row, column)
            source = panels[column * (column // width + 1) // 2 + row, start - column :]
            target = triangle[row_start(row, size) + start :]
            for j in range(stop - start):
                target[j] = source[j]


@kernel
def _sum_sparse_squares(
    data: Vector, indices: Vector, indptr: Vector, weights: Vector, size: int, triangle: Vector
) -> None:
    for row in range(len(indptr) - 1):
        entries, columns = data[indptr[row] : indptr[row + 1]], indices[indptr[row] :]
        for i in range(len(entries)):
            weighted, start = weights[row] * entries[i], row_start(columns[i], size)
            for j in range(np.uintp(i), np.uintp(len(entries))):
                triangle[np.uintp(start + columns[j])] += weighted * entries[j]
