"""Mini-batches that mix rows of all blocks, so that the order of a file does not matter."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from dunsup.engine import Block, Dataset, require_memory
from dunsup.numerics.arrays import canonical, read_only, take_rows
from dunsup.sampling.draws import Sample, draw_evenly

Result = TypeVar("Result")

# A pass costs a task for every block, so it draws many batches: as many as fit in this.
_ROUND_BYTES = 2**24
_MOST_BATCHES = 256


class Batches(NamedTuple):
    """Rounds of batches. One pass draws a round's rows, and one task steps through them."""

    size: int
    share: float
    """The chance that a round draws a row."""
    per_round: int

    @classmethod
    def of(cls, data: Dataset, size: int) -> Batches:
        size, row_bytes = min(size, data.n_rows), data.layout.row_bytes
        wanted = size * min(_MOST_BATCHES, max(1, int(_ROUND_BYTES / row_bytes / size)))
        n_rows = min(wanted, data.n_rows)
        require_memory(3 * n_rows * row_bytes, "A round of batches", "Lower batch_size")
        return cls(size, n_rows / data.n_rows, round(n_rows / size))

    def rounds_for(self, n_batches: int) -> int:
        """The rounds that hold this many batches."""
        return -(-n_batches // self.per_round)

    def draw_round(self, data: Dataset, seed: int, steps: Callable[[Sample], Result]) -> Result:
        """Draw a round's rows, and return what the picklable `steps` makes of them."""
        return data.sum(draw_evenly, seed, self.share, finish=steps)

    def split(self, sample: Sample, seed: int) -> Iterator[Block]:
        """A round's rows in random batches of about `size`, with their own weights."""
        rows = sample.block()
        weights = rows.weights_or_ones() * self.share
        order = np.random.default_rng(seed).permutation(rows.n_rows)
        for batch in filter(len, np.array_split(order, self.per_round)):
            yield Block(canonical(take_rows(rows.values, batch)), read_only(weights[batch]))
