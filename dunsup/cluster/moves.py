"""Getting out of k-means' local optima, by moving centres from where they are not needed.

Lloyd's algorithm cannot take a centre past a gap. A move merges two clusters that differ little,
and uses the freed centre to split one that is really two.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dunsup.cluster.assignment import Assignment
from dunsup.cluster.cells import Cells, Reach, all_labels, members
from dunsup.cluster.lloyd import centres_of, lloyd
from dunsup.cluster.tallies import tally
from dunsup.engine import Block
from dunsup.engine.inputs import as_dataset, weighted
from dunsup.engine.team import in_parts
from dunsup.numerics.arrays import Array, Matrix, Vector, canonical, dense, read_only, take_rows
from dunsup.numerics.distances import all_distances, paired_squares

_CLUSTERS_AT_ONCE = 256
_MOST_FAILURES = 2
_MOST_ROUNDS, _MOST_ROUNDS_IN_CELLS = 30, 8
# A trial need only show whether it is better.
_TRIAL_ITERATIONS = 10
# In these rounds, the rows farthest from their centres are shown those that are out of reach.
_ROUNDS_FOR_STRAYS, _SHARE_OF_STRAYS = (2, 5), 0.1
_SPLIT_ITERATIONS = 3
# A round that lowers the inertia by less than this share of a mean cluster's has failed.
_LEAST_GAIN = 0.02
# A move is tried if the merge costs less than this many times what the split gains: both
# estimates ignore the neighbours, which can only help.
_OPTIMISM = 4.0
_NEGLIGIBLE = 0.05


class Fit(NamedTuple):
    """Centres, and how they divide a sample."""

    centres: Matrix
    inertia: float
    sizes: Vector
    labels: Vector
    reach: Reach


def refine(
    sample: Block,
    centres: Matrix,
    random: np.random.Generator,
    *,
    spherical: bool,
    tolerance: float,
) -> Fit:
    """The fit after Lloyd's algorithm on a sample, and all helpful moves."""
    rows = Assignment(weighted(as_dataset(sample.values), sample.weights).cache(), len(centres))

    def settle(start: Matrix, *_: Any) -> Fit:
        clusters = lloyd(
            rows,
            partial(centres_of, start, centres, spherical=spherical),
            spherical=spherical,
            max_iter=_TRIAL_ITERATIONS,
            tolerance=lambda _: tolerance,
        ).state
        inertia, sizes, labels = rows.costs(clusters.centres, keep_labels=True)
        return Fit(
            clusters.centres, inertia, sizes, np.concatenate(labels), Reach.of_all(len(sizes))
        )

    return _improved(sample, settle(centres), settle, _MOST_ROUNDS, random)


def refine_in_cells(
    sample: Block, cells: Cells, centres: Matrix, random: np.random.Generator, *, spherical: bool
) -> Fit:
    """As `refine`, for many centres, of which a row or a centre looks only at those within reach.

    A round makes many moves at once, and has a single iteration.
    """
    values = sample.values

    def settle(start: Matrix, old_labels: Vector, round_: int) -> Fit:
        start = centres_of(start, centres, spherical=spherical)
        reach = cells.reach(start, values.dtype)
        if isinstance(values, np.ndarray):
            labels = cells.labels(values, start, reach, old_labels)
            if round_ in _ROUNDS_FOR_STRAYS:
                order = np.argsort(-paired_squares(values, start, labels), kind="stable")
                strays = order[: 1 + int(_SHARE_OF_STRAYS * len(order))]
                labels[strays] = all_labels(take_rows(values, strays), start)
        else:
            labels = all_labels(values, start)
        means, sizes, costs = _by_clusters(partial(_means, spherical), sample, labels, start)
        return Fit(means, costs.sum(), sizes, labels, reach)

    first = settle(centres, np.zeros(sample.n_rows, np.int32), -1)
    # The first centres were single rows, which say little of where their clusters lie.
    first = first._replace(reach=cells.reach(first.centres, values.dtype))
    return _improved(sample, first, settle, _MOST_ROUNDS_IN_CELLS, random)


def _improved(
    sample: Block,
    best: Fit,
    settle: Callable[[Matrix, Vector, int], Fit],
    n_rounds: int,
    random: np.random.Generator,
) -> Fit:
    """The best fit of some rounds, each of which makes moves and lets the centres settle."""
    failures, n_clusters = 0, len(best.centres)
    for round_ in range(n_rounds if n_clusters > 2 else 0):
        split = partial(_splits, int(random.integers(2**63)))
        halves, gains = _by_clusters(split, sample, best.labels, best.centres)
        partners, losses = _merges(best, sample.values.dtype)
        if (moved := _moved(best, halves, gains, partners, losses, failures)) is None:
            break
        trial = settle(moved, best.labels, round_)
        helped = trial.inertia < best.inertia * (1 - _LEAST_GAIN / n_clusters)
        failures = 0 if helped else failures + 1
        best = min(best, trial, key=lambda fit: fit.inertia)
        if failures == _MOST_FAILURES:
            break
    return best


