"""The pass of a query: it draws a few thousand candidates from a pool of any size.

A row's priority is its weight times its appeal over a uniform draw, and the rows of the highest
priority are kept (Duffield, Lund and Thorup, 2007). Taking the most doubtful rows outright would
give nothing but the neighbours of one doubt, where those are many.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dunsup.engine import Block, Dataset, require_memory
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, stack, take_rows
from dunsup.numerics.moments import require_weight
from dunsup.numerics.streams import uniforms
from dunsup.semi_supervised.active.fingerprints import fingerprints
from dunsup.semi_supervised.active.measures import Guides, Strategy, doubts

_LEAST_SIZE, _CHOICES_FOR_EACH_PICK = 2048, 4
_PROBABILITIES_AT_ONCE = 2**19
# Rows without any doubt still need an order.
_LEAST_APPEAL = 1e-30
# Two draws as they are merged, joined, widened and scaled.
_COPIES_OF_DRAW = 12


class Quota(NamedTuple):
    """How many rows a draw keeps."""

    size: int
    n_new: int
    """It keeps more if it takes more to have this many distinct rows that are not `known`."""
    known: Vector
    """The fingerprints of the labelled rows."""

    def kept(self, priorities: Vector, values: Rows) -> Vector:
        """The places of the rows to keep, from the highest priority down."""
        count, n_rows = self.n_new, int(np.count_nonzero(priorities))
        top = _highest(priorities, min(self.size, n_rows))
        while True:
            head = top[:count] if count <= len(top) else _highest(priorities, min(count, n_rows))
            parts = np.array_split(head, 1 + len(head) // _LEAST_SIZE)
            prints = np.concatenate([fingerprints(take_rows(values, part)) for part in parts])
            prints, firsts = np.unique(prints, return_index=True)
            new = np.sort(firsts[~np.isin(prints, self.known)])[: self.n_new]
            if len(new) == self.n_new or count >= n_rows:
                return np.r_[top, head[new[new >= len(top)]]]
            count *= 4


class Draw(NamedTuple):
    """The rows of the highest priority, in that order."""

    quota: Quota
    values: Rows
    numbers: Vector
    weights: Vector
    appeals: Vector
    priorities: Vector

    def merge(self, other: Draw) -> Draw:
        values = stack([self.values, other.values])
        joined = Draw(
            self.quota, values, *map(np.concatenate, zip(self[2:], other[2:], strict=True))
        )
        kept = self.quota.kept(joined.priorities, values)
        return Draw(self.quota, take_rows(values, kept), *(part[kept] for part in joined[2:]))

    def masses(self) -> Vector:
        """The weight of the pool's rows that each stands for."""
        if len(self.numbers) < self.quota.size:
            return self.weights
        threshold = self.priorities[self.quota.size - 1]
        raised = np.maximum(self.weights, threshold / self.appeals)
        return np.where(self.priorities > threshold, raised, self.weights)


class Candidates(NamedTuple):
    """Distinct rows that have no label, in the order of their numbers."""

    values: Rows
    numbers: Vector
    masses: Vector
    """The weight of the pool's rows that each stands for. 0 if it was drawn only for its doubt."""


class Appeal(NamedTuple):
    """All that a task needs to draw from a block."""

    guides: Guides
    probabilities: Callable[[Rows], Matrix] | None
    n_classes: int
    strategy: Strategy

    def of(self, values: Rows) -> list[Vector]:
        """For each draw, how much more likely each row is to be in it."""
        # The 1 is the rows' mean square. It keeps ordinary rows in the draw beside the far ones.
        appeals = [self.guides.squares(values) + 1]
        if self.probabilities:
            step = _PROBABILITIES_AT_ONCE // self.n_classes
            parts = [
                doubts(self.probabilities(canonical(values[first : first + step])), self.strategy)
                for first in range(0, values.shape[0], step)
            ]
            appeals.append(np.square(np.square(np.concatenate(parts))) + _LEAST_APPEAL)
        return appeals


def candidates(pool: Dataset, appeal: Appeal, known: Vector, n_picks: int, seed: int) -> Candidates:
    """Rows to choose `n_picks` from. They do not depend on the blocks of the pool of floats."""
    n_new = _CHOICES_FOR_EACH_PICK * n_picks
    quota, plan = Quota(max(_LEAST_SIZE, n_new), n_new, known), pool.layout
    nbytes = int(min(quota.size + n_new, pool.n_rows) * (plan.row_bytes + 32))
    require_memory(_COPIES_OF_DRAW * nbytes, f"Choosing {n_picks:,} rows", "Ask for fewer")
    scaled = 3 * plan.block_bytes if pool.schema.sparse else 0
    probabilities = 16 * min(_PROBABILITIES_AT_ONCE, plan.block_rows * appeal.n_classes)
    scratch = scaled + probabilities + 8 * (8 + len(appeal.guides.points)) * plan.block_rows
    draws = pool.sum(_draw, appeal, quota, seed, scratch=scratch, statistic_bytes=2 * nbytes)
    require_weight(draws[0].weights.sum())
    numbers = np.concatenate([draw.numbers for draw in draws])
    masses = np.pad(draws[0].masses(), (0, len(numbers) - len(draws[0].numbers)))
    order = np.argsort(numbers, kind="stable")
    values = take_rows(stack([draw.values for draw in draws]), order)
    prints, firsts, copies = np.unique(fingerprints(values), return_index=True, return_inverse=True)
    new = np.sort(firsts[~np.isin(prints, known)])
    masses = np.bincount(copies, masses[order])[copies]
    return Candidates(canonical(take_rows(values, new)), numbers[order[new]], masses[new])


def _draw(block: Block, appeal: Appeal, quota: Quota, seed: int) -> tuple[Draw, ...]:
    values, chances = block.values, uniforms(seed, block.start, block.n_rows)
    draws = []
    for appeals in appeal.of(values):
        priorities = appeals / chances
        if block.weights is not None:
            priorities *= block.weights
        kept = quota.kept(priorities, values)
        weights = np.ones(len(kept)) if block.weights is None else block.weights[kept]
        rows = take_rows(values, kept), block.start + kept, weights
        draws.append(Draw(quota, *rows, appeals[kept], priorities[kept]))
    return tuple(draws)


def _highest(priorities: Vector, count: int) -> Vector:
    """The places of the highest `count`, from the highest down."""
    if not count:
        return np.empty(0, np.intp)
    top = np.flatnonzero(priorities >= np.partition(priorities, -count)[-count])
    return top[np.argsort(-priorities[top])][:count]
