"""How space is cut into regions with about equally many rows: the top of a k-d tree of a sample."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.compiling import kernel
from dunsup.numerics.streams import uniform_at

# The median of fewer points would make uneven halves, so rows are dealt out at random instead.
_FEWEST_POINTS = 16
_ANY_COLUMN = -1


class Borders(NamedTuple):
    """The splits of a complete binary tree, level by level. Its leaves are the regions."""

    columns: Vector
    values: Vector
    shares: Vector
    """Of the points that lie on a border, the share that goes left. So copies are divided too."""

    @classmethod
    def of(cls, sample: Matrix, n_levels: int) -> Borders:
        n_splits = 2**n_levels - 1
        borders = cls(np.full(n_splits, _ANY_COLUMN), np.zeros(n_splits), np.full(n_splits, 0.5))
        waiting = [(0, sample)]
        while waiting:
            split, points = waiting.pop()
            if split >= n_splits or len(points) < _FEWEST_POINTS:
                continue
            column, half = points.var(axis=0).argmax(), len(points) // 2
            points = points[points[:, column].argsort(kind="stable")]
            value = points[half, column]
            first, stop = (
                points[:, column].searchsorted(value, side) for side in ("left", "right")
            )
            borders.columns[split], borders.values[split] = column, value
            borders.shares[split] = (half - first) / (stop - first)
            waiting += [(2 * split + 1, points[:half]), (2 * split + 2, points[half:])]
        return borders

    @property
    def n_regions(self) -> int:
        return len(self.columns) + 1

    def regions_of(self, points: Matrix, start: int = 0) -> Vector:
        """The region of each point, of which the first has the row number `start`."""
        return _regions_of(read_only(points), start, *map(read_only, self))


@kernel
def _regions_of(
    points: Matrix, start: int, columns: Vector, values: Vector, shares: Vector
) -> Vector:
    regions = np.empty(len(points), np.int64)
    for row in range(len(points)):
        split = 0
        while split < len(columns):
            side = points[row, columns[split]] > values[split]
            if columns[split] == _ANY_COLUMN or points[row, columns[split]] == values[split]:
                side = uniform_at(start + row, split) >= shares[split]
            split = 2 * split + 1 + side
        regions[row] = split - len(columns)
    return regions
