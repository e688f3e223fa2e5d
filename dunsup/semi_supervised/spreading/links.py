"""How strongly rows are linked to their neighbours, in the graph and when they are new."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from dunsup.neighbours.affinity import affinities, nearest_others, neighbour_graph
from dunsup.neighbours.index import Lookup
from dunsup.neighbours.metrics import Space
from dunsup.neighbours.search import graph_of, neighbours_of
from dunsup.numerics.arrays import Matrix, Rows

Kernel: TypeAlias = Literal["adaptive", "knn", "rbf"]


class Links(NamedTuple):
    """The parameters of a graph."""

    kernel: Kernel
    n_neighbors: int
    gamma: float

    def graph(self, nodes: Matrix, space: Space) -> csr_array:
        """Each node's row has the strengths with which it listens to the others."""
        # As in scikit-learn, a node is one of its own neighbours, and has no link to itself.
        count = min(self.n_neighbors, len(nodes)) - 1
        if self.kernel == "adaptive" or count < 1:
            return neighbour_graph(nodes, space, count)
        distances, numbers = nearest_others(nodes, space, count)
        if self.kernel == "knn":
            return graph_of(np.ones_like(distances), numbers, len(nodes))
        graph = graph_of(np.exp(-self.gamma * distances**2), numbers, len(nodes))
        return graph.maximum(graph.T)

    def votes(self, index: Lookup, distributions: Matrix, values: Rows) -> Matrix:
        """For each new row, the weighted mean of the distributions of its nearest nodes."""
        count = min(self.n_neighbors, len(distributions))
        distances, numbers = neighbours_of(index, count, values)
        if self.kernel == "rbf":  # The nearest has 1, so that a far row's do not all underflow.
            strengths = np.exp(-self.gamma * (distances**2 - distances[:, :1] ** 2))
        elif self.kernel == "knn":
            strengths = np.ones_like(distances)
        else:  # A row that is a node gets just what the fit has found for it.
            strengths = affinities(distances)
            strengths[distances[:, 0] == 0, 1:] = 0
        strengths /= strengths.sum(axis=1, keepdims=True)
        votes = graph_of(strengths, numbers, len(distributions)) @ distributions
        return votes.astype(values.dtype, copy=False)
