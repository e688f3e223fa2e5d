"""Even bins over several columns, of which only those that hold rows are ever listed."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dunsup.engine import Block, require_memory
from dunsup.numerics.arrays import Matrix, Rows, Vector, dense, read_only
from dunsup.numerics.compiling import kernel

# As they are in two tallies, joined, and sorted.
_COPIES = 4
# Up to this many bins for each row, a table of all is quicker than a search.
_BINS_A_ROW = 4


class Bins(NamedTuple):
    """For each column, `counts` bins from `low` to `high`. The last includes its upper edge."""

    low: Vector
    high: Vector
    counts: Vector

    @property
    def widths(self) -> Vector:
        return (self.high - self.low) / self.counts

    def places(self, values: Rows) -> tuple[Matrix, Vector]:
        """Each row's bin along each column, of shape (columns, rows), and whether it is in one."""
        values = read_only(dense(values))
        places, inside = np.empty(values.shape[::-1], np.int64), np.ones(len(values), bool)
        for j, (low, high, count, width) in enumerate(zip(*self, self.widths, strict=True)):
            _place(values, j, float(low), float(high), int(count), width, places[j], inside)
        return places, inside

    def keys(self, places: Matrix) -> Vector:
        """One value for each bin, in the order of the places."""
        if math.prod(self.counts.tolist()) >= 2**63:
            return np.ascontiguousarray(places.T, ">i8").view(f"V{8 * len(places)}").ravel()
        keys = places[0].copy()
        for count, along in zip(self.counts[1:], places[1:], strict=True):
            keys *= count
            keys += along
        return keys


class Tally(NamedTuple):
    """The occupied bins in the order of their keys, and the weight in each."""

    bins: Bins
    places: Matrix
    weights: Vector

    @classmethod
    def of(cls, bins: Bins, places: Matrix, weights: Vector) -> Tally:
        """Add up the weights that are in one bin."""
        keys = bins.keys(places)
        if keys.dtype.kind != "i" or keys.max(initial=0) > _BINS_A_ROW * len(keys):
            keys = np.unique(keys, return_inverse=True)[1]
        sums = np.bincount(keys, weights)
        example = np.empty(len(sums), np.intp)
        example[keys] = np.arange(len(keys))
        return cls(bins, places[:, example[sums > 0]], sums[sums > 0])

    def merge(self, other: Tally) -> Tally:
        count = len(self.weights) + len(other.weights)
        nbytes = _COPIES * 8 * count * (len(self.places) + 2)
        require_memory(nbytes, f"A histogram with {count:,} occupied bins", "Ask for fewer bins")
        places, weights = map(np.hstack, zip(self[1:], other[1:], strict=True))
        return Tally.of(self.bins, places, weights)


def tally(block: Block, bins: Bins) -> Tally:
    """A kernel. Rows outside the bins are left out."""
    places, inside = bins.places(block.values)
    return Tally.of(bins, places, block.weights_or_ones() * inside)


def look_up(bins: Bins, keys: Vector, logs: Vector, values: Rows) -> Vector:
    """For each row the one of `logs` that belongs to its bin, or minus infinity."""
    places, inside = bins.places(values)
    wanted = bins.keys(places)
    if (n_bins := math.prod(bins.counts.tolist())) <= _BINS_A_ROW * len(wanted):
        table = np.full(n_bins, -np.inf)
        table[keys] = logs
        return np.where(inside, table[wanted], -np.inf)
    found = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    return np.where(inside & (keys[found] == wanted), logs[found], -np.inf)


@kernel
def _place(
    values: Matrix,
    column: int,
    low: float,
    high: float,
    count: int,
    width: float,
    places: Vector,
    inside: Vector,
) -> None:
    for row in range(len(values)):
        given = np.float64(values[row, column])
        x = min(max(given, low), high)
        inside[row] &= x == given
        place = np.floor((x - low) / width)
        # A value at an edge goes by the edge as `numpy.linspace` rounds it.
        place -= x < place * width + low
        place += x >= (place + 1) * width + low
        places[row] = min(place, count - 1)
