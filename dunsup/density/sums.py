"""The log of a weighted sum of kernels, which does not underflow far from the rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.neighbours.bells import Bell, sum_bells
from dunsup.neighbours.index import Lookup
from dunsup.neighbours.search import nearest_weighted
from dunsup.numerics.arrays import Rows, Vector
from dunsup.numerics.meetings import limits_of

_LEAST_RTOL = 1e-13


class KernelSum(NamedTuple):
    """`exp(log_factor)` times the weighted mean of a bell around each row of an index."""

    rows: Lookup
    bell: Bell
    log_factor: float
    rtol: float = 0.0
    atol: float = 0.0
    """What is left out is at most `atol + rtol * the whole`."""

    def logs(self, values: Rows) -> Vector:
        """The log of the sum at each row."""
        logs, space, bell = np.empty(values.shape[0]), self.rows.space, self.bell
        for places, queries, regions in self.rows.around(values):
            if bell.polynomial:
                limits = limits_of(queries, np.nextafter(space.reduced(bell.width), 0))
                shifts = least = np.zeros(len(limits))
            else:
                nearest, least = nearest_weighted(queries, regions, space.kind)
                shifts, limits = self._reach(nearest.clip(0), least)
                limits = limits_of(queries, limits)
            sums = np.maximum(sum_bells(space, bell, queries, regions, limits, shifts), least)
            with np.errstate(divide="ignore"):
                logs[places] = (np.log(sums / self.rows.weight) - shifts)[: len(places)]
        return logs + self.log_factor

    def _reach(self, nearest: Vector, weights: Vector) -> tuple[Vector, Vector]:
        """The exponent of the nearest row's term, and how far rows count, as a reduced distance."""
        space, power = self.rows.space, 1 if self.bell.rooted else 2
        with np.errstate(divide="ignore", over="ignore"):
            shifts = (space.distances(nearest) / self.bell.width) ** power
            # Even all the weight, if it lay beyond, would add no more than the tolerance.
            last = shifts + np.log(self.rows.weight / weights / max(self.rtol, _LEAST_RTOL))
            last = np.minimum(last, self.log_factor - np.log(self.atol)).clip(0)
        return shifts, np.maximum(space.reduced(self.bell.width * last ** (1 / power)), nearest)
