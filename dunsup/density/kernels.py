"""The kernels, as functions of `u`: the distance in bandwidths."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import numpy as np

from dunsup.neighbours.bells import Bell
from dunsup.numerics.arrays import Vector

Kernel: TypeAlias = Literal["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"]

_COSINE = [(-(math.pi**2) / 4) ** n / math.factorial(2 * n) for n in range(11)]
_BELLS = {
    "gaussian": Bell(math.sqrt(2)),
    "exponential": Bell(1, rooted=True),
    "tophat": Bell(1, polynomial=[1]),
    "epanechnikov": Bell(1, polynomial=[1, -1]),
    "linear": Bell(1, rooted=True, polynomial=[1, -1]),
    "cosine": Bell(1, polynomial=_COSINE),
}


def bell_of(kernel: str, bandwidth: float) -> Bell:
    """The kernel, with the value 1 at its centre. One that is a polynomial ends at `u = 1`."""
    return _BELLS[kernel]._replace(width=_BELLS[kernel].width * bandwidth)


def log_moment(kernel: str, power: int) -> float:
    """The log of the integral of `kernel(u) * u ** (power - 1)` from 0 on."""
    bell = _BELLS[kernel]
    step = 1 if bell.rooted else 2
    if bell.polynomial:
        return math.log(sum(c / (power + step * n) for n, c in enumerate(bell.polynomial)))
    return math.lgamma(power / step) - math.log(step) + power * math.log(bell.width)


def log_volume(kernel: str, n_columns: int, *, manhattan: bool) -> float:
    """The log of the integral over all space, for a bandwidth of 1."""
    if manhattan:
        ball = n_columns * math.log(2) - math.lgamma(n_columns + 1)
    else:
        ball = n_columns / 2 * math.log(math.pi) - math.lgamma(n_columns / 2 + 1)
    return ball + math.log(n_columns) + log_moment(kernel, n_columns)


def deviation(kernel: str, n_columns: int, *, manhattan: bool) -> float:
    """The standard deviation along a column, for a bandwidth of 1."""
    mean_square = math.exp(log_moment(kernel, n_columns + 2) - log_moment(kernel, n_columns))
    return math.sqrt(mean_square / n_columns * (2 / (n_columns + 1) if manhattan else 1))


def draw_lengths(kernel: str, n_columns: int, count: int, random: np.random.Generator) -> Vector:
    """The `u` of draws from the kernel."""
    if kernel == "gaussian":
        return np.sqrt(random.chisquare(n_columns, count))
    if kernel == "exponential":
        return random.gamma(n_columns, size=count)
    if kernel in ("tophat", "linear"):
        return random.beta(n_columns, 1 + (kernel == "linear"), count)
    lengths = np.sqrt(random.beta(n_columns / 2, 2, count))
    if kernel == "cosine" and count:  # It lies a little under Epanechnikov's kernel.
        refused = random.random(count) * (1 - lengths**2) > np.cos(math.pi / 2 * lengths)
        lengths[refused] = draw_lengths(kernel, n_columns, int(refused.sum()), random)
    return lengths
