"""Clusters of a graph that has more pieces than clusters, about which eigenvectors say nothing."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from dunsup.cluster.hierarchy.merges import Merges
from dunsup.cluster.hierarchy.spanning import spanning_tree
from dunsup.numerics.arrays import Matrix, Vector

# What weighs less than this share of an average cluster is kept apart only if nothing else can be.
_SMALL = 0.05


def joined_pieces(points: Matrix, kind: int, weights: Vector, pieces: Vector, count: int) -> Vector:
    """Each point's cluster, when pieces are joined across all gaps but the `count - 1` widest."""
    n_pieces = int(pieces.max()) + 1
    if n_pieces == count:
        return pieces
    gaps = spanning_tree(points, kind, pieces)
    pairs = pieces[gaps.pairs].astype(np.int64)
    totals, lighter = np.bincount(pieces, weights).tolist(), []
    for a, b in Merges(pairs, gaps.heights).linkage_matrix()[:, :2].astype(np.intp).tolist():
        totals.append(totals[a] + totals[b])
        lighter.append(min(totals[a], totals[b]))
    standing = np.minimum(lighter, _SMALL * weights.sum() / count)
    bridges = pairs[np.lexsort([gaps.heights, standing])[: n_pieces - count]]
    graph = csr_array((np.ones(len(bridges)), bridges.T), (n_pieces, n_pieces))
    return connected_components(graph, directed=False)[1][pieces]
