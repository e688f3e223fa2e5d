"""A seeded sample of an exact size, as a data set of its own, and the rows that it leaves.

The rows are divided into that many equal runs, and one is drawn from each. So the draw depends on
the number of rows alone, and data sets with the same rows give samples that match.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from dunsup.engine import Block, Dataset, cutting
from dunsup.engine.block import join_blocks
from dunsup.engine.sources import Derived, Plan
from dunsup.numerics.arrays import Vector, read_only, take_rows
from dunsup.numerics.streams import branch, uniforms


def sampled(data: Dataset, size: int, seed: int) -> Dataset:
    """`size` rows of numbers with their weights, lazily, or all if there are no more."""
    if size >= data.n_rows:
        return data
    draw = _Draw(data.n_rows, size, branch(seed, "subset"))
    spans = pairwise(accumulate(data.lengths(), initial=0))
    counts = [len(draw.within(start, stop)) for start, stop in spans]
    blocks = cutting.cut(counts, data.layout.row_bytes, split=False)
    groups = [range(pieces[0].chunk, pieces[-1].chunk + 1) for pieces in blocks]
    source = _Sampled(data.source, draw, groups, list(map(cutting.length_of, blocks)))
    return Dataset(source, data.schema._replace(ids=None))


def without_sample(data: Dataset, size: int, seed: int) -> Dataset:
    """All rows, lazily, with no weight on those that `sampled` gives."""
    draw = _Draw(data.n_rows, min(size, data.n_rows), branch(seed, "subset"))
    rest = data.map(partial(_unweighted, draw), data.schema)
    return Dataset(rest.source, rest.schema._replace(weighted=True))


class _Draw(NamedTuple):
    n_rows: int
    size: int
    seed: int

    def within(self, start: int, stop: int) -> Vector:
        """The drawn rows from `start` to `stop`, counted from `start`."""
        run = self.n_rows / self.size
        first, last = max(0, int(start / run) - 1), min(self.size, int(stop / run) + 2)
        edges = np.rint(np.arange(first, last + 1) * run).astype(np.int64)
        offsets = np.diff(edges) * uniforms(self.seed, first, last - first)
        rows = edges[:-1] + offsets.astype(np.int64)
        return rows[(rows >= start) & (rows < stop)] - start


@dataclass(eq=False)
class _Sampled(Derived):
    """Each block holds the drawn rows of a group of the inner source's."""

    draw: _Draw
    groups: Sequence[range]
    lengths: Sequence[int]

    def plan(self, *, use_cache: bool) -> Plan:
        plan = self.inner.plan(use_cache=use_cache)
        parts = plan.grouped(self.groups, [partial(_gathered, self.draw)] * len(self.groups))
        nbytes = int(max(self.lengths) * plan.row_bytes)
        return Plan(
            parts, plan.graph, self.lengths, max(self.lengths), nbytes, plan.task_bytes + 2 * nbytes
        )

    def record(self, lengths: Sequence[int]) -> None:
        pass


def _gathered(draw: _Draw, blocks: Iterator[Block]) -> Block:
    pieces = []
    for block in blocks:
        rows = draw.within(block.start, block.start + block.n_rows)
        weights = None if block.weights is None else block.weights[rows]
        origin = partial(_origin, block.origin, rows)
        pieces.append(Block(take_rows(block.values, rows), weights, origin=origin))
    joined = join_blocks(pieces)
    return joined if joined.weights is None else joined._replace(weights=read_only(joined.weights))


def _origin(of_block: Callable[[int], str], rows: Vector, row: int) -> str:
    return of_block(int(rows[row]))


def _unweighted(draw: _Draw, block: Block) -> Block:
    weights = block.weights_or_ones().copy()
    weights[draw.within(block.start, block.start + block.n_rows)] = 0
    return block._replace(weights=read_only(weights))
