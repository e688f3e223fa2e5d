"""Each query's nearest references, gathered from one tree after another."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.kdtree import FIRST, LEAF, RIGHT, Tree
from dunsup.numerics.masks import count_lanes, first_lane
from dunsup.numerics.meetings import (
    Meeting,
    above,
    box_pays,
    exceeding,
    limits_of,
    measure,
    measure_near_side,
    occupied,
    push,
    push_children,
    screen,
    short_of,
)
from dunsup.numerics.simd import lane_count, largest, load

_FEW_SPARE, _BISECTIONS = 4, 8

NOBODY = np.iinfo(np.int64).max
"""The row number of a neighbour that was not found."""


class Heights(NamedTuple):
    """Lets a query find only references above its floor, or level with it and in an earlier row."""

    floors: Vector
    """For each slot of the queries."""
    heights: Vector
    """For each slot of the references."""
    tops: Vector
    """The greatest height below each node."""

    @classmethod
    def of(cls, floors: Vector, references: Tree, heights: Vector) -> Heights:
        floors, heights = (read_only(np.asarray(v, np.float64)) for v in (floors, heights))
        return cls(floors, heights, references.greatest(heights))


_LEVEL = Heights(*[read_only(np.empty(0))] * 3)


class Closest(NamedTuple):
    """For each slot of a tree of queries, a heap of the nearest so far with the farthest on top.

    Of references that are equally far, the one in the earlier row is the nearer.
    """

    distances: Matrix
    """Reduced."""
    numbers: Matrix
    limits: Vector
    """The distance on top of each heap. A query with a negative limit looks for nothing."""

    @classmethod
    def blank(cls, queries: Tree, count: int, limits: Vector | float = np.inf) -> Closest:
        """Room for `count` neighbours, none of which will be beyond the limit."""
        limits = limits_of(queries, limits)
        distances = np.repeat(limits, count).reshape(-1, count)
        return cls(distances, np.full(distances.shape, NOBODY), limits)

    def visit(self, meeting: Meeting, heights: Heights = _LEVEL) -> Vector:
        """Take in the references, and give the slot of the last that each query took, or -1."""
        slots = np.full(len(self.limits), -1)
        _visit(meeting, heights, self, slots)
        return slots

    def sorted(self) -> tuple[Matrix, Matrix]:
        """The distances and the row numbers, nearest first. The heaps are used up."""
        _sort(self.distances, self.numbers)
        return self.distances, self.numbers


@kernel
def _visit(meeting: Meeting, heights: Heights, found: Closest, slots: Vector) -> None:
    for leaf in range(len(meeting.queries.tiles)):
        _walk(meeting, heights, found, slots, leaf)


@inlined
def _walk(meeting: Meeting, heights: Heights, found: Closest, slots: Vector, leaf: int) -> None:
    references, stack, start = meeting.references, meeting.stack, leaf * LEAF
    depth = push(stack, 0, 0, above(found.limits, start, -1.0))
    while depth:
        depth -= 1
        node, lanes = stack[depth, 0], stack[depth, 1]
        if len(heights.tops):
            lanes &= ~above(heights.floors, start, heights.tops[node])
        if lanes and box_pays(meeting, node):
            lanes = _hopeful(meeting, found, leaf, node, lanes)
        if not lanes:
            continue
        if references.nodes[node, RIGHT]:
            depth = push_children(meeting, depth, leaf, node, lanes)
            continue
        other = references.nodes[node, FIRST] // LEAF
        lanes = screen(meeting, leaf, other, found.limits, lanes)
        while lanes:
            measure(meeting, leaf, first_lane(lanes), other)
            _take(meeting, heights, found, slots, np.uint64(start + first_lane(lanes)), other)
            lanes &= lanes - 1


@inlined
def _hopeful(meeting: Meeting, found: Closest, leaf: int, node: int, lanes: int) -> int:
    """Those of these queries that a reference below the node might be nearer to."""
    measure_near_side(meeting, leaf, node)
    lanes &= ~exceeding(meeting.distances, found.limits, leaf * LEAF)
    # Without this, each copy of a point would visit all the others.
    level = lanes & ~short_of(meeting.distances, found.limits, leaf * LEAF)
    while level:
        if meeting.references.earliest[node] > found.numbers[leaf * LEAF + first_lane(level), 0]:
            lanes ^= level & -level
        level &= level - 1
    return lanes


@inlined
def _take(
    meeting: Meeting, heights: Heights, found: Closest, slots: Vector, query: Any, other: int
) -> None:
    """Put the references that have just been measured on a query's heap, if they belong there."""
    distances, numbers = found.distances, found.numbers
    hits = occupied(meeting.references, other) & ~above(meeting.distances, 0, found.limits[query])
    if count_lanes(hits) > distances.shape[1] + _FEW_SPARE and not len(heights.tops):
        hits = _thinned(meeting.distances, hits, distances.shape[1])
    while hits:
        lane = np.uint64(first_lane(hits))
        hits &= hits - 1
        slot = np.uint64(other * LEAF) + lane
        distance, number = meeting.distances[lane], meeting.references.numbers[slot]
        if len(heights.tops) and not _precedes(
            -heights.heights[slot], number, -heights.floors[query], meeting.queries.numbers[query]
        ):
            continue
        if _precedes(distance, number, distances[query, 0], numbers[query, 0]):
            _replace_top(distances, numbers, query, distances.shape[1], distance, number)
            found.limits[query], slots[query] = distances[query, 0], slot
            hits &= ~above(meeting.distances, 0, distances[query, 0])


@inlined
def _thinned(distances: Vector, hits: int, count: int) -> int:
    """The nearest `count` of the hits and a few more, which is far quicker to find than a heap."""
    low, high = 0.0, 0.0
    for lane in range(0, LEAF, lane_count(distances)):
        high = max(high, largest(load(distances, lane)))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        nearer = hits & ~above(distances, 0, middle)
        enough = count_lanes(nearer) >= count
        hits, low, high = (nearer, low, middle) if enough else (hits, middle, high)
    return hits


@inlined
def _precedes(value: float, number: int, other_value: float, other_number: int) -> bool:
    return (value < other_value) | ((value == other_value) & (number < other_number))


@inlined
def _replace_top(
    distances: Matrix, numbers: Matrix, query: int, size: int, distance: float, number: int
) -> None:
    hole, one, last = np.uint64(0), np.uint64(1), np.uint64(size - 1)
    while hole + hole < last:
        child = hole + hole + one
        twin = min(child + one, last)
        child += np.uint64(
            _precedes(
                distances[query, child],
                numbers[query, child],
                distances[query, twin],
                numbers[query, twin],
            )
        )
        if not _precedes(distance, number, distances[query, child], numbers[query, child]):
            break
        distances[query, hole], numbers[query, hole] = (
            distances[query, child],
            numbers[query, child],
        )
        hole = child
    distances[query, hole], numbers[query, hole] = distance, number


@kernel
def _sort(distances: Matrix, numbers: Matrix) -> None:
    for query in range(np.uint64(len(distances))):
        for size in range(distances.shape[1] - 1, 0, -1):
            distance, number = distances[query, size], numbers[query, size]
            distances[query, size], numbers[query, size] = distances[query, 0], numbers[query, 0]
            _replace_top(distances, numbers, query, size, distance, number)
