"""Getting out of k-means' local optima, by moving centres from where they are not needed.

Lloyd's algorithm cannot take a centre past a gap. A move merges two clusters that differ little,
and uses the freed centre to split one that is really two.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.cluster.assignment import Assignment
from dunsup.cluster.groups import MANY, Groups
from dunsup.cluster.lloyd import centres_of, lloyd
from dunsup.cluster.tallies import tally
from dunsup.engine import Block
from dunsup.engine.inputs import as_dataset, weighted
from dunsup.numerics.arrays import Matrix, Vector, dense, read_only
from dunsup.numerics.distances import all_distances, paired_squares

# Among more clusters than this, each looks for a partner among its neighbours.
_MOST_PARTNERS = 512
_MOST_FAILURES = 2
# The most rounds, and the iterations of a trial, which need only show whether it is better. Among
# many clusters a round makes many moves at once, and costs much of a pass over all rows.
_EFFORT, _EFFORT_FOR_MANY = (30, 10), (5, 2)
_SPLIT_ITERATIONS = 3
# A round that lowers the inertia by less than this share of a mean cluster's has failed.
_LEAST_GAIN = 0.02
# A move is tried if the merge costs less than this many times what the split gains: both
# estimates ignore the neighbours, which can only help.
_OPTIMISM = 4.0
_NEGLIGIBLE = 0.05


class _Fit(NamedTuple):
    centres: Matrix
    inertia: float
    sizes: Vector
    labels: Vector


def refine(
    sample: Block,
    centres: Matrix,
    random: np.random.Generator,
    *,
    spherical: bool,
    tolerance: float,
) -> tuple[Matrix, float]:
    """The centres and their inertia after Lloyd's algorithm on a sample, and all helpful moves."""
    rows = Assignment(weighted(as_dataset(sample.values), sample.weights).cache(), len(centres))
    n_rounds, n_iterations = _EFFORT_FOR_MANY if len(centres) > MANY else _EFFORT

    def settle(start: Matrix) -> _Fit:
        start = centres_of(start, centres, spherical=spherical)
        outcome = lloyd(
            rows,
            lambda: start,
            spherical=spherical,
            max_iter=n_iterations,
            tolerance=lambda _: tolerance,
        )
        inertia, sizes, labels = rows.costs(outcome.state.centres, keep_labels=True)
        return _Fit(outcome.state.centres, inertia, sizes, np.concatenate(labels))

    best, failures = settle(centres), 0
    for _ in range(n_rounds):
        if failures == _MOST_FAILURES or (moved := _moved(sample, best, failures, random)) is None:
            break
        trial = settle(moved)
        helped = trial.inertia < best.inertia * (1 - _LEAST_GAIN / len(centres))
        failures = 0 if helped else failures + 1
        best = min(best, trial, key=lambda fit: fit.inertia)
    return best.centres, best.inertia


def _moved(sample: Block, fit: _Fit, n_failed: int, random: np.random.Generator) -> Matrix | None:
    """The centres after all moves that are sure to help, or else after the most promising one."""
    if len(fit.centres) < 3:
        return None
    halves, gains = _splits(sample, fit, random)
    partners, losses = _merges(fit.centres, fit.sizes)
    centres, free, n_moves = fit.centres.copy(), np.ones(len(gains), bool), 0
    by_gain = list(np.argsort(-gains, kind="stable")[::-1])
    for cluster in np.argsort(losses, kind="stable"):
        spare, kept = sorted([cluster, partners[cluster]], key=fit.sizes.__getitem__)
        # A cluster that takes in a far smaller one is as it was, and may be split too.
        is_absorbed = fit.sizes[spare] <= _NEGLIGIBLE * fit.sizes[kept]
        merged = [spare] if is_absorbed else [spare, kept]
        if not free[merged].all():
            continue
        free[merged] = False
        while by_gain and not free[by_gain[-1]]:
            by_gain.pop()
        if not by_gain or losses[cluster] >= gains[by_gain[-1]] * (1 if n_moves else _OPTIMISM):
            break
        split = by_gain[-1]
        if losses[cluster] >= gains[split] and n_failed:
            n_failed -= 1  # This one has been tried.
            continue
        if not is_absorbed:
            centres[kept] = np.average(centres[merged], 0, fit.sizes[merged])
        centres[[split, spare]], free[split] = halves[split], False
        n_moves += 1
    return centres if n_moves else None


def _splits(sample: Block, fit: _Fit, random: np.random.Generator) -> tuple[np.ndarray, Vector]:
    """Two centres for each cluster, by 2-means within it, and the inertia that they would save."""
    values, labels, (n_clusters, n_columns) = sample.values, fit.labels, fit.centres.shape
    masses = paired_squares(values, fit.centres, labels) * sample.weights_or_ones()
    # Each cluster draws a row in proportion to its mass: the last of its rows in this order.
    order = np.argsort(masses / random.exponential(size=len(masses)), kind="stable")
    drawn = np.zeros(n_clusters, np.intp)
    np.maximum.at(drawn, labels[order], np.arange(len(order)))
    reach = dense(values[order[drawn]]) - fit.centres
    halves = np.stack([fit.centres - reach / 2, fit.centres + reach / 2], axis=1).reshape(
        -1, n_columns
    )
    for _ in range(_SPLIT_ITERATIONS):
        to_first, to_second = (paired_squares(values, halves, 2 * labels + i) for i in (0, 1))
        joined = tally(sample, 2 * labels + (to_second < to_first), halves)
        halves = joined.added_to(halves, joined.weights)
    squares = np.square(halves[::2] - halves[1::2]).sum(axis=1)
    gains = _ward(joined.weights[::2], joined.weights[1::2], squares)
    return halves.reshape(n_clusters, 2, n_columns), gains


def _merges(centres: Matrix, sizes: Vector) -> tuple[Vector, Vector]:
    """For each cluster, the one that it costs least to merge with, and that cost."""
    partners, losses = np.arange(len(centres)), np.full(len(centres), np.inf)
    for members in _neighbourhoods(centres):
        points = read_only(centres[members])
        costs = _ward(sizes[members, None], sizes[members], all_distances(points, points) ** 2)
        np.fill_diagonal(costs, np.inf)
        better = costs.min(axis=0) < losses[members]
        partners[members[better]] = members[costs.argmin(axis=0)[better]]
        losses[members[better]] = costs.min(axis=0)[better]
    return partners, losses


def _neighbourhoods(centres: Matrix) -> list[Vector]:
    """Sets of centres, such that two near ones are nearly always together in some set."""
    if (n_groups := -(-len(centres) // _MOST_PARTNERS)) == 1:
        return [np.arange(len(centres))]
    # Two divisions that go by different columns seldom cut the same pair.
    divisions = (Groups.of_neighbours(centres[:, first::2], n_groups) for first in (0, 1))
    return [members for groups in divisions for members in groups.members()]


def _ward(weights: Vector, others: Vector, squares: Vector) -> Vector:
    """The inertia that merging two clusters adds, given their weights and squared distance."""
    return weights * (others / np.maximum(weights + others, np.finfo(float).tiny)) * squares
