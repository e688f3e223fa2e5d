"""The first merges of average and complete linkage, which lists of nearest neighbours prove.

A point that is not on another's list is at least as far from it as the last one that is. So lists
give each linkage between two clusters, or a lower bound on it. Clusters that are proved to be each
other's nearest merge, and the matrix that the rest needs is several times smaller.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.cluster.hierarchy.merges import Merges
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel

N_LISTED = 48
# Sweeps end when one merges no more than this share of the clusters.
_LEAST_SHARE = 1 / 400
_UNKNOWN = -1
_PAIRS, _TOTAL, _REACH, _LONGEST = range(4)


class _Clusters(NamedTuple):
    """A cluster goes by its first point. The others follow in a chain that ends with -1."""

    owners: Vector
    following: Vector
    sizes: Vector
    weights: Vector


def merges_nearby(
    distances: Matrix, numbers: Matrix, weights: Vector, *, complete: bool
) -> tuple[Merges, Vector]:
    """The merges that are proved, and then the first point of each point's cluster."""
    count = len(weights)
    clusters = _Clusters(np.arange(count), np.full(count, -1), np.ones(count), weights.copy())
    merges = Merges.blank(count - 1)
    done = _sweep(distances, numbers, weights, complete, clusters, merges)
    return Merges(merges.pairs[:done], merges.heights[:done]), clusters.owners


@kernel
def _sweep(
    distances: Matrix,
    numbers: Matrix,
    weights: Vector,
    complete: bool,
    clusters: _Clusters,
    merges: Merges,
) -> int:
    count, done, before = len(weights), 0, -len(weights)
    nearest, links = np.empty(count, np.int64), np.empty(count)
    tallies, met = np.zeros((count, 4)), np.empty(count + 1, np.int64)
    while done - before > _LEAST_SHARE * (count - done):
        before = done
        for a in range(count):
            nearest[a] = _UNKNOWN
            if clusters.owners[a] == a:
                nearest[a], links[a] = _nearest(
                    distances, numbers, weights, complete, clusters, a, tallies, met
                )
        for a in range(count):
            b = nearest[a]
            if a < b and nearest[b] == a:
                merges.pairs[done, 0], merges.pairs[done, 1], merges.heights[done] = a, b, links[a]
                done += 1
                _absorb(clusters, a, b)
    return done


@inlined
def _nearest(
    distances: Matrix,
    numbers: Matrix,
    weights: Vector,
    complete: bool,
    clusters: _Clusters,
    a: int,
    tallies: Matrix,
    met: Vector,
) -> tuple[int, float]:
    """The nearest cluster and the linkage, if the lists of a's points prove them."""
    point, n_met, reach, least_reach = a, 0, 0.0, np.inf
    while point >= 0:
        last = distances[point, -1]
        reach, least_reach = reach + weights[point] * last, min(least_reach, last)
        for place in range(numbers.shape[1]):
            other, distance = np.uint64(numbers[point, place]), distances[point, place]
            b, weight = np.uint64(clusters.owners[other]), weights[point] * weights[other]
            met[n_met] = b
            n_met += tallies[b, _PAIRS] == 0
            tallies[b, _PAIRS] += 1
            tallies[b, _TOTAL] += weight * distance
            tallies[b, _REACH] += weight * last
            tallies[b, _LONGEST] = max(tallies[b, _LONGEST], distance)
        point = clusters.following[point]

    best, least, bound = _UNKNOWN, np.inf, np.inf
    for place in range(n_met):
        c = met[place]
        is_known = tallies[c, _PAIRS] == clusters.sizes[a] * clusters.sizes[c]
        if complete:
            link = max(tallies[c, _LONGEST], 0.0 if is_known else least_reach)
        else:
            unlisted = 0.0 if is_known else reach * clusters.weights[c] - tallies[c, _REACH]
            link = (tallies[c, _TOTAL] + unlisted) / (clusters.weights[a] * clusters.weights[c])
        # Ties go by a key that both clusters see alike, or on a grid few would choose each other.
        if c != a and is_known and (link, a ^ c) < (least, a ^ best):
            best, least = c, link
        bound = bound if c == a or is_known else min(bound, link)
        for field in range(4):
            tallies[c, field] = 0.0
    return best if least <= bound else _UNKNOWN, least


@inlined
def _absorb(clusters: _Clusters, a: int, b: int) -> None:
    clusters.sizes[a] += clusters.sizes[b]
    clusters.weights[a] += clusters.weights[b]
    point = last = b
    while point >= 0:
        clusters.owners[point], last, point = a, point, clusters.following[point]
    clusters.following[last], clusters.following[a] = clusters.following[a], b
