"""Where a stored array is cut into rows, so that each of its chunks is decoded once.

A band is the chunks that hold the same rows. In a cube that is chunked along space, one band may
be the whole array. Its chunks then wait on disk, decoded, while the rows are put together.
"""

from __future__ import annotations

import itertools
import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dunsup.engine import settings
from dunsup.engine.spill import Spilled
from dunsup.io import forward
from dunsup.io.arrays.stored import Stored, native
from dunsup.io.format import even_spans
from dunsup.numerics.arrays import Array

# A shard or a band up to this many blocks in size is read whole.
_BLOCKS_AT_ONCE = 2


class Run(NamedTuple):
    """Rows that are read in one go."""

    start: int
    stop: int
    read: Callable[[], Array]
    scratch: int = 0


def runs(array: Stored, row_bytes: int, block_bytes: int) -> Iterator[Run]:
    """All rows in order, in runs of about this size where the chunks allow."""
    n_rows, band = array.shape[0], max(1, min(array.chunks[0], array.shape[0]))
    if is_across_rows(array, row_bytes):
        for top in range(0, n_rows, band):
            yield from _through_disk(array, top, min(top + band, n_rows), row_bytes, block_bytes)
        return
    outer = array.shard_rows or band
    if outer * row_bytes <= _BLOCKS_AT_ONCE * block_bytes:
        step = outer = outer * max(1, block_bytes // (outer * row_bytes))
    else:
        step = band * max(1, block_bytes // (band * row_bytes))
    spans = [
        (start, min(start + step, top + outer, n_rows))
        for top in range(0, n_rows, outer)
        for start in range(top, min(top + outer, n_rows), step)
    ]
    for start, stop in even_spans(n_rows, step) if band == 1 and not array.shard_rows else spans:
        yield Run(start, stop, partial(array.rows, start, stop))


def is_across_rows(array: Stored, row_bytes: int) -> bool:
    """Whether a band is too large for a block, and is made of smaller chunks."""
    n_rows = min(array.chunks[0], array.shape[0])
    is_divided = math.prod(array.chunks[1:]) < math.prod(array.shape[1:])
    return (
        is_divided and n_rows > 1 and n_rows * row_bytes > _BLOCKS_AT_ONCE * settings.block_size()
    )


def _through_disk(
    array: Stored, top: int, bottom: int, row_bytes: int, block_bytes: int
) -> Iterator[Run]:
    spans = even_spans(bottom - top, max(1, block_bytes // row_bytes))
    cell_bytes = (bottom - top) * array.dtype.itemsize
    tile = _tile_shape(array, block_bytes // cell_bytes)
    decode = partial(_transposed, array, slice(top, bottom), tile, spans)
    take = partial(forward.take, uuid.uuid4().hex, decode, len(spans))
    for index, (start, stop) in enumerate(spans):
        read = partial(_taken, take, index, (stop - start, *array.shape[1:]), array.dtype)
        yield Run(top + start, top + stop, read, 2 * math.prod(tile) * cell_bytes)


def _tile_shape(array: Stored, n_cells: int) -> list[int]:
    """The part of a row that is decoded at once: whole chunks, with about this many cells."""
    tile = list(map(min, array.chunks[1:], array.shape[1:]))
    for axis in reversed(range(len(tile))):
        tile[axis] = min(tile[axis] * max(1, n_cells // math.prod(tile)), array.shape[1 + axis])
    return tile


def _transposed(
    array: Stored, band: slice, tile: Sequence[int], spans: Sequence[tuple[int, int]]
) -> Iterator[pa.Table]:
    cuts = [
        [slice(first, min(first + step, size)) for first in range(0, size, step)]
        for step, size in zip(tile, array.shape[1:], strict=True)
    ]
    waiting = [
        (place, Spilled(np.ascontiguousarray(array.read((band, *place)))))
        for place in itertools.product(*cuts)
    ]
    for start, stop in spans:
        rows = np.empty((stop - start, *array.shape[1:]), array.dtype)
        for place, spilled in waiting:
            rows[:, *place] = spilled.open()[start:stop]
        yield pa.table([rows.reshape(-1).view(np.uint8)], ["bytes"])


def _taken(
    take: Callable[[int], pa.Table], index: int, shape: tuple[int, ...], dtype: np.dtype
) -> Array:
    return native(take(index).column(0).to_numpy().view(dtype).reshape(shape).copy())
