"""The E-step: each component's responsibility for each row of a short stretch of rows.

A row is centred on each component's own mean before it is whitened, so nothing cancels however far
apart the components are. Rows lie in lanes, and a row's bits do not depend on its neighbours.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.elementary import exp, log, reciprocal
from dunsup.numerics.simd import (
    LANES_BYTES,
    SQUARE,
    fma,
    lane_count,
    load,
    splat,
    store,
    where_less,
)
from dunsup.numerics.tiles import fill_tile, new_tile

AT_ONCE = 4
"""The whitened columns, or the diagonal components, whose sums share the registers."""

# Over this many tiles a component collects enough rows to pay for summing across the lanes.
_MOST_TILES = 64
_STRETCH_BYTES = 2**21
# Scores this far below the best are cut off, where the exponential is 0 in either type.
_FAR_BELOW = -1000.0


class Scoring(NamedTuple):
    """Components in the kernel's float type: a score is `offset - |(x - mean) @ factor + nudge|²`.

    There may be a few more means than offsets, to fill the last group.
    """

    triangular: bool
    means: Matrix
    factors: Matrix
    """A row for each component, or one for all: its diagonal, or its groups of columns."""
    nudges: Matrix
    """What makes up for the rounding of the means."""
    offsets: Vector


class Stretch(NamedTuple):
    """Room for a few tiles, one after another in each array."""

    rows: Vector
    """0, 1, 2, ... for as many rows as there is room."""
    tiles: Matrix
    responsibilities: Matrix
    log_densities: Matrix
    entropies: Matrix
    labels: Matrix
    gaps: Matrix
    """One tile, less a component's mean."""
    bound: Matrix
    """The rows that only some components may have, ascending, each with the first of those and the
    one after the last. A row that lies beyond the stretch ends them."""


@inlined
def pitch(n_columns: int) -> int:
    """The lanes from one tile to the next. An odd number spreads them over the cache's sets."""
    return max(n_columns, SQUARE) | 1


def stretch_bytes(n_rows: int, n_columns: int, n_components: int) -> int:
    """The most memory that a stretch takes."""
    per_row = 8 * (n_columns + n_components + 3 * SQUARE)
    tile_bytes = per_row * LANES_BYTES // 8
    return min(n_rows * per_row, _MOST_TILES * tile_bytes, 2 * _STRETCH_BYTES) + 3 * tile_bytes


