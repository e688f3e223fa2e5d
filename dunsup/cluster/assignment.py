"""Passes in which every row finds its nearest centre, each one sped up by the one before."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dunsup.cluster.bounds import Move, Relabelled, follow
from dunsup.cluster.tallies import Tally, sizes_and_inertia, tally
from dunsup.engine import Block, Dataset, Hints, room_for_hints
from dunsup.numerics.arrays import Matrix, Vector, dense
from dunsup.numerics.distances import paired_squares
from dunsup.numerics.nearest import Centres, Nearest, search

# From this many columns on, a bound for each centre saves more than it costs.
_WIDE = 96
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

    def merge(self, other: Farthest) -> Farthest:
        columns = [np.concatenate(pair) for pair in zip(self[1:], other[1:], strict=True)]
        order = np.argsort(-columns[0], kind="stable")[: self.most]
        return Farthest(self.most, *(column[order] for column in columns))


class Assignment:
    """The rows of a data set, assigned to one set of centres after another."""

    def __init__(self, data: Dataset, n_clusters: int) -> None:
        self.data, self._hints = data, Hints()
        self._hinted: Matrix | None = None
        self._statistic_bytes = 8 * n_clusters * data.n_features
        bound_bytes = data.dtype.itemsize * n_clusters
        each = not data.schema.sparse and max(_WIDE, n_clusters / 2) <= data.n_features
        fits = each and data.n_rows * bound_bytes <= room_for_hints()
        self._n_bounds = n_clusters if fits else 0
        self._scratch = data.layout.block_rows * (_SCRATCH_ROW_BYTES + fits * bound_bytes)

    def tally(self, centres: Matrix, means: Matrix, since: Matrix | None = None) -> Tally:
        """The tally of the rows that moved since the centres `since`, or else of all rows."""
        if since is not None and not np.array_equal(since, self._hinted):  # type: ignore[arg-type]
            self._hints, self._hinted = Hints(), None
        return self._sum(_tally, centres, since, means)

    def costs(self, centres: Matrix, *, keep_labels: bool = False) -> Costs:
        """The inertia and the clusters' weights."""
        return self.sum(_costs, centres, len(centres), keep_labels)

    def farthest(self, centres: Matrix, count: int) -> Farthest:
        """The `count` rows of positive weight that are farthest from their centres."""
        return self.sum(_farthest, centres, count)

    def sum(self, kernel: Callable[..., Any], centres: Matrix, *args: Any) -> Any:
        """A pass of `kernel(block, labels, squared distances, *args)`."""
        return self._sum(_measured, centres, None, kernel, args)

    def _sum(
        self, kernel: Callable[..., Any], points: Matrix, since: Matrix | None, *args: Any
    ) -> Any:
        centres = Centres.of(points, self.data.dtype, sparse=self.data.schema.sparse)
        before = next(p for p in (since, self._hinted, points) if p is not None)
        self._hinted = points
        return self.data.sum(
            kernel,
            _Step(
                Move.between(before, centres, bound_for_each=self._n_bounds > 0),
                since,
                self._n_bounds,
            ),
            *args,
            hints=self._hints,
            scratch=self._scratch,
            statistic_bytes=self._statistic_bytes,
        )


class _Step(NamedTuple):
    move: Move
    since: Matrix | None
    n_bounds: int

    def assign(self, block: Block, found: Nearest | None) -> tuple[Nearest, Relabelled | None]:
        """The block's labels, and what changed if `since` asks for that."""
        if found is None:
            found = Nearest.blank(block.values, self.n_bounds)
            if self.since is None:
                search(block.values, self.move.centres, found)
                return found, None
            # Labels depend on the centres alone, so the lost ones can be found again.
            sparse = not isinstance(block.values, np.ndarray)
            search(block.values, Centres.of(self.since, block.values.dtype, sparse=sparse), found)
        changes = follow(block.values, found, self.move)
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
    squares = paired_squares(block.values, step.move.centres.points, found.labels)
    return kernel(block, found.labels, squares, *args), found


def _costs(
    block: Block, labels: Vector, squares: Vector, n_clusters: int, keep_labels: bool
) -> Costs:
    sizes, inertia = sizes_and_inertia(block, labels, squares, n_clusters)
    return Costs(inertia, sizes, [labels.copy()] if keep_labels else [])


def _farthest(block: Block, labels: Vector, squares: Vector, count: int) -> Farthest:
    weights = block.weights_or_ones()
    squares = np.where(weights > 0, squares, -1)
    least = np.partition(squares, -count)[-count] if count < len(squares) else 0
    rows = np.flatnonzero(squares >= max(least, 0))
    rows = rows[np.argsort(-squares[rows], kind="stable")[:count]]
    return Farthest(count, squares[rows], dense(block.values[rows]), weights[rows], labels[rows])
