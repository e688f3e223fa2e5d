"""Giving each set of must-linked rows a cluster, so that every cannot-link holds."""

from __future__ import annotations

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from dunsup.cluster.bounds import Move
from dunsup.engine import Block, require_memory
from dunsup.numerics.arrays import Matrix, Vector, canonical, take_rows
from dunsup.numerics.distances import all_distances
from dunsup.numerics.nearest import Centres, Nearest
from dunsup.semi_supervised.kmeans.colouring import Graph, improved, repaired

# The steps of a walk for each node and edge, and those it gets if no colouring is known yet.
_EFFORT_FOR_EACH, _LAST_RESORT = 20, 200_000_000
# A cost, its distance, and what the search keeps of a node and a colour.
_BYTES_FOR_EACH = 32
# A set with no weight prefers a near centre too, but gives way to all others.
_LEAST_WEIGHT = 1e-12


class Placing:
    """The rule for `Ties`. The cost never rises from one placing to the next, so a fit settles."""

    def __init__(self, sets: Block, graph: scipy.sparse.csr_array, known: Vector | None) -> None:
        """`known` is a colouring of the graph's core, if one has been found."""
        self._means, self._graph, self._known = sets.values, graph, known
        weights = sets.weights_or_ones()
        self._weights = np.maximum(weights, _LEAST_WEIGHT * (weights.max() or 1))
        self._n_components, self._components = connected_components(graph, directed=False)
        self._edges = scipy.sparse.triu(graph).coords
        self._last: tuple[Matrix, Nearest] | None = None

    def __call__(self, centres: Matrix, before: Vector) -> Vector:
        """The cluster of each set. `before` has those of the last call, or is empty."""
        labels = self._nearest(centres)
        nodes = np.flatnonzero(self._with_clashes(labels)[self._components])
        if not len(nodes):
            return labels
        graph, costs = Graph.of(self._graph[nodes][:, nodes]), self._costs(nodes, centres)
        effort = _EFFORT_FOR_EACH * sum(map(len, graph))
        if len(before):
            safe = before[nodes]
        elif self._known is not None:
            safe = repaired(graph, costs, self._known[nodes], effort)
        else:
            safe = repaired(graph, costs, labels[nodes], effort + _LAST_RESORT)
        # Each component keeps the better of its old colouring and one from the nearest centres.
        labels[nodes] = fresh = improved(
            graph, costs, repaired(graph, costs, labels[nodes], effort)
        )
        safe, places, components = (
            improved(graph, costs, safe),
            np.arange(len(nodes)),
            self._components[nodes],
        )
        savings = np.bincount(components, costs[places, safe] - costs[places, fresh])
        is_better = (savings[components] > 0) & ~self._with_clashes(labels)[components]
        labels[nodes] = np.where(is_better, fresh, safe)
        if (n_tangled := self._with_clashes(labels)[self._components].sum()) > 0:
            raise ValueError(
                f"No way was found to keep all cannot-links with n_clusters={len(centres)}, and "
                f"there may be none: those among {n_tangled:,} rows or must-linked sets are too "
                "tangled to tell. Remove some of them, or ask for more clusters."
            )
        return labels

    def _nearest(self, centres: Matrix) -> Vector:
        """Each set's nearest centre, with the bounds of the last call to save time."""
        layout = Centres.of(centres, np.float64, sparse=not isinstance(self._means, np.ndarray))
        before, found = self._last or (centres, None)
        move = Move.between(before, layout, bound_for_each=False)
        if found is None:
            found = move.find(self._means)
        else:
            move.follow(self._means, found)
        self._last = centres, found
        return found.labels.copy()

    def _with_clashes(self, labels: Vector) -> Vector:
        """For each component, whether it has a cannot-link within a cluster."""
        (ends, others), found = self._edges, np.zeros(self._n_components, bool)
        found[self._components[ends[labels[ends] == labels[others]]]] = True
        return found

    def _costs(self, nodes: Vector, centres: Matrix) -> Matrix:
        work = f"Weighing {len(centres):,} clusters for {len(nodes):,} cannot-linked rows"
        require_memory(_BYTES_FOR_EACH * len(nodes) * len(centres), work, "Give fewer pairs")
        distances = all_distances(canonical(take_rows(self._means, nodes)), centres)
        return np.square(distances, dtype=np.float64) * self._weights[nodes, None]
