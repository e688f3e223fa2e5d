"""Squared Euclidean distances from rows to a few points, which keep their digits far from zero."""

from __future__ import annotations

import numpy as np

from dunsup.numerics.arrays import Matrix, Rows, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.simd import fma, lane_count, load, load_float64, splat, store, total
from dunsup.numerics.tiles import fill_tile, new_tile

POINTS_AT_ONCE = 4


def paired_squares(values: Rows, points: Matrix, labels: Vector) -> Vector:
    """The squared distance of each row to `points[label]`, in float64."""
    points, labels = read_only(np.asarray(points, np.float64)), read_only(labels)
    if isinstance(values, np.ndarray):
        return _dense_paired(values, points, labels)
    norms = split_norms(points)
    return _sparse_paired(values.data, values.indices, values.indptr, points, norms, labels)


def all_squares(values: Rows, points: Matrix) -> Matrix:
    """The squared distance of each row to each point: shape (rows, points), in the rows' type."""
    squares = np.empty((values.shape[0], len(points)), values.dtype)
    if isinstance(values, np.ndarray):
        _dense_all(values, read_only(np.asarray(points, values.dtype)), squares)
    else:
        points = read_only(np.asarray(points, np.float64))
        _sparse_all(
            values.data, values.indices, values.indptr, points, split_norms(points), squares
        )
    return squares


@inlined
def dense_square(values: Matrix, row: int, points: Matrix, point: int) -> float:
    """The squared distance of a row to a float64 point, from their differences."""
    n_columns, lanes = values.shape[1], lane_count(points)
    whole, square = n_columns - n_columns % lanes, 0.0
    if whole:
        sums = splat(points, 0)
        for j in range(0, whole, lanes):
            gaps = load_float64(values, row * n_columns + j) - load(points, point * n_columns + j)
            sums = fma(gaps, gaps, sums)
        square = total(sums)
    for j in range(np.uint64(whole), np.uint64(n_columns)):
        square += (values[np.uint64(row), j] - points[np.uint64(point), j]) ** 2
    return square


@inlined
def sparse_square(data: Vector, indices: Vector, point: Vector, norm: Vector) -> float:
    """The squared distance of a sparse row to a point whose `split_norms` are `norm`."""
    # What the row's columns leave of the point's norm is a small difference of large sums.
    square, rest, correction = 0.0, norm[0], norm[1]
    for entry in range(len(data)):
        coordinate = point[indices[entry]]
        square += (data[entry] - coordinate) ** 2
        rest, lost = _add_exactly(rest, -(coordinate * coordinate))
        correction += lost
    return square + max(rest + correction, 0.0)


@kernel
def split_norms(points: Matrix) -> Matrix:
    """Each point's squared norm as a sum of two floats, which holds twice the digits of one."""
    norms = np.empty((len(points), 2))
    for point in range(len(points)):
        norm = correction = 0.0
        for coordinate in points[point]:
            if coordinate != 0:
                norm, lost = _add_exactly(norm, coordinate * coordinate)
                correction += lost
        norms[point, 0], norms[point, 1] = norm, correction
    return norms


@inlined
def _add_exactly(a: float, b: float) -> tuple[float, float]:
    """The rounded sum and what the rounding lost (Knuth's two-sum)."""
    rounded = a + b
    b_part = rounded - a
    return rounded, (a - (rounded - b_part)) + (b - b_part)


@kernel
def _dense_paired(values: Matrix, points: Matrix, labels: Vector) -> Vector:
    squares = np.empty(len(values))
    for row in range(len(values)):
        squares[row] = dense_square(values, row, points, labels[row])
    return squares


@kernel
def _sparse_paired(
    data: Vector, indices: Vector, indptr: Vector, points: Matrix, norms: Matrix, labels: Vector
) -> Vector:
    squares = np.empty(len(labels))
    for row, label in enumerate(labels):
        entries = slice(indptr[row], indptr[row + 1])
        squares[row] = sparse_square(data[entries], indices[entries], points[label], norms[label])
    return squares


@kernel
def _dense_all(values: Matrix, points: Matrix, squares: Matrix) -> None:
    (n_rows, n_columns), lanes, last = values.shape, lane_count(values), len(points) - 1
    tile, found = new_tile(values, n_columns), new_tile(values, last + POINTS_AT_ONCE)
    rows = np.arange(n_rows).astype(np.int32)
    for first in range(0, n_rows, lanes):
        fill_tile(tile, values, rows, first)
        for a in range(0, len(points), POINTS_AT_ONCE):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            to_a = to_b = to_c = to_d = splat(values, 0)
            for j in range(n_columns):
                x = load(tile, j * lanes)
                from_a, from_b = x - splat(x, points[a, j]), x - splat(x, points[b, j])
                from_c, from_d = x - splat(x, points[c, j]), x - splat(x, points[d, j])
                to_a, to_b = fma(from_a, from_a, to_a), fma(from_b, from_b, to_b)
                to_c, to_d = fma(from_c, from_c, to_c), fma(from_d, from_d, to_d)
            for point, square in enumerate((to_a, to_b, to_c, to_d)):
                store(found, (a + point) * lanes, square)
        for lane in range(min(lanes, n_rows - first)):
            for point in range(len(points)):
                squares[np.uint64(first + lane), point] = found[point, lane]


@kernel
def _sparse_all(
    data: Vector, indices: Vector, indptr: Vector, points: Matrix, norms: Matrix, squares: Matrix
) -> None:
    for point in range(len(points)):
        for row in range(len(squares)):
            entries = slice(indptr[row], indptr[row + 1])
            squares[row, point] = sparse_square(
                data[entries], indices[entries], points[point], norms[point]
            )
