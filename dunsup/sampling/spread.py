"""Well-spread rows of a sample, by greedy k-means++.

For each row a few candidates are drawn in proportion to their share of the sum of squared
distances, and the one that lowers that sum most is kept.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from dunsup.engine import Block
from dunsup.engine.team import in_parts
from dunsup.numerics.arrays import Array, Matrix, Rows, Vector, canonical, dense, take_rows
from dunsup.numerics.compiling import kernel
from dunsup.numerics.distances import POINTS_AT_ONCE, sparse_square, split_norms, tile_squares
from dunsup.numerics.simd import (
    aligned_empty,
    fma,
    lane_count,
    lanes_of,
    load,
    load_float64,
    splat,
    store,
    total,
    where_less,
)
from dunsup.numerics.tiles import fill_tile, new_tile

# Dense rows are scaled to values of about 2 to this power, whose squares add up within float32.
_MAGNITUDE = 48
# |x|² + |c|² - 2 x·c, in float64, is used if it is at least this share of |x|².
_MOST_CANCELLED = 1e-9


def spread_rows(sample: Block, count: int, random: np.random.Generator) -> tuple[Matrix, float]:
    """`count` rows in float64, and the weighted sum of squared distances to the nearest of them.

    Rows repeat if there are too few distinct ones.
    """
    greedy = _Greedy(sample, count, random)
    greedy.extend(count - 1)
    return greedy.points(count), greedy.costs[-1]


def spread_within(
    sample: Block, cells: Sequence[Vector], count: int, random: np.random.Generator
) -> Matrix:
    """As `spread_rows`, where a row serves only its own cell. There are at most `count` cells.

    A step then costs a cell's rows, and not all, and the cells step side by side. Of all their
    steps, those are kept that gain most.
    """
    cells = list(filter(len, cells))
    share, streams = count // len(cells), random.spawn(len(cells))
    weights = sample.weights_or_ones()

    def start(cell: int) -> _Greedy:
        rows = Block(canonical(take_rows(sample.values, cells[cell])), weights[cells[cell]])
        return _Greedy(rows, share, streams[cell])

    greedy = in_parts(start, len(cells))
    promising = list(greedy)
    while promising:
        in_parts(partial(_go_on, promising), len(promising))
        gains = [each.gains() for each in greedy]
        known = np.concatenate(gains)
        best = np.argsort(-known, kind="stable")[:count]
        if len(known) < count:  # Cells that gain little will get few rows, and can wait.
            last = np.array([own[-1] for own in gains])
            goes_on = last >= np.median(last)
        else:
            goes_on = np.array([own[-1] > known[best[-1]] for own in gains])
        promising = list(compress(greedy, goes_on))
    counts = np.bincount(np.repeat(np.arange(len(cells)), list(map(len, gains)))[best])
    return np.concatenate(list(map(_Greedy.points, greedy, counts)))


def without_empty_columns(sample: Block, most: int | None = None) -> tuple[Block, Vector | slice]:
    """A sparse sample with only the columns that it has entries in, and which those are.

    A sample of documents has few of all words, and dense centres cost as much as they are wide.
    With `most`, so many are kept: those with the largest sums of squares.
    """
    values = sample.values
    if isinstance(values, np.ndarray) or not values.nnz:
        return sample, slice(None)
    used = np.flatnonzero(np.bincount(values.indices))
    if most and len(used) > most:
        weights = np.repeat(sample.weights_or_ones(), np.diff(values.indptr))
        masses = np.bincount(values.indices, weights * values.data * values.data)[used]
        used = used[np.sort(np.argsort(-masses, kind="stable")[:most])]
    return sample._replace(values=canonical(values[:, used])), used


class _Greedy:
    """The rows taken so far, each with the sum that it left. About `count` will be taken."""

    def __init__(self, sample: Block, count: int, random: np.random.Generator) -> None:
        self.rows: list[int] = []
        self.costs: list[float] = []
        self._values, self._random = sample.values, random
        self._n_candidates = POINTS_AT_ONCE * math.ceil((2 + math.log(count)) / POINTS_AT_ONCE)
        self._steps, self._unit = _steps_on(without_empty_columns(sample)[0].values)
        # For each row, in whole lanes: its weight, its least square, and the running sum of both.
        self._state = np.zeros((3, sample.n_rows + -sample.n_rows % lanes_of(np.float32)))
        self._state[0, : sample.n_rows] = sample.weights_or_ones()
        self._state[1, : sample.n_rows], self._state[2] = np.inf, np.cumsum(self._state[0])
        self._take(np.full((1, POINTS_AT_ONCE), random.random()))

    def extend(self, n_steps: int) -> None:
        self._take(self._random.random((n_steps, self._n_candidates)))

    def gains(self) -> Vector:
        """What each step saved, but no more than those before it, without which it is not taken."""
        return np.minimum.accumulate(-np.diff(self.costs, prepend=np.inf))

    def points(self, count: int) -> Matrix:
        return dense(take_rows(self._values, np.array(self.rows[:count])).astype(np.float64))

    def _take(self, draws: Matrix) -> None:
        rows, costs = np.empty(len(draws), np.intp), np.empty(len(draws))
        self._steps(self._state, draws, rows, costs)
        self.rows += rows.tolist()
        self.costs += (costs * self._unit * self._unit).tolist()


def _go_on(promising: list[_Greedy], place: int) -> None:
    promising[place].extend(4 + len(promising[place].rows) // 4)


def _steps_on(values: Rows) -> tuple[Callable[..., None], float]:
    """The kernel with the rows laid out for it, and the unit of its distances."""
    if not isinstance(values, np.ndarray):
        wide: Any = canonical(values.astype(np.float64, copy=False))
        by_row, by_column = ((m.data, m.indices, m.indptr) for m in (wide, wide.tocsc()))
        norms = np.bincount(by_column[1], np.square(by_column[0]), wide.shape[0])
        return partial(_sparse_steps, by_row, by_column, norms.astype(np.float64)), 1.0
    (n_rows, n_columns), lanes = values.shape, lanes_of(values.dtype)
    _, magnitude = math.frexp(max(values.max(), -values.min()))
    unit = 2.0 ** max(magnitude - _MAGNITUDE, -1000)
    tiles = aligned_empty((-(-n_rows // lanes), n_columns, lanes), values.dtype)
    _lay_out(values, 1 / unit, tiles)
    return partial(_dense_steps, tiles, n_rows), unit


@kernel
def _lay_out(values: Matrix, scale: float, tiles: Array) -> None:
    rows, tile = np.arange(len(values)).astype(np.int32), new_tile(values, values.shape[1])
    for place in range(len(tiles)):
        fill_tile(tile, values, rows, place * lane_count(values))
        for column in range(values.shape[1]):
            for lane in range(lane_count(values)):
                tiles[place, column, lane] = tile[column, lane] * scale


@kernel
def _dense_steps(
    tiles: Array, n_rows: int, state: Matrix, draws: Matrix, rows: Vector, costs: Vector
) -> None:
    lanes, width = lane_count(tiles), state.shape[1]
    points = np.empty((draws.shape[1], tiles.shape[1]), tiles.dtype)
    squares = np.zeros((draws.shape[1], width), tiles.dtype)
    for step in range(len(draws)):
        candidates = _drawn(state[2, :n_rows], draws[step])
        for i, row in enumerate(candidates):
            for column in range(tiles.shape[1]):
                points[i, column] = tiles[row // lanes, column, row % lanes]
        for place in range(len(tiles)):
            for first in range(0, len(points), POINTS_AT_ONCE):
                for i, square in enumerate(tile_squares(tiles[place], points, first)):
                    store(squares, (first + i) * width + place * lanes, square)
        best, costs[step] = _take_best(squares, state)
        rows[step] = candidates[best]


@kernel
def _sparse_steps(
    by_row: Any,
    by_column: Any,
    norms: Vector,
    state: Matrix,
    draws: Matrix,
    rows: Vector,
    costs: Vector,
) -> None:
    squares, point = np.zeros((draws.shape[1], state.shape[1])), np.zeros(len(by_column[2]))
    for step in range(len(draws)):
        candidates = _drawn(state[2, : len(norms)], draws[step])
        for i, row in enumerate(candidates):
            _squares_to_row(by_row, by_column, norms, row, point, squares[i])
        best, costs[step] = _take_best(squares, state)
        rows[step] = candidates[best]


@kernel
def _squares_to_row(
    by_row: Any, by_column: Any, norms: Vector, target: int, point: Vector, squares: Vector
) -> None:
    """Fill `squares`, reading only the target's columns. `point` is zeros, and is left so."""
    (data, columns, starts), (others, rows, column_starts) = by_row, by_column
    for row in range(len(norms)):
        squares[row] = norms[row] + norms[target]
    for entry in range(starts[target], starts[target + 1]):
        column, factor = columns[entry], -2 * data[entry]
        point[column] = data[entry]
        for other in range(np.uint64(column_starts[column]), np.uint64(column_starts[column + 1])):
            squares[np.uint64(rows[other])] += factor * others[other]
    norm = split_norms(data[starts[target] : starts[target + 1]].reshape(1, -1))[0]
    for row in range(len(norms)):
        if squares[row] < _MOST_CANCELLED * norms[row]:
            entries = slice(starts[row], starts[row + 1])
            squares[row] = sparse_square(data[entries], columns[entries], point, norm)
    for entry in range(starts[target], starts[target + 1]):
        point[columns[entry]] = 0


@kernel
def _drawn(totals: Vector, draws: Vector) -> Vector:
    """For each draw, the first row whose running sum is above that share of the whole."""
    rows = np.empty(len(draws), np.intp)
    for i, draw in enumerate(draws):
        low, high = 0, len(totals) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if totals[middle] > draw * totals[-1] else (middle + 1, high)
        rows[i] = low
    return rows


@kernel
def _take_best(squares: Matrix, state: Matrix) -> tuple[int, float]:
    """The candidate that leaves the least sum, and that sum. The state is updated for it."""
    weights, least, totals = state[0], state[1], state[2]
    best, least_sum = 0, np.inf
    for candidate in range(len(squares)):
        sums = splat(least, 0)
        for row in range(0, len(least), lane_count(least)):
            old, new = load(least, row), load_float64(squares, candidate * len(least) + row)
            sums = fma(load(weights, row), where_less(new, old, new, old), sums)
        if total(sums) < least_sum:
            best, least_sum = candidate, total(sums)
    running = 0.0
    for row in range(len(least)):
        least[row] = min(least[row], squares[best, row])
        totals[row] = running = running + weights[row] * least[row]
    return best, running
