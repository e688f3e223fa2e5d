"""For each of some rows, the sum of its distances to the rows of each cluster.

Several labelings share one set of distances. The rows that all of them put together form a cell,
and the distances to a cell are added up once and then go to each cluster that holds it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dunsup.engine import Block
from dunsup.metrics.labels import numbers_of
from dunsup.numerics.arrays import Array, Matrix, Rows, Vector, canonical, read_only, take_rows
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.distances import POINTS_AT_ONCE, tile_squares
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
# For sparse rows, |x|² + |y|² - 2 x·y in float64 is used if it is at least this share of |x|².
_MOST_CANCELLED = 1e-6


class Cells(NamedTuple):
    """How the cells that rows are numbered by make up the clusters of one labeling or more."""

    clusters: Matrix
    """Shape (cells, labelings). The clusters of all labelings are numbered through."""
    n_clusters: int
    scale: float
    """A power of two for the values, which keeps their squares in range. It scales the sums."""

    def prepared(self, block: Block) -> tuple[Any, ...]:
        """A block's rows, scaled and in order of their cells, and those cells.

        Sparse rows also come column by column, and with their squared norms.
        """
        order = np.argsort(cells := numbers_of(block), kind="stable")
        rows = self._scaled(take_rows(block.values, order))
        if isinstance(rows, np.ndarray):
            return rows, cells[order]
        return canonical(rows), cells[order], canonical(rows.T), _squared_norms(rows)

    def distance_sums(self, values: Rows, others: Iterable[tuple[Any, ...]]) -> Matrix:
        """Shape (rows, clusters), in float64, for these rows and the `prepared` blocks."""
        values = self._scaled(values)
        if isinstance(values, np.ndarray):
            return self._dense_sums(values, others)
        return self._sparse_sums(values, others)

    def _scaled(self, values: Rows) -> Rows:
        return values * values.dtype.type(self.scale) if self.scale != 1 else values

    def _dense_sums(self, values: Matrix, others: Iterable[tuple[Any, ...]]) -> Matrix:
        lanes = lanes_of(values.dtype)
        n_tiles = -(-len(values) // lanes)
        tiles = aligned_zeros((n_tiles, values.shape[1], lanes), values.dtype)
        padded = values.take(np.arange(n_tiles * lanes), axis=0, mode="clip")
        tiles[:] = padded.reshape(n_tiles, lanes, -1).transpose(0, 2, 1)
        sums = aligned_zeros((n_tiles, self.n_clusters, lanes), np.float64)
        for rows, cells in others:
            _add_distances(tiles, read_only(rows), read_only(cells), read_only(self.clusters), sums)
        return sums.transpose(0, 2, 1).reshape(-1, self.n_clusters)[: len(values)]

    def _sparse_sums(self, values: Rows, others: Iterable[tuple[Any, ...]]) -> Matrix:
        sums = np.zeros((values.shape[0], self.n_clusters))
        ours, clusters = (_entries(values), _squared_norms(values)), read_only(self.clusters)
        for rows, cells, columns, norms in others:
            theirs = _entries(rows), read_only(norms)
            _add_sparse(ours, theirs, _entries(columns), read_only(cells), clusters, sums)
        return sums


def _entries(values: Any) -> tuple[Vector, Vector, Vector]:
    rows: Any = canonical(values)
    return rows.data, rows.indices, rows.indptr


def _squared_norms(values: Any) -> Vector:
    return read_only(values.astype(np.float64).power(2).sum(axis=1))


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


@kernel
def _add_sparse(
    ours: Any, theirs: Any, columns: Any, cells: Vector, clusters: Matrix, sums: Matrix
) -> None:
    """Products come column by column, so that a pair costs only the columns that it shares."""
    (entries, norms), (their_entries, their_norms) = ours, theirs
    (data, indices, indptr), (column_data, column_rows, column_starts) = entries, columns
    products = np.empty(len(cells))
    for row, norm in enumerate(norms):
        products[:] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            x, column = np.float64(data[entry]), indices[entry]
            for at in range(np.uint64(column_starts[column]), np.uint64(column_starts[column + 1])):
                products[np.uint64(column_rows[at])] += x * column_data[at]
        run = 0.0
        for other, cell in enumerate(cells):
            square = norm + their_norms[other] - 2 * products[other]
            if square < _MOST_CANCELLED * norm:
                square = _square_by_differences(entries, row, their_entries, other)
            run += np.sqrt(square)
            if other + 1 == len(cells) or cells[other + 1] != cell:
                for labeling in range(clusters.shape[1]):
                    sums[row, clusters[cell, labeling]] += run
                run = 0.0


@inlined
def _square_by_differences(ours: Any, row: int, theirs: Any, other: int) -> float:
    (x, x_columns, x_starts), (y, y_columns, y_starts) = ours, theirs
    i, i_stop, j, j_stop = x_starts[row], x_starts[row + 1], y_starts[other], y_starts[other + 1]
    square = 0.0
    while i < i_stop or j < j_stop:
        has_x = j == j_stop or (i < i_stop and x_columns[i] <= y_columns[j])
        has_y = i == i_stop or (j < j_stop and y_columns[j] <= x_columns[i])
        square += ((np.float64(x[i]) if has_x else 0.0) - (y[j] if has_y else 0.0)) ** 2
        i, j = i + has_x, j + has_y
    return square
