"""Euclidean distances from rows to a few points, which keep their digits far from zero."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dunsup.numerics.arrays import Matrix, Rows, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.simd import (
    fma,
    lane_count,
    load,
    load_float64,
    splat,
    sqrt,
    store,
    total,
    where_less,
)
from dunsup.numerics.tiles import fill_tile, new_tile

POINTS_AT_ONCE = 4
# |x|² + |c|² - 2 x·c is used if it is at least this share of |x|².
_MOST_CANCELLED = 1e-3


def paired_squares(values: Rows, points: Matrix, labels: Vector) -> Vector:
    """The squared distance of each row to `points[label]`, in float64."""
    points, labels = read_only(np.asarray(points, np.float64)), read_only(labels)
    if isinstance(values, np.ndarray):
        return _dense_paired(values, points, labels)
    norms = split_norms(points)
    return _sparse_paired(values.data, values.indices, values.indptr, points, norms, labels)


def squared_gaps(points: Matrix, others: Matrix) -> Vector:
    """The squared distance of each point to its counterpart, with no array of their size made."""
    numbers = np.arange(len(points), dtype=np.int32)
    return paired_squares(read_only(np.asarray(points, np.float64)), others, numbers)


def all_distances(values: Rows, points: Matrix) -> Matrix:
    """The distance of each row to each point: shape (rows, points), in the rows' type."""
    return distances_to(points, values.dtype, sparse=not isinstance(values, np.ndarray))(values)


def distances_to(points: Matrix, dtype: Any, *, sparse: bool) -> Callable[[Rows], Matrix]:
    """`all_distances` as a function of the rows, with the points laid out once."""
    points = read_only(np.asarray(points, np.float64))
    if sparse:
        return partial(_from_sparse, points, read_only(points.T), split_norms(points))
    return partial(_from_dense, points, read_only(points.astype(dtype, copy=False)))


def _from_dense(points: Matrix, rounded: Matrix, values: Matrix) -> Matrix:
    distances = np.empty((len(values), len(points)), values.dtype)
    _dense_all(values, rounded, points, distances)
    return distances


def _from_sparse(points: Matrix, transposed: Matrix, norms: Matrix, values: Any) -> Matrix:
    distances = np.empty((values.shape[0], len(points)), values.dtype)
    _sparse_all(values.data, values.indices, values.indptr, points, transposed, norms, distances)
    return distances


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
def tile_squares(tile: Matrix, points: Matrix, a: int) -> tuple[Any, Any, Any, Any]:
    """The squared distances of a tile's rows to `POINTS_AT_ONCE` points from number `a` on.

    They come from differences, in the tile's type. The last point stands in for any past it.
    """
    last = len(points) - 1
    b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
    to_a = to_b = to_c = to_d = splat(tile, 0)
    for j in range(points.shape[1]):
        x = load(tile, j * lane_count(tile))
        from_a, from_b = x - splat(x, points[a, j]), x - splat(x, points[b, j])
        from_c, from_d = x - splat(x, points[c, j]), x - splat(x, points[d, j])
        to_a, to_b = fma(from_a, from_a, to_a), fma(from_b, from_b, to_b)
        to_c, to_d = fma(from_c, from_c, to_c), fma(from_d, from_d, to_d)
    return to_a, to_b, to_c, to_d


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
    norms, n_columns, lanes = np.empty((len(points), 2)), points.shape[1], lane_count(points)
    whole, parts = n_columns - n_columns % lanes, np.empty(lanes)
    for point in range(len(points)):
        sums = corrections = splat(points, 0)
        for j in range(0, whole, lanes):
            coordinates = load(points, point * n_columns + j)
            sums, lost = _add_exactly(sums, coordinates * coordinates)
            corrections = corrections + lost
        store(parts, 0, sums)
        norm, correction = 0.0, total(corrections)
        for j in range(lanes + n_columns - whole):
            term = parts[j] if j < lanes else points[point, whole + j - lanes] ** 2
            norm, rest = _add_exactly(norm, term)
            correction += rest
        norms[point, 0], norms[point, 1] = norm, correction
    return norms


@inlined
def _add_exactly(a: Any, b: Any) -> tuple[Any, Any]:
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
def _dense_all(values: Matrix, points: Matrix, exact: Matrix, distances: Matrix) -> None:
    (n_rows, n_columns), lanes, last = values.shape, lane_count(values), len(points) - 1
    tile, found = new_tile(values, n_columns), new_tile(values, last + POINTS_AT_ONCE)
    rows = np.arange(n_rows).astype(np.int32)
    for first in range(0, n_rows, lanes):
        fill_tile(tile, values, rows, first)
        least, most = splat(values, np.inf), splat(values, 0)
        for a in range(0, len(points), POINTS_AT_ONCE):
            for point, square in enumerate(tile_squares(tile, points, a)):
                store(found, (a + point) * lanes, sqrt(square))
                least = where_less(square, least, square, least)
                most = where_less(most, square, square, most)
        n_lanes = min(lanes, n_rows - first)
        for lane in range(n_lanes):
            for point in range(len(points)):
                distances[np.uint64(first + lane), point] = found[point, lane]
        # Squares may have left the range of the rows' type although the distances have not.
        limits, zero, one = np.finfo(values.dtype), splat(values, 0), splat(values, 1)
        too_small = where_less(least, splat(values, limits.tiny / limits.eps), one, zero)
        store(found, 0, where_less(most, splat(values, np.inf), too_small, one))
        for lane in range(n_lanes):
            for point in range(len(points) if found[0, lane] else 0):
                distances[first + lane, point] = np.sqrt(
                    dense_square(values, first + lane, exact, point)
                )


@kernel
def _sparse_all(
    data: Vector,
    indices: Vector,
    indptr: Vector,
    points: Matrix,
    transposed: Matrix,
    norms: Matrix,
    distances: Matrix,
) -> None:
    products = np.empty(len(points))
    for row in range(len(distances)):
        first, last, norm = indptr[row], indptr[row + 1], 0.0
        products[:] = 0
        for entry in range(np.uint64(first), np.uint64(last)):
            x, column = np.float64(data[entry]), np.uint64(indices[entry])
            norm += x * x
            for point in range(len(points)):
                products[point] += x * transposed[column, point]
        for point in range(len(points)):
            square = norm + norms[point, 0] - 2 * products[point]
            if square < _MOST_CANCELLED * norm:
                square = sparse_square(
                    data[first:last], indices[first:last], points[point], norms[point]
                )
            distances[row, point] = np.sqrt(square)
