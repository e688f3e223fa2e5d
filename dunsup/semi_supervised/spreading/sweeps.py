"""The driver: `F = alpha * S @ F + Y`, solved by Gauss-Seidel sweeps.

`S` is the graph, divided on both sides by the roots of its degrees, and `Y` holds the labels (Zhou,
Bousquet, Lal, Weston and Schölkopf, NIPS 2003). `F` falls by orders of magnitude away from the
labels, and only each row's proportions count. Sweeps add and never subtract, so a faint row is as
accurate as a strong one, which it would not be after conjugate gradients. They go outward from the
labels, so the first already reaches as far as the graph does.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from dunsup.engine import Outcome, iterate
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import kernel
from dunsup.numerics.panels import register_width
from dunsup.numerics.simd import (
    fma,
    lane_count,
    lanes_of,
    load_like,
    prefetch,
    register,
    splat,
    store,
)

BYTES_A_CLASS = 40
"""What a fit needs for each node and class."""

# Less than this is taken for nothing, since arithmetic near underflow is slow and loses digits.
_FAINTEST = 1e-280
# Neighbours lie all over the memory, so each is asked for this many links before its turn.
_AHEAD = np.uintp(32)


class Spread(NamedTuple):
    """The state of the sweeps."""

    masses: Matrix
    change: float
    """The most that the last sweep has changed any class's share of any row."""


def spread(
    graph: csr_array, seeds: Matrix, alpha: float, *, max_iter: int, tol: float
) -> Outcome[Matrix]:
    """`F`, from the weight of each class's labels at each node. It is 0 where none reaches."""
    listeners, is_source = graph.tocsc(), seeds.sum(axis=1) > 0
    order = _outward(*_structure(listeners), is_source)
    degrees = listeners.sum(axis=0)
    scales = 1 / np.sqrt(np.where(degrees > 0, degrees, 1))
    # Numbered in that order, the nodes are gone through as they lie in memory.
    links, places = graph[order], np.full(len(seeds), len(order))
    places[order] = np.arange(len(order))
    starts, others = _structure(links)
    strengths = links.data * scales[others] * np.repeat(alpha * scales[order], np.diff(starts))
    others, given = places[others], seeds[is_source] / seeds.max()
    # Those that no label reaches share a last row of zeros, and a vector may be read past that.
    shape = len(order) + lanes_of(np.float64), seeds.shape[1]

    def step(last: Spread) -> Spread:
        masses = last.masses.copy()
        return Spread(masses, _sweep(starts, others, strengths, given, masses))

    (masses, _), n_iter, converged = iterate(
        "spreading",
        Spread,
        lambda: Spread(np.zeros(shape), np.inf),
        step,
        max_iter=max_iter,
        until=lambda _, after: after.change <= tol,
    )
    return Outcome(masses[places], n_iter, converged)


def _structure(matrix: csr_array | csc_array) -> tuple[Vector, Vector]:
    return matrix.indptr.astype(np.int64, copy=False), matrix.indices.astype(np.int64, copy=False)


@kernel
def _outward(starts: Vector, listeners: Vector, is_source: Vector) -> Vector:
    """The nodes that the sources reach, breadth first."""
    order, is_seen, count = np.empty(len(is_source), np.int64), is_source.copy(), 0
    for node in range(len(order)):
        order[count] = node
        count += is_source[node]
    place = 0
    while place < count:
        for link in range(starts[order[place]], starts[order[place] + 1]):
            if not is_seen[listeners[link]]:
                order[count], is_seen[listeners[link]] = listeners[link], True
                count += 1
        place += 1
    return order[:count]


@kernel
def _sweep(
    starts: Vector, others: Vector, strengths: Vector, given: Matrix, masses: Matrix
) -> float:
    """Update the nodes in turn. The first of them have the labels that are `given`."""
    n_classes, change, zero = masses.shape[1], 0.0, register(masses, 0)
    heard = np.empty(n_classes + lane_count(masses))
    for node in range(len(starts) - 1):
        for first in range(0, n_classes, register_width(masses)):
            total = zero
            for link in range(np.uintp(starts[node]), np.uintp(starts[node + 1])):
                upcoming = others[min(link + _AHEAD, np.uintp(len(others) - 1))]
                prefetch(masses, upcoming * n_classes + first)
                theirs = load_like(masses, others[link] * n_classes + first, zero)
                total = fma(splat(zero, strengths[link]), theirs, total)
            store(heard, first, total)
        for k in range(n_classes if node < len(given) else 0):
            heard[k] += given[node, k]
        before = after = 0.0
        for k in range(n_classes):
            before, after = before + masses[node, k], after + heard[k]
        if after < _FAINTEST:
            continue
        old, new = 1 / max(before, _FAINTEST), 1 / after
        for k in range(n_classes):
            change = max(change, abs(heard[k] * new - masses[node, k] * old))
            masses[node, k] = heard[k]
    return change
