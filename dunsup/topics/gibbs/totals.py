"""Topic totals, kept out of the way of the draws.

A total changes with every token, which would make each draw wait for the one before. So a draw is
proposed with a lower bound on each total, which seldom changes, and is accepted with the ratio of
the bound to the total. That is rejection sampling, and exact.

`totals` holds `n_k + V beta`, and `inverses` one over the bounds.
"""

from typing import Any

import numpy as np

from dunsup.numerics.arrays import Vector
from dunsup.numerics.compiling import inlined

# A new bound is this far below its total, which is also about the share of rejected draws.
_SLACK = 1 / 128


@inlined
def is_stale(totals: Vector, inverses: Vector, topic: Any) -> bool:
    """Whether the topic's bound no longer holds, or would reject too many draws."""
    return not 1 <= totals[topic] * inverses[topic] <= 1 + 2 * _SLACK


@inlined
def renew(totals: Vector, inverses: Vector, topic: Any) -> None:
    """Set the inverse of a new bound."""
    inverses[topic] = (1 + _SLACK) / totals[topic]


@inlined
def accepts(totals: Vector, inverses: Vector, topic: Any, bits: np.uint64) -> bool:
    """Whether to accept a proposal, by the low half of some random bits."""
    return np.int64(np.uint32(bits)) * totals[topic] * inverses[topic] < 2.0**32
