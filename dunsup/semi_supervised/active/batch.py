"""Choosing a varied batch among candidates: each pick is the row that best serves those left."""

from __future__ import annotations

import numpy as np
import scipy.sparse

from dunsup.engine import Block
from dunsup.numerics.arrays import Rows, Vector, canonical, dense, stack, take_rows
from dunsup.numerics.distances import all_distances
from dunsup.sampling.draws import pick
from dunsup.sampling.spread import without_empty_columns

# A pick is the best of so many random trials. A large batch has fewer for each, down to the least.
_MOST_TRIALS, _LEAST_TRIALS, _TRIALS_OF_BATCH = 64, 4, 1024
# The root mean square distance of two rows. Doubts that lie further apart are no more varied.
_USUAL_DISTANCE = np.sqrt(2)
# Stands for the distance from labelled rows while there are none.
_BEYOND_ALL = 1e9


class Batch:
    """The picks so far, and each candidate's distance from the nearest labelled or picked row."""

    def __init__(self, points: Rows, labelled: Rows, size: int, seed: int) -> None:
        """The rows are in comparable units, and `size` is the number of picks to come."""
        self.picks: list[int] = []
        narrow = without_empty_columns(Block(_empty_apart(stack([points, labelled]))))[0].values
        self._points, labelled = canonical(narrow[: points.shape[0]]), narrow[points.shape[0] :]
        self._random, self._size = np.random.default_rng(seed), size
        self._n_trials = int(np.clip(_TRIALS_OF_BATCH // size, _LEAST_TRIALS, _MOST_TRIALS))
        self._distances = np.full(points.shape[0], _BEYOND_ALL)
        for first in range(0, labelled.shape[0], _MOST_TRIALS):
            to_some = all_distances(self._points, dense(labelled[first : first + _MOST_TRIALS]))
            self._distances = np.minimum(self._distances, to_some.min(axis=1))

    def add_typical(self, masses: Vector) -> None:
        """Add the row that brings the pool nearest to the picks."""
        self._add(masses, power=1)

    def add_far(self, masses: Vector) -> None:
        """As `add_typical`, by squared distances, so that a small far group counts."""
        self._add(masses, power=2)

    def add_doubtful(self, ranks: Vector) -> None:
        """Add the row that stands best for the most doubtful ones, which have the first ranks."""
        self._add((1 + ranks / self._size) ** -2, power=2, reach=_USUAL_DISTANCE)

    def _add(self, masses: Vector, power: int, reach: float = np.inf) -> None:
        distances = np.minimum(self._distances, reach)
        needs = masses * distances**power
        needs[self.picks] = 0
        if not needs.any():  # The rows that are left stand for none, or differ too little to tell.
            needs = np.isin(np.arange(len(needs)), self.picks, invert=True)
        trials = np.unique(pick(needs, self._n_trials, self._random))
        to_trials = all_distances(self._points, dense(take_rows(self._points, trials)))
        best = np.argmin(masses @ np.minimum(to_trials, distances[:, None]) ** power)
        self._distances = np.minimum(self._distances, to_trials[:, best])
        self.picks.append(int(trials[best]))


def _empty_apart(values: Rows) -> Rows:
    """Sparse rows with one more column, which gives the empty ones the usual length.

    An empty document is nearer to all others than they are to each other. It would be the most
    typical row, and once it is picked no other would seem to stand for anything.
    """
    if isinstance(values, np.ndarray):
        return values
    is_empty = scipy.sparse.csr_array(np.diff(values.indptr)[:, None] == 0, dtype=values.dtype)
    return canonical(scipy.sparse.hstack([values, is_empty], format="csr"))
