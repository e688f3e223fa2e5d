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
    tile, padded_shift, roots, sums = _workspace(values, weights, shift, precision)
    panels = aligned_zeros((len(tile) * (len(tile) + 1) // 2 * width, width), np.float64)
    _sum_squares(values, roots, padded_shift, tile, sums, panels)
    triangle = np.empty(n_columns * (n_columns + 1) // 2)
    _to_triangle(panels, n_columns, triangle)
    return triangle, sums[:n_columns]


def dense_cross(values: Matrix, weights: Vector | None, shift: Vector, others: Matrix) -> Matrix:
    """`(values - shift).T @ (weights * others)`, with products in the type of `others`."""
    n_others = others.shape[1]
    tile, padded_shift, roots, sums = _workspace(values, weights, shift, others.dtype)
    n_padded = -(-n_others // GROUP) * GROUP
    left = aligned_zeros((tile.shape[1], n_padded), others.dtype)
    panels = aligned_zeros((len(tile), n_padded, tile.shape[2]), np.float64)
    _sum_crosses(values, roots, padded_shift, tile, sums, others, left, panels)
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


def _workspace(
    values: Matrix, weights: Vector | None, shift: Vector, precision: DTypeLike
) -> tuple[Array, Vector, Vector, Vector]:
    (n_rows, n_columns), width = values.shape, panel_width(precision)
    n_panels, tile_rows = -(-n_columns // width), min(n_rows, _TILE_ROWS)
    padded_shift = np.zeros(n_panels * width, precision)
    padded_shift[:n_columns] = shift
    # Without weights, all tiles share one run of ones.
    roots = np.ones(tile_rows, precision) if weights is None else np.sqrt(weights).astype(precision)
    tile = aligned_zeros((n_panels, tile_rows, width), precision)
    return tile, padded_shift, roots, np.zeros(n_panels * width)


@inlined
def _pack(
    values: Matrix, first: int, roots: Vector, shift: Vector, tile: Array, sums: Vector
) -> int:
    """Fill the tile with rows from `first` on, and return how many they are."""
    (n_rows, n_columns), (n_panels, tile_rows, width) = values.shape, tile.shape
    roots = roots[first if len(roots) == n_rows else 0 :][: min(tile_rows, n_rows - first)]
    for panel in range(n_panels):
        column = panel * width
        source = (values, first * n_columns + column, n_columns, n_columns - column)
        pack_panel((tile, column * tile_rows), source, (shift, column), roots, (sums, column))
    return len(roots)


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
        depth = _pack(values, first, roots, shift, tile, sums)
        upcoming = (first + depth) * n_columns
        for panel in range(n_panels):
            column = panel * width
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
    tile: Array,
    sums: Vector,
    others: Matrix,
    left: Matrix,
    panels: Array,
) -> None:
    (n_rows, n_columns), (n_panels, tile_rows, width) = values.shape, tile.shape
    lanes, n_padded = register_width(tile), left.shape[1]
    pace = -(-n_columns // (n_panels * n_padded // GROUP))
    for first in range(0, n_rows, tile_rows):
        depth = _pack(values, first, roots, shift, tile, sums)
        scales = roots[first if len(roots) == n_rows else 0 :]
        for i in range(depth):
            for j in range(others.shape[1]):
                left[i, j] = others[first + i, j] * scales[i]
        upcoming = (first + depth) * n_columns
        for panel in range(n_panels):
            for row in range(0, n_padded, GROUP):
                add_product(
                    (panels, (panel * n_padded + row) * width, True),
                    (left, row, 1, n_padded),
                    (tile, panel * width * tile_rows),
                    depth,
                    min(REGISTERS, -((panel * width - n_columns) // lanes)),
                    (values, upcoming, pace * values.itemsize),
                )
                upcoming += pace * depth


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
