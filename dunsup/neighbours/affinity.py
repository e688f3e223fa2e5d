"""The neighbour graph, with affinities whose widths come from the data."""

from __future__ import annotations

import numpy as np
import scipy.sparse

from dunsup.engine.inputs import as_dataset
from dunsup.neighbours.index import Index, announce_long_work
from dunsup.neighbours.metrics import Space
from dunsup.neighbours.search import graph_of, own_neighbours
from dunsup.neighbours.summaries import PRACTICAL_BYTES, PRACTICAL_SECONDS, SummaryModel
from dunsup.numerics.arrays import Matrix
from dunsup.numerics.kdtree import LEAF
from dunsup.numerics.meetings import has_products

# What a graph needs for each neighbour of each node, and for each of its columns.
_BYTES_AN_EDGE, _BYTES_A_COLUMN = 100, 40
# The affinity of the farthest neighbour is exp(-this).
_DECAY = 6.0
# Each column multiplies the leaves of a k-d tree that a search meets by about this.
_GROWTH_A_COLUMN = 1.8
# Of columns times pairs of rows, without products and with them.
_COLUMNS_A_SECOND = 1e10, 5e10


class GraphModel(SummaryModel):
    """A model of a neighbour graph in one process, whose nodes are the rows or landmarks."""

    n_neighbors: int
    n_landmarks: int

    def _choose_nodes(self, n_rows: int, n_columns: int, own_bytes: int) -> tuple[int, str, str]:
        """Set `exact_`, and give the memory that this takes, what for, and how to need less.

        `own_bytes` is what the method needs for each node, beside the graph.
        """
        n_edges = min(self.n_neighbors, n_rows)
        node_bytes = int(_BYTES_A_COLUMN * n_columns + _BYTES_AN_EDGE * n_edges + own_bytes)
        is_quick = search_seconds(Space(self.metric), n_rows, n_columns) <= PRACTICAL_SECONDS
        is_practical = is_quick and n_rows * node_bytes <= PRACTICAL_BYTES
        self.exact_ = self._is_exact(n_rows, self.n_landmarks, is_practical=is_practical)
        if self.exact_:
            advice = "Use landmarks, with exact=False (--exact false)"
            return n_rows * node_bytes, f"A graph of {n_rows:,} rows", advice
        advice = "Lower n_landmarks, reduce the columns with --pca"
        return self.n_landmarks * node_bytes, f"A graph of {self.n_landmarks:,} landmarks", advice


def affinities(distances: Matrix) -> Matrix:
    """`exp(-6 (d / width)²)` for each row's neighbours, the last of which is one width away.

    So no affinity underflows, however far a row is from the others and whatever the units.
    """
    widths = distances[:, -1:]
    return np.exp(-_DECAY * np.square(distances / np.where(widths > 0, widths, 1)))


def nearest_others(rows: Matrix, space: Space, count: int) -> tuple[Matrix, Matrix]:
    """The distances and the numbers of each row's nearest other rows, in memory."""
    announce_long_work(space, len(rows) ** 2, rows.shape[1])
    found = own_neighbours(Index.of(as_dataset(rows), space), count)
    distances, numbers = map(np.concatenate, found.sum(_listed))
    return distances, numbers


def neighbour_graph(
    rows: Matrix, space: Space, n_neighbors: int, *, weigh: bool = True
) -> scipy.sparse.csr_array:
    """A symmetric graph: the mean of the affinities that two rows give each other.

    A row gives its `affinities`, or with no `weigh` 1, to its nearest others, and 0 to the rest.
    """
    if (count := min(n_neighbors, len(rows) - 1)) < 1:
        return scipy.sparse.csr_array((len(rows), len(rows)))
    distances, numbers = nearest_others(rows, space, count)
    given = affinities(distances) if weigh else np.ones_like(distances)
    graph = graph_of(given / 2, numbers, len(rows))
    return graph + graph.T


def search_seconds(space: Space, n_rows: int, n_columns: int) -> float:
    """About what one core needs to find each row's nearest, if the rows vary in all columns."""
    width = space.width(n_columns)
    n_met = min(n_rows, LEAF * _GROWTH_A_COLUMN ** min(width, 64))
    return n_rows * n_met * width / _COLUMNS_A_SECOND[has_products(space.kind, width)]


def _listed(arrays: tuple[Matrix, ...]) -> tuple[list[Matrix], list[Matrix]]:
    return [arrays[0]], [arrays[1]]
