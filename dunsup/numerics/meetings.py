"""A meeting of two k-d trees, in which each leaf of queries walks down the tree of references.

The queries of a leaf walk together, as the bits of a mask, and each drops out of a subtree whose
box is beyond its own limit. With many columns boxes rule out little, so there a float32 matrix
product of two leaves rules out the queries that have no reference within their limit.

Either way, a distance that counts is then computed in float64 from differences, one column after
another. So it has the same bits in every tree. Distances here are **reduced**: `SQUARES` has no
root taken.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dunsup.numerics.arrays import Array, Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.kdtree import COLUMN, FIRST, LEAF, RIGHT, STOP, Tree
from dunsup.numerics.masks import count_lanes, less_mask
from dunsup.numerics.panels import GROUP, REGISTERS, add_product, panel_width
from dunsup.numerics.simd import (
    aligned_empty,
    fma,
    lane_count,
    load,
    load_like,
    register,
    splat,
    store,
    where_less,
)

SQUARES, MAGNITUDES, TANIMOTO = range(3)
"""The kinds of distance. For `TANIMOTO`, a point's last column is the square of its length."""
MANY_COLUMNS = 12
"""From this many columns on, products rule out more for their cost than the boxes of leaves."""

_TO_POINT, _TO_NEAR_SIDE, _TO_FAR_SIDE = range(3)
_PANEL = panel_width(np.float32)
# With products, the box of a node that is smaller than this is not worth a look.
_SMALL_NODE = 8 * LEAF
# Laying the references out for products costs as much as measuring them from this many queries.
_FEW_QUERIES = 8
# A walk leaves at most two entries on the stack for each level of the tree.
_STACK = 128
_TANIMOTO_ROUNDING = 1e-14
_FLOAT32 = np.finfo(np.float32)
_EPSILON, _TINY = float(_FLOAT32.eps), float(_FLOAT32.tiny)


class Products(NamedTuple):
    """The leaves of both trees in float32, about one origin and scaled to at most 1, or none."""

    queries: Array
    references: Array
    query_norms: Matrix
    """Shape (2, slots): each point's squared length less its error, and its Tanimoto length."""
    reference_norms: Matrix
    scale: float
    """What squared distances are multiplied by."""
    table: Vector
    """Scratch for the products of two leaves."""


class Meeting(NamedTuple):
    """Two trees, which may be one, with scratch memory for a kernel that walks them."""

    queries: Tree
    references: Tree
    kind: int
    products: Products
    stack: Matrix
    """The nodes that are still to be visited, each with its mask of queries."""
    distances: Vector
    """What `measure` has found last: one for each lane."""

    @classmethod
    def of(cls, queries: Tree, references: Tree, kind: int) -> Meeting:
        return cls(queries, references, kind, _products(queries, references, kind), *_scratch())


def limits_of(queries: Tree, limit: Vector | float) -> Vector:
    """A limit for each slot. One that is negative, as in the empty slots, finds nothing."""
    limits = np.full(len(queries.numbers), limit, np.float64)
    limits[queries.size :] = -1
    return limits


def all_pairs(points: Matrix, others: Matrix, kind: int) -> Matrix:
    """The reduced distance of each of a few points to each of the others."""
    (ours, rows), (theirs, columns) = Tree.of(points), Tree.of(others)
    distances = np.empty((len(points), len(others)))
    meeting = Meeting(ours, theirs, kind, _NO_PRODUCTS, *_scratch())
    _measure_all(meeting, rows, columns, distances)
    return distances


def _scratch() -> tuple[Matrix, Vector]:
    return np.empty((_STACK, 2), np.int64), aligned_empty((LEAF,), np.float64)


def has_products(kind: int, n_columns: int) -> bool:
    """Whether points of this many columns are compared by matrix products."""
    return n_columns >= MANY_COLUMNS and kind != MAGNITUDES


