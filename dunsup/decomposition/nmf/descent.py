"""The loop of a fit: improve the codes and then the parts, with momentum. One pass an iteration.

Alternating steps zigzag along narrow valleys. So each iteration starts ahead of the last parts, in
the direction in which they have just moved, much as in Ang and Gillis (2019). If that overshoots,
the iteration is discarded and the next starts from the parts themselves: the objective never rises.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from dunsup.engine import Outcome, iterate
from dunsup.engine.held import Held
from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.compiling import kernel

# Gains come in bursts, so they are judged over this many iterations.
_WINDOW = 10
_FIRST_MOMENTUM, _MOST_MOMENTUM, _GROWTH, _CUT = 0.5, 0.9, 1.05, 1.5
# The most that momentum multiplies or divides an entry by.
_MOST_FACTOR = 4
# An objective below this share of the loss's scale is zero for all purposes.
_NEGLIGIBLE = 1e-6


class Improved(NamedTuple):
    """Both factors after a pass."""

    codes: Held
    parts: Matrix
    totals: Vector
    """The weighted sum of each component's codes."""
    loss: float
    objective: float
    """The loss and the penalties."""


class Loss(Protocol):
    """A measure of the error, with the way to lower it."""

    @property
    def multiplies(self) -> bool:
        """Whether updates are multiplicative, and so could never leave zero."""

    @property
    def scale(self) -> float:
        """The size of the terms that the loss is made of."""

    def improve(self, codes: Held, parts: Matrix, so_far: float | None) -> Improved:
        """Better codes for these parts, then better parts. `so_far` is the last loss, if any."""


class Descent(NamedTuple):
    """The state between two iterations."""

    best: Improved
    ahead: Matrix | None
    """The parts that the next iteration starts from, unless it starts from the best."""
    momentum: float
    history: Vector
    """The objective after each iteration."""


def descend(
    loss: Loss, start: Callable[[], tuple[Held, Matrix]], *, max_iter: int, tol: float
) -> Outcome[Descent]:
    """Iterate until the objective falls by less than the share `tol` in `_WINDOW` iterations."""

    onward = _multiplied_on if loss.multiplies else _added_on

    def first() -> Descent:
        unscored = Improved(*start(), np.empty(0), np.inf, np.inf)
        return Descent(unscored, None, _FIRST_MOMENTUM, np.empty(0))

    def step(state: Descent) -> Descent:
        old, ahead, momentum, history = state
        so_far = old.loss if len(history) else None
        new = loss.improve(old.codes, old.parts if ahead is None else ahead, so_far)
        if not np.isfinite(new.objective):
            raise ValueError("The factors have overflowed. Rescale the values.")
        if new.objective > old.objective:
            return Descent(old, None, momentum / _CUT, np.append(history, old.objective))
        ahead = onward(new.parts, old.parts, momentum) if len(history) else None
        momentum = min(_MOST_MOMENTUM, momentum * _GROWTH)
        return Descent(new, ahead, momentum, np.append(history, new.objective))

    def finished(before: Descent, after: Descent) -> bool:
        if before.ahead is None and after.best is before.best:
            return True  # Only rounding makes a plain step fail.
        history = after.history
        size = max(history[-1], _NEGLIGIBLE * loss.scale)
        return len(history) > _WINDOW and history[-1 - _WINDOW] - history[-1] <= tol * size

    return iterate("NMF", Descent, first, step, max_iter=max_iter, until=finished)


def _added_on(parts: Matrix, before: Matrix, momentum: float) -> Matrix:
    ahead = np.empty(parts.shape)
    _add_on(read_only(parts).ravel(), read_only(before).ravel(), float(momentum), ahead.ravel())
    return ahead


@kernel
def _add_on(parts: Vector, before: Vector, momentum: float, ahead: Vector) -> None:
    for i in range(len(ahead)):
        ahead[i] = max(parts[i] + momentum * (parts[i] - before[i]), 0.0)


def _multiplied_on(parts: Matrix, before: Matrix, momentum: float) -> Matrix:
    """The same step among logarithms, which also speeds up tiny entries that want to grow."""
    factors = np.divide(parts, before, out=np.ones_like(parts), where=before > 0)
    factors.clip(1 / _MOST_FACTOR, _MOST_FACTOR, out=factors)
    factors **= momentum
    return np.multiply(parts, factors, out=factors)
