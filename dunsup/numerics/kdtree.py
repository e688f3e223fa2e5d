"""A k-d tree whose leaves are tiles: `LEAF` points, laid out column by column.

A point's place in the tree is its **slot**. Nodes are numbered so that a left child follows its
parent, and every leaf but the last is full.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dunsup.numerics.arrays import Array, Matrix, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.simd import aligned_empty

LEAF = 48
"""Three `Lanes` of float64 with AVX-512, and a whole number of panels on every processor."""
FIRST, STOP, COLUMN, RIGHT = range(4)
"""The fields of a node: its slots, the column that it is split on, and its right child or 0."""

# The column to split on is the one in which this many of a node's points vary most.
_PROBES = 24


class Tree(NamedTuple):
    """Points in float64, sorted into leaves. All arrays are read-only."""

    tiles: Array
    """Shape (leaves, columns, `LEAF`). The last point fills the slots that are left."""
    numbers: Vector
    """The row number of the point in each slot."""
    nodes: Matrix
    boxes: Array
    """Shape (nodes, 2, columns): the least and the greatest coordinates below each node."""
    earliest: Vector
    """The least row number below each node."""

    @classmethod
    def of(cls, points: Matrix, numbers: Vector | None = None) -> tuple[Tree, Vector]:
        """The tree of at least one point, and the position in `points` of the one in each slot."""
        points, n_leaves = read_only(np.asarray(points, np.float64)), -(-len(points) // LEAF)
        order, nodes = np.arange(n_leaves * LEAF), np.zeros((2 * n_leaves - 1, 4), np.int64)
        _split(points, order, nodes)
        order[len(points) :] = order[len(points) - 1]
        numbers = read_only(order if numbers is None else numbers[order])
        tiles = aligned_empty((n_leaves, points.shape[1], LEAF), np.float64)
        boxes, earliest = np.empty((len(nodes), 2, points.shape[1])), np.empty(len(nodes), np.int64)
        _fill(points, order, numbers, nodes, tiles, boxes, earliest)
        return cls(*map(read_only, (tiles, numbers, nodes, boxes, earliest))), order

    @property
    def size(self) -> int:
        """The number of points. They have the first slots."""
        return int(self.nodes[0, STOP])

    def points(self) -> Matrix:
        """The points in the order of their slots."""
        return self.tiles.transpose(0, 2, 1).reshape(-1, self.tiles.shape[1])[: self.size]

    def part(self, slots: Vector) -> tuple[Tree, Vector]:
        """The tree of the points in some slots, and the slot here of each of its points."""
        tree, order = Tree.of(self.points().take(slots, axis=0), self.numbers[slots])
        return tree, slots[order[: tree.size]]

    def totals(self, values: Vector) -> Vector:
        """The sum below each node of a value for each slot."""
        return read_only(_gather(self.nodes, read_only(np.asarray(values, np.float64)), True))

    def greatest(self, values: Vector) -> Vector:
        """The greatest below each node of a value for each slot."""
        return read_only(_gather(self.nodes, read_only(np.asarray(values, np.float64)), False))


@kernel
def _split(points: Matrix, order: Vector, nodes: Matrix) -> None:
    keys, sums = np.empty(len(points)), np.empty((2, points.shape[1]))
    nodes[0, STOP] = len(points)
    for node in range(len(nodes)):
        first, stop = nodes[node, FIRST], nodes[node, STOP]
        if stop - first <= LEAF:
            continue
        n_left = (stop - first + LEAF - 1) // LEAF // 2
        middle, right = first + n_left * LEAF, node + 2 * n_left
        column = _most_varied(points, order, first, stop, sums)
        for slot in range(np.uint64(first), np.uint64(stop)):
            keys[slot] = points[np.uint64(order[slot]), np.uint64(column)]
        _select(keys, order, first, middle, stop)
        nodes[node, COLUMN], nodes[node, RIGHT] = column, right
        nodes[node + 1, FIRST], nodes[node + 1, STOP] = first, middle
        nodes[right, FIRST], nodes[right, STOP] = middle, stop


@inlined
def _most_varied(points: Matrix, order: Vector, first: int, stop: int, sums: Matrix) -> int:
    n_columns, pivot, step = points.shape[1], order[first], (stop - first) // _PROBES
    for j in range(n_columns):
        sums[0, j] = sums[1, j] = 0.0
    for slot in range(first, stop, step):
        for j in range(n_columns):
            gap = points[np.uint64(order[slot]), j] - points[np.uint64(pivot), j]
            sums[0, j] += gap
            sums[1, j] += gap * gap
    best, most, count = 0, 0.0, len(range(first, stop, step))
    for j in range(n_columns):
        spread = sums[1, j] - sums[0, j] ** 2 / count
        if spread > most:
            best, most = j, spread
    if most == 0:  # The probes are copies of one point, and the few others must be split off.
        for slot in range(first, stop):
            for j in range(n_columns):
                if points[order[slot], j] != points[pivot, j]:
                    return j
    return best


@inlined
def _select(keys: Vector, order: Vector, first: int, middle: int, stop: int) -> None:
    """Move the keys, and `order` with them, until none before `middle` exceeds one from it on."""
    state = np.uint64(stop)
    while first < middle < stop:
        # The pivot is the median of three keys at places that no sorted input can foresee.
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        third = (stop - first) // 3
        place = first + np.int64(((state >> np.uint64(32)) * np.uint64(third)) >> np.uint64(32))
        a, b, c = keys[place], keys[place + third], keys[place + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        cut = _partition(keys, order, first, stop, pivot)
        if cut == first:  # The pivot is the least key. It goes in front with all its copies.
            first = _partition(keys, order, first, stop, np.nextafter(pivot, np.inf))
        elif cut <= middle:
            first = cut
        else:
            stop = cut


@inlined
def _partition(keys: Vector, order: Vector, first: int, stop: int, pivot: float) -> Any:
    """Move the keys below the pivot to the front, with no branch, and return where they end."""
    cut = np.uint64(first)
    for slot in range(np.uint64(first), np.uint64(stop)):
        key, position = keys[slot], order[slot]
        keys[slot], order[slot] = keys[cut], order[cut]
        keys[cut], order[cut] = key, position
        cut += np.uint64(key < pivot)
    return np.int64(cut)


@kernel
def _fill(
    points: Matrix,
    order: Vector,
    numbers: Vector,
    nodes: Matrix,
    tiles: Array,
    boxes: Array,
    earliest: Vector,
) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        right = nodes[node, RIGHT]
        if right:
            earliest[node] = min(earliest[node + 1], earliest[right])
            for j in range(points.shape[1]):
                boxes[node, 0, j] = min(boxes[node + 1, 0, j], boxes[right, 0, j])
                boxes[node, 1, j] = max(boxes[node + 1, 1, j], boxes[right, 1, j])
            continue
        first, leaf = nodes[node, FIRST], np.uint64(nodes[node, FIRST] // LEAF)
        earliest[node] = numbers[first]
        for lane in range(LEAF):
            earliest[node] = min(earliest[node], numbers[first + lane])
            position = np.uint64(order[first + lane])
            for j in range(points.shape[1]):
                tiles[leaf, j, lane] = points[position, j]
        for j in range(points.shape[1]):
            low = high = tiles[leaf, j, 0]
            for lane in range(LEAF):
                low, high = min(low, tiles[leaf, j, lane]), max(high, tiles[leaf, j, lane])
            boxes[node, 0, j], boxes[node, 1, j] = low, high


@kernel
def _gather(nodes: Matrix, values: Vector, add: bool) -> Any:
    results = np.empty(len(nodes))
    for node in range(len(nodes) - 1, -1, -1):
        right = nodes[node, RIGHT]
        if right:
            a, b = results[node + 1], results[right]
            results[node] = a + b if add else max(a, b)
            continue
        result = values[nodes[node, FIRST]]
        for slot in range(nodes[node, FIRST] + 1, nodes[node, STOP]):
            result = result + values[slot] if add else max(result, values[slot])
        results[node] = result
    return results
