"""Following each row's nearest centre as the centres move, with few distances computed.

By the triangle inequality, a distance changes by no more than its centre has moved. Narrow rows
keep one margin each (Hamerly), and wide rows a bound for each centre (Elkan). Bounds are rounded
outward, so the labels are exactly those of a full search.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.numerics.arrays import Matrix, Rows, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.distances import dense_square
from dunsup.numerics.nearest import Centres, Nearest, search
from dunsup.numerics.simd import fma, lane_count, load, splat, store, total, where_less

# One distance on its own costs about as much as this many in a full search.
_LONE_DISTANCE_COST = 8
# Covers the rounding of a float64 distance of up to millions of columns.
_OUTWARD = 1 + 2.0**-30


class Move(NamedTuple):
    """Centres, and how far each is from where it was."""

    centres: Centres
    drifts: Vector

    @classmethod
    def between(cls, before: Matrix, centres: Centres) -> Move:
        gaps = centres.points - before
        return cls(centres, read_only(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)) * _OUTWARD))


class Relabelled(NamedTuple):
    """The rows that may have changed their label, in order, and the labels that they had."""

    rows: Vector
    old_labels: Vector


def follow(values: Rows, found: Nearest, move: Move) -> Relabelled:
    """Change `found` in place, from the result before the move to the result after it."""
    if len(found.lower):
        rows, old_labels, doubtful = _follow_each(values, move.centres.points, move.drifts, *found)
    else:
        rows, old_labels = _shrink_margins(move.drifts, found.labels, found.bounds)
        doubtful = rows
    search(values, move.centres, found, doubtful)
    return Relabelled(rows, old_labels)


@inlined
def _inward(like: Vector) -> float:
    """A factor that more than undoes the rounding of a bound stored in `like`."""
    return 1 - 4 * np.finfo(like.dtype).eps


@kernel
def _shrink_margins(drifts: Vector, labels: Vector, margins: Vector) -> tuple[Vector, Vector]:
    """Take the drifts off the margins, and return the rows that have none left."""
    losses = _margin_losses(drifts, margins)
    rows, count, inward = (
        np.empty(len(labels), np.int32),
        np.uint64(0),
        margins.dtype.type(_inward(margins)),
    )
    for row in range(len(labels)):
        margins[row] = margins[row] * inward - losses[np.uint32(labels[row])]
        rows[count] = row
        count += np.uint64(not margins[row] > 0)  # A branch here would often be mispredicted.
    old_labels = np.empty(count, np.int32)
    for i in range(count):
        old_labels[i] = labels[np.uint32(rows[i])]
    return rows[:count], old_labels


@kernel
def _margin_losses(drifts: Vector, like: Vector) -> Vector:
    """For each label, the drift of its centre plus the largest of the others."""
    first = second = 0.0
    for drift in drifts:
        first, second = max(first, drift), max(second, min(first, drift))
    losses = np.empty(len(drifts), like.dtype)
    for label, drift in enumerate(drifts):
        losses[label] = (drift + (second if drift == first else first)) / _inward(like)
    return losses


@kernel
def _follow_each(
    values: Matrix, points: Matrix, drifts: Vector, labels: Vector, uppers: Vector, lower: Matrix
) -> tuple[Vector, Vector, Vector]:
    """Return the rows in doubt, their old labels, and those of them that need a full search."""
    lanes, width, inward = lane_count(lower), lower.shape[1], _inward(lower)
    losses = np.zeros(width, lower.dtype)
    for centre, drift in enumerate(drifts):
        losses[centre] = drift / inward
    rows, old_labels, hard = np.empty_like(labels), np.empty_like(labels), np.empty_like(labels)
    n_rows = n_hard = 0
    for row in range(len(labels)):
        label = labels[row]
        upper = (uppers[row] + drifts[label]) / inward
        lower[row, label] = np.inf
        rivals = zero = splat(lower, 0)
        for j in range(0, width, lanes):
            bounds = fma(load(lower, row * width + j), splat(lower, inward), zero - load(losses, j))
            store(lower, row * width + j, bounds)
            rivals = rivals + where_less(splat(lower, upper), bounds, zero, splat(lower, 1))
        n_rivals = total(rivals)
        if n_rivals > 0:
            rows[n_rows], old_labels[n_rows] = row, label
            n_rows += 1
            upper = _settle(values, row, points, labels, lower[row])
            if upper < 0:
                hard[n_hard] = row
                n_hard += 1
        uppers[row] = upper
    return rows[:n_rows], old_labels[:n_rows], hard[:n_hard]


@inlined
def _settle(values: Matrix, row: int, points: Matrix, labels: Vector, lower: Vector) -> float:
    """Measure the row's rivals, and return its upper bound, or -1 if they are too many."""
    inward = _inward(lower) / _OUTWARD
    least = dense_square(values, row, points, labels[row])
    upper, n_rivals = np.sqrt(least) / inward, 0
    for centre in range(len(points)):
        n_rivals += not upper < lower[centre]
    if n_rivals * _LONE_DISTANCE_COST > len(points) + _LONE_DISTANCE_COST:
        return -1.0
    for centre in range(len(points) if n_rivals else 0):
        if not upper < lower[centre]:
            square = dense_square(values, row, points, centre)
            lower[centre] = np.sqrt(square) * inward
            if square < least or (square == least and centre < labels[row]):
                lower[labels[row]] = np.sqrt(least) * inward
                labels[row], least, upper = centre, square, np.sqrt(square) / inward
    return upper
