"""The nearest of a few centres for each of many rows, exactly.

A row's label is the centre with the least float64 distance, and the lowest index among equals. A
quick search in the rows' own type scores every centre by `|c|²/2 - x·c`, with a bound on the
rounding error. Only where that leaves a doubt are the distances to the rivals computed directly.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dunsup.numerics.arrays import Matrix, Rows, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.distances import POINTS_AT_ONCE, dense_square, sparse_square, split_norms
from dunsup.numerics.simd import fma, lane_count, lanes_of, load, splat, sqrt, store, where_less
from dunsup.numerics.tiles import fill_tile, new_tile

# A group's centres are laid out this many columns at a time, which stay in the first cache.
_COLUMNS_AT_ONCE = 64


class Centres(NamedTuple):
    """Centres, laid out for a search among rows of one type."""

    points: Matrix
    """Shape (centres, columns), in float64."""
    negated: Matrix
    """`origin - points` in the rows' type, in the order in which the search reads it."""
    half_norms: Vector
    """Half the squared norms of those, and infinity for the centres that pad them."""
    origin: Vector
    """Dense rows are moved by this, since the scores' error grows with the norms."""
    norms: Matrix
    """For sparse rows, the points' `split_norms`."""

    @classmethod
    def of(cls, points: Matrix, dtype: Any, *, sparse: bool) -> Centres:
        points = read_only(np.asarray(points, np.float64))
        n_centres, n_columns = points.shape
        group = lanes_of(dtype) if sparse else POINTS_AT_ONCE
        n_groups = -(-n_centres // group)
        negated = np.zeros((n_groups, n_columns, group), dtype)
        half_norms, origin = np.full(n_groups * group, np.inf, dtype), np.zeros(n_columns, dtype)
        if not sparse:
            origin[:] = middle_of(points)
        lay_out(points, origin, negated, half_norms)
        norms = split_norms(points) if sparse else np.empty((0, 2))
        return cls(points, *map(read_only, (negated, half_norms, origin, norms)))


class Nearest(NamedTuple):
    """Each row's nearest centre, with bounds on its distances that hold despite rounding."""

    labels: Vector
    bounds: Vector
    """With `lower`, an upper bound on the distance to the nearest centre. Without it, a margin:
    every other centre is at least this much farther."""
    lower: Matrix
    """No rows, or a lower bound on each centre's distance, in whole lanes. Dense rows only."""

    @classmethod
    def blank(cls, values: Rows, n_bounds: int = 0) -> Nearest:
        n_rows, lanes = values.shape[0], lanes_of(values.dtype)
        shape = (n_rows if n_bounds else 0, -(-n_bounds // lanes) * lanes)
        lower = np.full(shape, np.inf, values.dtype)
        return cls(np.empty(n_rows, np.int32), np.empty(n_rows, values.dtype), lower)


def nearest_labels(values: Rows, centres: Centres) -> Vector:
    """The label of each row."""
    found = Nearest.blank(values)
    search(values, centres, found)
    return found.labels


def search(values: Rows, centres: Centres, found: Nearest, rows: Vector | None = None) -> None:
    """Write the result for all rows, or these ascending ones, into `found`."""
    if rows is None:
        rows = np.arange(values.shape[0], dtype=np.int32)
    if isinstance(values, np.ndarray):
        _search_dense(values, rows, *centres[:4], *found)
    else:
        layout = centres.points, centres.negated, centres.half_norms, centres.norms
        _search_sparse(values.data, values.indices, values.indptr, rows, *layout, *found[:2])


def middle_of(points: Matrix) -> Vector:
    """The median of a few centres, which is near most rows even if some centres are outliers."""
    few = np.sort(points[:: max(1, len(points) // 9)], axis=0)
    return few[len(few) // 2]


@kernel
def lay_out(points: Matrix, origin: Vector, negated: Any, half_norms: Vector) -> None:
    """Fill `negated`, of shape (groups, columns, centres of a group), and `half_norms`."""
    group = negated.shape[2]
    for first in range(0, len(points), group):
        members, target = points[first : first + group], negated[first // group]
        norms = np.zeros(len(members))
        for start in range(0, len(origin), _COLUMNS_AT_ONCE):
            stop = min(start + _COLUMNS_AT_ONCE, len(origin))
            for i in range(len(members)):
                norm = norms[i]
                for j in range(np.uint64(start), np.uint64(stop)):
                    target[j, i] = origin[j] - members[i, j]
                    norm += np.float64(target[j, i]) ** 2
                norms[i] = norm
        for i in range(len(members)):
            half_norms[first + i] = norms[i] / 2


@inlined
def _error(like: Vector, n_terms: int) -> float:
    """A computed squared distance `d²` is within `error * (4|x|² + d²)` of the true one."""
    return (n_terms + 8) * np.finfo(like.dtype).eps


@inlined
def score_range(scores: Any, norms: Any, like: Vector, n_terms: int) -> tuple[Any, Any]:
    """Bounds on the distances behind these scores. Overflow makes them 0 and infinity, or NaN."""
    error, limits, zero = _error(like, n_terms), np.finfo(like.dtype), splat(like, 0)
    squares = fma(splat(like, 2), scores, norms)
    slack = fma(norms * splat(like, 8), splat(like, error / 2), splat(like, n_terms * limits.tiny))
    low = squares * splat(like, 1 - 2 * error) - slack
    # A centre whose score overflowed is no nearer than this.
    low = where_less(splat(like, limits.max / 16), low, splat(like, limits.max / 16), low)
    high = (squares + slack) * splat(like, 1 + 2 * error)
    return sqrt(where_less(zero, low, low, zero)), sqrt(high)


@inlined
def _is_rival(score: float, best: float, norm: float, like: Vector, n_terms: int) -> bool:
    limits = np.finfo(like.dtype)
    slack = 4 * _error(like, n_terms) * (2 * norm + abs(best)) + n_terms * limits.tiny
    return not (best + slack < score and 8 * norm + abs(best) < limits.max / 16)


@inlined
def _rank(scores: Any, centres: Any, best: Any, second: Any, labels: Any) -> tuple[Any, Any, Any]:
    """The best two scores and the best one's label in each lane, after seeing these."""
    loser = where_less(scores, best, best, scores)
    return (
        where_less(scores, best, scores, best),
        where_less(loser, second, loser, second),
        where_less(scores, best, centres, labels),
    )


@inlined
def centre_tile(tile: Matrix, origin: Vector) -> Any:
    """Move the tile's rows by the origin, and return their squared norms."""
    norms = splat(tile, 0)
    for j in range(len(origin)):
        x = load(tile, j * lane_count(tile)) - splat(tile, origin[j])
        store(tile, j * lane_count(tile), x)
        norms = fma(x, x, norms)
    return norms


@inlined
def score_tile(tile: Matrix, negated: Any, half_norms: Vector, scores: Matrix) -> Any:
    """Score every centre for the tile's rows. Return the best two scores and the best's label."""
    lanes, labels = lane_count(tile), splat(tile, 0)
    best = second = splat(tile, np.inf)
    for group in range(len(negated)):
        first = np.uint64(group * POINTS_AT_ONCE)
        a, b = splat(tile, half_norms[first]), splat(tile, half_norms[first + np.uint64(1)])
        c, d = (
            splat(tile, half_norms[first + np.uint64(2)]),
            splat(tile, half_norms[first + np.uint64(3)]),
        )
        for j in range(negated.shape[1]):
            x = load(tile, j * lanes)
            a, b = (
                fma(x, splat(x, negated[group, j, 0]), a),
                fma(x, splat(x, negated[group, j, 1]), b),
            )
            c, d = (
                fma(x, splat(x, negated[group, j, 2]), c),
                fma(x, splat(x, negated[group, j, 3]), d),
            )
        centre = group * POINTS_AT_ONCE
        for score in (a, b, c, d):
            store(scores, centre * lanes, score)
            best, second, labels = _rank(score, splat(tile, centre), best, second, labels)
            centre += 1
    return best, second, labels


@kernel
def _search_dense(
    values: Matrix,
    rows: Vector,
    points: Matrix,
    negated: Any,
    half_norms: Vector,
    origin: Vector,
    labels: Vector,
    bounds: Vector,
    lower: Matrix,
) -> None:
    lanes, n_columns = lane_count(values), values.shape[1]
    tile, scores = new_tile(values, n_columns), new_tile(values, len(half_norms))
    outcome = new_tile(values, 5)
    for first in range(0, len(rows), lanes):
        fill_tile(tile, values, rows, first)
        norms = centre_tile(tile, origin)
        best, second, nearest = score_tile(tile, negated, half_norms, scores)
        _, upper = score_range(best, norms, tile, n_columns)
        margin = score_range(second, norms, tile, n_columns)[0] - upper
        for field, value in enumerate((nearest, margin, best, norms, upper)):
            store(outcome, field * lanes, value)
        n_lanes = min(lanes, len(rows) - first)
        for lane in range(n_lanes):
            row = np.uint64(rows[np.uint64(first + lane)])
            labels[row], bounds[row] = outcome[0, lane], outcome[1, lane]
            if not outcome[1, lane] > 0:
                least, bounds[row] = np.inf, 0
                for centre in range(len(points)):
                    if _is_rival(
                        scores[centre, lane], outcome[2, lane], outcome[3, lane], tile, n_columns
                    ):
                        square = dense_square(values, rows[first + lane], points, centre)
                        if square < least:
                            least, labels[row] = square, centre
        if len(lower):
            for centre in range(len(points)):
                low, _ = score_range(load(scores, centre * lanes), norms, tile, n_columns)
                store(scores, centre * lanes, low)
            for lane in range(n_lanes):
                row = np.uint64(rows[np.uint64(first + lane)])
                bounds[row] = outcome[4, lane] if outcome[1, lane] > 0 else np.inf
                for centre in range(len(points)):
                    lower[row, centre] = scores[centre, lane]


@kernel
def _search_sparse(
    data: Vector,
    indices: Vector,
    indptr: Vector,
    rows: Vector,
    points: Matrix,
    negated: Any,
    half_norms: Vector,
    norms: Matrix,
    labels: Vector,
    bounds: Vector,
) -> None:
    # Here the lanes hold centres, and not rows.
    lanes, n_columns = lane_count(data), points.shape[1]
    scores, margin = np.empty(len(half_norms), data.dtype), np.empty(lanes, data.dtype)
    for row in rows:
        x, columns = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]]
        for group in range(len(negated)):
            score = load(half_norms, group * lanes)
            for entry in range(len(x)):
                coordinates = load(negated, (group * n_columns + columns[entry]) * lanes)
                score = fma(splat(data, x[entry]), coordinates, score)
            store(scores, group * lanes, score)
        norm, best, second, labels[row] = 0.0, np.inf, np.inf, 0
        for value in x:
            norm += np.float64(value) ** 2
        for centre in range(len(points)):
            second = min(second, max(best, scores[centre]))
            if scores[centre] < best:
                best, labels[row] = scores[centre], centre
        low, _ = score_range(splat(data, second), splat(data, norm), data, len(x))
        _, high = score_range(splat(data, best), splat(data, norm), data, len(x))
        store(margin, 0, low - high)
        bounds[row] = margin[0]
        if not margin[0] > 0:
            least, bounds[row] = np.inf, 0
            for centre in range(len(points)):
                if _is_rival(scores[centre], best, norm, data, len(x)):
                    square = sparse_square(x, columns, points[centre], norms[centre])
                    if square < least:
                        least, labels[row] = square, centre