def _products(queries: Tree, references: Tree, kind: int) -> Products:
    if queries.size < _FEW_QUERIES or not has_products(kind, queries.tiles.shape[1]):
        return _NO_PRODUCTS
    n_columns = queries.tiles.shape[1] - (kind == TANIMOTO)
    origin = queries.tiles[len(queries.tiles) // 2, :n_columns].mean(axis=1)
    extent = max(abs(tree.boxes[0, :, :n_columns] - origin).max() for tree in (queries, references))
    factor = 1 / max(extent, 1e-150)

    def packed(tree: Tree) -> tuple[Array, Matrix]:
        panels = aligned_empty((len(tree.numbers) // _PANEL, n_columns, _PANEL), np.float32)
        norms = np.zeros((2, len(tree.numbers)), np.float32)
        _pack(tree.tiles, origin, factor, panels, norms)
        return panels, norms

    ours = packed(queries)
    theirs = ours if references is queries else packed(references)
    table = aligned_empty((GROUP * _PANEL,), np.float32)
    return Products(ours[0], theirs[0], ours[1], theirs[1], factor**2, table)


_NO_PANELS, _NO_NORMS = np.empty((0, 0, 0), np.float32), np.empty((0, 0), np.float32)
_NO_PRODUCTS = Products(_NO_PANELS, _NO_PANELS, _NO_NORMS, _NO_NORMS, 0.0, np.empty(0, np.float32))


@kernel
def _pack(tiles: Array, origin: Vector, factor: float, panels: Array, norms: Matrix) -> None:
    # A squared distance that is made of products is off by at most this share of the two norms.
    kept, sums = 1 - (len(origin) + 16) * _EPSILON, np.empty(_PANEL)
    for panel in range(len(panels)):
        leaf, first = np.uint64(panel * _PANEL // LEAF), np.uint64(panel * _PANEL % LEAF)
        for lane in range(_PANEL):
            sums[lane] = 0.0
        for j in range(len(origin)):
            centre = origin[j]
            for lane in range(np.uint64(_PANEL)):
                x = (tiles[leaf, j, first + lane] - centre) * factor
                panels[panel, j, lane] = x
                sums[lane] += x * x
        for lane in range(_PANEL):
            norms[0, panel * _PANEL + lane] = kept * sums[lane]
            if tiles.shape[1] > len(origin):
                length = tiles[leaf, len(origin), np.int64(first) + lane] * factor**2
                norms[1, panel * _PANEL + lane] = min(length * (1 + 8 * _EPSILON), 1e37)


@kernel
def _measure_all(meeting: Meeting, rows: Vector, columns: Vector, distances: Matrix) -> None:
    for slot in range(len(distances)):
        for other in range(len(columns) // LEAF):
            measure(meeting, slot // LEAF, slot % LEAF, other)
            for lane in range(LEAF):
                distances[rows[slot], columns[other * LEAF + lane]] = meeting.distances[lane]


@inlined
def occupied(tree: Tree, leaf: int) -> int:
    """The lanes of a leaf that have a point."""
    return (1 << min(LEAF, tree.nodes[0, STOP] - leaf * LEAF)) - 1


@inlined
def is_one_point(tree: Tree, node: int) -> bool:
    """Whether all points below a node that is no leaf are copies of one."""
    j = tree.nodes[node, COLUMN]
    return tree.boxes[node, 0, j] == tree.boxes[node, 1, j]


@inlined
def above(values: Vector, first: int, threshold: float) -> int:
    """The lanes of the leaf from slot `first` on in which a float64 value exceeds the threshold."""
    mask = 0
    for lane in range(0, LEAF, lane_count(values)):
        mask |= less_mask(splat(values, threshold), load(values, first + lane)) << lane
    return mask


@inlined
def below(values: Any, first: int, threshold: float) -> int:
    """As `above`, for values under the threshold."""
    mask = 0
    for lane in range(0, LEAF, lane_count(values)):
        mask |= less_mask(load(values, first + lane), splat(values, threshold)) << lane
    return mask


@inlined
def exceeding(distances: Vector, limits: Vector, first: int) -> int:
    """The lanes whose distance exceeds their own limit, in the leaf from slot `first` on."""
    mask = 0
    for lane in range(0, LEAF, lane_count(limits)):
        mask |= less_mask(load(limits, first + lane), load(distances, lane)) << lane
    return mask


@inlined
def short_of(distances: Vector, limits: Vector, first: int) -> int:
    """As `exceeding`, for distances under their limit."""
    mask = 0
    for lane in range(0, LEAF, lane_count(limits)):
        mask |= less_mask(load(distances, lane), load(limits, first + lane)) << lane
    return mask


@inlined
def measure(meeting: Meeting, leaf: int, lane: int, other: int) -> None:
    """Set `distances` to those from one query to the points of the references' leaf `other`."""
    queries = meeting.queries.tiles
    start = leaf * queries.shape[1] * LEAF + lane
    _measure(meeting, meeting.references.tiles, other, queries, start, _TO_POINT)


@inlined
def measure_near_side(meeting: Meeting, leaf: int, node: int) -> None:
    """Set `distances` to lower bounds from each query of a leaf to the references below a node."""
    boxes = meeting.references.boxes
    _measure(meeting, meeting.queries.tiles, leaf, boxes, node * 2 * boxes.shape[2], _TO_NEAR_SIDE)


@inlined
def measure_far_side(meeting: Meeting, leaf: int, node: int) -> None:
    """As `measure_near_side`, for upper bounds."""
    boxes = meeting.references.boxes
    _measure(meeting, meeting.queries.tiles, leaf, boxes, node * 2 * boxes.shape[2], _TO_FAR_SIDE)


@inlined
def _measure(meeting: Meeting, tiles: Array, leaf: int, source: Array, start: int, to: int) -> None:
    """From each lane of a tile to the point or the box at a flat position of `source`."""
    distances, width, lanes = meeting.distances, tiles.shape[1], lane_count(tiles)
    n_columns, of_magnitudes = width - (meeting.kind == TANIMOTO), meeting.kind == MAGNITUDES
    step, span = (LEAF, 0) if to == _TO_POINT else (1, width)
    for lane in range(0, LEAF, 3 * lanes):
        a = b = c = splat(tiles, 0)
        for j in range(n_columns):
            place = (leaf * width + j) * LEAF + lane
            low = splat(tiles, source.flat[start + j * step])
            high = splat(tiles, source.flat[start + j * step + span])
            a = a + _term(load(tiles, place), low, high, to, of_magnitudes)
            b = b + _term(load(tiles, place + lanes), low, high, to, of_magnitudes)
            c = c + _term(load(tiles, place + 2 * lanes), low, high, to, of_magnitudes)
        store(distances, lane, a)
        store(distances, lane + lanes, b)
        store(distances, lane + 2 * lanes, c)
    if meeting.kind == TANIMOTO:
        length = source.flat[start + n_columns * step + span * (to == _TO_NEAR_SIDE)]
        slack = 1 + _TANIMOTO_ROUNDING * ((to == _TO_FAR_SIDE) - (to == _TO_NEAR_SIDE))
        for lane in range(LEAF):
            lengths = tiles.flat[(leaf * width + n_columns) * LEAF + lane] + length
            distances[lane] = _tanimoto(distances[lane], lengths) * slack


@inlined
def _term(x: Any, low: Any, high: Any, to: int, of_magnitudes: bool) -> Any:
    """What one column adds. With no fused multiply-add, ties fall as they do in SciPy."""
    past, short = x - high, low - x
    if to == _TO_NEAR_SIDE:
        gap = _larger(_larger(past, short), splat(x, 0))
    elif to == _TO_FAR_SIDE:
        gap = _larger(x - low, high - x)
    else:
        gap = _larger(past, short) if of_magnitudes else past
    return gap if of_magnitudes else gap * gap


@inlined
def _larger(a: Any, b: Any) -> Any:
    return where_less(a, b, b, a)


@inlined
def _tanimoto(square: float, lengths: float) -> float:
    """1 - x·y / (x·x + y·y - x·y), from |x - y|² and x·x + y·y."""
    return 2 * square / (lengths + square) if square > 0 else 0.0


@inlined
def between_boxes(ours: Array, node: int, theirs: Array, other: int, kind: int) -> float:
    """A lower bound on the distances between the points in `ours[node]` and `theirs[other]`."""
    a, b, last, total = np.uint64(node), np.uint64(other), ours.shape[2] - 1, 0.0
    for j in range(last + (kind != TANIMOTO)):
        gap = max(ours[a, 0, j] - theirs[b, 1, j], theirs[b, 0, j] - ours[a, 1, j], 0.0)
        total += gap if kind == MAGNITUDES else gap * gap
    if kind == TANIMOTO:
        return _tanimoto(total, ours[a, 1, last] + theirs[b, 1, last]) * (1 - _TANIMOTO_ROUNDING)
    return total


@kernel
def box_gaps(ours: Array, node: int, boxes: Array, kind: int) -> Vector:
    """`between_boxes` from one box to each of many."""
    gaps = np.empty(len(boxes))
    for other in range(len(boxes)):
        gaps[other] = between_boxes(ours, node, boxes, other, kind)
    return gaps


@inlined
def box_pays(meeting: Meeting, node: int) -> bool:
    """Whether to look at the box of a node of the references. If not, `screen` does its work."""
    nodes = meeting.references.nodes
    return not meeting.products.scale or nodes[node, STOP] - nodes[node, FIRST] > _SMALL_NODE


@inlined
def screen(meeting: Meeting, leaf: int, other: int, limits: Vector, lanes: int) -> int:
    """Those of these queries that may have a point of the leaf `other` within their limit."""
    products = meeting.products
    if not products.scale:
        return lanes
    n_columns, table, passed = products.queries.shape[1], products.table, 0
    like, width = register(table, 0), _PANEL // REGISTERS
    for first in range(0, LEAF, GROUP):
        if not (lanes >> first) & ((1 << GROUP) - 1):
            continue
        slot = leaf * LEAF + first
        ours = (products.queries, slot // _PANEL * n_columns * _PANEL + slot % _PANEL, 1, _PANEL)
        for start in range(other * LEAF, (other + 1) * LEAF, _PANEL):
            theirs = (products.references, start * n_columns)
            ahead = (products.references, (start + LEAF) * n_columns, 4 * _PANEL)
            add_product((table, 0, False), ours, theirs, n_columns, REGISTERS, ahead)
            for row in range(GROUP):
                reach, share = _reach(meeting, slot + row, limits.flat[slot + row])
                near = 0
                for k in range(0, _PANEL, width):
                    scores = load_like(products.reference_norms, start + k, like)
                    if meeting.kind == TANIMOTO:
                        place = products.reference_norms.shape[1] + start + k
                        lengths = load_like(products.reference_norms, place, like)
                        scores = fma(splat(like, -share), lengths, scores)
                    scores = fma(splat(like, -2), load_like(table, row * _PANEL + k, like), scores)
                    near |= less_mask(scores, splat(like, reach))
                passed |= (1 if near else 0) << (first + row)
    return lanes & passed


@inlined
def _reach(meeting: Meeting, slot: int, limit: float) -> tuple[float, float]:
    """A reference y may be within the limit if `y·y - 2 x·y - share * its length < reach`."""
    norms, share = meeting.products.query_norms, 0.0
    if meeting.kind == TANIMOTO:
        share = min(limit, 1.5) / (2 - min(limit, 1.5))  # No Tanimoto distance exceeds 4/3.
        square = share * norms[1, np.uint64(slot)]
    else:
        square = limit * meeting.products.scale
    return square * (1 + 8 * _EPSILON) + 2**16 * _TINY - norms[0, np.uint64(slot)], share


@inlined
def push(stack: Matrix, depth: int, node: int, lanes: int) -> int:
    """Put a node on the stack unless no query is to visit it, and return the stack's depth."""
    stack[np.uint64(depth), 0], stack[np.uint64(depth), 1] = node, lanes
    return depth + (lanes != 0)


@inlined
def push_children(meeting: Meeting, depth: int, leaf: int, node: int, lanes: int) -> int:
    """Push a node's children so that each query visits its nearer one first."""
    references, tiles, stack = meeting.references, meeting.queries.tiles, meeting.stack
    left, right, j = node + 1, references.nodes[node, RIGHT], references.nodes[node, COLUMN]
    boxes, leftward = references.boxes, lanes
    if not is_one_point(references, node):  # Copies are visited in their order.
        middle = (boxes[left, 1, j] + boxes[right, 0, j]) / 2
        leftward &= ~above(tiles, (leaf * tiles.shape[1] + j) * LEAF, middle)
    if meeting.products.scale:  # A product costs as much for one query as for several.
        leftward = lanes if 2 * count_lanes(leftward) >= count_lanes(lanes) else 0
    depth = push(stack, depth, left, lanes & ~leftward)
    depth = push(stack, depth, right, lanes)
    return push(stack, depth, left, leftward)
