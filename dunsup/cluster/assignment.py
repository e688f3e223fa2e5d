"""Passes in which every row finds its nearest centre, each one sped up by the one before."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dunsup.cluster.bounds import Move, Relabelled
from dunsup.cluster.groups import GROUP_SIZE, MANY, GroupMove, Groups
from dunsup.cluster.tallies import Tally, sizes_and_inertia, tally
from dunsup.engine import Block, Dataset, Hints, room_for_hints
from dunsup.numerics.arrays import Matrix, Vector, dense
from dunsup.numerics.distances import paired_squares
from dunsup.numerics.nearest import Centres, Nearest

# From this many columns on, a bound for each centre saves more than it costs.
_WIDE = 96
# The bounds for groups take no more room than their row, or than this many values.
_LEAST_BOUNDS = 32
# Labels, bounds, lists of rows and float64 distances.
_SCRATCH_ROW_BYTES = 48


class Costs(NamedTuple):
    """How well centres fit the rows."""

    inertia: float
    """The weighted sum of squared distances to the nearest centre."""
    sizes: Vector
    labels: list[Vector]


class Farthest(NamedTuple):
    """The few rows that are farthest from their centres, the farthest first."""

    most: int
    squares: Vector
    rows: Matrix
    weights: Vector
    labels: Vector

    @classmethod
    def of(cls, block: Block, labels: Vector, squares: Vector, count: int) -> Farthest:
        weights = block.weights_or_ones()
        squares = np.where(weights > 0, squares, -1)
        least = np.partition(squares, -count)[-count] if count < len(squares) else 0
        rows = np.flatnonzero(squares >= max(least, 0))
        rows = rows[np.argsort(-squares[rows], kind="stable")[:count]]
        return cls(count, squares[rows], dense(block.values[rows]), weights[rows], labels[rows])

    def merge(self, other: Farthest) -> Farthest:
        columns = [np.concatenate(pair) for pair in zip(self[1:], other[1:], strict=True)]
        order = np.argsort(-columns[0], kind="stable")[: self.most]
        return Farthest(self.most, *(column[order] for column in columns))


class Assignment:
    """The rows of a data set, assigned to one set of centres after another.

    The kind of bounds follows the shape and the room, and changes no label.
    """

    def __init__(self, data: Dataset, n_clusters: int) -> None:
        self.data = data
        self._statistic_bytes = 8 * n_clusters * data.n_features
        room = room_for_hints() // max(1, data.n_rows * data.dtype.itemsize)
        is_dense, is_wide = not data.schema.sparse, max(_WIDE, n_clusters / 2) <= data.n_features
        self._bound_for_each = is_dense and is_wide and n_clusters <= room
        self._n_groups = 0
        if is_dense and not self._bound_for_each and n_clusters > MANY:
            most = min(room - 2, max(_LEAST_BOUNDS, data.n_features))
            self._n_groups = max(1, min(n_clusters // GROUP_SIZE, most))
        n_bounds = n_clusters if self._bound_for_each else self._n_groups
        self.hint_bytes = data.n_rows * (n_bounds + 2) * data.dtype.itemsize
        self._scratch = data.layout.block_rows * (
            _SCRATCH_ROW_BYTES + n_bounds * data.dtype.itemsize
        )
        self.start_over()

    def start_over(self) -> None:
        """Forget the last centres, when the next have nothing to do with them."""
        self._hints = Hints()
        self._hinted: Matrix | None = None
        self._groups: Groups | None = None

    def tally(self, centres: Matrix, means: Matrix, since: Matrix | None = None) -> Tally:
        """The tally of the rows that moved since the centres `since`, or else of all rows."""
        if since is not None and since is not self._hinted:
            self.start_over()
        return self._sum(_tally, centres, since, means)

    def costs(self, centres: Matrix, *, keep_labels: bool = False) -> Costs:
        """The inertia and the clusters' weights."""
        return self.sum(_costs, centres, len(centres), keep_labels)

    def farthest(self, centres: Matrix, count: int) -> Farthest:
        """The `count` rows of positive weight that are farthest from their centres."""
        return self.sum(Farthest.of, centres, count)

    def sum(self, kernel: Callable[..., Any], centres: Matrix, *args: Any) -> Any:
        """A pass of `kernel(block, labels, squared distances, *args)`."""
        return self._sum(_measured, centres, None, kernel, args)

    def _sum(
        self, kernel: Callable[..., Any], points: Matrix, since: Matrix | None, *args: Any
    ) -> Any:
        before = next(p for p in (since, self._hinted, points) if p is not None)
        self._hinted = points
        return self.data.sum(
            kernel,
            _Step(self._move(before, points), since),
            *args,
            hints=self._hints,
            scratch=self._scratch,
            statistic_bytes=self._statistic_bytes,
        )

    def _move(self, before: Matrix, points: Matrix) -> Move | GroupMove:
        if self._n_groups:
            self._groups = self._groups or Groups.of_neighbours(points, self._n_groups)
            return GroupMove.between(before, points, self._groups, self.data.dtype)
        centres = Centres.of(points, self.data.dtype, sparse=self.data.schema.sparse)
        return Move.between(before, centres, bound_for_each=self._bound_for_each)


class _Step(NamedTuple):
    move: Move | GroupMove
    since: Matrix | None

    def assign(self, block: Block, found: Nearest | None) -> tuple[Nearest, Relabelled | None]:
        """The block's labels, and what changed if `since` asks for that."""
        if found is None:
            # Labels depend on the centres alone, so lost ones can be found again.
            found = self.move.find(block.values, self.since)
            if self.since is None:
                return found, None
        changes = self.move.follow(block.values, found)
        return found, None if self.since is None else changes


def _tally(block: Block, hint: Nearest | None, step: _Step, means: Matrix) -> tuple[Tally, Nearest]:
    found, changes = step.assign(block, hint)
    return tally(block, found.labels, means, changes), found


def _measured(
    block: Block,
    hint: Nearest | None,
    step: _Step,
    kernel: Callable[..., Any],
    args: tuple[Any, ...],
) -> tuple[Any, Nearest]:
    found, _ = step.assign(block, hint)
    squares = paired_squares(block.values, step.move.points, found.labels)
    return kernel(block, found.labels, squares, *args), found


def _costs(
    block: Block, labels: Vector, squares: Vector, n_clusters: int, keep_labels: bool
) -> Costs:
    sizes, inertia = sizes_and_inertia(block, labels, squares, n_clusters)
    return Costs(inertia, sizes, [labels.copy()] if keep_labels else [])
