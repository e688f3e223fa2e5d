"""What the M-step needs of a block: each component's weighted sums about a point near its mean.

A component sums only the rows for which it has more than a negligible responsibility. If those are
few they are gathered into tiles of their own, so well separated components cost almost nothing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dunsup.mixture.e_step import Scoring, Stretch, expect, fill_tiles, new_stretch, pitch
from dunsup.numerics.arrays import Array, Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.masks import count_lanes, first_lane, less_mask
from dunsup.numerics.simd import fma, lane_count, load, splat, sqrt, store, total, where_less
from dunsup.numerics.tiles import new_tile

# Products are summed in lanes over this many tiles, and then in float64.
_PANEL_TILES = 16
# The cycles that gathering takes for a row and for each of its values.
_GATHER_ROW, _GATHER_VALUE = 4.0, 0.4


class Sums(NamedTuple):
    """Sums over rows of weight x responsibility x (1, gap, gap²), where gap is `x - anchor`."""

    weights: Vector
    gaps: Matrix
    products: Array
    """Lower triangles, padded to an even size, for each component or for all. Or else squares, of
    shape (components, 1, columns)."""
    scores: Vector
    """The weighted sums of the rows' log densities and of their entropies."""


class Known(NamedTuple):
    """The rows whose class is known. Each class has a run of components, which alone share them."""

    rows: Vector
    """Ascending."""
    codes: Vector
    per_class: int
    others_weight: float
    """What the weights of the other rows are multiplied by."""


class _Chosen(NamedTuple):
    """The rows that one component sums."""

    masses: Matrix
    """Weight x responsibility for all rows of the stretch, and 0 where that is negligible."""
    rows: Vector
    tiles: Matrix
    """Those rows, gathered."""


