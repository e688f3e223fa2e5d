"""Which points are joined by chains of steps within a limit, with no list of the steps.

Two subtrees whose points are known to be in one set are never compared. So a dense blob, in which
every point has a step to thousands, costs no more than a sparse one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.numerics.arrays import Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.kdtree import FIRST, LEAF, RIGHT, STOP, Tree
from dunsup.numerics.masks import first_lane
from dunsup.numerics.meetings import (
    Meeting,
    above,
    below,
    between_boxes,
    box_pays,
    exceeding,
    limits_of,
    measure,
    measure_near_side,
    screen,
)
from dunsup.numerics.unions import find, flatten, unite

ABSENT = -1
"""The group of a slot that has no point."""
_MIXED = -2


class _Sets(NamedTuple):
    """What is known so far of the sets that a tree's points are in."""

    elements: Vector
    """For each slot an element of its set, or `ABSENT`. Floats, so that lanes can be compared."""
    shared: Vector
    """For each node an element of the set that all its points are in, or `_MIXED`."""

    @classmethod
    def of(cls, tree: Tree, groups: Vector, first: int = 0) -> _Sets:
        elements = np.where(groups == ABSENT, ABSENT, groups + np.float64(first))
        return cls(elements, np.full(len(tree.nodes), _MIXED))


def groups_within(meeting: Meeting, limit: float) -> Vector:
    """Each slot's group, counted from 0, in a tree that meets itself."""
    tree, limits = meeting.queries, limits_of(meeting.queries, limit)
    sets, parents = _Sets.of(tree, np.where(limits < 0, ABSENT, 0)), np.empty(tree.size, np.int64)
    parents = parents[: _link(meeting, sets, sets, parents, limits, True)]
    flatten(parents)
    groups = np.cumsum(parents == np.arange(len(parents)), dtype=np.int32) - 1
    return np.append(groups[parents], np.int32(ABSENT))[sets.elements.astype(np.int64)]


def links_between(
    meeting: Meeting, ours: Vector, theirs: Vector, limit: float
) -> tuple[Vector, Vector]:
    """Pairs of groups that join all that steps from one tree to the other join.

    The references' groups are numbered on from the queries'.
    """
    n_ours, n_theirs = int(ours.max()) + 1, int(theirs.max()) + 1
    parents = np.arange(n_ours + n_theirs)
    sets = _Sets.of(meeting.queries, ours), _Sets.of(meeting.references, theirs, n_ours)
    _link(meeting, *sets, parents, limits_of(meeting.queries, limit), False)
    joined = np.flatnonzero(parents != np.arange(len(parents)))
    return joined, parents[joined]


@kernel
def _link(
    meeting: Meeting, ours: _Sets, theirs: _Sets, parents: Vector, limits: Vector, itself: bool
) -> int:
    """Unite the sets of two trees, or make those of one and return the number of elements."""
    nodes, n_elements = meeting.queries.nodes, 0
    for node in range(-1 if itself else len(meeting.references.nodes) - 1, -1, -1):
        _review(meeting.references, theirs, parents, node)
    for node in range(len(nodes) - 1, -1, -1):
        if itself and not nodes[node, RIGHT]:
            n_elements = _flood(meeting, ours, parents, n_elements, node, limits[0])
        _review(meeting.queries, ours, parents, node)
        if nodes[node, RIGHT] if itself else node == 0:
            a, b = (node + 1, nodes[node, RIGHT]) if itself else (0, 0)
            _cross(meeting, ours, theirs, parents, limits, a, b)
    return n_elements


