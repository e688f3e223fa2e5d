"""Cells around a few coarse centres, the guides, so that seeding need not look at every centre."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dunsup.cluster.groups import labeller
from dunsup.engine import Block, aside
from dunsup.engine.inputs import as_dataset
from dunsup.engine.team import in_parts
from dunsup.numerics.arrays import Matrix, Rows, Vector, read_only
from dunsup.numerics.distances import distances_to
from dunsup.numerics.nearest import Centres, Nearest, search

# A centre can be found from this many cells: those of the guides that are nearest to it.
_REACH = 16
_CENTRES_AT_ONCE = 1024


class Reach(NamedTuple):
    """For each cell, the centres that lie in it, and all that can be found from it."""

    own: list[Vector]
    near: list[Vector]

    @classmethod
    def of_all(cls, n_centres: int) -> Reach:
        """That of a single cell."""
        return cls([np.arange(n_centres)], [np.arange(n_centres)])


class Cells(NamedTuple):
    """The guides, and the rows of a sample that are nearest to each."""

    guides: Matrix
    rows: list[Vector]

    @classmethod
    def of(cls, values: Rows, guides: Matrix) -> Cells:
        return cls(guides, members(all_labels(values, guides), len(guides)))

    def reach(self, centres: Matrix, dtype: Any) -> Reach:
        """Where these centres lie, as measured in the rows' type."""
        measure, n_cells = distances_to(self.guides, dtype, sparse=False), len(self.guides)
        runs = np.array_split(centres, -(-len(centres) // _CENTRES_AT_ONCE))

        def nearest_guides(run: int) -> Matrix:
            distances = measure(read_only(runs[run].astype(dtype)))
            return np.argsort(distances, axis=1)[:, :_REACH].copy()

        cells = np.concatenate(in_parts(nearest_guides, len(runs)))
        near = [places // cells.shape[1] for places in members(cells.ravel(), n_cells)]
        return Reach(members(cells[:, 0], n_cells), near)

    def labels(self, values: Matrix, centres: Matrix, reach: Reach, old_labels: Vector) -> Vector:
        """For each dense row, the nearest of the centres that its cell reaches or already uses."""
        found = Nearest.blank(values)

        def search_cell(cell: int) -> None:
            if len(rows := self.rows[cell]):
                near = np.union1d(reach.near[cell], old_labels[rows])
                search(values, Centres.of(centres[near], values.dtype, sparse=False), found, rows)
                found.labels[rows] = near[found.labels[rows]]

        in_parts(search_cell, len(self.rows))
        return found.labels


def members(numbers: Vector, count: int) -> list[Vector]:
    """For each number below `count`, the ascending places that hold it."""
    # NumPy sorts short integers by their digits, in one sweep.
    order = np.argsort(numbers.astype(np.min_scalar_type(count)), kind="stable").astype(np.int32)
    return np.split(order, np.cumsum(np.bincount(numbers, minlength=count))[:-1])


def all_labels(values: Rows, centres: Matrix) -> Vector:
    """The nearest of all the centres, for each row of a sample."""
    data = as_dataset(values)
    with aside():
        return np.concatenate(data.sum(_listed_labels, labeller(centres, data.schema)))


def _listed_labels(block: Block, nearest: Callable[[Rows], Vector]) -> list[Vector]:
    return [nearest(block.values)]
