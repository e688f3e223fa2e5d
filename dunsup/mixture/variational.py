"""Variational Bayes: EM in which the M-step finds a posterior, and not one best mixture."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from dunsup.engine import Dataset, Outcome, iterate
from dunsup.mixture.history import History
from dunsup.mixture.m_step import MStep
from dunsup.mixture.merges import candidates, live_first, merged
from dunsup.mixture.posterior import Posterior, Prior
from dunsup.mixture.statistics import Statistics, expected_statistics

# `tol` is for the whole bound of up to this many rows. Beyond, rounding alone would exceed it.
_TOLERANCE_ROWS = 10_000
# Merges are tried once an iteration gains less than this many nats a row. Among few rows, fitting
# the noise goes on gaining more than that: a little for each parameter, up to a limit.
_STALLED_ROW, _NOISE_A_PARAMETER, _MOST_NOISE = 1e-4, 1e-2, 10.0
# A merged component and its neighbours get this many passes to settle,
_TRIAL_PASSES = 4
# unless the merge has cost more than this many nats for each of its rows.
_HOPELESS = 0.02


class Belief(NamedTuple):
    """The state between two iterations."""

    posterior: Posterior
    history: History
    next_merges: int = 0
    """The iteration before which merges are not tried again, unless the fit has converged."""


class _Update(NamedTuple):
    statistics: Statistics
    posterior: Posterior
    bound: float
    repaired: bool


class Inference(NamedTuple):
    """Variational updates on one data set."""

    data: Dataset
    weight: float
    prior: Prior
    m_step: MStep

    def until_converged(
        self, start: Callable[[], Belief], *, merge: bool, max_iter: int, tol: float
    ) -> Outcome[Belief]:
        """Iterate until the bound changes by less than `tol`. One pass an iteration, and trials."""
        tol *= max(1, self.weight / _TOLERANCE_ROWS)

        def step(old: Belief) -> Belief:
            new, next_merges = self._update(old.posterior), old.next_merges
            gain, n_iter = abs(new.bound - old.history.bound), len(old.history.bounds) + 1
            n_parameters = self.m_step.form.n_parameters(*new.posterior.means.shape)
            noise = min(_NOISE_A_PARAMETER * n_parameters, _MOST_NOISE)
            stalled = gain < max(_STALLED_ROW * self.weight, noise)
            # Gains that grow mean that components are still finding their places.
            is_time = stalled and gain < old.history.gain and n_iter >= next_merges
            if merge and (is_time or gain < tol):
                next_merges = 2 * n_iter
                new = self._merged(new)
            history = old.history.after(new.bound, repaired=new.repaired)
            return Belief(new.posterior, history, next_merges)

        def converged(_: Belief, new: Belief) -> bool:
            return abs(new.history.gain) < tol

        return iterate("variational Bayes", Belief, start, step, max_iter=max_iter, until=converged)

    def _update(self, posterior: Posterior) -> _Update:
        completion = partial(self.prior.completed, self.m_step)
        statistics = expected_statistics(self.data, posterior.density(), completion)
        posterior, repaired = self.prior.posterior(statistics, self.m_step)
        bound = statistics.entropy + posterior.log_normaliser()
        return _Update(statistics, posterior, bound, repaired)

    def _merged(self, state: _Update) -> _Update:
        """The state after all merges that raise the bound."""
        while better := self._better(state):
            state = better
        return state

    def _better(self, start: _Update) -> _Update | None:
        """The first merge whose bound overtakes that of as many plain updates."""
        plain, counts = self._trial(start.statistics), start.statistics.weights
        to_beat: list[float] = []
        for group in candidates(start.posterior, counts):
            for n_done, trial in enumerate(self._trial(merged(start.statistics, group))):
                if len(to_beat) == n_done:
                    to_beat.append(max(next(plain).bound, start.bound))
                if trial.bound > to_beat[n_done]:
                    return trial
                if trial.bound < to_beat[n_done] - _HOPELESS * counts[group].sum():
                    break
        return None

    def _trial(self, statistics: Statistics) -> Iterator[_Update]:
        posterior, _ = self.prior.posterior(live_first(statistics), self.m_step)
        for _ in range(_TRIAL_PASSES):
            yield (update := self._update(posterior))
            posterior = update.posterior
