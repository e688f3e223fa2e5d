"""Average and complete linkage, which need the linkage of every pair of clusters.

Lists of neighbours give the first merges. The linkages of the clusters that are left are held as
the upper triangle of a matrix, row by row, and chains of nearest neighbours do the rest.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from dunsup.cluster.hierarchy.merges import Merges
from dunsup.cluster.hierarchy.nearby import N_LISTED, merges_nearby
from dunsup.engine import aside
from dunsup.engine.team import holding, in_parts
from dunsup.neighbours.affinity import nearest_others
from dunsup.neighbours.metrics import Space
from dunsup.neighbours.summaries import distinct_points
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.meetings import all_pairs
from dunsup.numerics.simd import prefetch

# The points of a tile of distances, which stays in the cache.
_TILE_ROWS, _TILE_COLUMNS = 384, 1536
_LIGHTEST = 1e-100
# Of the rows, beside the matrix: as they are, distinct, sorted, and as points.
_COPIES = 4
# A column of the triangle has each entry in a cache line of its own, fetched this far ahead.
_AHEAD = 24


def pairwise_linkage(
    rows: Matrix, weights: Vector, space: Space, complete: bool, advice: str
) -> Merges:
    """All merges, the lowest first. `advice` is for when the matrix does not fit."""
    # Copies would fill each other's lists, and all of them would reach the matrix.
    firsts, originals = distinct_points(space.points(rows))
    copies = np.delete(np.arange(len(rows)), firsts)
    parts = [Merges(np.column_stack([firsts[originals[copies]], copies]), np.zeros(len(copies)))]
    if len(firsts) > 1:
        weights = np.bincount(originals, np.maximum(weights / weights.max(), _LIGHTEST))
        parts.append(_of_distinct(rows[firsts], weights, space, complete, advice).of_leaves(firsts))
    return Merges.joined(parts).by_height()


def _of_distinct(
    rows: Matrix, weights: Vector, space: Space, complete: bool, advice: str
) -> Merges:
    with aside():
        lists = nearest_others(rows, space, min(N_LISTED, len(rows) - 1))
    early, owners = merges_nearby(*lists, weights, complete=complete)
    del lists
    leaves, clusters = np.unique(owners, return_inverse=True)
    totals, order = np.bincount(clusters, weights), np.argsort(clusters, stable=True)
    shares = (weights / totals[clusters])[order]
    work = f"Holding the distances between all pairs of {len(leaves):,} small clusters"
    with holding(4 * len(leaves) ** 2 + _COPIES * 8 * rows.size, work, advice):
        links = _links(space.points(rows[order]), clusters[order], shares, space, complete)
        late = _follow_chains(links, totals, complete)
    return Merges.joined([early, late.of_leaves(leaves)])


def _links(
    points: Matrix, clusters: Vector, shares: Vector, space: Space, complete: bool
) -> Vector:
    """The triangle, from points that are sorted by cluster, each with its share of the weight."""
    count = int(clusters[-1]) + 1
    links = np.zeros(count * (count - 1) // 2)
    # A strip has whole clusters, so that each linkage has one writer.
    edges = np.unique(np.searchsorted(clusters, [*clusters[::_TILE_ROWS], count]))
    strips = [slice(first, stop) for first, stop in pairwise(edges)]

    def fill(strip: int) -> None:
        ours = strips[strip]
        for first in range(ours.start, len(points), _TILE_COLUMNS):
            theirs = slice(first, first + _TILE_COLUMNS)
            tile = space.distances(all_pairs(points[ours], points[theirs], space.kind))
            _add_tile(tile, clusters, shares, int(ours.start), first, complete, links)

    in_parts(fill, len(strips))
    return links


@inlined
def _row_start(a: int, count: int) -> int:
    """The linkage of `a` and a later cluster `b` is at this place plus `b`."""
    return (a * (2 * count - a - 3) >> 1) - 1


@kernel
def _add_tile(
    tile: Matrix,
    clusters: Vector,
    shares: Vector,
    first_row: int,
    first_column: int,
    complete: bool,
    links: Vector,
) -> None:
    merged = np.zeros(tile.shape[1])
    for row in range(len(tile)):
        a, share = clusters[first_row + row], shares[first_row + row]
        for column in range(len(merged)):
            distance, so_far = tile[row, column], merged[column]
            merged[column] = max(so_far, distance) if complete else so_far + share * distance
        if row + 1 < len(tile) and clusters[first_row + row + 1] == a:
            continue
        start = _row_start(a, clusters[-1] + 1)
        for column in range(len(merged)):
            point = np.uint64(first_column + column)
            if clusters[point] > a:
                place = np.uint64(start + clusters[point])
                link, so_far = merged[column], links[place]
                links[place] = max(so_far, link) if complete else so_far + shares[point] * link
            merged[column] = 0.0


@kernel
def _follow_chains(links: Vector, weights: Vector, complete: bool) -> Merges:
    """Go from cluster to nearest cluster until two are each other's, merge those, and go on."""
    count = len(weights)
    merges = Merges(np.empty((count - 1, 2), np.int64), np.empty(count - 1))
    live, chain, length = np.arange(count + _AHEAD) % count, np.empty(count, np.int64), 0
    for done in range(count - 1):
        if not length:
            chain[0], length = live[0], 1
        while True:
            a, before = chain[length - 1], chain[length - 2] if length > 1 else -1
            b, link = _nearest(links, count, live, count - done, a, before)
            if b == before:
                break
            chain[length], length = b, length + 1
        a, b, length = min(a, b), max(a, b), length - 2
        merges.pairs[done, 0], merges.pairs[done, 1], merges.heights[done] = a, b, link
        weights[a] += weights[b]
        _absorb(links, count, live, count - done, a, b, weights[b] / weights[a], complete)
    return merges


@inlined
def _place(a: int, b: int, count: int) -> int:
    return _row_start(min(a, b), count) + max(a, b)


@inlined
def _nearest(
    links: Vector, count: int, live: Vector, n_live: int, a: int, before: int
) -> tuple[int, float]:
    """The nearest of the live clusters. In a tie it is the one before, so that a chain ends."""
    best, least = before, links[_place(a, before, count)] if before >= 0 else np.inf
    for index in range(n_live):
        c = live[index]
        if c == a:
            continue
        prefetch(links, _place(a, live[index + _AHEAD], count))
        link = links[np.uint64(_place(a, c, count))]
        if link < least:
            best, least = c, link
    return best, least


@inlined
def _absorb(
    links: Vector, count: int, live: Vector, n_live: int, a: int, b: int, share: float, most: bool
) -> None:
    """Give `a` the linkages of both clusters, and take `b` off the live ones."""
    n_kept = 0
    for index in range(n_live):
        c = live[n_kept] = live[index]
        n_kept += c != b
        if c != a and c != b:
            prefetch(links, _place(a, live[index + _AHEAD], count))
            prefetch(links, _place(b, live[index + _AHEAD], count))
            place = np.uint64(_place(a, c, count))
            ours, theirs = links[place], links[np.uint64(_place(b, c, count))]
            links[place] = max(ours, theirs) if most else ours + share * (theirs - ours)
