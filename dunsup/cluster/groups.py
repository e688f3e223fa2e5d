"""Following each row's nearest centre among thousands, with a bound for each group of centres.

Centres that are near each other form a group, and a row looks only at the groups that its bounds
cannot rule out (Ding et al.'s Yinyang k-means). The search goes group by group, so a group's
centres stay in the cache while all rows that need them pass. The labels are exactly those of a
full search, whatever the groups are.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dunsup.cluster.bounds import Relabelled, drifts_between, inward_factor
from dunsup.engine import Schema
from dunsup.numerics.arrays import Array, Matrix, Rows, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.distances import POINTS_AT_ONCE, dense_square
from dunsup.numerics.nearest import (
    Centres,
    Nearest,
    centre_tile,
    lay_out,
    middle_of,
    nearest_labels,
    score_range,
    score_tile,
)
from dunsup.numerics.simd import lane_count, store
from dunsup.numerics.tiles import fill_tile, new_tile

MANY = 256
"""More centres than this are worked on in groups."""
GROUP_SIZE = 64
"""Smaller groups rule out more, but a row is laid out anew for each group that it looks at."""

_SPLIT_ITERATIONS = 4
# Rows go through all groups this many at a time: enough to fill tiles, few enough to stay cached.
_ROWS_AT_ONCE = 4096
# A search with no bounds to keep takes centres in groups of this size, which stay in the cache.
_CACHED_BYTES = 2**22


def labeller(points: Matrix, schema: Schema) -> Callable[[Rows], Vector]:
    """A picklable function that gives the nearest of the points for each row of this schema."""
    n_groups = min(len(points) // GROUP_SIZE, points.size * schema.dtype.itemsize // _CACHED_BYTES)
    if schema.sparse or n_groups < 2:
        centres = Centres.of(points, schema.dtype, sparse=schema.sparse)
        return partial(nearest_labels, centres=centres)
    groups = Groups.in_order(len(points), n_groups)
    return GroupMove.between(points, points, groups, schema.dtype).labels


class Groups(NamedTuple):
    """Centres in groups of one size, but for the last."""

    order: Vector
    """The centres, group after group."""
    size: int

    @classmethod
    def in_order(cls, n_centres: int, n_groups: int) -> Groups:
        """At most `n_groups` groups, of centres with consecutive numbers."""
        size = -(-n_centres // (n_groups * POINTS_AT_ONCE)) * POINTS_AT_ONCE
        return cls(np.arange(n_centres, dtype=np.int32), size)

    @classmethod
    def of_neighbours(cls, points: Matrix, n_groups: int) -> Groups:
        """At most `n_groups` groups, of centres that are near each other."""
        order, size = cls.in_order(len(points), n_groups)
        with np.errstate(all="ignore"):  # Any order is right.
            return cls(_halved(points, order, size), size)

    def members(self) -> list[Vector]:
        """The centres of each group."""
        return np.split(self.order, range(self.size, len(self.order), self.size))


def _halved(points: Matrix, members: Vector, size: int) -> Vector:
    """The members in an order that keeps neighbours together, by 2-means that cuts whole groups."""
    if len(members) <= size:
        return members
    gaps = points[members] - points[members].mean(axis=0)
    direction, cut = gaps[0], len(members) // 2
    for _ in range(_SPLIT_ITERATIONS):
        order = np.argsort(gaps @ direction, kind="stable")
        direction = np.sign(np.argsort(order) - cut + 0.5) @ gaps
    cut = max(1, round(cut / size)) * size
    return np.concatenate([_halved(points, half, size) for half in np.split(members[order], [cut])])


class _Layout(NamedTuple):
    """As `Centres`, with a first axis for the groups. Each has an origin of its own."""

    negated: Array
    half_norms: Matrix
    origins: Matrix
    order: Vector
    homes: Vector
    """Each centre's group."""


