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
    improve: Callable[[Matrix], tuple[float, Matrix]],
    *,
    max_iter: int,
    is_level: Callable[[Vector], bool],
) -> Outcome[Ascent]:
    """Iterate until `is_level(history)`. `improve` scores topics, and gives better ones."""

    def at(topics: Matrix, history: Vector) -> Ascent:
        objective, improved = improve(topics)
        return Ascent(topics, improved, np.append(history, objective))

    def step(old: Ascent) -> Ascent:
        new = at(old.improved, old.history)
        # Random topics have no claim to be kept, whatever their score.
        return new if len(old.history) == 1 or new.history[-1] >= old.history[-1] else old

    def finished(old: Ascent, new: Ascent) -> bool:
        return new is old or is_level(new.history[1:])

    return iterate(
        name, Ascent, lambda: at(start(), np.empty(0)), step, max_iter=max_iter, until=finished
    )


def random_topics(n_words: int, n_topics: int, seed: int) -> Matrix:
    """Nearly even topics, with entries of mean 1 and standard deviation 0.1."""
    topics = np.random.default_rng(seed).random((n_words, n_topics))
    topics *= 0.35
    topics += 0.825
    return topics