@kernel
def add_rows(
    values: Matrix,
    weights: Vector,
    labels: Vector,
    known: Known,
    scoring: Scoring,
    negligible: Vector,
    anchors: Matrix,
    sums: Sums,
) -> None:
    """Add the rows to `sums`. Empty `weights` are ones, and `labels` stand in for the E-step."""
    lanes, (n_components, n_columns) = lane_count(values), anchors.shape
    stretch = new_stretch(values, n_components)
    size = len(stretch.rows)
    row_weights = new_tile(values, size // lanes)
    chosen = _Chosen(np.zeros_like(row_weights), stretch.rows.copy(), np.zeros_like(stretch.tiles))
    panel = new_tile(values, (n_columns + 2) * (_PANEL_TILES + 1) if scoring.triangular else 0)
    work = n_columns * (2 + scoring.triangular * n_columns / 2) / lanes
    worth_gathering = work / (work + _GATHER_ROW + _GATHER_VALUE * n_columns)
    n_known = 0
    for first in range(0, len(values), size):
        part, own_weights = values[first : first + size], weights[first : first + size]
        _pack_weights(row_weights, own_weights, len(part), known.others_weight)
        n_known = _bind(stretch, row_weights, own_weights, first, known, n_known)
        if len(labels):
            fill_tiles(stretch.tiles, part, stretch.rows[: len(part)])
            _assign(stretch, labels[first : first + size], n_components)
        else:
            expect(part, scoring, stretch)
            _add_scores(sums.scores, stretch, row_weights, len(part))
        for k in range(n_components):
            n_tiles, tiles = -(-len(part) // lanes), stretch.tiles
            shares = stretch.responsibilities[k:], pitch(n_components)
            count = _weigh(chosen.masses, n_tiles, shares, negligible[k], row_weights)
            if count == 0:
                continue
            if count < worth_gathering * len(part):
                _gather(chosen, n_tiles)
                n_tiles, tiles = -(-count // lanes), chosen.tiles
                fill_tiles(tiles, part, chosen.rows[:count])
            sums.weights[k] += _sum_of(chosen.masses, n_tiles)
            products = sums.products[min(k, len(sums.products) - 1)]
            if scoring.triangular:
                _add_full(sums.gaps[k], products, tiles, chosen.masses, n_tiles, anchors[k], panel)
            else:
                _add_diagonal(sums.gaps[k], products[0], tiles, chosen.masses, n_tiles, anchors[k])


@inlined
def _pack_weights(target: Matrix, weights: Vector, n_rows: int, factor: float) -> None:
    for row in range(n_rows):
        target.flat[row] = factor * weights[row] if len(weights) else factor
    for row in range(n_rows, target.size):
        target.flat[row] = 0


@inlined
def _bind(
    stretch: Stretch, packed: Matrix, weights: Vector, first: int, known: Known, n_done: int
) -> int:
    """Give the stretch's known rows their components and whole weights, and count them as done."""
    bound, count = stretch.bound, 0
    for index in range(n_done, len(known.rows)):
        row = known.rows[index] - first
        if row >= len(stretch.rows):
            break
        start = known.codes[index] * known.per_class
        bound[count, 0], bound[count, 1], bound[count, 2] = row, start, start + known.per_class
        packed.flat[row] = weights[row] if len(weights) else 1
        count += 1
    bound[count, 0] = len(stretch.rows)
    return n_done + count


@inlined
def _assign(stretch: Stretch, labels: Vector, n_components: int) -> None:
    lanes, shares = lane_count(stretch.tiles), stretch.responsibilities
    for position in range(0, shares.size, lanes):
        store(shares, position, splat(shares, 0))
    for row in range(len(labels)):
        shares[row // lanes * pitch(n_components) + labels[row], row % lanes] = 1


@inlined
def _add_scores(scores: Vector, stretch: Stretch, weights: Matrix, n_rows: int) -> None:
    for position in range(0, n_rows, lane_count(weights)):
        weight = load(weights, position)
        scores[0] += total(weight * load(stretch.log_densities, position))
        scores[1] += total(weight * load(stretch.entropies, position))


@inlined
def _weigh(masses: Matrix, n_tiles: int, shares: Any, negligible: float, weights: Matrix) -> int:
    """Fill in the masses from responsibilities and their pitch, and count those above 0."""
    lanes, zero, count = lane_count(masses), splat(masses, 0), 0
    for index in range(n_tiles):
        share = load(shares[0], index * shares[1] * lanes)
        mass = where_less(splat(zero, negligible), share, share, zero) * load(
            weights, index * lanes
        )
        store(masses, index * lanes, mass)
        count += count_lanes(less_mask(zero, mass))
    return count


@inlined
def _gather(chosen: _Chosen, n_tiles: int) -> None:
    """List the rows that have a mass, and move their masses to the front."""
    masses, lanes, count = chosen.masses, lane_count(chosen.masses), 0
    for position in range(0, n_tiles * lanes, lanes):
        mask = less_mask(splat(masses, 0), load(masses, position))
        while mask:
            row = position + first_lane(mask)
            chosen.rows[np.uint64(count)], masses.flat[count] = row, masses.flat[row]
            mask, count = mask & (mask - 1), count + 1
    for row in range(count, -(-count // lanes) * lanes):
        masses.flat[row] = 0


@inlined
def _sum_of(masses: Matrix, n_tiles: int) -> float:
    weight = splat(masses, 0)
    for index in range(n_tiles):
        weight = weight + load(masses, index * lane_count(masses))
    return total(weight)


@inlined
def _add_diagonal(
    gaps: Vector, squares: Vector, tiles: Matrix, masses: Matrix, n_tiles: int, anchor: Vector
) -> None:
    lanes, n_columns = lane_count(tiles), len(anchor)
    for i in range(0, n_columns, 2):
        j = min(i + 1, n_columns - 1)
        anchor_i, anchor_j = splat(tiles, anchor[i]), splat(tiles, anchor[j])
        sum_i = sum_j = square_i = square_j = splat(tiles, 0)
        for index in range(n_tiles):
            mass, start = load(masses, index * lanes), index * pitch(n_columns)
            gap_i = load(tiles, (start + i) * lanes) - anchor_i
            gap_j = load(tiles, (start + j) * lanes) - anchor_j
            pull_i, pull_j = mass * gap_i, mass * gap_j
            sum_i, square_i = sum_i + pull_i, fma(pull_i, gap_i, square_i)
            sum_j, square_j = sum_j + pull_j, fma(pull_j, gap_j, square_j)
        gaps[i] += total(sum_i)
        squares[i] += total(square_i)
        if j > i:
            gaps[j] += total(sum_j)
            squares[j] += total(square_j)


@inlined
def _add_full(
    gaps: Vector,
    products: Matrix,
    tiles: Matrix,
    masses: Matrix,
    n_tiles: int,
    anchor: Vector,
    panel: Matrix,
) -> None:
    # The panel holds √mass x gap, column after column. Its last column holds the roots.
    lanes, n_columns = lane_count(tiles), len(anchor)
    step = (_PANEL_TILES + 1) * lanes
    roots = (n_columns + 1) * step
    for first in range(0, n_tiles, _PANEL_TILES):
        depth = min(_PANEL_TILES, n_tiles - first)
        for index in range(depth):
            store(panel, roots + index * lanes, sqrt(load(masses, (first + index) * lanes)))
        for j in range(n_columns):
            pull, centre = splat(tiles, 0), splat(tiles, anchor[j])
            for index in range(depth):
                root = load(panel, roots + index * lanes)
                x = load(tiles, ((first + index) * pitch(n_columns) + j) * lanes)
                gap = (x - centre) * root
                store(panel, j * step + index * lanes, gap)
                pull = fma(gap, root, pull)
            gaps[j] += total(pull)
        for i in range(0, n_columns, 2):
            for j in range(0, i + 1, 2):
                _add_square_of_products(products, panel, i, j, depth)


@inlined
def _add_square_of_products(products: Matrix, panel: Matrix, i: int, j: int, depth: int) -> None:
    """Add the products of the panel's columns `i` and `i + 1` with `j` and `j + 1`."""
    lanes = lane_count(panel)
    step = (_PANEL_TILES + 1) * lanes
    a = b = c = d = splat(panel, 0)
    for at in range(0, depth * lanes, lanes):
        left, right = load(panel, j * step + at), load(panel, (j + 1) * step + at)
        upper = load(panel, i * step + at)
        a, b = fma(upper, left, a), fma(upper, right, b)
        lower = load(panel, (i + 1) * step + at)
        c, d = fma(lower, left, c), fma(lower, right, d)
    corner, size = i * len(products) + j, len(products)
    products.flat[corner] += total(a)
    products.flat[corner + 1] += total(b)
    products.flat[corner + size] += total(c)
    products.flat[corner + size + 1] += total(d)
