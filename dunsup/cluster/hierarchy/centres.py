"""Ward's and centroid linkage, for which a cluster is its centre and its weight.

A Ward merge brings no cluster nearer to a third, so all pairs that are each other's nearest can
merge at once, and a round is one search on all threads. Where few such pairs exist, and for
centroid linkage, the cheapest pair merges, one after another, in a tree that is updated in place.
"""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from dunsup.cluster.hierarchy.merges import Merges
from dunsup.cluster.hierarchy.partners import Search, consider
from dunsup.engine import progress
from dunsup.numerics.arrays import Array, Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.kdtree import COLUMN, FIRST, LEAF, RIGHT, STOP, Tree
from dunsup.numerics.meetings import SQUARES, Meeting, has_products

# A round pays if it merges this share of the clusters.
_LEAST_SHARE = 1 / 32
# Between two slices of single merges, progress is shown and Ctrl-C is heard.
_SLICE, _MOST_SLICES = 256, 32
# As a share of the heaviest. An ease must stay finite.
_LIGHTEST = 1e-100
# In the tree, a weight that is e times another is this many standard deviations from it.
_WEIGHT_CONTRAST = 8


class _Clusters(NamedTuple):
    centres: Matrix
    weights: Vector
    leaves: Vector
    """Any one of each cluster's."""

    def take(self, places: Vector) -> _Clusters:
        return _Clusters(*(array.take(places, axis=0) for array in self))


class _Live(NamedTuple):
    """What single merges change: the tree's own memory, and an entry for each of its slots."""

    tiles: Array
    boxes: Array
    weights: Vector
    """0 for a cluster that is gone."""
    changed: Vector
    """The number of merges that were done when the cluster last changed."""
    searched: Vector
    """The same, for when it found its partner."""


