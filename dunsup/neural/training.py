"""The one training loop: rounds of Adam on shards of the rows, whose weights are then averaged."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from dunsup.engine import Block, Dataset, iterate
from dunsup.engine.dealing import deal
from dunsup.io.arrays.stored import optional
from dunsup.neural.feeding import Feed
from dunsup.neural.learner import Learner
from dunsup.neural.network import Network, Weights, weights_of
from dunsup.neural.objectives import Batch, Evidence, Objective
from dunsup.neural.schedule import Rounds, Schedule
from dunsup.numerics.arrays import Vector
from dunsup.numerics.streams import branch

# A loss that is this many times that of the start, and of no model at all, will not come back.
_DIVERGED = 100
# Gains are measured against a loss of at least this, or an exact fit would never end.
_NEGLIGIBLE_LOSS = 1e-3
# What loading JAX and compiling add to a process, with the rows that other workers send.
_JAX_BYTES = 450_000_000


class Lesson(NamedTuple):
    """What is to be learned. Every task gets it."""

    network: Network
    objective: Objective
    feed: Feed
    finished: Weights
    """Those of the network's layers `below`."""

    def learn(
        self, learner: Learner, rates: Vector, first: int, per_pass: int, seed: int, rows: Block
    ) -> Learner:
        """Take a step at each of these rates, going through the rows in `per_pass` batches."""
        require_jax()
        from dunsup.neural.steps import take_steps

        random = np.random.default_rng(seed)
        passes = [random.permutation(rows.n_rows) for _ in range(0, len(rates), per_pass)]
        batches = [batch for order in passes for batch in np.array_split(order, per_pass)]
        stacks = self.feed.stacks(rows, list(filter(len, batches[: len(rates)])), seed)
        return take_steps(
            self.network, self.objective, learner, self.finished, stacks, first, rates
        )

    @np.errstate(all="ignore")
    def loss(self, weights: Weights, rows: Block) -> float:
        """The mean loss of some rows, with the same noise each time."""
        n_batches = -(-rows.n_rows // self.feed.batch_size)
        batches = [np.arange(first, rows.n_rows, n_batches) for first in range(n_batches)]
        losses, sizes = [], []
        for stack, count in self.feed.stacks(rows, batches, 0):
            for batch in map(Batch, *(part[:count] for part in stack)):
                losses.append(self.objective.loss(self.network, self.finished | weights, batch, np))
                sizes.append(batch.weights.sum(dtype=float))
        mean = np.average(losses, weights=sizes)
        # Each loss is to be 1 for no model at all, and 0 for a perfect one.
        return float(np.exp(mean) if isinstance(self.objective.criterion, Evidence) else mean)


class Progress(NamedTuple):
    """The state of the loop."""

    learner: Learner
    previous: Weights
    """The weights of a round earlier."""
    best: Weights
    """Those that had the least loss."""
    losses: Vector
    """On the watched rows, at the start and after each lap."""
    n_steps: int
    last_step: int
    """Where training ends. It is brought forward when the loss levels off."""


class Trainer(NamedTuple):
    """The rows and the settings that all stages of a fit share."""

    data: Dataset
    watched: Block
    """The rows whose loss is followed."""
    rounds: Rounds
    shard_bytes: int
    learning_rate: float
    patience: int | None
    """The laps that must gain less than `tol` together for training to end early, if it may."""
    tol: float

    def train(
        self, name: str, lesson: Lesson, start: Weights, max_steps: int, seed: int
    ) -> Progress:
        """Lower the lesson's loss, with up to `max_steps` steps on each shard."""
        rounds, weights = self.rounds, weights_of(lesson.network.layers, start)

        def begin() -> Progress:
            losses = np.array([lesson.loss(weights, self.watched)])
            return Progress(Learner.at(weights), weights, weights, losses, 0, max_steps)

        @np.errstate(all="ignore")  # Weights that have diverged are refused below.
        def lap(before: Progress) -> Progress:
            learner, previous = before.learner, before.previous
            schedule = Schedule(self.learning_rate, before.last_step)
            stop = min(before.n_steps + rounds.lap_steps, before.last_step)
            for steps in rounds.between(before.n_steps, stop):
                ahead, previous = learner.ahead(previous, rounds.momentum), learner.weights
                learner = self._round(lesson, ahead, schedule, steps, seed)
            losses = np.append(before.losses, lesson.loss(learner.weights, self.watched))
            self._refuse_divergence(losses, learner.weights)
            is_best = self.patience is None or losses[-1] < before.losses.min()
            last = schedule.last_if_level(stop) if self.has_levelled(losses) else before.last_step
            best = learner.weights if is_best else before.best
            return Progress(learner, previous, best, losses, stop, last)

        def is_over(before: Progress, after: Progress) -> bool:
            return after.n_steps >= after.last_step

        n_laps = -(-max_steps // rounds.lap_steps)
        return iterate(name, Progress, begin, lap, max_iter=n_laps, until=is_over).state

    def _round(
        self, lesson: Lesson, learner: Learner, schedule: Schedule, steps: range, seed: int
    ) -> Learner:
        learn = partial(
            lesson.learn, learner, schedule.rates(steps), steps.start, self.rounds.portion_steps
        )
        ends = np.cumsum(self.data.lengths())
        hands = [
            portion.hand(ends, partial(learn, branch(seed, "batches", steps.start, shard)))
            for shard, portion in enumerate(self.rounds.portions(steps.start, seed))
        ]
        return Learner.average(
            deal(self.data, hands, hand_bytes=self.shard_bytes, slack=_JAX_BYTES)
        )

    def has_levelled(self, losses: Vector) -> bool:
        """Whether there have been `patience` laps in a row that gained too little."""
        if self.patience is None:
            return False
        least = np.minimum.accumulate(losses)
        before, after = least[: -self.patience], least[self.patience :]
        return bool((before - after <= self.tol * np.maximum(before, _NEGLIGIBLE_LOSS)).any())

    def _refuse_divergence(self, losses: Vector, weights: Weights) -> None:
        is_finite = all(np.isfinite(array).all() for array in weights.values())
        if not (is_finite and losses[-1] <= _DIVERGED * max(1, losses[0])):
            raise ValueError(
                f"Training diverged: the loss went from {losses[0]:.3g} to {losses[-1]:.3g}. "
                f"Lower learning_rate, which is {self.learning_rate:g}."
            )


def require_jax() -> None:
    """Raise, with what to install, unless this process can train."""
    for module in "jax", "optax":
        optional(module, "neural", "Training an autoencoder")
