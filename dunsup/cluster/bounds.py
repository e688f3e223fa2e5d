"""Following each row's nearest centre as the centres move, with few distances computed.

By the triangle inequality, a distance changes by no more than its centre has moved. Narrow rows
keep one margin each (Hamerly), and wide rows a bound for each centre (Elkan). Bounds are rounded
outward, so the labels are exactly those of a full search.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.numerics.arrays import Matrix, Rows, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.distances import squared_gaps
from dunsup.numerics.nearest import Centres, Nearest, search
from dunsup.numerics.simd import fma, lane_count, load, prefetch, splat, store, total, where_less

# One distance on its own costs about as much as this many in a full search.
_LONE_DISTANCE_COST = 8
# Covers the rounding of a float64 distance of up to millions of columns.
_OUTWARD = 1 + 2.0**-30


class Relabelled(NamedTuple):
    """The rows that may have changed their label, in order, and the labels that they had."""

    rows: Vector
    old_labels: Vector


class Move(NamedTuple):
    """Centres, and how far each is from where it was."""

    centres: Centres
    drifts: Vector
    rounded: Matrix
    """The centres in the rows' type, if the rows keep a bound for each."""
    rounding: float
    """How far that has moved any of them."""

    @classmethod
    def between(cls, before: Matrix, centres: Centres, *, bound_for_each: bool) -> Move:
        drifts = drifts_between(centres.points, before)
        if not bound_for_each:
            return cls(centres, drifts, np.empty((0, 0)), 0.0)
        rounded = read_only(centres.points.astype(centres.origin.dtype))
        return cls(centres, drifts, rounded, float(drifts_between(centres.points, rounded).max()))

    @property
    def points(self) -> Matrix:
        return self.centres.points

    def find(self, values: Rows, points: Matrix | None = None) -> Nearest:
        """A full search among the centres, or among other `points` in their place."""
        centres, found = self.centres, Nearest.blank(values, len(self.rounded))
        if points is not None:
            centres = Centres.of(points, values.dtype, sparse=not isinstance(values, np.ndarray))
        search(values, centres, found)
        return found

    def follow(self, values: Rows, found: Nearest) -> Relabelled:
        """Change `found` in place, from the result before the move to the result after it."""
        if len(found.lower):
            rows, old_labels = _loosen_bounds(self.drifts, *found)
            doubtful = _measure_rivals(values, rows, self.rounded, self.rounding, *found)
        else:
            rows, old_labels = _shrink_margins(self.drifts, found.labels, found.bounds)
            doubtful = rows
        search(values, self.centres, found, doubtful)
        return Relabelled(rows, old_labels)


def drifts_between(points: Matrix, others: Matrix) -> Vector:
    """The distance of each point to its counterpart, rounded up."""
    return read_only(np.sqrt(squared_gaps(points, others)) * _OUTWARD)


@inlined
def inward_factor(like: Vector) -> float:
    """A factor that more than undoes the rounding of a bound stored in `like`."""
    return 1 - 4 * np.finfo(like.dtype).eps


@kernel
def _shrink_margins(drifts: Vector, labels: Vector, margins: Vector) -> tuple[Vector, Vector]:
    """Take the drifts off the margins, and return the rows that have none left."""
    losses = _margin_losses(drifts, margins)
    rows, old_labels, count = np.empty_like(labels), np.empty_like(labels), np.uint64(0)
    inward = margins.dtype.type(inward_factor(margins))
    for row in range(len(labels)):
        label = labels[row]
        margins[row] = margin = margins[row] * inward - losses[np.uint32(label)]
        rows[count], old_labels[count] = row, label
        count += np.uint64(not margin > 0)  # A branch here would often be mispredicted.
    return rows[:count], old_labels[:count]


@kernel
def _margin_losses(drifts: Vector, like: Vector) -> Vector:
    """For each label, the drift of its centre plus the largest of the others."""
    first = second = 0.0
    for drift in drifts:
        first, second = max(first, drift), max(second, min(first, drift))
    losses = np.empty(len(drifts), like.dtype)
    for label, drift in enumerate(drifts):
        losses[label] = (drift + (second if drift == first else first)) / inward_factor(like)
    return losses


