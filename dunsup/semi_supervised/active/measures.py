"""What makes a row worth a label: the classifier's doubt, and its distance from what is known."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from dunsup.engine import Schema
from dunsup.numerics.arrays import Matrix, Rows, Vector, dense, read_only, require_finite
from dunsup.numerics.compiling import kernel
from dunsup.numerics.distances import POINTS_AT_ONCE, all_distances, tile_squares
from dunsup.numerics.elementary import log
from dunsup.numerics.simd import fma, lane_count, load, splat, store, where_less
from dunsup.numerics.tiles import fill_tile, new_tile
from dunsup.semi_supervised.learners.units import Units

Strategy: TypeAlias = Literal["margin", "entropy"]


def doubts(probabilities: Matrix, strategy: Strategy) -> Vector:
    """From 0 to 1: 1 less the lead of the most probable class, or the entropy over its maximum."""
    found = _doubts(read_only(probabilities), strategy == "entropy")
    return found[: len(probabilities)]


class Guides(NamedTuple):
    """A few points that stand for all that is known."""

    units: Units
    points: Matrix
    """In those units."""

    @classmethod
    def of(cls, known: Rows, units: Units, schema: Schema) -> Guides:
        """These scaled rows and the mean of all."""
        mean = (units.mean - units.origin(sparse=schema.sparse)) * units.factors
        return cls(units, np.vstack([dense(known), mean]))

    def squares(self, values: Rows) -> Vector:
        """Each row's squared distance from the nearest guide. Raises for NaN or infinity."""
        if isinstance(values, np.ndarray):
            laid_out = (read_only(part.astype(values.dtype)) for part in (*self.units, self.points))
            squares = _least_squares(values, *laid_out)[: len(values)]
        else:
            squares = all_distances(self.units.scaled(values), self.points).min(axis=1) ** 2
        if not np.isfinite(squares.max()):
            require_finite(values)
            raise ValueError("Some rows are so far from the others that their squares overflow.")
        return squares


@kernel
def _doubts(probabilities: Matrix, by_entropy: bool) -> Vector:
    (n_rows, n_classes), lanes = probabilities.shape, lane_count(probabilities)
    tile, rows = new_tile(probabilities, n_classes), np.arange(n_rows).astype(np.int32)
    found = np.empty(n_rows + lanes, probabilities.dtype)
    zero, one, tiny = splat(tile, 0), splat(tile, 1), splat(tile, np.finfo(tile.dtype).tiny)
    for first in range(0, n_rows, lanes):
        fill_tile(tile, probabilities, rows, first)
        best = second = expected = zero
        for k in range(n_classes):
            p = load(tile, k * lanes)
            if by_entropy:
                expected = fma(p, log(where_less(p, tiny, one, p)), expected)
            else:
                second = where_less(best, p, best, where_less(second, p, p, second))
                best = where_less(best, p, p, best)
        entropy = zero - expected * splat(tile, 1 / math.log(n_classes))
        doubt = entropy if by_entropy else (one - best) + second
        store(found, first, where_less(doubt, one, doubt, one))
    return found


@kernel
def _least_squares(values: Matrix, mean: Vector, factors: Vector, points: Matrix) -> Vector:
    (n_rows, n_columns), lanes = values.shape, lane_count(values)
    tile, rows = new_tile(values, n_columns), np.arange(n_rows).astype(np.int32)
    found = np.empty(n_rows + lanes, values.dtype)
    for first in range(0, n_rows, lanes):
        fill_tile(tile, values, rows, first)
        for j in range(n_columns):
            gap = load(tile, j * lanes) - splat(tile, mean[j])
            store(tile, j * lanes, gap * splat(tile, factors[j]))
        least = splat(tile, np.inf)
        for a in range(0, len(points), POINTS_AT_ONCE):
            for square in tile_squares(tile, points, a):
                least = where_less(square, least, square, least)
        store(found, first, least)
    return found
