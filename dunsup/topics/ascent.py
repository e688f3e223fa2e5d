"""EM over all documents, for pLSA and batch variational LDA. One pass an iteration.

Each pass infers every document afresh, so nothing is kept for a document, and a mix that went
astray under early topics does not stay there. A fresh inference is not sure to match the last one's
score, so an iteration that would lower the objective is discarded and ends the fit.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dunsup.engine import Outcome, iterate
from dunsup.numerics.arrays import Matrix, Vector

# Mixes are inferred roughly while the topics are rough. That is quicker, and finds better optima.
_FIRST_UPDATES = 10


class Ascent(NamedTuple):
    """The state between two iterations."""

    topics: Matrix
    """Words x topics."""
    improved: Matrix
    """What the M-step makes of them."""
    history: Vector
    """The objective for each token: at the start, and after each iteration."""


def ascend(
    name: str,
    start: Callable[[], Matrix],
    improve: Callable[[Matrix, int], tuple[float, Matrix]],
    *,
    max_iter: int,
    is_level: Callable[[Vector], bool],
) -> Outcome[Ascent]:
    """Iterate until `is_level(history)`.

    `improve(topics, n_updates)` scores topics with this many updates of each document's mix, and
    gives better ones.
    """

    def at(topics: Matrix, history: Vector) -> Ascent:
        objective, improved = improve(topics, _FIRST_UPDATES + len(history) // 2)
        return Ascent(topics, improved, np.append(history, objective))

    def step(old: Ascent) -> Ascent:
        new = at(old.improved, old.history)
        # The first topics have no claim to be kept, whatever their score.
        return new if len(old.history) == 1 or new.history[-1] >= old.history[-1] else old

    def finished(old: Ascent, new: Ascent) -> bool:
        return new is old or is_level(new.history[1:])

    return iterate(
        name, Ascent, lambda: at(start(), np.empty(0)), step, max_iter=max_iter, until=finished
    )
