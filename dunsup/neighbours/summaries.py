"""Rows that one process can hold, which stand for all rows: those themselves, or landmarks."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset, Schema, aside
from dunsup.engine.held import Held, Piece, Pieces
from dunsup.engine.inputs import as_dataset
from dunsup.engine.regroup import Stored
from dunsup.engine.zipping import sum_zipped
from dunsup.estimator.caller import users_level
from dunsup.neighbours.index import Index, Lookup
from dunsup.neighbours.metrics import Space
from dunsup.neighbours.model import RowModel
from dunsup.neighbours.search import BYTES_A_NEIGHBOUR, neighbours_of
from dunsup.numerics.arrays import Matrix, Vector, dense, read_only
from dunsup.numerics.moments import refuse_underflow, require_weight
from dunsup.sampling.landmarks import landmarks

PRACTICAL_BYTES, PRACTICAL_SECONDS = 500e6, 120
"""The most memory and time of one core that a fit is exact for by default.

They are fixed, so that the result does not depend on the machine or on the memory limit.
"""


class SummaryModel(RowModel):
    """A model that is fitted to every row while that is practical, and else to summaries."""

    exact: bool | Literal["auto"]
    exact_: bool

    def _is_exact(self, n_rows: int, count: int, *, is_practical: bool) -> bool:
        return n_rows <= count or (is_practical if self.exact == "auto" else bool(self.exact))

    def _warn_of_summaries(self, n_rows: int, count: int, noun: str) -> None:
        """Unless they were asked for. `noun` is what the method calls them."""
        if self.exact == "auto":
            warnings.warn(
                f"The result is not exact: {n_rows:,} rows are too many, so {count:,} {noun} "
                "stand for them. Pass exact=True (--exact true) to insist, or exact=False to "
                "accept that.",
                stacklevel=users_level(),
            )


class Summaries(NamedTuple):
    """Each row belongs to the nearest summary."""

    rows: Matrix
    weights: Vector
    """Of the rows that belong to each. All are above 0."""
    means: Matrix
    """Of the same rows. It is `rows` itself where nothing is lost."""
    members: Stored
    """For each row of the data set, the number of its summary."""

    @classmethod
    def of_each_row(cls, data: Dataset, space: Space, *, distinct: bool = False) -> Summaries:
        """The rows that have weight, in one pass. `data` is cached.

        If they are to be `distinct` they are also sorted, so that the input's order is forgotten.
        """
        rows, weights = map(np.concatenate, data.floats().sum(_listed, space))
        require_weight(weights.sum())
        _refuse_underflow(rows)
        kept, members = np.flatnonzero(weights), np.cumsum(weights > 0) - 1
        if distinct:
            firsts, copies = distinct_points(space.points(rows[kept]))
            kept, members = kept[firsts], copies[members]
        summaries = rows[kept] if distinct or len(kept) < len(rows) else rows
        if not weights.all():
            nearest = neighbours_of(lookup_of(summaries, space), 1, rows[weights == 0])[1]
            members[weights == 0] = nearest[:, 0]
        spans = pairwise(np.cumsum([0, *data.lengths()]))
        held = Held([Pieces([(members[first:stop].astype(np.int32),)]) for first, stop in spans])
        stored = Stored(held, data.lengths(), lasting=True)
        return cls(summaries, np.bincount(members, weights), summaries, stored)

    @classmethod
    def of_landmarks(cls, data: Dataset, space: Space, count: int, seed: int) -> Summaries:
        """Up to `count` well-spread rows, in five passes. `data` is cached."""
        data = data.floats()
        rows = landmarks_in(space, data, count, seed)
        index, lengths = lookup_of(rows, space), data.lengths()
        blocks = [range(block, block + 1) for block in range(len(lengths))]
        nbytes = max(lengths) * index.query_bytes(BYTES_A_NEIGHBOUR)
        held = Held.from_blocks(data, blocks, partial(_assigned, index), task_bytes=nbytes)
        members = Stored(held, lengths, lasting=True)
        numbers = members.beside(None, _numbers, Schema((), np.dtype(np.int32)))
        nbytes = 8 * (rows.size + len(rows))
        weights, sums = sum_zipped(data, numbers, _totals, len(rows), statistic_bytes=nbytes)
        # Two rows whose distance underflows can both be landmarks, and the first takes all.
        weights = np.maximum(weights, np.finfo(np.float64).tiny)
        return cls(rows, weights, sums / weights[:, None], members)


def landmarks_in(space: Space, data: Dataset, count: int, seed: int) -> Matrix:
    """Up to `count` well-spread rows of cached floats, which are checked, in four passes."""
    data.sum(_check, space)
    rows = landmarks(data, count, seed, space.points)
    _refuse_underflow(rows)
    return rows


def lookup_of(rows: Matrix, space: Space) -> Lookup:
    """The index of rows in memory, made in this process."""
    with aside():
        return Index.of(as_dataset(rows), space).for_queries()


def _refuse_underflow(rows: Matrix) -> None:
    largest = np.array([rows.min(), rows.max()], np.float64)
    refuse_underflow(largest**2, largest)


def distinct_points(points: Matrix) -> tuple[Vector, Vector]:
    """Where each distinct point is first, in ascending order of points, and which each point is."""
    # Most measured points differ in their first column already, and only the others need more.
    _, ranks, counts = np.unique(points[:, 0], return_inverse=True, return_counts=True)
    tied = np.flatnonzero(counts[ranks] > 1)
    bits = read_only(points[tied] + 0.0).view(np.int64)  # -0.0 becomes 0.0.
    # These bytes are in the order of the numbers, and sort many times faster than records do.
    keys = (bits ^ (bits >> 63 | np.iinfo(np.int64).min)).astype(">i8")
    whole = keys.view(np.dtype((np.void, 8 * points.shape[1]))).ravel()
    ranks *= len(points)
    ranks[tied] += np.unique(whole, return_inverse=True)[1]
    return np.unique(ranks, return_index=True, return_inverse=True)[1:]


def _check(block: Block, space: Space) -> None:
    space.check(block.values)


def _listed(block: Block, space: Space) -> tuple[list[Matrix], list[Vector]]:
    space.check(block.values)
    return [dense(block.values)], [block.weights_or_ones()]


def _assigned(index: Lookup, _: int, blocks: Iterator[Block]) -> Pieces:
    (block,) = blocks
    numbers = neighbours_of(index, 1, block.values)[1] if block.n_rows else np.empty((0, 1))
    return Pieces([(numbers[:, 0].astype(np.int32),)])


def _numbers(block: Block, arrays: Piece) -> Vector:
    return arrays[0]


def _totals(block: Block, numbers: Vector, count: int) -> tuple[Vector, Matrix]:
    weights, starts = block.weights_or_ones(), np.arange(block.n_rows + 1)
    belonging = scipy.sparse.csc_array((weights, numbers, starts), (count, block.n_rows))
    return np.bincount(numbers, weights, count), dense(belonging @ block.values)
