"""Expectation-maximisation: share the rows among the components, and fit each to its share."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from dunsup.engine import Dataset, Outcome, iterate
from dunsup.mixture.history import History
from dunsup.mixture.m_step import Mixture, MStep
from dunsup.mixture.statistics import Guidance, expected_statistics


class Fit(NamedTuple):
    """The state between two iterations."""

    mixture: Mixture
    history: History

    @classmethod
    def at(cls, mixture: Mixture, repaired: bool) -> Fit:
        return cls(mixture, History.start(repaired=repaired))


def expectation_maximization(
    data: Dataset,
    start: Callable[[], Fit],
    m_step: MStep,
    *,
    max_iter: int,
    tol: float,
    guidance: Guidance | None = None,
) -> Outcome[Fit]:
    """Iterate until the mean log-likelihood changes by less than `tol`. One pass an iteration."""

    def step(old: Fit) -> Fit:
        statistics = expected_statistics(data, old.mixture.density(), m_step.covariances, guidance)
        mixture, repaired = m_step.mixture(statistics)
        bound = statistics.log_likelihood / statistics.weights.sum()
        return Fit(mixture, old.history.after(bound, repaired=repaired))

    return iterate(
        "EM", Fit, start, step, max_iter=max_iter, until=lambda _, new: abs(new.history.gain) < tol
    )
