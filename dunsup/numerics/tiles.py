"""Tiles: a few rows laid out column by column, so that each row has a lane of its own."""

from typing import Any

import numpy as np

from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.simd import LANES_BYTES, SQUARE, lane_count, prefetch, transpose_square

_CACHE_LINE = 64
# Scattered rows are asked for this far into them. The processor follows on by itself.
_PREFETCH_BYTES = 256


@kernel
def new_tile(like: Matrix, n_columns: int) -> Matrix:
    """Zeros in the type of `like`, on a cache line: lanes for `n_columns` or a few more."""
    n_columns = max(n_columns, SQUARE)
    size = n_columns * lane_count(like)
    memory = np.zeros(size + LANES_BYTES, like.dtype)
    skip = (_CACHE_LINE - np.int64(memory.ctypes.data) % _CACHE_LINE) // like.itemsize
    return memory[skip : skip + size].reshape(n_columns, lane_count(like))


@inlined
def fill_tile(tile: Matrix, values: Matrix, rows: Vector, first: int) -> None:
    """Put the ascending `rows[first:]` in the lanes. Lanes that are left repeat the last row."""
    lanes, n_columns, last = lane_count(tile), values.shape[1], len(rows) - 1
    span = min(n_columns, _PREFETCH_BYTES // values.itemsize)
    if span * values.itemsize >= _CACHE_LINE:
        for lane in range(first + lanes, min(first + 2 * lanes, len(rows))):
            for column in range(0, span, _CACHE_LINE // values.itemsize):
                prefetch(values, rows[np.uint64(lane)] * n_columns + column)
    # A square of narrow rows runs on into the next rows, which the last ones do not have.
    if lanes < SQUARE or rows[min(first + lanes - 1, last)] * n_columns + SQUARE > values.size:
        for lane in range(lanes):
            for column in range(n_columns):
                tile[column, lane] = values[rows[min(first + lane, last)], column]
        return
    for lane in range(0, lanes, SQUARE):
        for square in range(0, n_columns, SQUARE):
            column = max(0, min(square, n_columns - SQUARE))  # The last overlaps the one before.
            starts = _starts(rows, first + lane, n_columns, column)
            transpose_square(values, starts, tile, column * lanes + lane, lanes)


@inlined
def _starts(rows: Vector, first: int, n_columns: int, column: int) -> Any:
    def start(i: int) -> int:
        return rows[np.uint64(min(first + i, len(rows) - 1))] * n_columns + column

    return start(0), start(1), start(2), start(3), start(4), start(5), start(6), start(7)
