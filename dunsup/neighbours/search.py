"""The nearest rows of an index: to its own rows, and to new ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import scipy.sparse

from dunsup.engine.held import Piece, Pieces
from dunsup.engine.regroup import Stored
from dunsup.neighbours.closest import Closest, Heights
from dunsup.neighbours.index import Index, Lookup, Region
from dunsup.neighbours.metrics import Space
from dunsup.numerics.arrays import Matrix, Rows, Vector
from dunsup.numerics.kdtree import Tree
from dunsup.numerics.meetings import Meeting

BYTES_A_NEIGHBOUR = 64
"""A distance and a row number: on the heap, held, in the metric's units and sorted by block."""


def own_neighbours(index: Index, count: int, *, lasting: bool = False) -> Stored:
    """The distances and the numbers of each row's `count` nearest other rows, nearest first."""
    slot_bytes = BYTES_A_NEIGHBOUR * (count + 1)
    at_first = partial(_within_region, index.space.kind, count + 1)
    started = index.each(at_first, "searching", slot_bytes=slot_bytes)
    return index.for_rows(
        partial(_beyond_region, index.space),
        "searching",
        started.handles,
        within=np.array(started.sum(reach)),
        slot_bytes=slot_bytes,
        lasting=lasting,
    )


def neighbours_of(index: Lookup, count: int, values: Rows) -> tuple[Matrix, Matrix]:
    """As `own_neighbours`, for new rows."""
    shape = values.shape[0], count
    distances, numbers = np.empty(shape), np.empty(shape, np.int64)
    for rows, queries, regions in index.around(values):
        found = Closest.blank(queries, count)
        for region in in_reach(found.limits, regions):
            found.visit(region.meeting(queries, index.space.kind))
        distances[rows], numbers[rows] = (each[: len(rows)] for each in found.sorted())
    return index.space.distances(distances), numbers


def nearest_weighted(
    queries: Tree, regions: Sequence[Region], kind: int, limit: float = np.inf
) -> tuple[Vector, Vector]:
    """For each slot, the reduced distance to the nearest row that has weight, and that weight.

    The weight is 0 if there is no such row within the limit.
    """
    found = Closest.blank(queries, 1, limit)
    nearest = np.zeros(len(found.limits))
    for region in in_reach(found.limits, regions):
        meeting, weights = region.meeting(queries, kind), region.weights()
        slots = visit_weighted(found, meeting, weights)
        nearest = np.where(slots < 0, nearest, 1.0 if weights is None else weights[slots])
    return found.limits, nearest


def visit_weighted(found: Closest, meeting: Meeting, weights: Vector | None) -> Vector:
    """`found.visit`, for those of the references that have weight."""
    if weights is None or weights.all():
        return found.visit(meeting)
    floors, heights = np.zeros(len(found.limits)), np.where(weights > 0, 1, -1)
    return found.visit(meeting, Heights.of(floors, meeting.references, heights))


def graph_of(values: Matrix, numbers: Matrix, n_rows: int) -> scipy.sparse.csr_array:
    """A sparse matrix with each row's values in the columns of its neighbours, in their order."""
    starts = np.arange(0, numbers.size + 1, numbers.shape[1])
    return scipy.sparse.csr_array((values.ravel(), numbers.ravel(), starts), (len(numbers), n_rows))


def in_reach(limits: Vector, regions: Iterable[Region]) -> Iterator[Region]:
    """Those regions that are within some query's limit when their turn comes."""
    farthest = limits.max()
    for region in regions:
        if region.gap <= farthest:
            yield region
            farthest = limits.max()


def reach(closest: Pieces, place: int) -> list[float]:
    """For `Held.sum`: how far a region's queries look, given their `Closest` as the first piece."""
    return [Closest(*closest[0]).limits.max()]


def _within_region(kind: int, count: int, region: Region, others: Sequence[Region]) -> Pieces:
    tree = region.tree()
    found = Closest.blank(tree, count)
    found.visit(region.meeting(tree, kind))
    return Pieces([tuple(found)])


def _beyond_region(space: Space, region: Region, others: Sequence[Region], held: Pieces) -> Piece:
    tree, found = region.tree(), Closest(*map(np.array, held[0]))
    for other in in_reach(found.limits, others):
        found.visit(other.meeting(tree, space.kind))
    distances, numbers = found.sorted()
    # A row is its own nearest, unless copies of it come before it.
    crowded = np.flatnonzero(numbers[: tree.size, 0] != tree.numbers[: tree.size])
    is_before = numbers[crowded, 1:] <= tree.numbers[crowded, None]
    is_before &= distances[crowded, 1:] == 0
    numbers[crowded, 1:] = np.where(is_before, numbers[crowded, :-1], numbers[crowded, 1:])
    return space.distances(distances[: tree.size, 1:]), numbers[: tree.size, 1:]
