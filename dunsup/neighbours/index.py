"""Rows sorted into regions of space, each a k-d tree that is held by a worker or spilled.

A task works on one region, and meets those others whose boxes are within its reach. Of those it
touches only the leaves near their common border, so no halo is copied and memory does not grow
with the radius. With many columns every region is within reach of every other.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dunsup.engine import Block, Dataset, cutting, n_threads, require_memory, settings
from dunsup.engine.held import Held, Piece, Pieces
from dunsup.engine.lending import Loan
from dunsup.engine.regroup import Stored, keyed, regroup
from dunsup.neighbours.borders import Borders
from dunsup.neighbours.metrics import Space
from dunsup.numerics.arrays import Array, Matrix, Rows, Vector, read_only
from dunsup.numerics.kdtree import LEAF, Tree
from dunsup.numerics.meetings import MANY_COLUMNS, Meeting, box_gaps, has_products
from dunsup.numerics.moments import refuse_underflow, require_weight
from dunsup.sampling.draws import Sample, draw_evenly, sample_by_weight

_SAMPLE_ROWS, _SAMPLE_ROWS_A_REGION, _SAMPLE_BYTES = 2048, 256, 2**25
# Between smaller regions, laying the points out for products would cost as much as those.
_ROWS_FOR_PRODUCTS = 2048
# A region is at most this much larger than the average, since borders come from a sample.
_UNEVENNESS = 1.5
# The copies of its points that a task has: as they arrive, joined, as tiles, and a neighbour's.
_COPIES = 4
_BYTES_A_SLOT = 64
# What one core does in a second, of columns times pairs of rows, with products and without.
_PRODUCTS_A_SECOND, _DIFFERENCES_A_SECOND = 5e10, 1e10


class Region(NamedTuple):
    """One region, as a task gets it. What is opened is in memory for as long as it is in use."""

    place: int
    gap: float
    """A lower bound on the reduced distances from the task's queries."""
    pieces: Pieces
    shared: Pieces | None = None
    """What an earlier task has found of the region."""

    def tree(self) -> Tree:
        return Tree(*self.pieces[0])

    def weights(self) -> Vector | None:
        """For each slot. None stands for ones."""
        return next(iter(self.pieces[1]), None)

    def weights_or_ones(self) -> Vector:
        weights = self.weights()
        return np.ones(len(self.tree().numbers)) if weights is None else weights

    def found(self, piece: int) -> Piece:
        assert self.shared is not None
        return self.shared[piece]

    def meeting(self, queries: Tree, kind: int) -> Meeting:
        return Meeting.of(queries, self.tree(), kind)