class GroupMove(NamedTuple):
    """Centres in groups, and how far each is from where it was. For dense rows.

    Here `Nearest.lower` has shape (groups, rows), and leaves out each row's own centre.
    """

    points: Matrix
    drifts: Vector
    layout: _Layout

    @classmethod
    def between(cls, before: Matrix, points: Matrix, groups: Groups, dtype: Any) -> GroupMove:
        points, (order, size) = read_only(np.asarray(points, np.float64)), groups
        n_groups, n_columns = -(-len(order) // size), points.shape[1]
        negated = np.zeros((n_groups, size // POINTS_AT_ONCE, n_columns, POINTS_AT_ONCE), dtype)
        half_norms = np.full((n_groups, size), np.inf, dtype)
        origins, homes = np.empty((n_groups, n_columns), dtype), np.empty_like(order)
        for group, members in enumerate(groups.members()):
            own = read_only(points[members])
            origins[group], homes[members] = middle_of(own), group
            lay_out(own, origins[group], negated[group], half_norms[group])
        layout = _Layout(negated, half_norms, origins, order, homes)
        return cls(points, drifts_between(points, before), layout)

    def find(self, values: Rows, points: Matrix | None = None) -> Nearest:
        """A full search among the centres, or among other `points` in their place."""
        if points is not None:
            groups = Groups(self.layout.order, self.layout.half_norms.shape[1])
            return GroupMove.between(points, points, groups, values.dtype).find(values)
        n_rows = values.shape[0]
        lower = np.zeros((len(self.layout.origins), n_rows), values.dtype)
        found = Nearest(np.zeros(n_rows, np.int32), np.zeros(n_rows, values.dtype), lower)
        self.follow(values, found)
        return found

    def labels(self, values: Rows) -> Vector:
        """The label of each row."""
        return self.find(values).labels

    def follow(self, values: Rows, found: Nearest) -> Relabelled:
        """Change `found` in place, from the result before the move to the result after it."""
        before, layout = found.labels.copy(), _Layout(*map(read_only, self.layout))
        _follow(values, read_only(self.points), read_only(self.drifts), layout, found)
        rows = np.flatnonzero(found.labels != before).astype(np.int32)
        return Relabelled(rows, before[rows])


@kernel
def _follow(
    values: Matrix, points: Matrix, drifts: Vector, layout: _Layout, found: Nearest
) -> None:
    (labels, uppers, lower), (n_groups, size) = found, layout.half_norms.shape
    inward = lower.dtype.type(inward_factor(lower))
    losses = np.zeros(n_groups, lower.dtype)
    for centre, group in enumerate(layout.homes):
        losses[group] = max(losses[group], drifts[centre] / inward)
    # For each row, the least of its groups' bounds, and a lower bound for its own centre.
    nearest_other, lows = np.empty_like(uppers), np.empty_like(uppers)
    rows = np.empty(_ROWS_AT_ONCE, np.int32)
    tile, scores = new_tile(values, values.shape[1]), new_tile(values, size)
    for first in range(0, len(values), _ROWS_AT_ONCE):
        stop = min(first + _ROWS_AT_ONCE, len(values))
        for group in range(n_groups):
            bounds, loss = lower[group, first:stop], losses[group]
            for i in range(len(bounds)):
                bounds[i] = bounds[i] * inward - loss
        _least_bounds(lower, first, stop, nearest_other)
        for row in range(first, stop):
            uppers[row] = (uppers[row] + drifts[labels[row]]) / inward
            if not uppers[row] < nearest_other[row]:
                lows[row], uppers[row] = _range_of(values, row, points, labels[row])
        for group in range(n_groups):
            bounds, count = lower[group], np.uint64(0)
            for row in range(np.uint64(first), np.uint64(stop)):
                rows[count] = row
                count += np.uint64(not uppers[row] < bounds[row])
            _search_group(values, rows[:count], layout, group, tile, scores, found, lows)
        _least_bounds(lower, first, stop, nearest_other)
        for row in range(first, stop):
            if not uppers[row] < nearest_other[row]:
                _settle(values, row, points, layout, found)


@inlined
def _least_bounds(lower: Matrix, first: int, stop: int, least: Vector) -> None:
    target = least[first:stop]
    target[:] = np.inf
    for group in range(len(lower)):
        bounds = lower[group, first:stop]
        for i in range(len(bounds)):
            target[i] = bounds[i] if bounds[i] < target[i] else target[i]


@inlined
def _range_of(values: Matrix, row: int, points: Matrix, centre: int) -> tuple[float, float]:
    """Bounds on a distance, which also hold once they are rounded to the rows' type."""
    limits, distance = np.finfo(values.dtype), np.sqrt(dense_square(values, row, points, centre))
    error = (values.shape[1] + 8) * np.finfo(np.float64).eps + 2 * np.float64(limits.eps)
    slack = np.sqrt(values.shape[1] * np.float64(limits.tiny))
    return min(distance, np.sqrt(limits.max)) * (1 - error) - slack, distance * (1 + error) + slack


@kernel
def _search_group(
    values: Matrix,
    rows: Vector,
    layout: _Layout,
    group: int,
    tile: Matrix,
    scores: Matrix,
    found: Nearest,
    lows: Vector,
) -> None:
    """Renew these rows' bounds for a group, and give them its best centre if that seems nearer."""
    (labels, uppers, lower), lanes, n_columns = found, lane_count(values), values.shape[1]
    members, outcome = layout.order[group * layout.half_norms.shape[1] :], new_tile(values, 4)
    for first in range(0, len(rows), lanes):
        fill_tile(tile, values, rows, first)
        norms = centre_tile(tile, layout.origins[group])
        best, second, places = score_tile(
            tile, layout.negated[group], layout.half_norms[group], scores
        )
        low, high = score_range(best, norms, tile, n_columns)
        next_low, _ = score_range(second, norms, tile, n_columns)
        for field, value in enumerate((places, low, high, next_low)):
            store(outcome, field * lanes, value)
        for lane in range(min(lanes, len(rows) - first)):
            row = np.uint64(rows[np.uint64(first + lane)])
            centre, held = members[np.uint32(outcome[0, lane])], labels[row]
            if centre == held:
                lower[group, row] = outcome[3, lane]
            elif outcome[2, lane] < uppers[row]:
                lower[group, row], home = outcome[3, lane], layout.homes[held]
                lower[home, row] = min(lower[home, row], lows[row])
                labels[row], lows[row], uppers[row] = centre, outcome[1, lane], outcome[2, lane]
            else:
                lower[group, row] = outcome[1, lane]


@inlined
def _settle(values: Matrix, row: int, points: Matrix, layout: _Layout, found: Nearest) -> None:
    """Choose by float64 distances among the groups that rounding leaves in doubt."""
    (labels, uppers, lower), size = found, layout.half_norms.shape[1]
    held = labels[row]
    least = dense_square(values, row, points, held)
    for group in range(len(lower)):
        if not uppers[row] < lower[group, row]:
            for centre in layout.order[group * size : (group + 1) * size]:
                square = dense_square(values, row, points, centre)
                if square < least or (square == least and centre < labels[row]):
                    least, labels[row] = square, centre
    if labels[row] != held:
        lower[layout.homes[held], row] = 0
