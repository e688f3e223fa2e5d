"""Merges as the drivers find them, SciPy's linkage matrix of them, and its cuts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.compiling import kernel
from dunsup.numerics.simd import prefetch
from dunsup.numerics.unions import find

# Merges come in no order of leaves, so a leaf's entries are fetched this many merges ahead.
_AHEAD = 16


class Merges(NamedTuple):
    """Each names any one leaf of each of its two clusters."""

    pairs: Matrix
    heights: Vector

    @classmethod
    def blank(cls, count: int) -> Merges:
        return cls(np.empty((count, 2), np.int64), np.empty(count))

    @classmethod
    def joined(cls, parts: list[Merges]) -> Merges:
        return cls(*map(np.concatenate, zip(cls.blank(0), *parts, strict=True)))

    def of_leaves(self, leaves: Vector) -> Merges:
        """The same merges, with `leaves[i]` in the place of each `i`."""
        return Merges(leaves[self.pairs], self.heights)

    def by_height(self, *, stable: bool = True) -> Merges:
        """From the lowest up. If `stable`, those that are level keep their order."""
        order = np.argsort(self.heights, stable=stable)
        return Merges(self.pairs.take(order, axis=0), self.heights[order])

    def linkage_matrix(self) -> Matrix:
        """A row for each merge: its two nodes, its height, and the number of leaves below it.

        The `n` leaves are the first nodes, and merge `i` makes node `n + i`.
        """
        return _numbered(self.pairs, self.heights)


def n_merges_below(linkage: Matrix, height: float) -> int:
    """How many merges come before the first that is at least this high."""
    return int(np.append(linkage[:, 2] >= height, True).argmax())


def clusters_after(linkage: Matrix, n_merges: int) -> Vector:
    """For each leaf, the highest node above it that the first merges make."""
    children = linkage[:n_merges, :2].astype(np.int64, order="C")
    if n_merges and not 0 <= children.min() <= children.max() < len(linkage) + n_merges:
        raise ValueError("linkage_matrix_ names nodes that its merges have not made.")
    return _tops(read_only(children), len(linkage) + 1)


@kernel
def _numbered(pairs: Matrix, heights: Vector) -> Matrix:
    n_leaves, linkage = len(pairs) + 1, np.empty((len(pairs), 4))
    parents, nodes, sizes = np.arange(n_leaves), np.arange(n_leaves), np.ones(n_leaves, np.int64)
    for merge in range(len(pairs)):
        for side in range(2):
            leaf = pairs[min(merge + _AHEAD, len(pairs) - 1), side]
            prefetch(parents, leaf)
            prefetch(nodes, leaf)
            prefetch(sizes, leaf)
        a, b = find(parents, pairs[merge, 0]), find(parents, pairs[merge, 1])
        a, b = (a, b) if sizes[a] >= sizes[b] else (b, a)
        linkage[merge, 0], linkage[merge, 1] = min(nodes[a], nodes[b]), max(nodes[a], nodes[b])
        parents[b], nodes[a], sizes[a] = a, n_leaves + merge, sizes[a] + sizes[b]
        linkage[merge, 2], linkage[merge, 3] = heights[merge], sizes[a]
    return linkage


@kernel
def _tops(children: Matrix, n_leaves: int) -> Vector:
    tops = np.arange(n_leaves + len(children))
    for merge in range(len(children) - 1, -1, -1):
        tops[children[merge, 0]] = tops[children[merge, 1]] = tops[n_leaves + merge]
    return tops[:n_leaves]
