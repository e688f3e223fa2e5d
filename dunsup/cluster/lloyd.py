"""Lloyd's algorithm: assign each row to its nearest centre, and move each centre to its mean."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dunsup.cluster.assignment import Assignment, Farthest
from dunsup.cluster.tallies import Tally
from dunsup.cluster.ties import Ties
from dunsup.engine import Outcome, iterate
from dunsup.engine.merging import merge
from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.distances import paired_squares, squared_gaps
from dunsup.numerics.moments import Moments

# A mean that has lost all but this share of its weight has lost digits too, and is summed anew.
_LEAST_SHARE_LEFT = 1e-5
_LEAST_WITHIN = 1e-3
_ROUNDING = 64 * np.finfo(np.float64).eps


class Clusters(NamedTuple):
    """The state between two iterations."""

    centres: Matrix
    means: Matrix
    """The clusters' means, which are the centres unless those have unit length."""
    weights: Vector
    peak_weights: Vector
    """The most that each cluster has weighed since it was summed anew."""
    assigned_to: Matrix | None
    """The centres whose nearest rows the means are of, or None if there are no such."""
    settled: bool
    """Whether no row moved."""
    shifts: Vector
    """For each iteration so far, the sum of the centres' squared shifts."""
    tied: Vector
    """The cluster that each set of the `Ties` was last given."""

    @classmethod
    def at(cls, centres: Matrix) -> Clusters:
        nothing = np.zeros(len(centres))
        return cls(
            centres, centres, nothing, nothing, None, False, np.empty(0), np.empty(0, np.int32)
        )


def lloyd(
    rows: Assignment,
    start: Callable[[], Matrix],
    *,
    spherical: bool,
    max_iter: int,
    tolerance: Callable[[Clusters], float],
    ties: Ties | None = None,
) -> Outcome[Clusters]:
    """Iterate until no row moves, or the centres' squared shifts add up to `tolerance` at most.

    One pass an iteration, which sums only the rows that changed their cluster.
    """

    def step(old: Clusters) -> Clusters:
        moved = rows.tally(old.centres, old.means, since=old.assigned_to)
        if ties:
            since = None if old.assigned_to is None else old.tied
            old = old._replace(tied=ties.place(old.centres, old.tied))
            moved = merge(moved, ties.tally(old.tied, old.means, since))
        if old.assigned_to is None:
            return updated(old, moved, moved.weights, moved.weights)
        weights = old.weights + moved.weights
        if (weights < _LEAST_SHARE_LEFT * old.peak_weights).any():
            return step(old._replace(assigned_to=None))
        return updated(old, moved, weights, np.maximum(weights, old.peak_weights))

    def updated(old: Clusters, moved: Tally, weights: Vector, peaks: Vector) -> Clusters:
        means, anew = moved.added_to(old.means, weights), False
        if n_empty := int(np.count_nonzero(weights == 0)):
            far = rows.farthest(old.centres, n_empty)
            far = merge(far, ties and ties.farthest(old.centres, old.tied, n_empty))
            anew = _relocate(far, old.centres, means, weights.copy())
        if not old.peak_weights.any():  # Sums about a start that was far off have lost digits.
            anew |= (abs(means).max(axis=1) < _LEAST_SHARE_LEFT * abs(old.means).max(axis=1)).any()
        centres = centres_of(means, old.centres, spherical=spherical)
        assigned_to, settled = None if anew else old.centres, moved.n_moved == 0
        shifts = np.append(old.shifts, squared_gaps(centres, old.centres).sum())
        return Clusters(centres, means, weights, peaks, assigned_to, settled, shifts, old.tied)

    def converged(old: Clusters, new: Clusters) -> bool:
        return new.settled or new.shifts[-1] <= tolerance(new)

    return iterate(
        "k-means", Clusters, lambda: Clusters.at(start()), step, max_iter=max_iter, until=converged
    )


def relative_tolerance(share: float, moments: Moments, clusters: Clusters) -> float:
    """A share of the columns' mean variance, as in scikit-learn.

    Where far rows make nearly all of that, it is a share of the variance within the clusters.
    """
    total = moments.squares.sum()
    to_the_one = np.zeros(len(clusters.means), np.int32)
    between = paired_squares(read_only(clusters.means), moments.mean[None], to_the_one)
    within = total * (1 - 1e-12) - clusters.weights @ between
    scale = total if within > _LEAST_WITHIN * total else max(within, 0)
    return share * scale / moments.weight / len(moments.mean)


def centres_of(means: Matrix, old_centres: Matrix, *, spherical: bool) -> Matrix:
    """The means, or their directions. A mean of zero has none, and leaves its centre in place."""
    if not spherical:
        return means
    lengths = np.linalg.norm(means, axis=1, keepdims=True)
    return np.divide(means, lengths, out=old_centres.copy(), where=lengths > 0)


def _relocate(far: Farthest, centres: Matrix, means: Matrix, weights: Vector) -> bool:
    """Give the empty clusters the rows farthest from their centres, and say whether any got one."""
    empty, relocated = np.flatnonzero(weights == 0), False
    for cluster, square, row, weight, donor in zip(empty, *far[1:], strict=False):
        # A row that only rounding sets apart from its centre would be handed back and forth.
        if square > np.square(_ROUNDING * centres[donor]).sum() and weights[donor] > weight:
            weights[donor] -= weight
            means[donor] += (means[donor] - row) * (weight / weights[donor])
            means[cluster], relocated = row, True
    return relocated
