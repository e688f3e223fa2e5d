"""Single linkage, which is the minimum spanning tree, by Borůvka's algorithm.

In each round every group takes its shortest edge to another, so their number at least halves. A
point keeps its nearest stranger for as long as that is one, and else a bound on the next.
"""

from __future__ import annotations

import numpy as np

from dunsup.cluster.hierarchy.merges import Merges
from dunsup.cluster.hierarchy.partners import NOBODY, Search
from dunsup.engine import progress
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.kdtree import Tree
from dunsup.numerics.meetings import Meeting
from dunsup.numerics.unions import find, unite


def spanning_tree(points: Matrix, kind: int, groups: Vector | None = None) -> Merges:
    """The edges that join all points, or groups of them that are counted from 0, shortest first.

    Their heights are reduced distances.
    """
    tree, order = Tree.of(points)
    meeting, search = Meeting.of(tree, tree, kind), Search.of(tree)
    n_groups, bounds = len(points), np.empty(0)
    if groups is not None:
        n_groups = int(groups.max()) + 1
        search.groups[:], search.costs[:], bounds = groups[order], 0, np.full(n_groups, np.inf)
    edges = Merges.blank(n_groups - 1)
    with progress.stage("merging", "merges", n_groups - 1) as advance:
        while n_groups > 1:
            search.run(meeting, bounds)
            bounds = _join(search, n_groups, edges)
            if advance:
                advance(n_groups - len(bounds))
            n_groups = len(bounds)
    return edges.of_leaves(order).by_height(stable=False)


@kernel
def _join(search: Search, n_groups: int, edges: Merges) -> Vector:
    """Join the groups along their shortest edges, and give the new groups' shortest known ones."""
    groups, partners, costs = search.groups, search.partners, search.costs
    parents, n_edges = np.arange(n_groups), len(edges.heights) + 1 - n_groups
    shortest, slots = np.full(n_groups, np.inf), np.zeros(n_groups, np.int32)
    for slot in range(len(groups)):
        ours = np.uint64(groups[slot])
        if partners[slot] != NOBODY and costs[slot] < shortest[ours]:
            shortest[ours], slots[ours] = costs[slot], slot
    for group in range(n_groups):
        slot = slots[group]
        other = groups[partners[slot]]
        if find(parents, group) != find(parents, other):  # A cycle has only edges of one length.
            unite(parents, group, other)
            edges.pairs[n_edges, 0], edges.pairs[n_edges, 1] = slot, partners[slot]
            edges.heights[n_edges] = costs[slot]
            n_edges += 1
    bounds = np.full(_renumber(parents), np.inf)
    for slot in range(len(groups)):
        groups[slot] = parents[np.uint64(groups[slot])]
    for slot in range(len(groups)):
        ours, partner = np.uint64(groups[slot]), partners[slot]
        is_kept = (partner != NOBODY) & (groups[np.uint64(max(partner, 0))] != groups[slot])
        partners[slot] = partner if is_kept else NOBODY
        bounds[ours] = min(bounds[ours], costs[slot] if is_kept else np.inf)
    return bounds


@inlined
def _renumber(parents: Vector) -> int:
    """Put the number of each element's set in the place of its parent, and count the sets."""
    count = 0
    for element in range(len(parents)):
        is_root = parents[element] == element
        parents[element] = count if is_root else parents[parents[element]]
        count += is_root
    return count
