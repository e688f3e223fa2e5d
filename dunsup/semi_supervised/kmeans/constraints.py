"""Pairs of rows that must, or cannot, be in one cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from dunsup.numerics.arrays import Matrix, Vector
from dunsup.semi_supervised.kmeans.colouring import IMPOSSIBLE, SOLVED, Graph, backtrack, peeled
from dunsup.wording import listed

# The steps of the exhaustive search, about a second's worth, and those that each pair adds.
_EFFORT, _EFFORT_FOR_EACH_PAIR = 10_000_000, 8
# A clash is whittled down to the pairs that it needs by so many short searches at most.
_MOST_WHITTLINGS, _WHITTLING_EFFORT, _MOST_PAIRS_WHITTLED = 300, 100_000, 5_000


class Contradiction(ValueError):
    """Pairs of row numbers that cannot all hold.

    Attributes
    ----------
    must_link, cannot_link : arrays of shape (n_pairs, 2)
        The pairs that clash.
    n_clusters : int or None
        The number of clusters that is too small for them, or None if every number is.
    """

    def __init__(self, must_link: Matrix, cannot_link: Matrix, n_clusters: int | None) -> None:
        super().__init__(must_link, cannot_link, n_clusters)
        self.must_link, self.cannot_link, self.n_clusters = must_link, cannot_link, n_clusters

    @property
    def rows(self) -> Vector:
        """The numbers of all rows in the pairs, ascending."""
        return np.union1d(self.must_link, self.cannot_link)

    def worded(self, name_of: Callable[[int], str]) -> str:
        """The message, with each row as `name_of` its number."""
        kinds = {"cannot-link": self.cannot_link, "must-link": self.must_link}
        clash = " with ".join(
            f"{kind} {listed(f'({name_of(a)}, {name_of(b)})' for a, b in pairs.tolist())}"
            for kind, pairs in kinds.items()
            if len(pairs)
        )
        if self.n_clusters is None:
            return f"These pairs contradict each other: {clash}. Remove one of them."
        return (
            f"These pairs cannot all hold with n_clusters={self.n_clusters}: {clash}. "
            "Remove some of them, or ask for more clusters."
        )

    def __str__(self) -> str:
        return self.worded(str)


class Constraints(NamedTuple):
    """The pairs, as sets of rows that must be together, and a graph of the sets that cannot."""

    rows: Vector
    """The numbers of the rows that are in any pair, ascending."""
    must: Matrix
    cannot: Matrix
    """The pairs, as places in `rows`."""
    sets: Vector
    """The set of each of `rows`."""
    graph: scipy.sparse.csr_array

    @classmethod
    def of(cls, must_link: Any, cannot_link: Any) -> Constraints:
        """Those of the user's pairs. Rows that must and cannot be together are refused."""
        pairs = _row_numbers(must_link, "must_link"), _row_numbers(cannot_link, "cannot_link")
        rows, places = np.unique(np.concatenate(pairs), return_inverse=True)
        must, cannot = np.split(places.reshape(-1, 2), [len(pairs[0])])
        n_sets, sets = connected_components(_graph(must, len(rows)), directed=False)
        constraints = cls(rows, must, cannot, sets, _graph(sets[cannot], n_sets))
        for pair in np.flatnonzero(sets[cannot[:, 0]] == sets[cannot[:, 1]])[:1]:
            raise constraints._contradiction(cannot[[pair]], None)
        return constraints

    def require_rows(self, n_rows: int) -> None:
        """Raise unless these can be pairs among so many rows."""
        if len(self.rows) and self.rows[-1] >= n_rows:
            raise ValueError(
                f"A pair has row {self.rows[-1]:,}, but there are {n_rows:,} rows, counted from 0."
            )

    def colouring(self, n_clusters: int) -> Vector | None:
        """Clusters for the sets, with no clash in the graph's core, or None if that is too hard.

        If there are none, the pairs that clash are refused.
        """
        effort = _EFFORT + _EFFORT_FOR_EACH_PAIR * len(self.cannot)
        verdict, colours, culprits = _searched(self.graph, n_clusters, effort)
        if verdict == IMPOSSIBLE:
            pairs = self.cannot[np.isin(self.sets[self.cannot], culprits).all(axis=1)]
            raise self._contradiction(self._whittled(pairs, n_clusters), n_clusters)
        return colours if verdict == SOLVED else None

    def _whittled(self, pairs: Matrix, n_clusters: int) -> Matrix:
        """Fewer of these cannot-links, which still clash: ever shorter runs are left out."""
        size, first = len(pairs) // 2, 0
        for _ in range(_MOST_WHITTLINGS if len(pairs) <= _MOST_PAIRS_WHITTLED else 0):
            if first >= len(pairs):
                size, first = size // 2, 0
            if not size:
                break
            rest = np.r_[pairs[:first], pairs[first + size :]]
            nodes, edges = np.unique(self.sets[rest], return_inverse=True)
            graph = _graph(edges.reshape(-1, 2), len(nodes))
            if _searched(graph, n_clusters, _WHITTLING_EFFORT)[0] == IMPOSSIBLE:
                pairs = rest
            else:
                first += size
        return pairs

    def _contradiction(self, cannot: Matrix, n_clusters: int | None) -> Contradiction:
        """That of these cannot-links, and of the must-links that join their ends."""
        ends, root = np.unique(cannot), len(self.rows)
        anchors = ends[np.unique(self.sets[ends], return_index=True)[1]]
        rooted = np.r_[self.must, np.c_[anchors, np.full(len(anchors), root)]]
        _, parents = breadth_first_order(_graph(rooted, root + 1), root)
        links: dict[int, int] = {}
        for place in ends:
            while parents[place] != root and place not in links:
                links[place], place = parents[place], parents[place]
        must = np.sort(np.array(list(links.items()), np.intp).reshape(-1, 2))
        return Contradiction(self.rows[must], self.rows[cannot], n_clusters)


