"""What the rows of a block add to their clusters."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from dunsup.cluster.bounds import Relabelled
from dunsup.engine import Block
from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel

_ONES = read_only(np.empty(0))


class Tally(NamedTuple):
    """The weight that joined each cluster, and its sum, less those of the rows that left."""

    weights: Vector
    sums: Any
    """Of `x - mean` for dense rows, which keeps the digits. Of `x`, as CSR, for sparse rows."""
    n_moved: int

    def added_to(self, means: Matrix, weights: Vector) -> Matrix:
        """The new means, given the new weights. A cluster with no weight keeps its mean."""
        shares = 1 / np.where(weights > 0, weights, np.inf)[:, None]
        if isinstance(self.sums, np.ndarray):
            return means + self.sums * shares
        moved, sums = means * (1 - self.weights[:, None] * shares), self.sums.tocoo()
        moved[sums.coords] += sums.data * shares[sums.row, 0]
        return moved


def tally(block: Block, labels: Vector, means: Matrix, changes: Relabelled | None = None) -> Tally:
    """The tally of the rows that `changes` moved, or of all rows as if they had just joined."""
    if changes is None:
        changes = Relabelled(np.arange(len(labels), dtype=np.int32), np.full_like(labels, -1))
    if not isinstance(block.values, np.ndarray):
        return _sparse_tally(block, labels, len(means), changes)
    weights = _ONES if block.weights is None else block.weights
    return Tally(*_dense_tally(block.values, weights, labels, read_only(means), *changes))


def sizes_and_inertia(
    block: Block, labels: Vector, squares: Vector, n_clusters: int
) -> tuple[Vector, float]:
    """Each cluster's weight, and the weighted sum of the rows' squared distances."""
    return _sizes_and_inertia(
        _ONES if block.weights is None else block.weights, labels, squares, n_clusters
    )


@kernel
def _sizes_and_inertia(
    weights: Vector, labels: Vector, squares: Vector, n_clusters: int
) -> tuple[Vector, float]:
    sizes, inertia = np.zeros(n_clusters), 0.0
    for row in range(len(labels)):
        weight = weights[row] if len(weights) else 1.0
        sizes[np.uint32(labels[row])] += weight
        inertia += weight * squares[row]
    return sizes, inertia


@kernel
def _dense_tally(
    values: Matrix, weights: Vector, labels: Vector, means: Matrix, rows: Vector, old_labels: Vector
) -> tuple[Vector, Matrix, int]:
    joined, sums, n_moved = np.zeros(len(means)), np.zeros(means.shape), 0
    for i in range(len(rows)):
        row = np.uint32(rows[i])
        weight = weights[row] if len(weights) else 1.0
        if labels[row] != old_labels[i] and weight > 0:
            n_moved += 1
            _add(values, row, weight, np.uint32(labels[row]), means, joined, sums)
            if old_labels[i] >= 0:
                _add(values, row, -weight, np.uint32(old_labels[i]), means, joined, sums)
    return joined, sums, n_moved


@inlined
def _add(
    values: Matrix, row: Any, weight: float, label: Any, means: Matrix, joined: Vector, sums: Matrix
) -> None:
    joined[label] += weight
    for j in range(values.shape[1]):
        sums[label, j] += weight * (values[row, j] - means[label, j])


def _sparse_tally(block: Block, labels: Vector, n_clusters: int, changes: Relabelled) -> Tally:
    weights = block.weights_or_ones()
    moved = (labels[changes.rows] != changes.old_labels) & (weights[changes.rows] > 0)
    rows, old_labels = changes.rows[moved], changes.old_labels[moved]
    left = np.flatnonzero(old_labels >= 0)
    places = np.r_[labels[rows], old_labels[left]], np.r_[np.arange(len(rows)), left]
    signed = np.r_[weights[rows], -weights[rows[left]]]
    flows = scipy.sparse.csr_array((signed, places), shape=(n_clusters, len(rows)))
    return Tally(flows.sum(axis=1), flows @ block.values[rows], len(rows))
