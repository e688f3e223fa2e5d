"""What density peaks takes from the data: the cut-off, the centres, and who follows whom."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from dunsup.cluster.peaks.regions import Landscape
from dunsup.neighbours.index import Index
from dunsup.numerics.arrays import Vector

# The authors' rule: the average row has this share of all rows within the cut-off.
_NEIGHBOURS_SHARE = 0.02
# Past a thousand rows that blurs small clusters and is quadratic, so it is this times their root.
_NEIGHBOURS_A_ROOT = 0.65
_MOST_ROWS_PAIRED = 1100
_BIN_WIDTH = 0.00123
_MOST_CENTRES_FOUND = 10_000
# Within one Gaussian blob, the products of chance peaks seldom fall by this factor in one step.
_LEAST_GAP = 1.4


class Spacing(NamedTuple):
    """How far apart distinct rows are: a fine histogram of the distances within a sample."""

    distances: Vector
    shares: Vector

    @classmethod
    def of(cls, index: Index) -> Spacing:
        sample = index.few_rows(_MOST_ROWS_PAIRED)
        distances = index.space.between(sample.values, sample.values)
        is_pair, weights = np.triu(distances > 0), sample.weights_or_ones()
        if not is_pair.any():  # The rows are all the same, and any cut-off will do.
            return cls(np.ones(1), np.ones(1))
        distances = distances[is_pair]
        bins = (np.log(distances.max() / distances) / _BIN_WIDTH).astype(np.intp)
        masses = np.bincount(bins, np.outer(weights, weights)[is_pair] if index.weighted else None)
        # Each bin stands at its upper edge.
        edges = distances.max() * np.exp(-_BIN_WIDTH * np.arange(len(masses)))
        return cls(edges[masses > 0][::-1], masses[masses > 0][::-1] / masses.sum())

    def share_within(self, distance: float) -> float:
        return float(self.shares[self.distances <= distance].sum())

    def cutoff(self, n_rows: int, *, gaussian: bool) -> float:
        """The cut-off with which the average density is a small share of the rows."""
        share = min(_NEIGHBOURS_SHARE, _NEIGHBOURS_A_ROOT / math.sqrt(n_rows))
        if not gaussian:
            return float(self.distances[self.shares.cumsum().searchsorted(share)] * (1 + 1e-9))

        def excess(log_cutoff: float) -> float:
            ratios = np.minimum(self.distances / math.exp(log_cutoff), 30)
            return self.shares @ np.exp(-(ratios**2)) - share

        return math.exp(brentq(excess, *np.log([self.distances[0] / 10, self.distances[-1]])))


def candidates(rows: Landscape, count: int) -> Vector:
    """Up to `count` rows that could be centres, by falling product of density and delta."""
    products = np.where((rows.weights > 0) & (rows.delta > 0), rows.density * rows.delta, -1)
    least = np.partition(products, -count)[-count] if count < len(products) else 0
    best = np.flatnonzero(products >= max(least, 0))
    return best[np.lexsort((-rows.delta[best], -products[best]))][:count]


def count_centres(rows: Landscape, cutoff: float) -> int:
    """How many of the candidates stand apart: those before the widest gap in their products."""
    best = candidates(rows, _MOST_CENTRES_FOUND)
    if len(best) < _MOST_CENTRES_FOUND:  # The rows may be copies of a few, which all are centres.
        best = np.append(best, np.argmin(rows.density * rows.delta))
    products = rows.density[best] * rows.delta[best]
    # Chance alone gives products of about `usual`, and a few times that to the first few rows.
    usual = cutoff * np.average(rows.density, weights=rows.weights) + np.finfo(float).tiny
    floors = usual * np.maximum(0.5, 6 / np.arange(1, len(best)))
    gaps = products[:-1] / np.maximum(products[1:], floors)
    gaps[rows.delta[best[:-1]] <= cutoff] = 0
    gaps[:1] = _LEAST_GAP  # The densest row's delta is no distance to another peak.
    return int(gaps.argmax()) + 1 if len(gaps) else 1


def followed(parents: Vector, centres: Vector) -> Vector:
    """The place among the centres of the one that each row reaches by going to denser rows."""
    leaders = parents.copy()
    leaders[centres] = centres
    while not np.array_equal(further := leaders[leaders], leaders):
        leaders = further
    labels = np.empty(len(parents), np.int32)
    labels[centres] = np.arange(len(centres))
    return labels[leaders]
