"""Sums of `weight * bell(distance)` over the references, for a bell that falls with distance.

A query adds up the same terms in the same order whatever queries come with it, so copies of a row
get the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from dunsup.estimator.parameters import Rule
from dunsup.neighbours.index import Region
from dunsup.neighbours.metrics import Space
from dunsup.neighbours.sums import Masses
from dunsup.numerics.arrays import Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.elementary import exp
from dunsup.numerics.kdtree import FIRST, LEAF, RIGHT, Tree
from dunsup.numerics.masks import first_lane, less_mask
from dunsup.numerics.meetings import (
    Meeting,
    above,
    box_pays,
    exceeding,
    is_one_point,
    measure,
    measure_near_side,
    push,
    screen,
)
from dunsup.numerics.simd import fma, lane_count, load, splat, sqrt, store, total, where_less

Width: TypeAlias = Annotated[float, Rule("from 1e-150 to 1e150", lambda x: 1e-150 <= x <= 1e150)]
"""One whose square is in range."""
TERMS_A_SECOND = 1e9
"""About what one core adds up."""

# The square of an angle as a series in that of its chord, which is exact up to this squared chord.
_ARC_SERIES, _SHORT_CHORD = [2 / (n * n * math.comb(2 * n, n)) for n in range(1, 11)], 0.125


class Bell(NamedTuple):
    """A function of `v`, which is the distance in widths or, if not `rooted`, its square."""

    width: float
    rooted: bool = False
    polynomial: Sequence[float] = ()
    """Its coefficients from the constant on. With none it is `exp(shift - v)`, and at most 1."""


class _Terms(NamedTuple):
    """A bell, laid out for the kernel."""

    series: Vector
    """The squared distance: the coefficients of the reduced one, of its square, and so on."""
    scale: float
    rooted: bool
    polynomial: Vector
    limits: Vector
    shifts: Vector


def sum_bells(
    space: Space,
    bell: Bell,
    queries: Tree,
    regions: Iterable[Region],
    limits: Vector,
    shifts: Vector | None = None,
) -> Vector:
    """For each slot of the queries, the sum over the references within its reduced limit."""
    sums, farthest = np.zeros(len(limits)), limits.max()
    series, unit = ([1.0] if space.is_euclidean else [0.0, 1.0]), space.distances(1.0)
    if space.is_on_sphere:
        series, unit = _ARC_SERIES, space.radius
    terms = _Terms(
        read_only(np.array(series, np.float64)),
        float((unit / bell.width) ** 2),
        bell.rooted,
        read_only(np.array(bell.polynomial, np.float64)),
        limits,
        np.zeros(len(limits)) if shifts is None else shifts,
    )
    for region in sorted(regions, key=lambda each: each.place):
        if region.gap <= farthest:
            meeting = region.meeting(queries, space.kind)
            _add(meeting, Masses.of(meeting.references, region.weights_or_ones()), terms, sums)
    return sums


@kernel
def _add(meeting: Meeting, masses: Masses, terms: _Terms, sums: Vector) -> None:
    for leaf in range(len(meeting.queries.tiles)):
        _walk(meeting, masses, terms, sums, leaf)


@inlined
def _walk(meeting: Meeting, masses: Masses, terms: _Terms, sums: Vector, leaf: int) -> None:
    references, stack, start = meeting.references, meeting.stack, leaf * LEAF
    depth = push(stack, 0, 0, above(terms.limits, start, -1.0))
    while depth:
        depth -= 1
        node, lanes = stack[depth, 0], stack[depth, 1]
        right, other = references.nodes[node, RIGHT], references.nodes[node, FIRST] // LEAF
        are_copies = right and is_one_point(references, node)
        if are_copies or box_pays(meeting, node):
            measure_near_side(meeting, leaf, node)
            lanes &= ~exceeding(meeting.distances, terms.limits, start)
        if right and not are_copies:
            depth = push(stack, push(stack, depth, right, lanes), node + 1, lanes)
            continue
        if not are_copies:
            lanes = screen(meeting, leaf, other, terms.limits, lanes)
        while lanes:
            query = np.uint64(start + first_lane(lanes))
            measure(meeting, leaf, first_lane(lanes), other)
            weighted = _evaluate(meeting.distances, terms, query, masses.slots, other * LEAF)
            sums[query] += meeting.distances[0] * masses.nodes[node] if are_copies else weighted
            lanes &= lanes - 1


@inlined
def _evaluate(distances: Vector, terms: _Terms, query: Any, weights: Vector, first: int) -> float:
    """Put the bell's values in the place of a leaf's distances, and return their weighted sum."""
    sums = zero = splat(distances, 0)
    limit, shift = splat(zero, terms.limits[query]), splat(zero, terms.shifts[query])
    for lane in range(0, LEAF, lane_count(distances)):
        reduced = load(distances, lane)
        v = _squares(distances, lane, terms.series, limit) * splat(zero, terms.scale)
        v = sqrt(v) if terms.rooted else v
        if len(terms.polynomial):
            values = _polynomial(terms.polynomial, v)
        else:
            values = exp(where_less(v, shift, zero, shift - v))
        values = where_less(limit, reduced, zero, values)
        store(distances, lane, values)
        sums = fma(values, load(weights, first + lane), sums)
    return total(sums)


@inlined
def _squares(distances: Vector, lane: int, series: Vector, limit: Any) -> Any:
    """The squared distances from this lane on, where the reduced ones are within the limit."""
    reduced = load(distances, lane)
    squares = reduced if len(series) == 1 else _polynomial(series, reduced) * reduced
    if len(series) > 2:  # They are arcs, for which the series holds only while they are short.
        short = splat(reduced, _SHORT_CHORD)
        long = less_mask(short, reduced) & ~less_mask(limit, reduced)
        while long:
            place = lane + first_lane(long)
            distances[place] = (2 * np.arcsin(min(np.sqrt(distances[place]) / 2, 1.0))) ** 2
            long &= long - 1
        squares = where_less(short, reduced, load(distances, lane), squares)
    return squares


@inlined
def _polynomial(coefficients: Vector, x: Any) -> Any:
    value = splat(x, coefficients[len(coefficients) - 1])
    for power in range(len(coefficients) - 2, -1, -1):
        value = fma(value, x, splat(x, coefficients[power]))
    return value
