"""What the rows of a block add to their clusters."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dunsup.cluster.bounds import Relabelled
from dunsup.engine import Block
from dunsup.numerics.arrays import Matrix, Vector, read_only, weights_or_empty
from dunsup.numerics.compiling import inlined, kernel


class Shifts(NamedTuple):
    """Sums of `x - mean`, which keep their digits, for only the clusters that have any.

    Late in a fit a block changes few clusters, and a row for each would cost more than the pass.
    """

    clusters: Vector
    sums: Matrix

    def merge(self, other: Shifts) -> Shifts:
        return Shifts(*_merge_rows(*map(read_only, (*self, *other))))


class Entries(NamedTuple):
    """Sums of sparse rows `x` themselves, at ascending places of the flattened centres."""

    places: Vector
    sums: Matrix
    """One column."""

    def merge(self, other: Entries) -> Entries:
        return Entries(*_merge_rows(*map(read_only, (*self, *other))))


class Tally(NamedTuple):
    """The weight that joined each cluster, and its sum, less those of the rows that left."""

    weights: Vector
    sums: Shifts | Entries
    n_moved: int

    def added_to(self, means: Matrix, weights: Vector) -> Matrix:
        """The new means, given the new weights. A cluster with no weight keeps its mean."""
        shares = 1 / np.where(weights > 0, weights, np.inf)[:, None]
        if isinstance(self.sums, Shifts):
            moved = means.copy()
            moved[self.sums.clusters] += self.sums.sums * shares[self.sums.clusters]
            return moved
        moved = np.multiply(means, 1 - self.weights[:, None] * shares, order="C")
        places, sums = self.sums
        moved.reshape(-1)[places] += sums[:, 0] * shares[places // means.shape[1], 0]
        return moved


def tally(block: Block, labels: Vector, means: Matrix, changes: Relabelled | None = None) -> Tally:
    """The tally of the rows that `changes` moved, or of all rows as if they had just joined."""
    if changes is None:
        changes = Relabelled(np.arange(len(labels), dtype=np.int32), np.full_like(labels, -1))
    if not isinstance(block.values, np.ndarray):
        return _sparse_tally(block, labels, len(means), changes)
    weights = weights_or_empty(block.weights)
    joined, clusters, sums, n_moved = _dense_tally(
        block.values, weights, labels, read_only(means), *changes
    )
    return Tally(joined, Shifts(clusters, sums), n_moved)


def sizes_and_inertia(
    block: Block, labels: Vector, squares: Vector, n_clusters: int
) -> tuple[Vector, float]:
    """Each cluster's weight, and the weighted sum of the rows' squared distances."""
    return _sizes_and_inertia(weights_or_empty(block.weights), labels, squares, n_clusters)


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
) -> tuple[Vector, Vector, Matrix, int]:
    moved, n_moved, changed = np.empty(len(rows), np.uint32), 0, np.zeros(len(means) + 1, np.bool_)
    for i in range(len(rows)):
        row, moved[np.uint64(n_moved)] = np.uint32(rows[i]), i
        n_moved += (labels[row] != old_labels[i]) & (len(weights) == 0 or weights[row] > 0)
    for i in moved[:n_moved]:
        changed[np.uint32(labels[np.uint32(rows[i])] + 1)] = changed[
            np.uint32(old_labels[i] + 1)
        ] = True
    clusters, places = np.flatnonzero(changed[1:]), np.cumsum(changed[1:]) - 1
    joined, sums = np.zeros(len(means)), np.zeros((len(clusters), means.shape[1]))
    for i in moved[:n_moved]:
        row = np.uint32(rows[i])
        weight = weights[row] if len(weights) else 1.0
        _add(values, row, weight, np.uint32(labels[row]), means, joined, sums, places)
        if old_labels[i] >= 0:
            _add(values, row, -weight, np.uint32(old_labels[i]), means, joined, sums, places)
    return joined, clusters, sums, n_moved


@inlined
def _add(
    values: Matrix,
    row: Any,
    weight: float,
    label: Any,
    means: Matrix,
    joined: Vector,
    sums: Matrix,
    places: Vector,
) -> None:
    joined[label] += weight
    place = np.uint64(places[label])
    for j in range(values.shape[1]):
        sums[place, j] += weight * (values[row, j] - means[label, j])


@kernel
def _merge_rows(
    ours: Vector, our_sums: Matrix, theirs: Vector, their_sums: Matrix
) -> tuple[Vector, Matrix]:
    clusters = np.empty(len(ours) + len(theirs), ours.dtype)
    sums, a, b, count = np.empty((len(clusters), our_sums.shape[1])), 0, 0, 0
    while a < len(ours) or b < len(theirs):
        is_ours = b == len(theirs) or (a < len(ours) and ours[a] <= theirs[b])
        is_theirs = a == len(ours) or (b < len(theirs) and theirs[b] <= ours[a])
        clusters[count] = ours[a] if is_ours else theirs[b]
        for j in range(sums.shape[1]):
            sums[count, j] = (our_sums[a, j] if is_ours else 0) + (
                their_sums[b, j] if is_theirs else 0
            )
        a, b, count = a + is_ours, b + is_theirs, count + 1
    return clusters[:count], sums[:count]


def _sparse_tally(block: Block, labels: Vector, n_clusters: int, changes: Relabelled) -> Tally:
    weights = block.weights_or_ones()
    moved = (labels[changes.rows] != changes.old_labels) & (weights[changes.rows] > 0)
    rows, old_labels = changes.rows[moved], changes.old_labels[moved]
    left = old_labels >= 0
    clusters = np.concatenate([labels[rows], old_labels[left]])
    signed, order = (
        np.concatenate([weights[rows], -weights[rows[left]]]),
        np.argsort(clusters, kind="stable"),
    )
    flows = (
        np.concatenate([rows, rows[left]])[order],
        signed[order],
        clusters[order].astype(np.intp),
    )
    values: Any = block.values
    sums = _sparse_sums(values.data, values.indices, values.indptr, values.shape[1], *flows)
    joined = np.bincount(clusters, signed, n_clusters).astype(np.float64)
    return Tally(joined, Entries(*sums), len(rows))


@kernel
def _sparse_sums(
    data: Vector,
    indices: Vector,
    indptr: Vector,
    n_columns: int,
    rows: Vector,
    weights: Vector,
    clusters: Vector,
) -> tuple[Vector, Matrix]:
    """The `Entries` of these rows with these weights, whose clusters ascend."""
    n_entries, count = 0, 0
    for row in rows:
        n_entries += indptr[row + 1] - indptr[row]
    places, sums = np.empty(n_entries + 1, np.intp), np.empty((n_entries + 1, 1))
    # A cluster's columns are marked, and found again in order by reading eight marks at a time.
    totals, words = np.zeros(n_columns + 8), np.zeros(n_columns // 8 + 1, np.uint64)
    marks = words.view(np.uint8)
    for i, row in enumerate(rows):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = np.uint64(indices[entry])
            totals[column] += weights[i] * data[entry]
            marks[column] = 1
        if i + 1 == len(rows) or clusters[i + 1] != clusters[i]:
            for word in range(len(words)):
                if words[word]:
                    for j in range(8 * word, 8 * word + 8):
                        places[count], sums[count, 0] = clusters[i] * n_columns + j, totals[j]
                        count, totals[j] = count + marks[j], 0
                    words[word] = 0
    return places[:count].copy(), sums[:count].copy()