def _moved(
    fit: Fit, halves: Array, gains: Vector, partners: Vector, losses: Vector, n_failed: int
) -> Matrix | None:
    """The centres after all moves that are sure to help, or else after the most promising one."""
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


def _by_clusters(
    work: Callable[[Block, Vector, Matrix], tuple[Array, ...]],
    sample: Block,
    labels: Vector,
    centres: Matrix,
) -> tuple[Array, ...]:
    """What `work(rows, labels, centres)` says of each cluster, a few clusters to a task."""
    if len(centres) <= _CLUSTERS_AT_ONCE:
        return work(sample, labels, centres)
    parts = members(labels // _CLUSTERS_AT_ONCE, -(-len(centres) // _CLUSTERS_AT_ONCE))
    weights = sample.weights_or_ones()

    def work_on(part: int) -> tuple[Array, ...]:
        # A row with no weight stands in if these clusters have none.
        rows, first = np.append(parts[part], 0), part * _CLUSTERS_AT_ONCE
        block = Block(
            canonical(take_rows(sample.values, rows)), read_only(np.append(weights[rows[:-1]], 0))
        )
        own = np.append(labels[rows[:-1]] - first, np.int32(0))
        return work(block, own, centres[first : first + _CLUSTERS_AT_ONCE])

    return tuple(map(np.concatenate, zip(*in_parts(work_on, len(parts)), strict=True)))


def _means(
    spherical: bool, rows: Block, labels: Vector, centres: Matrix
) -> tuple[Matrix, Vector, Vector]:
    """Each cluster's new centre, its weight and its inertia."""
    joined = tally(rows, labels, centres)
    centres = centres_of(joined.added_to(centres, joined.weights), centres, spherical=spherical)
    masses = paired_squares(rows.values, centres, labels) * rows.weights_or_ones()
    return centres, joined.weights, np.bincount(labels, masses, len(centres))


def _splits(seed: int, rows: Block, labels: Vector, centres: Matrix) -> tuple[Array, Vector]:
    """Two centres for each cluster, by 2-means within it, and the inertia that they would save."""
    values, random, (n_clusters, n_columns) = (
        rows.values,
        np.random.default_rng(seed),
        centres.shape,
    )
    masses = paired_squares(values, centres, labels) * rows.weights_or_ones()
    # Each cluster draws a row in proportion to its mass: the last of its rows in this order.
    order = np.argsort(masses / random.exponential(size=len(masses)), kind="stable")
    drawn = np.zeros(n_clusters, np.intp)
    np.maximum.at(drawn, labels[order], np.arange(len(order)))
    reach = dense(values[order[drawn]]) - centres
    halves = np.stack([centres - reach / 2, centres + reach / 2], axis=1).reshape(-1, n_columns)
    for _ in range(_SPLIT_ITERATIONS):
        to_first, to_second = (paired_squares(values, halves, 2 * labels + i) for i in (0, 1))
        joined = tally(rows, 2 * labels + (to_second < to_first), halves)
        halves = joined.added_to(halves, joined.weights)
    squares = np.square(halves[::2] - halves[1::2]).sum(axis=1)
    gains = _ward(joined.weights[::2], joined.weights[1::2], squares)
    return halves.reshape(n_clusters, 2, n_columns), gains


def _merges(fit: Fit, dtype: Any) -> tuple[Vector, Vector]:
    """For each cluster, the one within reach that it costs least to merge with, and that cost."""
    partners, losses = np.arange(len(fit.centres)), np.full(len(fit.centres), np.inf)
    rounded = fit.centres.astype(dtype, copy=False)

    def search(cell: int) -> None:
        own, near = fit.reach.own[cell], fit.reach.near[cell]
        if len(own):
            distances = all_distances(read_only(rounded[near]), fit.centres[own])
            costs = _ward(
                fit.sizes[own, None],
                fit.sizes[near],
                np.square(distances.T, dtype=float, order="C"),
            )
            costs[np.arange(len(own)), np.searchsorted(near, own)] = np.inf
            partners[own], losses[own] = near[costs.argmin(axis=1)], costs.min(axis=1)

    in_parts(search, len(fit.reach.own))
    return partners, losses


def _ward(weights: Vector, others: Vector, squares: Vector) -> Vector:
    """The inertia that merging two clusters adds, given their weights and squared distance."""
    with np.errstate(divide="ignore", over="ignore"):
        return squares / (1 / weights + 1 / others)
