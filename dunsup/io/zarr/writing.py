"""Rows as a Zarr store in which each chunk has one writer, however the blocks lie."""

from __future__ import annotations

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from dunsup.engine import Block, Dataset, cutting, is_on_cluster
from dunsup.io.zarr import layout
from dunsup.numerics.arrays import Array
from dunsup.storage.locations import Location, zarr_store

# Several chunks make a block, so that readers with another block size are served too.
_CHUNK_BYTES = 2**22
# An id as a Python string, which is what Zarr encodes.
_ID_BYTES = 64


class _Target(NamedTuple):
    """The arrays being written, all chunked alike."""

    arrays: dict[str, zarr.Array]
    chunk_rows: int

    def put(self, start: int, columns: dict[str, Array]) -> None:
        for name, values in columns.items():
            if len(values):
                self.arrays[name][start : start + len(values)] = values


class _Scrap(NamedTuple):
    """Rows that do not fill a chunk."""

    start: int
    columns: dict[str, Array]

    @property
    def stop(self) -> int:
        return self.start + len(self.columns[layout.VALUES])

    def cut(self, start: int, stop: int) -> dict[str, Array]:
        rows = slice(start - self.start, stop - self.start)
        return {name: values[rows] for name, values in self.columns.items()}


class _Written(NamedTuple):
    """A run of rows, all written but for the scraps at its two ends.

    Merging writes the chunk in which two runs meet. To do that twice does no harm.
    """

    target: _Target
    scraps: list[_Scrap]

    def merge(self, other: _Written) -> _Written:
        left, right = self.scraps, other.scraps
        if not left or not right or left[-1].stop != right[0].start:
            return _Written(self.target, left + right)
        columns = {
            name: np.concatenate([values, right[0].columns[name]])
            for name, values in left[-1].columns.items()
        }
        met = _write_whole_chunks(self.target, _Scrap(left[-1].start, columns))
        return _Written(self.target, left[:-1] + met.scraps + right[1:])


def write(data: Dataset, path: Location) -> None:
    """Write an array, or a group if the rows have ids."""
    plan, schema = data.layout, data.schema
    row_bytes = schema.row_bytes + _ID_BYTES * len(schema.ids or ())
    expected = len(plan.parts) * plan.block_rows if plan.lengths is None else sum(plan.lengths)
    chunk_rows = min(cutting.block_rows(expected, row_bytes), _CHUNK_BYTES // row_bytes)
    if plan.lengths is not None:
        chunk_rows = min(chunk_rows, expected)
    target = _create(data, zarr_store(path), expected, max(1, chunk_rows))
    if plan.lengths is None:
        _write_in_order(data, target)
    else:
        scraps = 2 * target.chunk_rows * row_bytes
        scratch = 2 * plan.block_rows * row_bytes
        data.sum(
            _write_block,
            target,
            finish=_write_scraps,
            scratch=scratch,
            statistic_bytes=scraps,
            allow_empty=True,
        )
        # A worker that has joined since the start may have written to a disk of its own.
        if is_on_cluster() and any(
            array.nchunks_initialized < array.nchunks for array in target.arrays.values()
        ):
            raise FileNotFoundError("Some workers do not see the output's folder.")


def _create(data: Dataset, store: Any, n_rows: int, chunk_rows: int) -> _Target:
    schema = data.schema
    attributes: Any = {layout.ATTRIBUTE: layout.describe(schema)}
    samples: dict[str, Any] = {layout.VALUES: schema.no_rows()}
    if schema.ids is not None:
        zarr.create_group(store, attributes=attributes)
        samples |= layout.encode_ids(schema.ids.empty_table())
    arrays = {}
    for name, sample in samples.items():
        arrays[name] = zarr.create_array(
            store,
            name=None if schema.ids is None else name,
            shape=(n_rows, *sample.shape[1:]),
            chunks=(chunk_rows, *sample.shape[1:]),
            dtype=str if sample.dtype == object else sample.dtype,
            compressors=ZstdCodec(level=1, checksum=True),
            attributes=attributes if schema.ids is None else None,
            config={"write_empty_chunks": True},
        )
    return _Target(arrays, chunk_rows)


def _write_in_order(data: Dataset, target: _Target) -> None:
    """Write rows whose number is unknown, without a pass to count them."""
    written, n_rows = _Written(target, []), 0
    with closing(data.stream(_columns)) as blocks:
        for columns in blocks:
            rows = _Scrap(n_rows, columns)
            n_rows = rows.stop
            if n_rows > target.arrays[layout.VALUES].shape[0]:
                _resize(target, 2 * n_rows)
            written = written.merge(_write_whole_chunks(target, rows))
    _resize(target, n_rows)
    _write_scraps(written)


def _resize(target: _Target, n_rows: int) -> None:
    for array in target.arrays.values():
        array.resize((n_rows, *array.shape[1:]))


def _columns(block: Block) -> dict[str, Array]:
    ids = {} if block.ids is None else layout.encode_ids(block.ids)
    return {layout.VALUES: np.asarray(block.values), **ids}


def _write_block(block: Block, target: _Target) -> _Written:
    return _write_whole_chunks(target, _Scrap(block.start, _columns(block)))


def _write_whole_chunks(target: _Target, rows: _Scrap) -> _Written:
    first = min(rows.start + -rows.start % target.chunk_rows, rows.stop)
    last = max(rows.stop - rows.stop % target.chunk_rows, first)
    target.put(first, rows.cut(first, last))
    scraps = [
        _Scrap(start, {name: values.copy() for name, values in rows.cut(start, stop).items()})
        for start, stop in [(rows.start, first), (last, rows.stop)]
        if start < stop
    ]
    return _Written(target, scraps)


def _write_scraps(written: _Written) -> None:
    """Write what is left when all runs have met: the last chunk, if it is short."""
    for scrap in written.scraps:
        written.target.put(scrap.start, scrap.columns)
