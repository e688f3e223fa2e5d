"""Sets of rows that Lloyd's algorithm moves as one, by a rule other than the nearest centre."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dunsup.cluster.assignment import Farthest
from dunsup.cluster.bounds import Relabelled
from dunsup.cluster.tallies import Tally, tally
from dunsup.engine import Block
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.distances import paired_squares


class Ties(NamedTuple):
    """A set costs what its mean would with all its weight, plus a constant.

    Its rows have no weight in the passes.
    """

    sets: Block
    """The mean and the weight of each set."""
    rule: Callable[[Matrix, Vector], Vector] | None = None
    """As `place`. With none, set i stays in cluster i."""

    def place(self, centres: Matrix, before: Vector) -> Vector:
        """The cluster of each set, given those that they had, which are none at the start."""
        if self.rule is None:
            return np.arange(self.sets.n_rows, dtype=np.int32)
        return self.rule(centres, before)

    def tally(self, labels: Vector, means: Matrix, since: Vector | None) -> Tally:
        """The tally of the sets that moved since they had the labels `since`, or else of all."""
        if since is None:
            return tally(self.sets, labels, means)
        moved = np.flatnonzero(labels != since).astype(np.int32)
        return tally(self.sets, labels, means, Relabelled(moved, since[moved]))

    def inertia(self, centres: Matrix, labels: Vector) -> float:
        """What the sets cost in these clusters, but for the constant."""
        squares = paired_squares(self.sets.values, centres, labels)
        return float(squares @ self.sets.weights_or_ones())

    def farthest(self, centres: Matrix, labels: Vector, count: int) -> Farthest | None:
        """The sets that are farthest from their centres, if any can move."""
        squares = paired_squares(self.sets.values, centres, labels)
        return Farthest.of(self.sets, labels, squares, count) if self.rule else None