def centre_linkage(points: Matrix, weights: Vector, *, ward: bool) -> Merges:
    """All merges in their order."""
    # Centres keep their digits near zero, and no cost overflows in these units.
    centres = points - np.median(points[:: max(1, len(points) // 256)], axis=0)
    unit, heaviest = 2.0 ** np.frexp(abs(centres).max())[1], weights.max()
    centres /= unit
    clusters = _Clusters(centres, np.maximum(weights / heaviest, _LIGHTEST), np.arange(len(points)))
    del centres
    parts = []
    with progress.stage("merging", "merges", len(points) - 1) as advance:
        while len(clusters.weights) > 1:
            clusters, merges = _round(clusters, ward=ward)
            parts.append(merges)
            if advance:
                advance(len(merges.heights))
    pairs, costs = Merges.joined(parts).by_height() if ward else Merges.joined(parts)
    return Merges(pairs, np.sqrt(costs) * unit * np.sqrt(heaviest if ward else 1))


def _round(clusters: _Clusters, *, ward: bool) -> tuple[_Clusters, Merges]:
    tree, order = _planted(clusters, by_weight=ward)
    search = Search.of(tree, 0.5 / (clusters.weights[order] if ward else np.ones(len(order))))
    search.run(Meeting.of(tree, tree, SQUARES))
    partners, slots = search.partners[: tree.size], np.arange(tree.size)
    firsts = np.flatnonzero((partners[partners] == slots) & (slots < partners))
    if not ward or len(firsts) < _LEAST_SHARE * tree.size:
        return _one_by_one(clusters, tree, order, search, ward)
    a, b = order[firsts], order[partners[firsts]]
    centres, weights, leaves = clusters
    weights[a] += weights[b]
    centres[a] += (centres[b] - centres[a]) * (weights[b] / weights[a])[:, None]
    rest = np.delete(order[: tree.size], partners[firsts])
    return clusters.take(rest), Merges(
        np.column_stack([leaves[a], leaves[b]]), search.costs[firsts]
    )


def _planted(clusters: _Clusters, *, by_weight: bool) -> tuple[Tree, Vector]:
    centres = clusters.centres
    if not (by_weight and has_products(SQUARES, centres.shape[1])):
        return Tree.of(centres)
    # With many columns distances differ little, and one light cluster in a leaf of heavy ones
    # would bring it within everyone's reach. So the tree is split by weight too.
    spread = centres[:: max(1, len(centres) // 256)].std(axis=0).max()
    sorting = _WEIGHT_CONTRAST * spread * np.log(clusters.weights)
    tree, order = Tree.of(np.column_stack([centres, sorting]))
    _writable(tree.tiles)[:, -1] = _writable(tree.boxes)[:, :, -1] = 0
    return tree, order


def _writable(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = True
    return view


def _one_by_one(
    clusters: _Clusters, tree: Tree, order: Vector, search: Search, ward: bool
) -> tuple[_Clusters, Merges]:
    """Merge until half of the tree is gone, after which a new one pays."""
    weights, times = clusters.weights[order], np.zeros((2, len(order)), np.int64)
    weights[tree.size :] = 0
    live = _Live(_writable(tree.tiles), _writable(tree.boxes), weights, *times)
    meeting, merges = Meeting.of(tree, tree, SQUARES), Merges.blank(tree.size // 2)
    step = max(_SLICE, tree.size // 2 // _MOST_SLICES)
    for done in range(0, len(merges.heights), step):
        _merge_cheapest(meeting, search, live, merges, done, done + step, ward)
    slots, leaves = np.flatnonzero(weights), clusters.leaves[order]
    centres = tree.tiles[slots // LEAF, : clusters.centres.shape[1], slots % LEAF]
    rest = _Clusters(centres, weights[slots], leaves[slots])
    return rest, merges.of_leaves(leaves)


@kernel
def _merge_cheapest(
    meeting: Meeting, search: Search, live: _Live, merges: Merges, done: int, stop: int, ward: bool
) -> None:
    # A cluster whose partner has changed keeps its cost as a lower bound, until that is the least.
    queue = [(search.costs[slot], slot) for slot in range(len(live.weights)) if live.weights[slot]]
    heapq.heapify(queue)
    while done < min(stop, len(merges.heights)):
        cost, a = heapq.heappop(queue)
        if not live.weights[a] or cost != search.costs[a]:
            continue
        b = int(search.partners[a])
        if live.changed[b] <= live.searched[a]:
            merges.pairs[done, 0], merges.pairs[done, 1], merges.heights[done] = a, b, cost
            done += 1
            a, b = (a, b) if live.weights[a] >= live.weights[b] else (b, a)
            _absorb(meeting.queries.nodes, live, a, b)
            search.eases[a], search.eases[b] = 0.5 / live.weights[a] if ward else 0.5, -np.inf
            live.changed[a] = live.changed[b] = done
        _search_anew(meeting, search, a)
        live.searched[a] = done
        heapq.heappush(queue, (search.costs[a], a))


@inlined
def _absorb(nodes: Matrix, live: _Live, a: int, b: int) -> None:
    """Move the centre in slot `a` to that of both clusters, and widen the boxes above it."""
    tiles, boxes, leaf, lane = live.tiles, live.boxes, a // LEAF, a % LEAF
    live.weights[a] += live.weights[b]
    share, live.weights[b] = live.weights[b] / live.weights[a], 0.0
    for j in range(tiles.shape[1]):
        tiles[leaf, j, lane] += share * (tiles[b // LEAF, j, b % LEAF] - tiles[leaf, j, lane])
    node = 0
    while True:
        for j in range(tiles.shape[1]):
            boxes[node, 0, j] = min(boxes[node, 0, j], tiles[leaf, j, lane])
            boxes[node, 1, j] = max(boxes[node, 1, j], tiles[leaf, j, lane])
        if not nodes[node, RIGHT]:
            return
        node = node + 1 if a < nodes[node + 1, STOP] else nodes[node, RIGHT]


@inlined
def _search_anew(meeting: Meeting, search: Search, slot: int) -> None:
    """`Search.run` for one point."""
    tiles, nodes, boxes = meeting.queries.tiles, meeting.queries.nodes, meeting.queries.boxes
    stack, leaf, lane = meeting.stack, np.uint64(slot // LEAF), np.uint64(slot % LEAF)
    search.costs[slot], stack[0, 0], depth = np.inf, 0, 1
    while depth:
        depth -= 1
        node, square = np.uint64(stack[depth, 0]), 0.0
        for j in range(tiles.shape[1]):
            x = tiles[leaf, j, lane]
            square += (x - min(max(x, boxes[node, 0, j]), boxes[node, 1, j])) ** 2
        if square >= search.costs[slot] * (search.eases[slot] + search.easiest[node]):
            continue
        left, right, j = stack[depth, 0] + 1, nodes[node, RIGHT], nodes[node, COLUMN]
        if not right:
            consider(meeting, search, slot, nodes[node, FIRST] // LEAF)
            continue
        leftward = 2 * tiles[leaf, j, lane] < boxes[left, 1, j] + boxes[right, 0, j]
        stack[depth, 0], stack[depth + 1, 0] = (right, left) if leftward else (left, right)
        depth += 2
