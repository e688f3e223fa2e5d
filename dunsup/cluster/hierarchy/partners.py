"""For each point of a k-d tree, the point of another group that is cheapest to merge with.

The cost is the reduced distance, divided by the sum of the two points' **eases** if they have any.
With `1 / (2 * weight)` as the ease, that is the square of Ward's distance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.engine.team import in_parts
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.kdtree import FIRST, LEAF, RIGHT, Tree
from dunsup.numerics.masks import first_lane, less_mask
from dunsup.numerics.meetings import (
    Meeting,
    below,
    box_pays,
    measure,
    measure_near_side,
    occupied,
    push,
    push_children,
    screen,
    short_of,
)
from dunsup.numerics.simd import aligned_empty, lane_count, load, load_like, splat, store

NOBODY = -1
_MIXED = -1
# Parts are fixed by the tree alone, since what a part has found so far decides among ties.
_MOST_PARTS, _FEWEST_LEAVES = 16, 8
_NONE = np.empty(0)


class Search(NamedTuple):
    """The state of a search, with an entry for each slot or, where it says so, for each node."""

    groups: Vector
    shared: Vector
    """For each node, the group that all its points are in, or `_MIXED`."""
    eases: Vector
    """Empty if there are none. A point whose ease is minus infinity is never found."""
    easiest: Vector
    """For each node, an upper bound on the eases below it."""
    partners: Vector
    costs: Vector
    """Of the partner. For a point that has `NOBODY`, a lower bound."""
    reaches: Vector
    """The reduced distance within which a cheaper partner must be, in the node at hand."""

    @classmethod
    def of(cls, tree: Tree, eases: Vector | None = None) -> Search:
        """With each point as a group of its own."""
        n_slots = len(tree.numbers)
        groups = np.arange(n_slots, dtype=np.int32).clip(max=tree.size - 1)
        shared = np.full(len(tree.nodes), _MIXED, np.int32)
        partners, costs = np.full(n_slots, NOBODY, np.int32), np.full(n_slots, np.inf)
        if eases is None:
            return cls(groups, shared, _NONE, _NONE, partners, costs, costs)
        return cls(
            groups, shared, eases, tree.greatest(eases).copy(), partners, costs, costs.copy()
        )

    def run(self, meeting: Meeting, bounds: Vector = _NONE) -> None:
        """Find each point's partner, in a tree that meets itself.

        With `bounds`, which are costs that each group is known to achieve, only what may be the
        cheapest partner of a whole group is sought.
        """
        n_leaves = len(meeting.queries.tiles)
        n_parts = min(_MOST_PARTS, max(1, n_leaves // _FEWEST_LEAVES))
        if len(bounds):
            _review(meeting.queries.nodes, self)

        def search(part: int) -> None:
            first, stop = n_leaves * part // n_parts, n_leaves * (part + 1) // n_parts
            _search(_with_own_scratch(meeting), self, bounds.copy(), first, stop)

        in_parts(search, n_parts)


def _with_own_scratch(meeting: Meeting) -> Meeting:
    table = aligned_empty(meeting.products.table.shape, np.float32)
    return meeting._replace(
        products=meeting.products._replace(table=table),
        stack=np.empty_like(meeting.stack),
        distances=aligned_empty((LEAF,), np.float64),
    )


@kernel
def _review(nodes: Matrix, search: Search) -> None:
    groups, shared = search.groups, search.shared
    for node in range(len(nodes) - 1, -1, -1):
        first, right = nodes[node, FIRST], nodes[node, RIGHT]
        if right:
            is_pure = shared[node + 1] == shared[right] != _MIXED
        else:
            is_pure = not _foreign(search, first, groups[first])
        shared[node] = groups[first] if is_pure else _MIXED


@kernel
def _search(meeting: Meeting, search: Search, bounds: Vector, first: int, stop: int) -> None:
    for leaf in range(first, stop):
        lanes = occupied(meeting.queries, leaf)
        if len(bounds):
            lanes &= _hopeful(search, bounds, leaf * LEAF)
        _walk(meeting, search, leaf, lanes)
        while lanes and len(bounds):
            slot = np.uint64(leaf * LEAF + first_lane(lanes))
            group = np.uint64(search.groups[slot])
            bounds[group] = min(bounds[group], search.costs[slot])
            lanes &= lanes - 1


@inlined
def _hopeful(search: Search, bounds: Vector, start: int) -> int:
    """The lanes that might beat their group's bound, which becomes their cost to beat."""
    lanes = 0
    for lane in range(LEAF):
        slot = np.uint64(start + lane)
        bound = bounds[np.uint64(search.groups[slot])]
        lanes |= (1 if search.costs[slot] < bound else 0) << lane
        search.costs[slot] = max(search.costs[slot], bound)
    return lanes


