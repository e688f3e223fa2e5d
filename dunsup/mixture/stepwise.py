"""Stepwise EM (Cappé and Moulines, 2009): each batch joins running statistics that slowly forget.

The running statistics move fast and stay noisy. The result comes from a second, longer memory of
the same batches, which averages the noise away.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dunsup.engine import Block, Dataset, Outcome, iterate
from dunsup.mixture.em import Fit
from dunsup.mixture.history import History
from dunsup.mixture.m_step import Mixture, MStep
from dunsup.mixture.statistics import Statistics, expected_statistics
from dunsup.numerics.arrays import Vector
from dunsup.numerics.streams import branch
from dunsup.sampling.batches import Batches
from dunsup.sampling.draws import Sample

# A component forgets nothing while it has fewer rows than this, or this many for each column of a
# full covariance. Else a rare one would shrink onto the few rows of the latest batches.
_LEAST_ROWS, _LEAST_ROWS_A_COLUMN = 32, 8
# A component that gets nothing from a round in which it should get this many rows is lost.
_ROWS_MISSED = 50
# There is no use in being nearer to batch EM than this share of batch EM's own sampling error.
_SHARE_OF_ERROR = 0.2


class Memory(NamedTuple):
    """The statistics of past batches. Each component forgets at its own pace."""

    statistics: Statistics
    exposures: Vector
    """For each component, the weight of all rows among which it found its own."""

    @classmethod
    def of(cls, mixture: Mixture, weight: float) -> Memory:
        """As if the mixture had been fitted to rows of this weight."""
        statistics = Statistics(weight * mixture.weights, mixture.means, mixture.covariances)
        return cls(statistics, np.full(len(mixture.weights), weight))

    def joined_by(self, batch: Statistics, keep: float, least: float, most: float = 1) -> Memory:
        """Keep this share, or what leaves a component the weight `least`, and add the batch."""
        kept = (least / self.statistics.weights.clip(least)).clip(keep, most)
        statistics = self.statistics.scaled(kept).merge(batch)
        return Memory(statistics, kept * self.exposures + batch.weights.sum())

    def shares(self) -> Statistics:
        """The statistics for one unit of weight."""
        return self.statistics.scaled(1 / self.exposures)


class Running(NamedTuple):
    """The state between two batches."""

    mixture: Mixture
    memory: Memory
    n_steps: int


class Rounds(NamedTuple):
    """The state between two rounds of batches."""

    running: Running
    average: Running
    """The long memory and its mixture. Its steps are rounds."""
    history: History
    error: float
    """An estimate of the nats a row by which that mixture is short of batch EM's."""
    epochs: float


class Stepping(NamedTuple):
    """How a batch changes the mixture."""

    m_step: MStep
    decay: float

    def step(
        self, state: Running, rows: Block | Dataset, share: float = 0.0
    ) -> tuple[Running, Statistics, bool]:
        """The state after a batch of this share of all rows, its statistics, and any repair."""
        batch = expected_statistics(rows, state.mixture.density())
        if not batch.weights.any():
            return state, batch, False
        keep, least = 1 - (state.n_steps + 1) ** -self.decay, self._least(batch, rows.n_rows)
        # To remember more than all rows would only slow the fit down.
        memory = state.memory.joined_by(batch, keep, least, most=max(0, 1 - share))
        mixture, repaired = self.m_step.mixture(memory.shares())
        return Running(mixture, memory, state.n_steps + 1), batch, repaired

    def until_converged(
        self,
        data: Dataset,
        start: Callable[[], Fit],
        weight: float,
        *,
        batch_size: int,
        max_epochs: int,
        tol: float,
        seed: int,
    ) -> Outcome[Rounds]:
        """Step through batches drawn from all blocks, until the estimated error is below `tol`."""
        batches = Batches.of(data, batch_size)

        def first() -> Rounds:
            mixture, history = start()
            running = Running(mixture, Memory.of(mixture, weight), 0)
            return Rounds(running, running, history, np.inf, 0.0)

        def one_round(state: Rounds) -> Rounds:
            key = branch(seed, "round", len(state.history.bounds))
            new = batches.draw_round(data, key, partial(self._round, batches, key, state))
            return new._replace(epochs=len(new.history.bounds) * batches.share)

        def converged(_: Rounds, state: Rounds) -> bool:
            n_parameters = self.m_step.form.n_parameters(*state.average.mixture.means.shape)
            noise = _SHARE_OF_ERROR * (1 - batches.share) * n_parameters / (2 * data.n_rows)
            return tol > 0 and state.error < max(tol, noise)

        n_rounds = int(np.ceil(max_epochs / batches.share))
        return iterate(
            "mini-batch EM", Rounds, first, one_round, max_iter=n_rounds, until=converged
        )

    def _round(self, batches: Batches, seed: int, old: Rounds, sample: Sample) -> Rounds:
        running, n_rows, repaired = old.running, 0, False
        found: Statistics | None = None
        for rows in batches.split(sample, seed):
            running, batch, mended = self.step(running, rows, batches.share / batches.per_round)
            found = batch if found is None else found.merge(batch)
            n_rows, repaired = n_rows + rows.n_rows, repaired or mended
        if found is None:  # Every row that was drawn has no weight.
            return old._replace(history=old.history.after(old.history.bound, repaired=False))
        lost = (found.weights == 0) & (old.running.mixture.weights * n_rows > _ROWS_MISSED)
        if lost.any():
            mixture, repaired = self.m_step.mixture(running.memory.shares().scaled(~lost))
            running = average = Running(mixture, Memory.of(mixture, found.weights.sum()), 0)
            error = np.inf
        else:
            average, error, mended = self._averaged(old.average, found, n_rows, batches.share == 1)
            repaired |= mended
        bound = found.log_likelihood / found.weights.sum()
        return Rounds(
            running, average, old.history.after(bound, repaired=repaired), error, old.epochs
        )

    def _averaged(
        self, old: Running, found: Statistics, n_rows: int, complete: bool
    ) -> tuple[Running, float, bool]:
        """The average with one more round, its estimated error, and whether it was repaired."""
        # Each round counts in proportion to its number, unless the latest has seen every row.
        keep, least = old.n_steps / (old.n_steps + 1), self._least(found, n_rows)
        memory = old.memory.joined_by(found, keep, least, most=0 if complete else 1)
        mixture, repaired = self.m_step.mixture(memory.shares())
        # A round moves the average by its share, and so shows about that share of the error.
        share = 1 if complete else 2 / (old.n_steps + 2)
        error = mixture.divergence(old.mixture) / share if old.n_steps else np.inf
        return Running(mixture, memory, old.n_steps + 1), error, repaired

    def _least(self, batch: Statistics, n_rows: int) -> float:
        """The weight below which a component forgets nothing."""
        columns = batch.means.shape[1] if self.m_step.form.is_matrix else 0
        return (_LEAST_ROWS + _LEAST_ROWS_A_COLUMN * columns) * batch.weights.sum() / n_rows
