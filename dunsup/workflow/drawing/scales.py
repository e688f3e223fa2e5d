"""From values to places on the page, with round numbers along the way."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dunsup.estimator.pictures import Axis
from dunsup.numerics.arrays import Vector

_MARGIN = 0.04
_MOST_NAMES = 24
_SUFFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


class Scale(NamedTuple):
    """The range of an axis, as logarithms if it is logarithmic, and what is written along it."""

    low: float
    high: float
    log: bool
    ticks: dict[float, str]
    start: float = 0.0
    """The place of `low` on the page, in pixels."""
    stop: float = 1.0

    @classmethod
    def of(cls, axis: Axis, values: Vector, n_ticks: int, *, is_whole: bool, snug: bool) -> Scale:
        """One that holds these values. Unless it is `snug`, it leaves a margin around them."""
        values = _logged(values) if axis.log else np.append(values, [0] * axis.from_zero)
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        margin = 0.0 if snug else _MARGIN * (high - low)
        if high - low <= 1e-12 * abs(high):
            margin = abs(high) / 10 if high and not axis.log else 0.5
        low, high = low - margin * (not axis.from_zero or low != 0), high + margin
        if axis.names is not None:
            step = max(1, math.ceil(len(axis.names) / _MOST_NAMES))
            ticks = {float(place): name for place, name in list(enumerate(axis.names))[::step]}
        elif axis.log:
            places = _round_powers(low, high, n_ticks)
            ticks = {place: _written([place], axis.percent)[0] for place in places}
        else:
            places = _round_numbers(low, high, n_ticks, least_step=float(is_whole))
            ticks = dict(zip(places, _written(places, axis.percent), strict=True))
        return cls(low, high, axis.log, ticks)

    def places(self, values: ArrayLike) -> Vector:
        """Where values lie on the page. Those that cannot be shown are not finite."""
        given = np.atleast_1d(np.asarray(values, np.float64))
        shares = ((_logged(given) if self.log else given) - self.low) / (self.high - self.low)
        return self.start + shares * (self.stop - self.start)


def _logged(values: Vector) -> Vector:
    return np.log10(np.where(values > 0, values, np.nan))


def _round_numbers(low: float, high: float, count: int, least_step: float = 0.0) -> list[float]:
    """Up to about `count` multiples of 1, 2 or 5 times a power of ten."""
    rough = max((high - low) / count, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    return [step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _round_powers(low: float, high: float, count: int) -> list[float]:
    """Round numbers between two logarithms."""
    if high - low < 1:
        return _round_numbers(10**low, 10**high, count)
    if high - low > 2.5:
        return [10**power for power in _round_numbers(low, high, count, least_step=1)]
    powers = range(math.floor(low), math.ceil(high))
    places = [factor * 10.0**power for power in powers for factor in (1, 2, 5)]
    return [place for place in places if low <= math.log10(place) <= high]


def _written(places: list[float], percent: bool) -> list[str]:
    """The numbers in one unit, with the digits that tell them apart."""
    largest = max(map(abs, places), default=0)
    unit, suffix = (0.01, "%") if percent else (1.0, "")
    if 1e4 <= largest < 1e15 and not percent:
        unit, suffix = next(entry for entry in _SUFFIXES if entry[0] <= largest)
    return [f"{place / unit:,.12g}{suffix}" if place else "0" for place in places]