@kernel
def new_stretch(values: Matrix, n_components: int) -> Stretch:
    """Room for the first rows of `values`."""
    (n_rows, n_columns), lanes = values.shape, lane_count(values)
    fitting = _STRETCH_BYTES // (LANES_BYTES * max(n_columns, n_components))
    n_tiles = max(1, min(_MOST_TILES, fitting, -(-n_rows // lanes)))
    return Stretch(
        np.arange(n_tiles * lanes).astype(np.int32),
        new_tile(values, n_tiles * pitch(n_columns)),
        new_tile(values, n_tiles * pitch(n_components) + AT_ONCE),
        new_tile(values, n_tiles),
        new_tile(values, n_tiles),
        new_tile(values, n_tiles),
        new_tile(values, n_columns),
        np.full((n_tiles * lanes + 1, 3), n_tiles * lanes, np.int32),
    )


@kernel
def fill_tiles(tiles: Matrix, values: Matrix, rows: Vector) -> None:
    """Lay these ascending rows out in tiles."""
    lanes, step = lane_count(values), pitch(values.shape[1])
    for index in range(-(-len(rows) // lanes)):
        _fill_one(tiles, index * step, values, rows, index * lanes)


@inlined
def _fill_one(tiles: Matrix, start: int, values: Matrix, rows: Vector, first: int) -> None:
    fill_tile(tiles[start:], values, rows, first)


@kernel
def expect(values: Matrix, scoring: Scoring, stretch: Stretch) -> None:
    """Fill the stretch with these rows and all that the components say of them."""
    fill_tiles(stretch.tiles, values, stretch.rows[: len(values)])
    _expect_tiles(-(-len(values) // lane_count(values)), scoring, stretch)


@inlined
def _expect_tiles(n_tiles: int, scoring: Scoring, stretch: Stretch) -> None:
    n_components, n_columns, n_bound = len(scoring.offsets), scoring.means.shape[1], 0
    for index in range(n_tiles):
        tile = stretch.tiles[index * pitch(n_columns) :]
        scores = stretch.responsibilities[index * pitch(n_components) :]
        if scoring.triangular:
            _triangular_squares(tile, scoring, stretch.gaps, scores)
        else:
            _diagonal_squares(tile, scoring, scores)
        position = index * lane_count(tile)
        while stretch.bound[n_bound, 0] < position + lane_count(tile):
            _rule_out(scores, position, n_components, stretch.bound[n_bound])
            n_bound += 1
        best, labels = _to_scores(scores, scoring.offsets)
        log_total, entropies = _to_responsibilities(scores, n_components, best)
        store(stretch.log_densities, position, best + log_total)
        store(stretch.entropies, position, entropies)
        store(stretch.labels, position, labels)


@inlined
def _triangular_squares(tile: Matrix, scoring: Scoring, gaps: Matrix, squares: Matrix) -> None:
    lanes, n_columns = lane_count(tile), scoring.means.shape[1]
    for component in range(len(scoring.offsets)):
        for j in range(n_columns):
            mean = splat(tile, scoring.means[component, j])
            store(gaps, j * lanes, load(tile, j * lanes) - mean)
        factor = scoring.factors[min(component, len(scoring.factors) - 1)]
        square = splat(tile, 0)
        for first in range(0, n_columns, AT_ONCE):
            a, b, c, d = _four(scoring.nudges[component], first)
            for j in range(min(first + AT_ONCE, n_columns)):
                gap = load(gaps, j * lanes)
                to_a, to_b, to_c, to_d = _four(factor, first * n_columns + j * AT_ONCE)
                a, b = fma(gap, to_a, a), fma(gap, to_b, b)
                c, d = fma(gap, to_c, c), fma(gap, to_d, d)
            square = square + (fma(a, a, b * b) + fma(c, c, d * d))
        store(squares, component * lanes, square)


@inlined
def _four(numbers: Vector, first: int) -> tuple[Any, Any, Any, Any]:
    def one(i: int) -> Any:
        return splat(numbers, numbers[np.uint64(first + i)])

    return one(0), one(1), one(2), one(3)


@inlined
def _diagonal_squares(tile: Matrix, scoring: Scoring, squares: Matrix) -> None:
    lanes = lane_count(tile)
    for first in range(0, len(scoring.offsets), AT_ONCE):
        a = b = c = d = splat(tile, 0)
        for j in range(scoring.means.shape[1]):
            x = load(tile, j * lanes)
            a, b = _plus_square(a, x, scoring, first, j), _plus_square(b, x, scoring, first + 1, j)
            c = _plus_square(c, x, scoring, first + 2, j)
            d = _plus_square(d, x, scoring, first + 3, j)
        for i, square in enumerate((a, b, c, d)):
            store(squares, (first + i) * lanes, square)


@inlined
def _plus_square(square: Any, x: Any, scoring: Scoring, component: int, column: int) -> Any:
    at = np.uint64(component), np.uint64(column)
    gap = x - splat(x, scoring.means[at])
    whitened = fma(gap, splat(x, scoring.factors[at]), splat(x, scoring.nudges[at]))
    return fma(whitened, whitened, square)


@inlined
def _rule_out(squares: Matrix, position: int, n_components: int, bound: Vector) -> None:
    for component in range(n_components):
        if not bound[1] <= component < bound[2]:
            squares[component, bound[0] - position] = np.inf


@inlined
def _to_scores(squares: Matrix, offsets: Vector) -> tuple[Any, Any]:
    """Turn squares into scores, and return the best score and the first component that has it."""
    lanes, limit = lane_count(squares), splat(squares, np.finfo(squares.dtype).max / 4)
    best, labels = splat(squares, -np.inf), splat(squares, 0)
    for component in range(len(offsets)):
        square = load(squares, component * lanes)
        # A square that overflowed, to infinity or NaN, stays a number.
        score = splat(best, offsets[component]) - where_less(square, limit, square, limit)
        store(squares, component * lanes, score)
        labels = where_less(best, score, splat(best, component), labels)
        best = where_less(best, score, score, best)
    return best, labels


@inlined
def _to_responsibilities(scores: Matrix, n_components: int, best: Any) -> tuple[Any, Any]:
    """Apply softmax, and return `log(sum(exp(scores - best)))` and the entropy."""
    lanes, far_below = lane_count(scores), splat(scores, _FAR_BELOW)
    total = expected = splat(scores, 0)
    for component in range(n_components):
        lag = load(scores, component * lanes) - best
        lag = where_less(far_below, lag, lag, far_below)
        odds = exp(lag)
        store(scores, component * lanes, odds)
        total, expected = total + odds, fma(odds, lag, expected)
    scale, log_total = reciprocal(total), log(total)
    tiny, zero = splat(scores, np.finfo(scores.dtype).tiny) * total, splat(scores, 0)
    for component in range(n_components):
        odds = load(scores, component * lanes)
        store(scores, component * lanes, where_less(odds, tiny, zero, odds) * scale)
    return log_total, log_total - expected * scale


@kernel
def describe_rows(
    values: Matrix, scoring: Scoring, labels: Vector, probabilities: Matrix, log_densities: Vector
) -> None:
    """Fill each of the three results that has a place for every row. The others are empty."""
    lanes, n_components = lane_count(values), len(scoring.offsets)
    stretch = new_stretch(values, n_components)
    for first in range(0, len(values), len(stretch.rows)):
        last = min(first + len(stretch.rows), len(values))
        expect(values[first:last], scoring, stretch)
        _unpack(stretch.labels, labels[first:last])
        _unpack(stretch.log_densities, log_densities[first:last])
        for row in range(first, min(last, len(probabilities))):
            index, lane = divmod(np.uint64(row - first), np.uint64(lanes))
            start = index * np.uint64(pitch(n_components))
            for component in range(np.uint64(n_components)):
                share = stretch.responsibilities[start + component, lane]
                probabilities[np.uint64(row), component] = share


@inlined
def _unpack(tiles: Matrix, results: Vector) -> None:
    for row in range(len(results)):
        results[row] = tiles.flat[row]
