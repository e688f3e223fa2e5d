"""For each of some rows, the sum of its distances to the rows of each cluster.

Several labelings share one set of distances. The rows that all of them put together form a cell,
and the distances to a cell are added up once and then go to each cluster that holds it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine import Block
from dunsup.metrics.labels import numbers_of
from dunsup.numerics.arrays import Array, Matrix, Rows, Vector, dense, read_only, take_rows
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.distances import POINTS_AT_ONCE, distances_to, tile_squares
from dunsup.numerics.simd import (
    aligned_zeros,
    lane_count,
    lanes_of,
    load,
    load_float64,
    splat,
    sqrt,
    store,
)
from dunsup.numerics.tiles import new_tile

# So many distances are added in the rows' own type before their sum goes to a float64 one.
_LONGEST_RUN = 128
# The other rows that every tile meets before the next are read: they stay in the second cache.
_STRETCH_BYTES = 2**17
# Sparse rows meet this many at a time, which bounds the distances that are held.
_SPARSE_STRETCH = 4096


class Cells(NamedTuple):
    """How the cells that rows are numbered by make up the clusters of one labeling or more."""

    clusters: Matrix
    """Shape (cells, labelings). The clusters of all labelings are numbered through."""
    n_clusters: int
    scale: float
    """A power of two for the values, which keeps their squares in range. It scales the sums."""

    def prepared(self, block: Block) -> tuple[Rows, Vector]:
        """A block's rows, scaled and in order of their cells, and those cells."""
        cells = numbers_of(block)
        order = np.argsort(cells, kind="stable")
        return self._scaled(take_rows(block.values, order)), cells[order]

    def distance_sums(self, values: Rows, others: Iterable[tuple[Rows, Vector]]) -> Matrix:
        """Shape (rows, clusters), in float64, for these rows and the `prepared` blocks."""
        values = self._scaled(values)
        if isinstance(values, np.ndarray):
            return self._dense_sums(values, others)
        return self._sparse_sums(values, others)

    def _scaled(self, values: Rows) -> Rows:
        return values * values.dtype.type(self.scale) if self.scale != 1 else values

    def _dense_sums(self, values: Matrix, others: Iterable[tuple[Any, Vector]]) -> Matrix:
        lanes = lanes_of(values.dtype)
        n_tiles = -(-len(values) // lanes)
        tiles = aligned_zeros((n_tiles, values.shape[1], lanes), values.dtype)
        padded = values.take(np.arange(n_tiles * lanes), axis=0, mode="clip")
        tiles[:] = padded.reshape(n_tiles, lanes, -1).transpose(0, 2, 1)
        sums = aligned_zeros((n_tiles, self.n_clusters, lanes), np.float64)
        for rows, cells in others:
            _add_distances(tiles, read_only(rows), read_only(cells), read_only(self.clusters), sums)
        return sums.transpose(0, 2, 1).reshape(-1, self.n_clusters)[: len(values)]

    def _sparse_sums(self, values: Rows, others: Iterable[tuple[Rows, Vector]]) -> Matrix:
        measure = distances_to(dense(values), values.dtype, sparse=True)
        sums = np.zeros((self.n_clusters, values.shape[0]))
        for rows, cells in others:
            for first in range(0, len(cells), _SPARSE_STRETCH):
                some = slice(first, first + _SPARSE_STRETCH)
                sums += self._members(cells[some]) @ measure(rows[some])
        return sums.T

    def _members(self, cells: Vector) -> Any:
        """A sparse matrix of shape (clusters, rows), with a one where a cluster holds a row."""
        clusters = self.clusters[cells]
        starts = np.arange(0, clusters.size + 1, clusters.shape[1])
        return scipy.sparse.csc_array(
            (np.ones(clusters.size), clusters.ravel(), starts), (self.n_clusters, len(cells))
        )


@kernel
def _add_distances(
    tiles: Array, others: Matrix, cells: Vector, clusters: Matrix, sums: Array
) -> None:
    stretch = max(_LONGEST_RUN, _STRETCH_BYTES // others.strides[0])
    scratch = new_tile(others, 1)
    for first in range(0, len(others), stretch):
        stop = min(first + stretch, len(others))
        for index in range(len(tiles)):
            tile, totals, run = tiles[index], sums[index], splat(others, 0)
            for start in range(first, stop, POINTS_AT_ONCE):
                row = start
                for square in tile_squares(tile, others, start):
                    if row < stop:
                        run, cell = run + sqrt(square), cells[np.uint64(row)]
                        row += 1
                        if row == stop or row % _LONGEST_RUN == 0 or cells[np.uint64(row)] != cell:
                            store(scratch, 0, run)
                            _hand_out(scratch, clusters, cell, totals)
                            run = splat(others, 0)


@inlined
def _hand_out(run: Matrix, clusters: Matrix, cell: int, totals: Matrix) -> None:
    """Add a run's sums to those of each cluster that holds its cell."""
    for lane in range(0, lane_count(run), lane_count(totals)):
        part = load_float64(run, lane)
        for labeling in range(clusters.shape[1]):
            at = clusters[np.uint64(cell), labeling] * lane_count(run) + lane
            store(totals, at, load(totals, at) + part)