def _searched(
    graph: scipy.sparse.csr_array, n_colours: int, effort: int
) -> tuple[int, Vector, Vector]:
    """`backtrack` in the core: the verdict, a colour for every node, and the nodes that it met."""
    colours = np.zeros(graph.shape[0], np.int32)
    core = np.delete(np.arange(len(colours)), peeled(Graph.of(graph), n_colours))
    if not len(core):
        return SOLVED, colours, core
    verdict, colours[core], met = backtrack(Graph.of(graph[core][:, core]), n_colours, effort)
    return verdict, colours, core[met]


def _graph(edges: Matrix, n_nodes: int) -> scipy.sparse.csr_array:
    both_ways = tuple(np.r_[edges, edges[:, ::-1]].T)
    return scipy.sparse.csr_array((np.ones(2 * len(edges), bool), both_ways), (n_nodes, n_nodes))


def _row_numbers(pairs: Any, name: str) -> Matrix:
    is_plain = isinstance(pairs, Iterable) and not hasattr(pairs, "__array__")
    expected = f"{name} must be pairs of row numbers, such as [(0, 5), (3, 8)]"
    try:
        numbers = np.asarray([] if pairs is None else list(pairs) if is_plain else pairs)
    except ValueError:
        raise ValueError(f"{expected}, and its items differ in length.") from None
    if not numbers.size:
        return np.empty((0, 2), np.int64)
    if numbers.shape[1:] != (2,) or numbers.dtype.kind not in "iuf":
        raise ValueError(f"{expected}, not {numbers.dtype} of shape {numbers.shape}.")
    are_rows = (numbers >= 0) & (numbers < 2**62) & (numbers == np.floor(numbers))
    for number in numbers[~are_rows][:1]:
        raise ValueError(f"{name} has {number}, and a row's number is a whole number from 0 on.")
    return numbers.astype(np.int64)
