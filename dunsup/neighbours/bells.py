"""Sums of `weight * exp(-(distance / width)²)` over the references.

A query adds up the same terms in the same order whatever queries come with it, so copies of a row
get the same bits.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.neighbours.metrics import Space
from dunsup.neighbours.sums import Masses
from dunsup.numerics.arrays import Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.elementary import exp
from dunsup.numerics.kdtree import FIRST, LEAF, RIGHT
from dunsup.numerics.masks import first_lane
from dunsup.numerics.meetings import (
    Meeting,
    box_pays,
    exceeding,
    is_one_point,
    measure,
    measure_near_side,
    occupied,
    push,
    screen,
)
from dunsup.numerics.simd import fma, lane_count, load, splat, store, total, where_less

WIDTHS = 6.2
"""Beyond this many widths a term is under 2⁻⁵⁵ of its weight, and is left out."""


class Bell(NamedTuple):
    """The exponent of a term as a function of the reduced distance `r`."""

    limit: float
    series: Vector
    """The coefficients of `r`, `r²` and so on. Great arcs have none, and take an arcsine."""
    scale: float
    """The exponent is this times the series, or times the square of the angle."""

    @classmethod
    def of(cls, space: Space, width: float) -> Bell:
        limit = space.reduced(WIDTHS * width)
        series, unit = space.square_series(limit)
        return cls(limit, read_only(np.array(series, np.float64)), -((unit / width) ** 2))


def add_bells(meeting: Meeting, masses: Masses, bell: Bell, sums: Vector) -> None:
    """Add each query's terms to its sum. `masses` must not be empty."""
    bell = bell._replace(series=read_only(bell.series))
    _add_bells(meeting, masses, bell, np.full(len(sums), bell.limit), sums)


@kernel
def _add_bells(meeting: Meeting, masses: Masses, bell: Bell, limits: Vector, sums: Vector) -> None:
    for leaf in range(len(meeting.queries.tiles)):
        _walk(meeting, masses, bell, limits, sums, leaf)


@inlined
def _walk(
    meeting: Meeting, masses: Masses, bell: Bell, limits: Vector, sums: Vector, leaf: int
) -> None:
    references, stack, start = meeting.references, meeting.stack, leaf * LEAF
    depth = push(stack, 0, 0, occupied(meeting.queries, leaf))
    while depth:
        depth -= 1
        node, lanes = stack[depth, 0], stack[depth, 1]
        right, other = references.nodes[node, RIGHT], references.nodes[node, FIRST] // LEAF
        are_copies = right and is_one_point(references, node)
        if are_copies or box_pays(meeting, node):
            measure_near_side(meeting, leaf, node)
            lanes &= ~exceeding(meeting.distances, limits, start)
        if right and not are_copies:
            depth = push(stack, push(stack, depth, right, lanes), node + 1, lanes)
            continue
        if not are_copies:
            lanes = screen(meeting, leaf, other, limits, lanes)
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            measure(meeting, leaf, lane, other)
            terms = _sum_of_terms(meeting.distances, bell, masses.slots, other * LEAF)
            sums[np.uint64(start + lane)] += (
                meeting.distances[0] * masses.nodes[node] if are_copies else terms
            )


@inlined
def _sum_of_terms(distances: Vector, bell: Bell, weights: Vector, first: int) -> float:
    """The weighted sum of a leaf's terms, which take the place of the distances."""
    series, sums, zero = bell.series, splat(distances, 0), splat(distances, 0)
    for lane in range(0, LEAF, lane_count(distances)):
        reduced = squares = load(distances, lane)
        if len(series):
            squares = splat(zero, series[len(series) - 1])
            for power in range(len(series) - 2, -1, -1):
                squares = fma(squares, reduced, splat(zero, series[power]))
            squares = squares * reduced
        else:
            for place in range(lane, lane + lane_count(distances)):
                distances[place] = (2 * np.arcsin(min(np.sqrt(distances[place]) / 2, 1.0))) ** 2
            squares = load(distances, lane)
        terms = exp(squares * splat(zero, bell.scale))
        terms = where_less(splat(zero, bell.limit), reduced, zero, terms)
        store(distances, lane, terms)
        sums = fma(terms, load(weights, first + lane), sums)
    return total(sums)