@kernel
def _loosen_bounds(
    drifts: Vector, labels: Vector, uppers: Vector, lower: Matrix
) -> tuple[Vector, Vector]:
    """Widen the bounds by the drifts, and return the rows whose centre now has a rival."""
    width, inward = lower.shape[1], inward_factor(lower)
    changes = np.zeros(width, lower.dtype)
    for centre, drift in enumerate(drifts):
        changes[centre] = -drift / inward
    rows, old_labels, count = np.empty_like(labels), np.empty_like(labels), 0
    for row, label in enumerate(labels):
        uppers[row] = (uppers[row] + drifts[label]) / inward
        lower[row, label] = np.inf
        for j in range(0, width, lane_count(lower)):
            bounds = fma(load(lower, row * width + j), splat(lower, inward), load(changes, j))
            store(lower, row * width + j, bounds)
        rows[count], old_labels[count] = row, label
        count += _count_rivals(lower, row, uppers[row]) > 0
    return rows[:count], old_labels[:count]


@inlined
def _count_rivals(lower: Matrix, row: int, upper: float) -> float:
    counts = zero = splat(lower, 0)
    for j in range(0, lower.shape[1], lane_count(lower)):
        bounds = load(lower, row * lower.shape[1] + j)
        counts = counts + where_less(splat(lower, upper), bounds, zero, splat(lower, 1))
    return total(counts)


@kernel
def _measure_rivals(
    values: Matrix,
    rows: Vector,
    points: Matrix,
    rounding: float,
    labels: Vector,
    uppers: Vector,
    lower: Matrix,
) -> Vector:
    """Settle the rows that have few rivals and a clear winner, and return the others."""
    unsettled, count, rivals = np.empty_like(rows), 0, np.empty(len(points), np.int32)
    for i, row in enumerate(rows):
        upcoming, label = rows[min(i + 1, len(rows) - 1)], labels[row]
        lower[row, label], upper = _distance_range(values, row, points, label, rounding, upcoming)
        n_rivals = 0
        for centre in range(len(points)):
            rivals[np.uint32(n_rivals)] = centre
            n_rivals += not upper < lower[row, centre]
        if n_rivals <= 2 + len(points) // _LONE_DISTANCE_COST:
            for centre in rivals[:n_rivals]:
                if centre != labels[row] and not upper < lower[row, centre]:
                    lower[row, centre], high = _distance_range(
                        values, row, points, centre, rounding, upcoming
                    )
                    if high < upper:
                        label, upper = centre, high
        labels[row], uppers[row] = label, upper
        unsettled[count] = row
        count += _count_rivals(lower, row, upper) != 1
    return unsettled[:count]


@inlined
def _distance_range(
    values: Matrix, row: int, points: Matrix, point: int, rounding: float, upcoming: int
) -> tuple[float, float]:
    """Bounds on a row's distance to a rounded point. Meanwhile the upcoming row is fetched."""
    n_columns, lanes, limits = values.shape[1], lane_count(values), np.finfo(values.dtype)
    whole, sums = n_columns - n_columns % lanes, splat(values, 0)
    for j in range(0, whole, lanes):
        for line in range(0, lanes, 64 // values.itemsize):
            prefetch(values, upcoming * n_columns + j + line)
        gaps = load(values, row * n_columns + j) - load(points, point * n_columns + j)
        sums = fma(gaps, gaps, sums)
    square = total(sums)
    for j in range(np.uint64(whole), np.uint64(n_columns)):
        gap = values[np.uint64(row), j] - points[np.uint64(point), j]
        square += gap * gap
    error = (n_columns // lanes + lanes + 16) * np.float64(limits.eps)
    slack = rounding + np.sqrt(n_columns * np.float64(limits.tiny))
    low = np.sqrt(min(square, limits.max)) * (1 - error) - slack * (1 + error)
    return low, (np.sqrt(square) + slack) * (1 + error)
