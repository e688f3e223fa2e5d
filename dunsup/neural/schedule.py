"""When training does what: the rows of each round, and the rate of each step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dunsup.engine import Dataset
from dunsup.numerics.arrays import Vector
from dunsup.numerics.streams import branch
from dunsup.sampling.epochs import Epochs, Portion

# A round has tasks to pay for, and copies that go their own ways for long cannot be averaged.
# It has about this many products of a row and a weight, which is a few tenths of a second.
_ROUND_WORK = 2**33
_FEWEST_STEPS, _MOST_STEPS = 32, 1024
_PORTION_BYTES = 2**25
_MOST_MOMENTUM = 0.75
_WARMING_STEPS = 50
# The share of all steps over which the rate falls to zero.
_COOLING = 0.4


class Rounds(NamedTuple):
    """In a round each shard goes through a portion of an epoch, several times if it is small."""

    epochs: Epochs
    n_shards: int
    portion_steps: int

    @classmethod
    def of(
        cls, data: Dataset, held_out: Vector, batch_size: int, n_weights: int, n_shards: int
    ) -> Rounds:
        steps = np.clip(_ROUND_WORK // (batch_size * n_weights), _FEWEST_STEPS, _MOST_STEPS)
        fitting = _PORTION_BYTES // data.layout.row_bytes
        most_rows = int(max(2, batch_size, min(steps * batch_size, fitting)))
        epochs = Epochs(data.n_rows, n_shards * -(-data.n_rows // (n_shards * most_rows)), held_out)
        return cls(epochs, n_shards, -(-epochs.portion_rows // batch_size))

    @property
    def epoch_steps(self) -> int:
        """The steps of each shard in which all rows are seen once."""
        return self.portion_steps * self.epochs.n_portions // self.n_shards

    @property
    def lap_steps(self) -> int:
        """The steps between two checks of the loss: whole rounds, about an epoch at most."""
        return self._round_steps * -(-min(self.epoch_steps, _MOST_STEPS) // self._round_steps)

    @property
    def momentum(self) -> float:
        """The share of its last move that the average makes again before a round.

        An average moves only as far as one shard does. With this, it moves as far as all together.
        """
        return min(1 - 1 / self.n_shards, _MOST_MOMENTUM)

    def between(self, start: int, stop: int) -> Iterator[range]:
        """The steps of each round."""
        for first in range(start, stop, self._round_steps):
            yield range(first, min(first + self._round_steps, stop))

    def portions(self, step: int, seed: int) -> list[Portion]:
        """Each shard's rows in the round that starts with this step."""
        epoch, steps = divmod(step, self.epoch_steps)
        first, seed = steps // self.portion_steps * self.n_shards, branch(seed, "epoch", epoch)
        return [self.epochs.portion(first + shard, seed) for shard in range(self.n_shards)]

    @property
    def _round_steps(self) -> int:
        is_epoch = self.portion_steps == self.epoch_steps
        return self.portion_steps * (-(-_FEWEST_STEPS // self.portion_steps) if is_epoch else 1)


class Schedule(NamedTuple):
    """The rate rises to its peak, stays there, and falls to zero by the last step."""

    peak: float
    last_step: int

    def rates(self, steps: range) -> Vector:
        numbers = np.array(steps)
        warming = (numbers + 1) / min(_WARMING_STEPS, (1 - _COOLING) * self.last_step)
        cooling = (self.last_step - numbers) / (_COOLING * self.last_step)
        return self.peak * np.minimum(1, np.minimum(warming, cooling))

    def last_if_level(self, step: int) -> int:
        """The last step if the rate starts to fall at this one, unless it is falling already."""
        return min(self.last_step, int(np.ceil(step / (1 - _COOLING))))