@dataclass(frozen=True)
class Index:
    """The regions of a data set. They depend on its rows and `dunsup.block-size` alone."""

    space: Space
    borders: Borders
    held: Held
    """The regions that have rows."""
    places: Vector
    """For each region of `borders`, its place in `held`, or that of one nearby if it is empty."""
    boxes: Array
    sizes: Vector
    lengths: Sequence[int]
    """Of the data set's blocks."""
    weighted: bool
    weight: float
    sample: Block
    """Rows from all over the data set, weighted to stand for all. A small one is its own sample."""

    @classmethod
    def of(cls, data: Dataset, space: Space) -> Index:
        """Check the rows and sort them into regions, in a few passes. Cache `data` first."""
        data, width = data.floats(), space.width(data.n_features)
        n_rows, lengths, weighted = data.n_rows, data.lengths(), data.schema.weighted
        n_levels = _n_levels(n_rows, 8 * (width + 1))
        n_drawn = min(
            max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_REGION << n_levels), _SAMPLE_BYTES // (8 * width)
        )
        weight, drawn = data.sum(_survey, space, min(1.0, n_drawn / max(1, n_rows)))
        require_weight(weight)
        sample = drawn.block()
        points = space.points(sample.values)
        refuse_underflow(np.square(points).sum(axis=0), abs(points).max(axis=0))
        borders = Borders.of(points, n_levels)
        if weighted:
            sample = sample_by_weight(data, min(n_drawn, _SAMPLE_ROWS), weight, 0)

        task_bytes = _task_bytes(max(_UNEVENNESS * n_rows / borders.n_regions, *lengths), width)
        blocks = [range(index, index + 1) for index in range(len(lengths))]
        sort = partial(_sort_block, space, borders, weighted)
        by_region = Held.from_blocks(data, blocks, sort, task_bytes=task_bytes)
        held = regroup(by_region, borders.n_regions, _plant, "indexing", task_bytes)
        places, sizes, boxes = map(np.array, held.sum(_outline))
        held = Held([held.handles[place] for place in places])
        nearby = np.searchsorted(places, range(borders.n_regions)).clip(max=len(places) - 1)
        return cls(space, borders, held, nearby, boxes, sizes, lengths, weighted, weight, sample)

    def each(
        self,
        work: Callable[..., Pieces],
        stage: str,
        *own: Sequence[Any],
        within: Vector | float = -1.0,
        shared: Held | None = None,
        slot_bytes: int = 0,
    ) -> Held:
        """`work(region, others, *own)` for each region.

        Parameters
        ----------
        own
            Sequences with a value for each region, or the `handles` of an earlier result.
        within
            A reduced distance, or one for each region. The others are those within it, nearest
            first.
        shared
            An earlier result, which the region and each of the others then bring along.
        slot_bytes
            What the work needs for each point, beyond a few numbers.
        """
        needs, boxes = [], read_only(self.boxes)
        for place, limit in enumerate(np.broadcast_to(within, len(boxes))):
            gaps = box_gaps(boxes, place, boxes, self.space.kind)
            places = _nearest_first(gaps, place, limit)
            values = [row.handles[i] for row in filter(None, [self.held, shared]) for i in places]
            needs.append((places, gaps[places], len(own), *(row[place] for row in own), *values))
        nbytes = _task_bytes(self.sizes.max(), self.boxes.shape[2], slot_bytes)
        return Held.derived(partial(_in_region, work), needs, stage, nbytes)

    def for_rows(
        self, work: Callable[..., Piece], stage: str, *own: Any, lasting: bool, **options: Any
    ) -> Stored:
        """As `each`, for work that gives arrays with an entry for each slot, to go to its row."""
        starts = np.cumsum([0, *self.lengths])
        by_block = self.each(partial(_sort_results, work, starts), stage, *own, **options)
        nbytes = _task_bytes(max(self.lengths), 0, options.get("slot_bytes", 0))
        held = regroup(by_block, len(self.lengths), _in_row_order, "gathering", nbytes)
        return Stored(held, self.lengths, lasting=lasting)

    def few_rows(self, most: int) -> Block:
        """Up to this many rows of the sample."""
        step = max(1, math.ceil(self.sample.n_rows / most))
        return Block(self.sample.values[::step], self.sample.weights_or_ones()[::step] * step)

    def for_queries(self) -> Lookup:
        """What finds the regions around new rows, in any task."""
        nbytes = int(self.sizes.sum()) * 8 * (self.boxes.shape[2] + 3)
        loan = Loan(self.held, nbytes)
        return Lookup(self.space, self.borders, loan, self.places, self.boxes, self.weight)


class Lookup(NamedTuple):
    """An index as a fitted model has it. It can be pickled."""

    space: Space
    borders: Borders
    loan: Loan
    places: Vector
    boxes: Array
    weight: float

    def around(self, values: Rows) -> Iterator[tuple[Vector, Tree, list[Region]]]:
        """Groups of new rows: their positions, their tree, and all regions, nearest first."""
        self.space.check(values)
        points = self.space.points(values)
        homes = self.places[self.borders.regions_of(points)]
        if has_products(self.space.kind, points.shape[1]):  # Those pay for many queries at once.
            homes[:] = homes[0]
        by_home = np.argsort(homes.astype(np.min_scalar_type(len(self.boxes))), kind="stable")
        for rows in np.split(by_home, np.flatnonzero(np.diff(homes[by_home])) + 1):
            tree, order = Tree.of(points.take(rows, axis=0))
            gaps = box_gaps(tree.boxes, 0, read_only(self.boxes), self.space.kind)
            places = _nearest_first(gaps, homes[rows[0]], np.inf)
            regions = [Region(i, gaps[i], self.loan[i]) for i in places]
            yield rows[order[: tree.size]], tree, regions

    def query_bytes(self, slot_bytes: int = 0) -> int:
        """What `around` needs for each row, with work that needs `slot_bytes`."""
        return _slot_bytes(self.boxes.shape[2], slot_bytes)


