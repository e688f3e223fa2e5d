"""Landmarks: rows that are spread so that every row has one nearby.

A sample is halved again and again, always in the cell that has the greatest sum of squares, and
each cell gives its most central row. So the time grows as the logarithm of the landmarks.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable

import numpy as np

from dunsup.engine import Block, Dataset
from dunsup.engine.team import holding
from dunsup.numerics.arrays import Matrix, Rows, Vector, dense, read_only, require_finite, take_rows
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.distances import all_distances, dense_square
from dunsup.numerics.moments import require_weight
from dunsup.numerics.streams import branch
from dunsup.sampling.draws import Sample, draw, sample_by_weight

_N_GUIDES = 32
_LEAST_ROWS, _SAMPLE_BYTES = 2048, 2**24
_FEWEST_ROWS_A_LANDMARK, _MOST_ROWS_A_LANDMARK = 2, 8
_LLOYD_STEPS = 3


def _as_they_are(values: Rows) -> Matrix:
    return np.asarray(dense(values), np.float64)


def landmarks(
    data: Dataset, count: int, seed: int, points: Callable[[Rows], Matrix] = _as_they_are
) -> Matrix:
    """`count` distinct rows, dense and in their order, or fewer if a sample has no more.

    `data` is cached floats, and gets three passes. Distances are Euclidean between the float64
    `points` of rows. Small far groups get landmarks too.
    """
    return dense(landmark_rows(data, count, seed, points, data.n_features))


def landmark_rows(
    data: Dataset, count: int, seed: int, points: Callable[[Rows], Matrix], width: int
) -> Rows:
    """As `landmarks`, for `points` of this width. Sparse rows stay sparse."""
    row_bytes = 8 * width
    size = max(_LEAST_ROWS, _MOST_ROWS_A_LANDMARK * count)
    size = min(size, max(_SAMPLE_BYTES // row_bytes, _FEWEST_ROWS_A_LANDMARK * count))
    nbytes = 3 * min(size, data.n_rows) * (max(row_bytes, int(data.layout.row_bytes)) + 16)
    with holding(nbytes, f"Choosing {count:,} landmarks", "Ask for fewer"):
        require_weight(weight := data.sum(_weight))
        sample = _sample(data, size, weight, seed, points)
        chosen = _central_rows(read_only(points(sample.values)), sample.weights_or_ones(), count)
    return take_rows(sample.values, np.sort(chosen))


def _sample(
    data: Dataset, size: int, weight: float, seed: int, points: Callable[[Rows], Matrix]
) -> Block:
    """About `size` rows, of which a third are drawn by their squared distance from a few guides."""
    if data.n_rows <= size:
        return data.sum(draw, seed, 1.0).block()
    few = sample_by_weight(data, min(size, _LEAST_ROWS), weight, branch(seed, "guides"))
    located, weights = read_only(points(few.values)), few.weights_or_ones()
    guides = located[_central_rows(located, weights, _N_GUIDES)]
    cost = weights @ _squares(located, guides)
    rates = size / 3 / np.array([data.n_rows, weight, cost or np.inf])
    scratch = 8 * data.layout.block_rows * (_N_GUIDES + 2 * guides.shape[1])
    return data.sum(_draw, branch(seed, "sample"), points, guides, rates, scratch=scratch).block()


def _weight(block: Block) -> float:
    require_finite(block.values)
    return float(block.weights_or_ones().sum())


def _squares(points: Matrix, guides: Matrix) -> Vector:
    distances = all_distances(read_only(points), guides)
    # For rows this short, NumPy's argmin is several times faster than its min.
    return distances[np.arange(len(points)), distances.argmin(axis=1)] ** 2


def _draw(
    block: Block, seed: int, points: Callable[[Rows], Matrix], guides: Matrix, rates: Vector
) -> Sample:
    per_row, per_weight, per_cost = rates
    squares = _squares(points(block.values), guides)
    weights = block.weights_or_ones()
    # If the first sample held only copies of the guides, every other row is a find.
    by_cost = per_cost * squares * weights if per_cost else squares > 0
    return draw(block, seed, per_row + per_weight * weights + by_cost)


@kernel
def _central_rows(points: Matrix, weights: Vector, count: int) -> Vector:
    order, means = np.arange(len(points)), np.empty((2, points.shape[1]))
    cells = [_cell(points, weights, order, 0, len(points), means)]
    while len(cells) < count and cells[0][0] < 0:
        _, first, stop, central, outermost = heapq.heappop(cells)
        for j in range(points.shape[1]):
            means[0, j], means[1, j] = points[central, j], points[outermost, j]
        middle = _halve(points, weights, order, first, stop, means)
        if first < middle < stop:
            heapq.heappush(cells, _cell(points, weights, order, first, middle, means))
            heapq.heappush(cells, _cell(points, weights, order, middle, stop, means))
        else:
            heapq.heappush(cells, (0.0, first, stop, central, outermost))
    return np.array([cell[3] for cell in cells])


@inlined
def _cell(
    points: Matrix, weights: Vector, order: Vector, first: int, stop: int, means: Matrix
) -> tuple[float, int, int, int, int]:
    """Minus its sum of squares, its span of `order`, and its most central and outermost rows."""
    _set_mean(points, weights, order, first, stop, means, 0)
    total, least, most, central, outermost = 0.0, np.inf, -1.0, 0, 0
    for place in range(first, stop):
        row = order[place]
        square = dense_square(points, row, means, 0)
        total += weights[row] * square
        if square < least:
            least, central = square, row
        if square >= most:
            most, outermost = square, row
    return -total, first, stop, central, outermost


@inlined
def _halve(
    points: Matrix, weights: Vector, order: Vector, first: int, stop: int, means: Matrix
) -> int:
    """Sort a cell by a few steps of 2-means, and return where its second part starts."""
    middle = first
    for step in range(_LLOYD_STEPS):
        if step and first < middle < stop:
            _set_mean(points, weights, order, first, middle, means, 0)
            _set_mean(points, weights, order, middle, stop, means, 1)
        middle = first
        for place in range(first, stop):
            row = order[place]
            order[place], order[middle] = order[middle], row
            middle += dense_square(points, row, means, 0) <= dense_square(points, row, means, 1)
    return middle


@inlined
def _set_mean(
    points: Matrix, weights: Vector, order: Vector, first: int, stop: int, means: Matrix, which: int
) -> None:
    """The mean of copies of a point is that very point."""
    origin, weight, side = np.uint64(order[first]), 0.0, np.uint64(which)
    for j in range(points.shape[1]):
        means[side, j] = 0.0
    for place in range(first, stop):
        row = np.uint64(order[place])
        weight += weights[row]
        for j in range(points.shape[1]):
            means[side, j] += weights[row] * (points[row, j] - points[origin, j])
    for j in range(points.shape[1]):
        means[side, j] = points[origin, j] + means[side, j] / weight