@inlined
def _flood(
    meeting: Meeting, sets: _Sets, parents: Vector, n_elements: int, node: int, limit: float
) -> int:
    """Give each group within a leaf a new element."""
    first = meeting.queries.nodes[node, FIRST]
    unreached = above(sets.elements, first, ABSENT)
    while unreached:
        frontier = unreached & -unreached
        unreached ^= frontier
        while frontier:
            lane = first_lane(frontier)
            frontier &= frontier - 1
            sets.elements[first + lane] = n_elements
            if unreached:
                measure(meeting, first // LEAF, lane, first // LEAF)
                reached = unreached & ~above(meeting.distances, 0, limit)
                frontier, unreached = frontier | reached, unreached ^ reached
        parents[n_elements] = n_elements
        n_elements += 1
    return n_elements


@inlined
def _mates(sets: _Sets, first: int, element: int) -> int:
    """The lanes of a leaf that have this element. They are known to be in one set."""
    return above(sets.elements, first, element - 0.5) & below(sets.elements, first, element + 0.5)


@inlined
def _review(tree: Tree, sets: _Sets, parents: Vector, node: int) -> int:
    """Bring `shared` up to date for a node, and return it as a root if it is an element."""
    shared, right = sets.shared[node], tree.nodes[node, RIGHT]
    if shared == _MIXED and right:
        a, b = sets.shared[node + 1], sets.shared[right]
        if min(a, b) >= 0 and find(parents, a) == find(parents, b):
            shared = a
    elif shared == _MIXED:
        first, shared = tree.nodes[node, FIRST], ABSENT
        lanes = above(sets.elements, first, ABSENT)
        while lanes and shared != _MIXED:
            element = int(sets.elements[first + first_lane(lanes)])
            root = find(parents, element)
            shared = _MIXED if ABSENT != shared != root else root
            lanes &= ~_mates(sets, first, element)
    sets.shared[node] = shared = find(parents, shared) if shared >= 0 else shared
    return shared


@inlined
def _cross(
    meeting: Meeting, ours: _Sets, theirs: _Sets, parents: Vector, limits: Vector, a: int, b: int
) -> None:
    """Unite what steps from below the queries' node `a` to below the references' `b` join."""
    queries, references, stack = meeting.queries, meeting.references, meeting.stack
    stack[0, 0], stack[0, 1], depth = a, b, 1
    while depth:
        depth -= 1
        a, b = stack[depth, 0], stack[depth, 1]
        if box_pays(meeting, b) and (
            between_boxes(queries.boxes, a, references.boxes, b, meeting.kind) > limits[0]
        ):
            continue
        one, other = _review(queries, ours, parents, a), _review(references, theirs, parents, b)
        if one == other != _MIXED:
            continue
        right_of_a, right_of_b = queries.nodes[a, RIGHT], references.nodes[b, RIGHT]
        if not (right_of_a or right_of_b):
            _cross_leaves(meeting, ours, theirs, parents, limits, a, b)
            continue
        if right_of_a and _size(queries, a) >= _size(references, b):
            stack[depth, 0], stack[depth + 1, 0], stack[depth + 1, 1] = a + 1, right_of_a, b
        else:
            stack[depth, 1], stack[depth + 1, 0], stack[depth + 1, 1] = right_of_b, a, b + 1
        depth += 2


@inlined
def _size(tree: Tree, node: int) -> int:
    return tree.nodes[node, STOP] - tree.nodes[node, FIRST]


@inlined
def _cross_leaves(
    meeting: Meeting, ours: _Sets, theirs: _Sets, parents: Vector, limits: Vector, a: int, b: int
) -> None:
    first, start = meeting.queries.nodes[a, FIRST], meeting.references.nodes[b, FIRST]
    lanes, members = above(ours.elements, first, ABSENT), above(theirs.elements, start, ABSENT)
    if box_pays(meeting, b):
        measure_near_side(meeting, first // LEAF, b)
        lanes &= ~exceeding(meeting.distances, limits, first)
    lanes = screen(meeting, first // LEAF, start // LEAF, limits, lanes)
    while lanes:
        lane = first_lane(lanes)
        lanes &= lanes - 1
        element, shared = int(ours.elements[first + lane]), theirs.shared[b]
        if shared >= 0 and find(parents, element) == find(parents, shared):
            lanes &= ~_mates(ours, first, element) if ours.shared[a] == _MIXED else 0
            continue
        measure(meeting, first // LEAF, lane, start // LEAF)
        hits = members & ~above(meeting.distances, 0, limits[0])
        while hits:
            reached = int(theirs.elements[start + first_lane(hits)])
            unite(parents, element, reached)
            hits &= ~_mates(theirs, start, reached) if shared == _MIXED else 0
