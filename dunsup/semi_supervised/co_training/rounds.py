"""The rounds in which each view's classifier labels rows for the other (Blum and Mitchell 1998)."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dunsup.engine import iterate
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.semi_supervised.labels import UNLABELLED

# The last round passes on this share of the unlabelled rows. The rest are too much in doubt.
_LAST_SHARE = 0.8


class _Lessons(NamedTuple):
    """The state between two rounds."""

    n_rounds: int
    codes: Matrix
    """For each view, the class that its classifier is to learn for each row, or -1."""


def co_train(
    opinions: Callable[[int, Vector], Matrix],
    given: Vector,
    proportions: Vector,
    n_rounds: int,
    seed: int,
) -> Matrix:
    """Each view's `codes` in the end. `given` has the rows' own classes, or -1.

    `opinions(view, codes)` fits a view's classifier and gives its probabilities for all rows.
    Each round passes on more rows than the last, and chooses them anew, so that a mistake can heal.
    They keep to the classes' `proportions`, so that no class takes over.
    """
    free, start = np.flatnonzero(given == UNLABELLED), _Lessons(0, np.stack([given, given]))
    if not len(free):
        return start.codes
    free = np.random.default_rng(seed).permutation(free)  # Ties must not go by a file's order.
    most = _LAST_SHARE * len(free)
    counts = np.geomspace(most, min(most, len(given) - len(free)), n_rounds)[::-1]

    def step(old: _Lessons) -> _Lessons:
        codes, quotas = start.codes.copy(), np.ceil(counts[old.n_rounds] * proportions).astype(int)
        for view in range(2):
            codes[1 - view, free] = _most_confident(opinions(view, old.codes[view])[free], quotas)
        return _Lessons(old.n_rounds + 1, codes)

    return iterate("co-training", _Lessons, lambda: start, step, max_iter=n_rounds).state.codes


def discounted(weights: Vector, given: Vector, codes: Vector) -> Vector:
    """With the rows that were passed on weighing together no more than the labelled ones."""
    passed = codes != given
    own, others = weights[given != UNLABELLED].sum(), weights[passed].sum()
    return np.where(passed, own / max(own, others), 1) * weights


def _most_confident(probabilities: Matrix, quotas: Vector) -> Vector:
    """For each class, its code for the surest of the rows that are put in it. The rest get -1."""
    guesses, codes = probabilities.argmax(axis=1), np.full(len(probabilities), UNLABELLED)
    order = np.argsort(-probabilities.max(axis=1), kind="stable")
    for code, quota in enumerate(quotas):
        codes[order[guesses[order] == code][:quota]] = code
    return codes
