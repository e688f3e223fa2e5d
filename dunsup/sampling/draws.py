"""Samples from all blocks. Each row is drawn or not by its own number, whatever the blocks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.engine import Block, Dataset
from dunsup.numerics.arrays import Rows, Vector, canonical, read_only, stack, take_rows
from dunsup.numerics.streams import uniforms


class Sample(NamedTuple):
    """Drawn rows in their order, weighted so that sums over them estimate sums over all rows."""

    pieces: list[Rows]
    weights: list[Vector]

    def block(self) -> Block:
        """The sample as one block."""
        return Block(canonical(stack(self.pieces)), read_only(np.concatenate(self.weights)))


def draw(block: Block, seed: int, chances: Vector | float) -> Sample:
    """A kernel that draws each row with its chance, unless its weight is 0.

    The data set's lengths must be known.
    """
    weights = block.weights_or_ones()
    rows = np.flatnonzero((uniforms(seed, block.start, block.n_rows) < chances) & (weights > 0))
    chances = np.minimum(1, np.broadcast_to(chances, block.n_rows)[rows])
    return Sample([take_rows(block.values, rows)], [weights[rows] / chances])


def draw_evenly(block: Block, seed: int, share: float) -> Sample:
    """As `draw`, for one row out of each run of `1 / share`, at no cost for the others."""
    first, last = int(block.start * share), int((block.start + block.n_rows) * share) + 1
    places = np.arange(first, last) + uniforms(seed, first, last - first)
    rows = (places / share).astype(np.intp) - block.start
    rows = rows[(rows >= 0) & (rows < block.n_rows)]
    weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
    return Sample([take_rows(block.values, rows[weights > 0])], [weights[weights > 0] / share])


def sample_by_weight(data: Dataset, size: int, weight: float, seed: int) -> Block:
    """About `size` rows of a data set of this total weight, or all if there are few more."""
    n_rows = data.n_rows
    per_row = 1.0 if n_rows <= 2 * size else size / n_rows / 2
    return data.sum(_draw_by_weight, seed, per_row, size / weight / 2).block()


def _draw_by_weight(block: Block, seed: int, per_row: float, per_weight: float) -> Sample:
    # Half the draws ignore the weights, so that a few heavy rows cannot make the sample tiny.
    weights = 1.0 if block.weights is None else block.weights
    return draw(block, seed, per_row + per_weight * weights)


def pick(masses: Vector, count: int, random: np.random.Generator) -> Vector:
    """`count` independent positions, each drawn in proportion to its mass."""
    totals = np.cumsum(masses)
    return np.searchsorted(totals, random.random(count) * totals[-1], "right").clip(
        max=len(totals) - 1
    )
