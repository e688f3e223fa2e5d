"""Mini-batch k-means (Sculley, 2010): each centre is the running mean of the rows it has won."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse

from dunsup.cluster.assignment import Assignment
from dunsup.cluster.lloyd import centres_of
from dunsup.cluster.tallies import Tally, tally
from dunsup.cluster.totals import Totals
from dunsup.engine import Block, Dataset, iterate
from dunsup.numerics.arrays import Matrix, Vector, dense, require_finite
from dunsup.numerics.distances import paired_squares
from dunsup.numerics.nearest import Centres, nearest_labels
from dunsup.numerics.streams import branch
from dunsup.sampling.batches import Batches
from dunsup.sampling.draws import Sample, sample_by_weight

# Starved centres are looked for once the batches have had this many rows for each centre.
_ROWS_BETWEEN_REASSIGNMENTS = 10
# A batch of all rows lowers the cost by ever less, which is no reason to go on.
_LEAST_GAIN = 1e-4


class Running(NamedTuple):
    """The state between two batches."""

    centres: Matrix
    means: Matrix
    weights: Vector
    """The weight that each centre has won."""
    n_steps: int = 0
    n_rounds: int = 0
    smoothed_cost: float = np.nan
    least_cost: float = np.inf
    n_stalled: int = 0
    done: bool = False

    @classmethod
    def at(cls, centres: Matrix) -> Running:
        return cls(centres, centres, np.zeros(len(centres)))


class Stepping(NamedTuple):
    """How a batch changes the centres."""

    batch_size: int
    reassignment_ratio: float
    spherical: bool
    seed: int

    def until_converged(
        self,
        data: Dataset,
        start: Callable[[], Matrix],
        *,
        max_steps: int,
        tolerance: float,
        patience: int | None,
    ) -> Running:
        """Step through batches drawn from all blocks. One pass draws a round of them."""
        batches = Batches.of(data, self.batch_size)
        smoothing = min(1, 2 * batches.size / (data.n_rows + 1))
        stopping = _Stopping(max_steps, tolerance, patience or np.inf, smoothing)

        def one_round(state: Running) -> Running:
            seed = branch(self.seed, "round", state.n_rounds)
            steps = partial(self._through, batches, seed, stopping, state)
            return batches.draw_round(data, seed, steps)._replace(n_rounds=state.n_rounds + 1)

        last = iterate(
            "mini-batch k-means",
            Running,
            lambda: Running.at(start()),
            one_round,
            max_iter=batches.rounds_for(max_steps),
            until=lambda _, state: state.done,
        ).state
        means = np.ascontiguousarray(last.means)
        centres = means if last.centres is last.means else np.ascontiguousarray(last.centres)
        return last._replace(centres=centres, means=means)

    def on_all(self, rows: Assignment, state: Running) -> Running:
        """One step with a whole data set as the batch."""
        data = rows.data
        weight = data.sum(_checked_weight)
        state = self._advanced(state, rows.tally(state.centres, state.means))
        if weight > 0 and self._is_time_to_reassign(state, data.n_rows):
            seed = branch(self.seed, "step", state.n_steps)
            state = self._reassigned(
                state, sample_by_weight(data, 64 + len(state.centres), weight, seed)
            )
        return state

    def _through(
        self, batches: Batches, seed: int, stopping: _Stopping, state: Running, sample: Sample
    ) -> Running:
        needs_centres = self.reassignment_ratio or stopping.tolerance
        if scipy.sparse.issparse(sample.pieces[0]) and not needs_centres:
            return self._through_sparse(batches.split(sample, seed), stopping, state)
        for batch in batches.split(sample, seed):
            values = batch.values
            centres = Centres.of(
                state.centres, values.dtype, sparse=not isinstance(values, np.ndarray)
            )
            labels = nearest_labels(values, centres)
            cost = np.average(paired_squares(values, state.centres, labels), weights=batch.weights)
            before, state = state, self._advanced(state, tally(batch, labels, state.means))
            if self._is_time_to_reassign(state, batch.n_rows):
                state = self._reassigned(state, batch)
            if (state := stopping.judged(before, state, float(cost))).done:
                break
        return state

    def _through_sparse(
        self, batches: Iterator[Block], stopping: _Stopping, state: Running
    ) -> Running:
        """The same steps, with the centres written out only at the end."""
        totals = Totals(state.means, state.weights, spherical=self.spherical)
        for batch in batches:
            state = state._replace(n_steps=state.n_steps + 1)
            if (state := stopping.judged(state, state, totals.add(batch))).done:
                break
        means = totals.finish()
        centres = centres_of(means, state.centres, spherical=self.spherical)
        return state._replace(centres=centres, means=means, weights=totals.weights)

    def _advanced(self, state: Running, joined: Tally) -> Running:
        weights = state.weights + joined.weights
        means = joined.added_to(state.means, weights)
        centres = centres_of(means, state.centres, spherical=self.spherical)
        return state._replace(
            centres=centres, means=means, weights=weights, n_steps=state.n_steps + 1
        )

    def _starved(self, state: Running) -> Vector:
        return state.weights < self.reassignment_ratio * state.weights.max()

    def _is_time_to_reassign(self, state: Running, n_rows: int) -> bool:
        period = -(-_ROWS_BETWEEN_REASSIGNMENTS * len(state.centres) // n_rows)
        return state.n_steps % period == 0 and bool(self._starved(state).any())

    def _reassigned(self, state: Running, batch: Block) -> Running:
        starved = self._starved(state)
        movers = np.argsort(state.weights, kind="stable")[: min(starved.sum(), batch.n_rows // 2)]
        random = np.random.default_rng(branch(self.seed, "reassign", state.n_steps))
        rows = dense(batch.values[random.choice(batch.n_rows, len(movers), replace=False)])
        centres, means, weights = state.centres.copy(), state.means.copy(), state.weights.copy()
        centres[movers] = means[movers] = rows
        # With no weight a moved centre would be moved again before it could win any.
        weights[movers] = weights[~starved].min(initial=weights.max())
        return state._replace(centres=centres, means=means, weights=weights)


class _Stopping(NamedTuple):
    max_steps: int
    tolerance: float
    patience: float
    smoothing: float

    def judged(self, before: Running, state: Running, cost: float) -> Running:
        """The state with this batch's mean cost taken into account."""
        done = state.n_steps >= self.max_steps
        if state.n_steps > 2:
            cost = state.smoothed_cost + self.smoothing * (cost - state.smoothed_cost)
        if state.n_steps == 1:  # This was the cost of the seeding.
            return state._replace(smoothed_cost=cost, done=done)
        n_stalled = (
            0
            if cost < state.least_cost * (1 - _LEAST_GAIN * self.smoothing)
            else state.n_stalled + 1
        )
        still = (
            self.tolerance > 0 and np.square(state.centres - before.centres).sum() <= self.tolerance
        )
        return state._replace(
            smoothed_cost=cost,
            least_cost=min(cost, state.least_cost),
            n_stalled=n_stalled,
            done=bool(done or still or n_stalled >= self.patience),
        )


def _checked_weight(block: Block) -> float:
    require_finite(block.values)
    return float(block.weights_or_ones().sum())
