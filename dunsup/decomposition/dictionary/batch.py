"""Learning in full passes: code all rows, then move the atoms to suit the codes.

Only the lasso's codes are sure to be the best, so under other penalties that step can raise the
objective. No step is therefore kept before its pass has shown a gain. The same check makes it safe
to try a step with momentum first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dunsup.decomposition.dictionary.atoms import Learner
from dunsup.decomposition.dictionary.exchange import exchanged
from dunsup.decomposition.dictionary.statistics import Statistics, statistics_of
from dunsup.engine import Block, Dataset, iterate
from dunsup.numerics.arrays import Matrix, Vector

_SWEEPS = 5
_MOST_MOMENTUM = 0.9
_SHORT_STEP = 0.4


class Alternation(NamedTuple):
    """The state between two iterations."""

    atoms: Matrix
    statistics: Statistics
    """Of the codes in `atoms`."""
    last_target: Matrix
    """Where the last step would have ended without momentum."""
    age: int
    """The steps since momentum last failed."""
    objectives: Vector

    @property
    def objective(self) -> float:
        return self.statistics.costs.objective


def alternate(
    data: Dataset,
    sample: Block,
    learner: Learner,
    start: Callable[[], Matrix],
    *,
    max_iter: int,
    tol: float,
) -> Alternation:
    """Step until the objective falls by less than the share `tol`. Most steps take one pass."""

    def first() -> Alternation:
        atoms = start()
        return Alternation(atoms, statistics_of(data, atoms, learner.rule), atoms, 0, np.empty(0))

    def step(old: Alternation) -> Alternation:
        costs, products = old.statistics.costs, old.statistics[1:]
        dead = np.flatnonzero(costs.uses == 0)
        target = learner.revived(learner.moved(old.atoms, *products, _SWEEPS), dead, sample)
        best = old
        for atoms, age in candidates(old, target, dead):
            statistics = statistics_of(data, atoms, learner.rule)
            if statistics.costs.objective < best.objective:
                best = Alternation(atoms, statistics, target, age, old.objectives)
            if not converged(old, best):
                break
        return best._replace(objectives=np.append(old.objectives, best.objective))

    def candidates(old: Alternation, target: Matrix, dead: Vector) -> Iterator[tuple[Matrix, int]]:
        """The atoms to try in turn, each with the momentum's next age."""
        if old.age:
            drift = target - old.last_target
            drift[dead] = 0
            momentum = min(_MOST_MOMENTUM, old.age / (old.age + 2))
            yield learner.allowed(target + momentum * drift, target), old.age + 1
        yield target, 1
        if learner.rule.algorithm != "l1":
            yield learner.allowed(old.atoms + _SHORT_STEP * (target - old.atoms), old.atoms), 0
        atoms, _ = exchanged(old.atoms, sample, learner, tol)
        if atoms is not old.atoms:
            yield atoms, 0

    def converged(before: Alternation, after: Alternation) -> bool:
        return before.objective - after.objective <= tol * after.objective

    return iterate("dictionary", Alternation, first, step, max_iter=max_iter, until=converged).state
