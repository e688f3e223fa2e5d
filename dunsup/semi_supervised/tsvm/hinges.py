"""The kernels: where the unlabelled rows' scores lie, and the squared hinge loss with its slopes.

There is a column of scores for each class, or with two classes one for the second. A row's code is
its class, or negative if it has no label.
"""

from __future__ import annotations

import numpy as np

from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel

N_BINS = 4096
"""Near the mean, a bin is a two-thousandth of the scores' spread wide."""


@inlined
def _bin_of(score: float, spread: float) -> int:
    """Bins widen with the distance from zero, so that every score has one."""
    return max(0, min(int((1 + score / (spread + abs(score))) * (N_BINS / 2)), N_BINS - 1))


@kernel
def count_scores(
    scores: Matrix, codes: Vector, weights: Vector, spreads: Vector, bins: Matrix
) -> None:
    """Add each unlabelled row's weight to its bin, for each column."""
    for row in range(len(scores)):
        if codes[row] < 0:
            for k in range(scores.shape[1]):
                bins[k, np.uintp(_bin_of(scores[row, k], spreads[k]))] += weights[row]


@kernel
def to_slopes(
    scores: Matrix,
    codes: Vector,
    weights: Vector,
    cost: float,
    intercepts: Vector,
    spreads: Vector,
    cuts: Vector,
) -> tuple[Vector, Vector]:
    """Replace each score by the slope of its loss, and give each column's loss and total slope.

    An unlabelled row counts `cost` times. It is positive if its bin lies above the column's cut,
    and if the cut runs through its bin it is positive for the share of the bin that lies above.
    """
    n_columns = scores.shape[1]
    losses, totals = np.zeros(n_columns), np.zeros(n_columns)
    for row in range(len(scores)):
        code = codes[row]
        weight, own = weights[row] * (cost if code < 0 else 1.0), code - (n_columns == 1)
        for k in range(n_columns):
            guess = max(0.0, min(_bin_of(scores[row, k], spreads[k]) + 1 - cuts[k], 1.0))
            positive = guess if code < 0 else (1.0 if k == own else 0.0)
            decision = scores[row, k] + intercepts[k]
            short, over = max(0.0, 1 - decision), max(0.0, 1 + decision)
            losses[k] += weight * (positive * short * short + (1 - positive) * over * over)
            scores[row, k] = 2 * weight * ((1 - positive) * over - positive * short)
            totals[k] += scores[row, k]
    return losses, totals
