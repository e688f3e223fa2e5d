"""Sums over the references that are within a limit of each query."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.numerics.arrays import Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.kdtree import FIRST, LEAF, RIGHT, STOP, Tree
from dunsup.numerics.masks import count_lanes, first_lane
from dunsup.numerics.meetings import (
    Meeting,
    above,
    box_pays,
    exceeding,
    measure,
    measure_far_side,
    measure_near_side,
    occupied,
    push,
    push_children,
    screen,
)
from dunsup.numerics.simd import lane_count, load, splat, total, where_less


class Masses(NamedTuple):
    """The weights of a tree's points. Both arrays are empty if all weights are 1."""

    slots: Vector
    """0 in the slots that have no point."""
    nodes: Vector

    @classmethod
    def of(cls, tree: Tree, weights: Vector | None) -> Masses:
        """`weights` has a value for each slot."""
        if weights is None:
            return cls(*[read_only(np.empty(0))] * 2)
        weights = np.where(np.arange(len(weights)) < tree.size, weights, 0.0)
        return cls(read_only(weights), tree.totals(weights))


@kernel
def add_weights(
    meeting: Meeting, masses: Masses, limits: Vector, enough: float, sums: Vector
) -> None:
    """Add to each query's sum the weight within its limit.

    A query stops, and its limit becomes negative, once its sum is `enough`.
    """
    for leaf in range(len(meeting.queries.tiles)):
        _walk_adding(meeting, masses, limits, enough, sums, leaf)


@inlined
def _walk_adding(
    meeting: Meeting, masses: Masses, limits: Vector, enough: float, sums: Vector, leaf: int
) -> None:
    nodes, stack, start = meeting.references.nodes, meeting.stack, leaf * LEAF
    seeking = above(limits, start, -1.0)
    depth = push(stack, 0, 0, seeking)
    while depth and seeking:
        depth -= 1
        node, lanes, whole = stack[depth, 0], stack[depth, 1] & seeking, 0
        if lanes and box_pays(meeting, node):
            measure_near_side(meeting, leaf, node)
            lanes &= ~exceeding(meeting.distances, limits, start)
        if not lanes:
            continue
        other = nodes[node, FIRST] // LEAF
        if nodes[node, RIGHT]:
            if box_pays(meeting, node):
                measure_far_side(meeting, leaf, node)
                whole = lanes & ~exceeding(meeting.distances, limits, start)
            depth, lanes = push_children(meeting, depth, leaf, node, lanes & ~whole), whole
        else:
            lanes = screen(meeting, leaf, other, limits, lanes)
        while lanes:
            lane = first_lane(lanes)
            query = np.uint64(start + lane)
            if whole:
                size = nodes[node, STOP] - nodes[node, FIRST]
                sums[query] += masses.nodes[node] if len(masses.nodes) else size
            else:
                measure(meeting, leaf, lane, other)
                sums[query] += _weight_within(meeting, masses, other, limits[query])
            satisfied = sums[query] >= enough
            limits[query] = -1.0 if satisfied else limits[query]
            seeking ^= np.int64(satisfied) << lane
            lanes &= lanes - 1


@inlined
def _weight_within(meeting: Meeting, masses: Masses, other: int, limit: float) -> float:
    distances = meeting.distances
    if not len(masses.slots):
        return count_lanes(occupied(meeting.references, other) & ~above(distances, 0, limit))
    sums = zero = splat(distances, 0)
    for lane in range(0, LEAF, lane_count(distances)):
        weights = load(masses.slots, other * LEAF + lane)
        sums = sums + where_less(splat(zero, limit), load(distances, lane), zero, weights)
    return total(sums)
