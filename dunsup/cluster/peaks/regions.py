"""The searches of density peaks, over the regions of an index."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dunsup.engine.held import Pieces
from dunsup.neighbours.bells import Bell, sum_bells
from dunsup.neighbours.closest import NOBODY, Closest, Heights
from dunsup.neighbours.index import Index, Region
from dunsup.neighbours.metrics import Space
from dunsup.neighbours.search import in_reach
from dunsup.neighbours.sums import Masses, add_weights
from dunsup.numerics.arrays import Array, Vector
from dunsup.numerics.meetings import limits_of

WIDTHS = 6.01
"""Beyond this many cut-offs a Gaussian term is under 2⁻⁵² of its weight, and is left out."""


class Landscape(NamedTuple):
    """What is known of each row, in the order of the rows."""

    density: Vector
    delta: Vector
    """The distance to the nearest denser row, if there is one."""
    parents: Vector
    """The number of that row, or `NOBODY`."""
    weights: Vector


def landscape(index: Index, cutoff: float, *, gaussian: bool) -> tuple[Landscape, list[Vector]]:
    """The landscape, and the row number of each slot of each region."""
    bell = Bell(cutoff) if gaussian else None
    # The cut-off kernel counts rows that are nearer than the cut-off, and not those at it.
    limit = np.nextafter(index.space.reduced(WIDTHS * cutoff if bell else cutoff), 0)
    measuring = partial(_densities, index.space, limit, bell)
    densities = index.each(measuring, "measuring density", within=limit)
    searching = partial(_denser, index.space.kind)
    found = index.each(searching, "searching", within=np.inf, shared=densities)
    numbers, *fields = found.sum(_listed)
    density, delta, parents, weights = (_by_row(index, numbers, each) for each in fields)
    return Landscape(density, index.space.distances(delta), parents, weights), numbers


def on_border(index: Index, numbers: list[Vector], labels: Vector, cutoff: float) -> Vector:
    """Whether each row is nearer than the cut-off to a row of another cluster."""
    limit = np.nextafter(index.space.reduced(cutoff), 0)
    shared = index.each(_shared, "sharing labels", [labels[each] for each in numbers])
    found = index.each(
        partial(_touch, index.space.kind, limit), "finding halos", within=limit, shared=shared
    )
    return _by_row(index, numbers, *found.sum(_listed))


def _densities(
    space: Space, limit: float, bell: Bell | None, region: Region, others: Sequence[Region]
) -> Pieces:
    tree = region.tree()
    sums, limits = np.zeros(len(tree.numbers)), limits_of(tree, limit)
    if bell:
        sums = sum_bells(space, bell, tree, [region, *others], limits)
    for other in () if bell else (region, *others):
        meeting = other.meeting(tree, space.kind)
        add_weights(meeting, Masses.of(meeting.references, other.weights()), limits, np.inf, sums)
    return Pieces([(np.maximum(sums - np.minimum(region.weights_or_ones(), 1), 0),)])


def _denser(kind: int, region: Region, others: Sequence[Region]) -> Pieces:
    tree, (density,), weights = region.tree(), region.found(0), region.weights_or_ones()
    # A row with no weight is nobody's parent, and takes the nearest row as its own.
    nearest, floors = Closest.blank(tree, 1), np.where(weights > 0, density, -1)
    for other in in_reach(nearest.limits, [region, *others]):
        meeting = other.meeting(tree, kind)
        nearest.visit(meeting, Heights.of(floors, meeting.references, _heights(other)))
    fields = tree.numbers, density, nearest.limits, nearest.numbers[:, 0], weights
    return Pieces([fields])


def _shared(region: Region, others: Sequence[Region], labels: Vector) -> Pieces:
    return Pieces([(labels,)])


def _touch(kind: int, limit: float, region: Region, others: Sequence[Region]) -> Pieces:
    tree, (labels,) = region.tree(), region.found(0)
    nearest = Closest.blank(tree, 1, limit)
    for other in [region, *others]:
        meeting = other.meeting(tree, kind)
        for sign in (1, -1):  # Another label is a greater one or a lesser one.
            heights = Heights.of(sign * labels + 0.5, meeting.references, _heights(other, sign))
            nearest.limits[nearest.visit(meeting, heights) >= 0] = -1
    return Pieces([(nearest.numbers[:, 0] != NOBODY,)])


def _heights(region: Region, sign: int = 1) -> Vector:
    return np.where(region.weights_or_ones() > 0, sign * region.found(0)[0], -np.inf)


def _listed(pieces: Pieces, place: int) -> tuple[list[Array], ...]:
    return tuple([array] for array in pieces[0])


def _by_row(index: Index, numbers: list[Vector], by_slot: list[Array]) -> Vector:
    values = np.empty(index.sizes.sum(), by_slot[0].dtype)
    for size, rows, found in zip(index.sizes, numbers, by_slot, strict=True):
        values[rows[:size]] = found[:size]
    return values
