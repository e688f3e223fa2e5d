"""Rows as the network takes them: scaled, dense, in float32 and in batches of one shape."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dunsup.engine import Block
from dunsup.neural.objectives import Batch
from dunsup.numerics.arrays import Array, Vector, dense, take_rows

# Widths are filled with zeros to a multiple of this, so that similar networks share compiled code.
_WIDTH_STEP = 16
# One call of compiled code takes this many batches, or fewer if they would leave the cache.
_MOST_BATCHES, _STACK_BYTES = 32, 2**22


def filled_width(width: int) -> int:
    return -(-width // _WIDTH_STEP) * _WIDTH_STEP


def filled(array: Array) -> Array:
    """The array with zeros after it, up to the filled width of each side."""
    return np.pad(array, [(0, filled_width(side) - side) for side in array.shape])


class Feed(NamedTuple):
    """How rows become batches."""

    mean: Vector
    scale: float
    batch_size: int
    batch_weight: float
    """That of the rows of an average batch."""
    n_draws: int
    """The normal draws that go with each row."""

    @property
    def stack_bytes(self) -> int:
        return self._n_stacked * self._batch_bytes

    def stacks(self, rows: Block, batches: list[Vector], seed: int) -> Iterator[tuple[Batch, int]]:
        """The batches of these row numbers, several in a stack, and how many each stack has."""
        random, shape = np.random.default_rng(seed), (self._n_stacked, self.batch_size)
        widths = (filled_width(len(self.mean)),), (), (filled_width(self.n_draws),)
        for first in range(0, len(batches), self._n_stacked):
            stack = Batch(*(np.zeros(shape + width, np.float32) for width in widths))
            chosen = batches[first : first + self._n_stacked]
            for numbers, *batch in zip(chosen, *stack, strict=False):
                self._fill(Batch(*(part[: len(numbers)] for part in batch)), rows, numbers, random)
            yield stack, len(chosen)

    def _fill(
        self, batch: Batch, rows: Block, numbers: Vector, random: np.random.Generator
    ) -> None:
        centred = dense(take_rows(rows.values, numbers)) - self.mean
        np.multiply(centred, 1 / self.scale, out=batch.rows[:, : len(self.mean)])
        batch.weights[:] = rows.weights_or_ones()[numbers] / self.batch_weight
        shape = len(numbers), self.n_draws
        batch.noise[:, : self.n_draws] = random.standard_normal(shape, np.float32)

    @property
    def _batch_bytes(self) -> int:
        return 4 * self.batch_size * (filled_width(len(self.mean)) + filled_width(self.n_draws) + 1)

    @property
    def _n_stacked(self) -> int:
        return int(np.clip(_STACK_BYTES // self._batch_bytes, 1, _MOST_BATCHES))