def announce_long_work(space: Space, n_pairs: float, n_columns: int) -> None:
    """Warn if comparing this many pairs of rows would take hours, and no tree can avoid it."""
    width = space.width(n_columns)
    speed = _PRODUCTS_A_SECOND if has_products(space.kind, width) else _DIFFERENCES_A_SECOND
    if width >= MANY_COLUMNS:
        advice = "Reduce the columns with --pca, fit on fewer rows, or use more workers"
        announce_hours(n_pairs * width / speed, f"Exact search in {n_columns:,} columns", advice)


def announce_hours(core_seconds: float, work: str, advice: str) -> None:
    """Warn if work that takes one core this long will take the cores at hand an hour or more."""
    n_cores = n_threads() if core_seconds >= 3600 else 1
    if (hours := core_seconds / n_cores / 3600) >= 1:
        warnings.warn(
            f"{work} may take {hours:,.0f} hour{'s' * (hours >= 1.5)} on {n_cores} "
            f"core{'s' * (n_cores > 1)}. {advice}.",
            stacklevel=2,
        )


def _n_levels(n_rows: int, row_bytes: int) -> int:
    """How often the rows are halved to make regions that are no larger than blocks."""
    fewest = min(_ROWS_FOR_PRODUCTS, settings.block_size() // row_bytes)
    most = max(LEAF, fewest, cutting.block_rows(n_rows, row_bytes))
    return (max(1, math.ceil(n_rows / most)) - 1).bit_length()


def _slot_bytes(width: int, for_work: int) -> int:
    return _COPIES * 8 * width + _BYTES_A_SLOT + for_work


def _task_bytes(n_rows: float, width: int, slot_bytes: int = 0) -> int:
    nbytes = int(n_rows * _slot_bytes(width, slot_bytes))
    require_memory(nbytes, f"A search among {n_rows:,.0f} rows", "Use a smaller dunsup.block-size")
    return nbytes


def _nearest_first(gaps: Vector, first: int, limit: float) -> Vector:
    places = np.argsort(gaps, kind="stable")
    return np.append(first, places[(gaps[places] <= limit) & (places != first)])


def _survey(block: Block, space: Space, share: float) -> tuple[float, Sample]:
    space.check(block.values)
    weight = block.n_rows if block.weights is None else block.weights.sum()
    return weight, draw_evenly(block._replace(weights=None), 0, share)


def _sort_block(
    space: Space, borders: Borders, weighted: bool, index: int, blocks: Iterator[Block]
) -> Pieces:
    (block,) = blocks
    points, numbers = space.points(block.values), np.arange(block.start, block.start + block.n_rows)
    weights = [block.weights_or_ones()] if weighted else []
    regions = borders.regions_of(points, block.start)
    return keyed(regions, borders.n_regions, points, numbers, *weights)


def _plant(region: int, points: Matrix, numbers: Vector, *weights: Vector) -> Pieces:
    if not len(points):
        return Pieces([()])
    tree, order = Tree.of(points, numbers)
    return Pieces([tuple(tree), tuple(each[order] for each in weights)])


def _outline(pieces: Pieces, place: int) -> tuple[list[int], list[int], list[Array]] | None:
    if not pieces[0]:
        return None
    tree = Tree(*pieces[0])
    return [place], [tree.size], [tree.boxes[0].copy()]


def _in_region(
    work: Callable[..., Pieces], places: Vector, gaps: Vector, n_own: int, *values: Any
) -> Pieces:
    own, pieces = values[:n_own], values[n_own:]
    region, *others = (
        Region(int(place), gaps[i], *pieces[i :: len(places)]) for i, place in enumerate(places)
    )
    return work(region, others, *own)


def _sort_results(work: Callable[..., Piece], starts: Vector, region: Region, *rest: Any) -> Pieces:
    results, tree = work(region, *rest), region.tree()
    numbers = tree.numbers[: tree.size]
    blocks = _blocks_of(numbers, starts)
    rows = (numbers - starts[blocks]).astype(np.uint32)
    return keyed(blocks, len(starts) - 1, rows, *results)


def _blocks_of(numbers: Vector, starts: Vector) -> Vector:
    return np.searchsorted(starts, numbers, "right") - 1


def _in_row_order(block: int, rows: Vector, *results: Array) -> Pieces:
    order = np.empty(len(rows), np.intp)
    order[rows] = np.arange(len(rows))
    return Pieces([tuple(array.take(order, axis=0) for array in results)])
