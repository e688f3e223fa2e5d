"""Learning from batches: each joins running statistics that slowly forget, and the atoms move.

This is the online method of Mairal, Bach, Ponce and Sapiro (2010).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dunsup.decomposition.dictionary.atoms import Learner
from dunsup.decomposition.dictionary.exchange import exchanged
from dunsup.decomposition.dictionary.statistics import Statistics, costs_of, statistics_of
from dunsup.engine import Block, Dataset, iterate
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.streams import branch
from dunsup.sampling.batches import Batches
from dunsup.sampling.draws import draw_evenly

# Old codes were made for worse atoms, so about one in this many of the rows seen is remembered.
_FORGETTING = 16
# But never fewer rows than this for each atom, or atoms would turn into single rows.
_LEAST_ROWS_AN_ATOM = 4
# An atom is dead when what is remembered of the rows that used it is less than this much of a row.
_DEAD = 0.1
_WARM_UP_SIZES, _WARM_UP_BATCHES, _WARM_UP_ROWS, _WARM_UP_EPOCHS = (256, 1024), 64, 2**16, 30


class Running(NamedTuple):
    """The atoms, and what is remembered of the `Statistics` of past batches."""

    atoms: Matrix
    code_products: Matrix
    row_products: Matrix
    uses: Vector
    seen: float
    """The weight of all past batches."""

    @classmethod
    def afresh(cls, atoms: Matrix) -> Running:
        return cls.settled(atoms, Statistics.none(*atoms.shape))

    @classmethod
    def settled(cls, atoms: Matrix, statistics: Statistics) -> Running:
        """As if the atoms had been learned from so many rows that these are what is remembered."""
        costs, products = statistics.costs, statistics[1:]
        return cls(atoms, *products, costs.uses, _FORGETTING * costs.weight)

    def after(self, rows: Block | Dataset, sample: Block, learner: Learner, most: float) -> Running:
        """The state after a batch, in which at most the share `most` of the memory is kept.

        Dead atoms are replaced from the rows of `sample`.
        """
        costs, code_products, row_products = statistics_of(rows, self.atoms, learner.rule)
        seen, row = self.seen + costs.weight, costs.weight / rows.n_rows
        remembered = max(seen / _FORGETTING, _LEAST_ROWS_AN_ATOM * len(self.atoms) * row)
        keep = min(most, math.exp(-costs.weight / remembered))
        code_products += keep * self.code_products
        row_products += keep * self.row_products
        products = code_products, row_products
        atoms, uses = learner.moved(self.atoms, *products), costs.uses + keep * self.uses
        dead = np.flatnonzero(uses < _DEAD * row)
        uses[dead] = row  # A new atom has until that is forgotten to find its rows.
        return Running(atoms, *products, uses, seen).replaced(learner.revived(atoms, dead, sample))

    def in_order(self) -> Running:
        """With the atoms that have the largest codes first."""
        order = np.argsort(-self.code_products.diagonal(), kind="stable")
        products = self.code_products[np.ix_(order, order)], self.row_products[order]
        return Running(self.atoms[order], *products, self.uses[order], self.seen)

    def replaced(self, atoms: Matrix) -> Running:
        """With other atoms in some places, of which nothing is remembered."""
        if atoms is self.atoms:
            return self
        new = (atoms != self.atoms).any(axis=1)
        code_products = self.code_products.copy()
        row_products = self.row_products - code_products[:, new] @ self.atoms[new]
        code_products[new], code_products[:, new], row_products[new] = 0, 0, 0
        return Running(atoms, code_products, row_products, self.uses, self.seen)


class Rounds(NamedTuple):
    """The state between two rounds of batches."""

    running: Running
    objectives: Vector
    """After each round, as estimated from a sample."""
    n_idle: int
    """The batches since the objective last improved."""
    epochs: float


class Stepping(NamedTuple):
    """Rounds of batches, until `patience` of them fail to gain the share `tol` on the sample."""

    data: Dataset
    sample: Block
    learner: Learner
    tol: float
    patience: int | None
    seed: int

    def until_converged(
        self, start: Callable[[], Running], batch_size: int, max_epochs: float
    ) -> Rounds:
        """Step through batches drawn from all blocks."""
        batches = Batches.of(self.data, batch_size)
        return iterate(
            "mini-batch dictionary",
            Rounds,
            lambda: Rounds(start(), np.empty(0), 0, 0.0),
            partial(self._one_round, batches),
            max_iter=math.ceil(max_epochs / batches.share),
            until=lambda _, state: self.patience is not None and state.n_idle >= self.patience,
        ).state

    def warm_up(self, start: Callable[[], Running], n_atoms: int) -> Matrix:
        """Atoms for a batch fit to start from. A few batches get further than many passes."""
        size = int(np.clip(self.data.n_rows // _WARM_UP_BATCHES, *_WARM_UP_SIZES))
        # Moving the atoms must not take much longer than coding the batch.
        size = max(size, n_atoms, self.data.schema.sparse * self.data.n_features // 16)
        epochs = min(_WARM_UP_EPOCHS, _WARM_UP_ROWS / self.data.n_rows)
        return self.until_converged(start, size, epochs).running.atoms

    def _one_round(self, batches: Batches, old: Rounds) -> Rounds:
        sample, learner = self.sample, self.learner
        key = branch(self.seed, "round", len(old.objectives))
        # To remember more than all rows would only slow the fit down.
        running, most = old.running, 1 - batches.share / batches.per_round
        # The steps are taken here and not in a task, since a batch is shared among the threads.
        for rows in batches.split(self.data.sum(draw_evenly, key, batches.share), key):
            running = running.after(rows, rows, learner, most)
        objective = costs_of(sample, running.atoms, learner.rule).objective
        goal = old.objectives.min(initial=np.inf) / (1 + self.tol)
        if objective >= goal:
            atoms, objective = exchanged(running.atoms, sample, learner, self.tol)
            running = running.replaced(atoms)
        n_idle = 0 if objective < goal else old.n_idle + batches.per_round
        objectives = np.append(old.objectives, objective)
        return Rounds(running, objectives, n_idle, len(objectives) * batches.share)
