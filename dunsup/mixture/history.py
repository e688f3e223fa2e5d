"""The record of a fit's iterations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.numerics.arrays import Vector


class History(NamedTuple):
    """The lower bound of each iteration, and where the components were repaired."""

    bounds: Vector
    repairs: Vector
    """The positions in `bounds` that come right after a repair, where the bound may fall."""
    bound: float
    """The latest bound, which may be that of an earlier fit."""
    gain: float = np.inf
    """By how much that differs from the one before."""

    @classmethod
    def start(cls, *, repaired: bool = False, bound: float = -np.inf) -> History:
        return cls(np.empty(0), np.zeros(int(repaired), np.int64), bound)

    def after(self, bound: float, *, repaired: bool) -> History:
        """With one more iteration, whose M-step may have made a repair."""
        bounds = np.append(self.bounds, bound)
        repairs = np.append(self.repairs, len(bounds)) if repaired else self.repairs
        # A new repair has yet to show what it does. One that every iteration makes has shown it.
        is_new = repaired and len(self.bounds) not in self.repairs
        return History(
            bounds, repairs, float(bound), np.inf if is_new else float(bound - self.bound)
        )
