"""L-BFGS for several functions side by side, with one evaluation of them all in each step.

Each function has a row of every array. One whose trial fails shortens its step while the others
go on, so no pass over the data serves a single line search.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from dunsup.engine import Outcome, iterate
from dunsup.numerics.arrays import Array, Matrix, Vector

Functions: TypeAlias = Callable[[Matrix], tuple[Vector, Matrix]]
"""Gives the value and the gradient at each row."""

_MEMORY = 8
COPIES = 4 * _MEMORY + 12
"""The arrays of the size of the points that a step holds."""
# A trial must gain this share of what the slope promises.
_ENOUGH = 1e-4
_SHORTER = 0.4
_LEAST_COSINE = 1e-8


class Search(NamedTuple):
    """The best points so far, and what has been learnt of the curvature."""

    points: Matrix
    values: Vector
    gradients: Matrix
    moves: Array
    """The last trials' steps, newest first. One that showed no curvature is zero."""
    changes: Array
    """Of the gradients, along those."""
    lengths: Vector
    """Of the next steps, as shares of full ones."""
    steps: Matrix
    """Zero for a function that has settled."""


class Descent(NamedTuple):
    """A function has settled when a step promises to gain less than `tol` of its value."""

    functions: Functions
    curvatures: Vector
    """About the second derivative along each column."""
    tol: float

    def start(self, points: Matrix, earlier: Search | None = None) -> Search:
        """A search from these points, which knows what an `earlier` one of like functions did."""
        nothing = np.empty((0, *points.shape))
        moves, changes = (earlier.moves, earlier.changes) if earlier else (nothing, nothing)
        (values, gradients), lengths = self.functions(points), np.ones(len(points))
        return self._aimed(Search(points, values, gradients, moves, changes, lengths, 0 * points))

    def run(self, start: Callable[[], Search], max_iter: int) -> Outcome[Search]:
        """Step from `start()` until all functions have settled."""
        return iterate("descent", Search, start, self._step, max_iter=max_iter, until=_has_settled)

    def _step(self, search: Search) -> Search:
        if not search.steps.any():
            return search
        trials = search.points + search.steps
        values, gradients = self.functions(trials)
        is_better = values <= search.values + _ENOUGH * np.vecdot(search.gradients, search.steps)
        move, change = search.steps, gradients - search.gradients
        sizes = np.vecdot(move, move * self.curvatures) * np.vecdot(
            change, change / self.curvatures
        )
        is_curved = (np.vecdot(move, change) > _LEAST_COSINE * np.sqrt(sizes))[:, None]
        return self._aimed(
            Search(
                np.where(is_better[:, None], trials, search.points),
                np.where(is_better, values, search.values),
                np.where(is_better[:, None], gradients, search.gradients),
                np.concatenate([[move * is_curved], search.moves[: _MEMORY - 1]]),
                np.concatenate([[change * is_curved], search.changes[: _MEMORY - 1]]),
                np.where(is_better, 1, _SHORTER * search.lengths) * move.any(axis=1),
                move,
            )
        )

    def _aimed(self, search: Search) -> Search:
        """The search with its next steps."""
        steps = -search.lengths[:, None] * self._newton_steps(search)
        promises = -np.vecdot(search.gradients, steps)
        least = max(self.tol, np.finfo(np.float64).eps) * search.values
        return search._replace(steps=steps * (promises > least)[:, None])

    def _newton_steps(self, search: Search) -> Matrix:
        """The gradients times the inverse of the curvature, by the two-loop recursion."""
        bends = np.vecdot(search.moves, search.changes)
        pairs = list(zip(search.moves, search.changes, np.where(bends, bends, np.inf), strict=True))
        steps, parts, scales = search.gradients.copy(), [], np.ones(len(search.points))
        for move, change, bend in pairs:
            parts.append(np.vecdot(move, steps) / bend)
            steps -= parts[-1][:, None] * change
        for _, change, bend in reversed(pairs):
            size = np.vecdot(change, change / self.curvatures)
            np.divide(bend, size, out=scales, where=bend < np.inf)
        steps *= scales[:, None] / self.curvatures
        for move, change, bend in reversed(pairs):
            steps += (parts.pop() - np.vecdot(change, steps) / bend)[:, None] * move
        return steps


def _has_settled(before: Search, after: Search) -> bool:
    return not after.steps.any()