@inlined
def _walk(meeting: Meeting, search: Search, leaf: int, lanes: int) -> None:
    nodes, stack, start = meeting.references.nodes, meeting.stack, leaf * LEAF
    depth = push(stack, 0, 0, lanes)
    while depth:
        depth -= 1
        node, lanes = stack[depth, 0], stack[depth, 1]
        if search.shared[node] != _MIXED:
            lanes &= _foreign(search, start, search.shared[node])
            if not lanes:
                continue
        if len(search.eases):
            _set_reaches(search, start, search.easiest[node])
        if box_pays(meeting, node):
            measure_near_side(meeting, leaf, node)
            lanes &= short_of(meeting.distances, search.reaches, start)
        if not lanes:
            continue
        if nodes[node, RIGHT]:
            depth = push_children(meeting, depth, leaf, node, lanes)
            continue
        other = nodes[node, FIRST] // LEAF
        lanes = screen(meeting, leaf, other, search.reaches, lanes)
        while lanes:
            consider(meeting, search, start + first_lane(lanes), other)
            lanes &= lanes - 1


@inlined
def _foreign(search: Search, start: int, group: int) -> int:
    """The lanes of the leaf from slot `start` on that are not in the group."""
    mask, ours = 0, splat(search.costs, group)
    for lane in range(0, LEAF, lane_count(search.costs)):
        theirs = load_like(search.groups, start + lane, ours)
        mask |= (less_mask(ours, theirs) | less_mask(theirs, ours)) << lane
    return mask


@inlined
def _set_reaches(search: Search, start: int, easiest: float) -> None:
    for slot in range(start, start + LEAF, lane_count(search.costs)):
        ease = load(search.eases, slot) + splat(search.eases, easiest)
        store(search.reaches, slot, load(search.costs, slot) * ease)


@inlined
def _cheaper(meeting: Meeting, search: Search, slot: int, start: int) -> int:
    """The lanes that have just been measured, from slot `start` on, that beat a point's partner."""
    cost = search.costs[np.uint64(slot)]
    if not len(search.eases):
        return below(meeting.distances, 0, cost)
    mask, ours = 0, splat(search.eases, search.eases[np.uint64(slot)])
    for lane in range(0, LEAF, lane_count(search.costs)):
        reach = splat(ours, cost) * (ours + load(search.eases, start + lane))
        mask |= less_mask(load(meeting.distances, lane), reach) << lane
    return mask


@inlined
def consider(meeting: Meeting, search: Search, slot: int, other: int) -> None:
    """Give a point the cheapest partner in the leaf `other`, if that beats the one it has."""
    measure(meeting, slot // LEAF, slot % LEAF, other)
    start, ours = other * LEAF, np.uint64(slot)
    hits = _cheaper(meeting, search, slot, start)
    if hits:
        hits &= _foreign(search, start, search.groups[ours]) & occupied(meeting.references, other)
    while hits:
        lane = first_lane(hits)
        cost = meeting.distances[np.uint64(lane)]
        if len(search.eases):
            cost /= search.eases[ours] + search.eases[np.uint64(start + lane)]
        search.costs[ours], search.partners[ours] = cost, start + lane
        hits &= (hits - 1) & _cheaper(meeting, search, slot, start)
