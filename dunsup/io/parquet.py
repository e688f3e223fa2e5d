"""Parquet files, and folders of parts."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dunsup.engine import Block, Dataset
from dunsup.engine.block import RowNumbers
from dunsup.engine.inputs import TEXT_GROWTH
from dunsup.engine.schedulers import current_scheduler
from dunsup.io import forward
from dunsup.io.columns import ReadOptions, Selection
from dunsup.io.files import File
from dunsup.io.format import Piece, row_bytes
from dunsup.io.tables import block_of_table, columns_of, table_of_block, table_schema

# Without a buffer, Arrow reads the whole of a column's chunk before it decodes any.
_BUFFER_BYTES = 2**16
# What a decoder holds of each column: a page as stored and as decoded, and a dictionary.
_DECODER_BYTES = 3 * 2**20
# The share of the memory limit that the decoders of one stream may have.
_DECODER_SHARE = 1 / 8
_SAMPLED_ROWS = 2048


class _Groups(NamedTuple):
    """Row groups that are decoded as one stream, in batches."""

    file: File
    indices: range
    n_rows: int
    batch_rows: int
    band: int
    """The most columns that are decoded side by side."""
    key: str


class ParquetInput:
    """One Parquet file."""

    named, flat, counted = True, False, True

    def __init__(self, file: File) -> None:
        with _opened(file) as reader:
            schema, metadata = reader.schema_arrow, reader.metadata
        self.file = file
        self._groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        self._leaves = {metadata.schema.column(i).path: i for i in range(metadata.num_columns)}
        # Floats hold gaps as they are, so their statistics are not worth a look.
        others = [field.name for field in schema if not pa.types.is_floating(field.type)]
        self.columns = columns_of(file.name, schema, set(filter(self._is_gapless, others)))

    def nbytes(self, selection: Selection) -> int:
        return sum(self._nbytes(group, selection) for group in self._groups)

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        first, room = 0, int(current_scheduler().memory_limit() * _DECODER_SHARE)
        for indices, nbytes in self._runs(selection, block_bytes):
            n_rows = sum(self._groups[index].num_rows for index in indices)
            # A group somewhat above the size is not worth the stream that dividing it takes.
            count = 1 if nbytes <= 2 * block_bytes else -(-nbytes // block_bytes)
            n_columns = len(selection.needed)
            decoder_bytes = min(_DECODER_BYTES, 1 + 2 * nbytes // n_columns)
            band = min(n_columns, max(1, room // decoder_bytes))
            batch_rows, scratch = -(-n_rows // count), band * decoder_bytes
            groups = _Groups(self.file, indices, n_rows, batch_rows, band, uuid.uuid4().hex)
            for index, start in enumerate(range(0, n_rows, max(1, groups.batch_rows))):
                rows = min(groups.batch_rows, n_rows - start)
                load = partial(_load, groups, selection, index, first + start)
                yield Piece(load, rows, nbytes * rows // n_rows, scratch)
            first += n_rows

    def _runs(self, selection: Selection, block_bytes: int) -> Iterator[tuple[range, int]]:
        """Neighbouring row groups that fit a block together, and their size."""
        first = total = 0
        for index, group in enumerate(self._groups):
            nbytes = self._nbytes(group, selection)
            if total and total + nbytes > block_bytes:
                yield range(first, index), total
                first, total = index, 0
            total += nbytes
        yield range(first, len(self._groups)), total

    def _nbytes(self, group: Any, selection: Selection) -> int:
        leaves = [self._leaves[name] for name in selection.ids.names if name in self._leaves]
        stored_ids = sum(group.column(leaf).total_uncompressed_size for leaf in leaves)
        nbytes = max(group.num_rows * row_bytes(selection), stored_ids)
        if selection.text is None:
            return nbytes
        stored_text = group.column(self._leaves[selection.text]).total_uncompressed_size
        return nbytes + TEXT_GROWTH * (stored_text + 8 * group.num_rows)

    def _is_gapless(self, name: str) -> bool:
        if name not in self._leaves:
            return False
        found = (
            group.column(self._leaves[name]).statistics for group in self._groups if group.num_rows
        )
        return all(s is not None and s.has_null_count and s.null_count == 0 for s in found)


def open_files(files: Sequence[File], options: ReadOptions) -> list[ParquetInput]:
    """Read the footer of each file."""
    return list(map(ParquetInput, files))


def write(data: Dataset, path: Path) -> None:
    """Write one file, with a row group for each block."""
    schema = table_schema(data.schema)
    with closing(data.stream(partial(table_of_block, schema))) as tables:
        _write_tables(path, next(tables, schema.empty_table()), tables)


def write_parts(data: Dataset, folder: Path) -> None:
    """Have the workers write a file for each block, and number the files at the end."""
    schema = table_schema(data.schema)
    # A task that is run twice leaves two files here, and the name of only one comes back.
    unnumbered = folder / "_unnumbered"
    unnumbered.mkdir(parents=True)
    parts = data.sum(_write_part, schema, unnumbered, allow_empty=True)
    for number, part in enumerate(parts or ()):
        (unnumbered / part).rename(
            folder / f"part-{number:0{max(5, len(str(len(parts))))}}.parquet"
        )
    if not parts:
        _write_tables(folder / "part-00000.parquet", schema.empty_table())
    shutil.rmtree(unnumbered)


@contextmanager
def _opened(file: File) -> Iterator[pq.ParquetFile]:
    with (
        file.reading(pa.ArrowException, UnicodeDecodeError),
        pa.OSFile(file.path) if file.is_local else file.open() as stream,
    ):
        yield pq.ParquetFile(
            stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )


def _load(groups: _Groups, selection: Selection, index: int, first: int) -> Block:
    count = -(-groups.n_rows // groups.batch_rows)
    if count == 1:
        with _opened(groups.file) as reader:
            table = reader.read_row_groups(groups.indices, selection.needed, use_threads=False)
    else:
        start = partial(_tables, groups, selection.needed)
        table = forward.take(groups.key, start, count, index)
    if table.num_rows != min(groups.batch_rows, groups.n_rows - index * groups.batch_rows):
        raise groups.file.damaged("its rows are not as many as its footer said")
    return block_of_table(table, selection, RowNumbers(first, groups.file.name))


def _tables(groups: _Groups, names: list[str]) -> Iterator[pa.Table]:
    """The batches of all columns. Those beyond one band are decoded first, and wait on disk."""
    last, *others = (names[i : i + groups.band] for i in range(0, len(names), groups.band))
    waiting = [list(map(forward.set_aside, _batches(groups, band))) for band in others]
    for index, table in enumerate(_batches(groups, last)):
        bands = [table, *(band[index]() for band in waiting)]
        yield pa.table([column for band in bands for column in band.columns], names)


def _batches(groups: _Groups, names: list[str]) -> Iterator[pa.Table]:
    with _opened(groups.file) as reader:
        # One task at a time decodes a stream, so Arrow's threads share out the columns.
        held: list[pa.RecordBatch] = []
        for batch in reader.iter_batches(groups.batch_rows, groups.indices, names):
            held.append(batch)
            if sum(map(len, held)) >= groups.batch_rows:
                table = pa.Table.from_batches(held)
                held = [rest for rest in table.slice(groups.batch_rows).to_batches() if len(rest)]
                yield table.slice(0, groups.batch_rows)
        if held:
            yield pa.Table.from_batches(held)


def _write_tables(path: Path, table: pa.Table, more: Iterable[pa.Table] = ()) -> None:
    # Trying a dictionary on measurements or on keys takes most of the time, and saves nothing.
    sample = table[:_SAMPLED_ROWS]
    repeating = [name for name in sample.column_names if _repeats(sample[name])]
    with pq.ParquetWriter(
        path, table.schema, use_dictionary=repeating, write_page_checksum=True
    ) as writer:
        writer.write_table(table)
        for table in more:
            writer.write_table(table)


def _repeats(column: pa.ChunkedArray) -> bool:
    return column.type != pa.float16() and 2 * len(column.unique()) <= len(column)


def _write_part(block: Block, schema: pa.Schema, folder: Path) -> list[str]:
    name = uuid.uuid4().hex
    _write_tables(folder / name, table_of_block(schema, block))
    return [name]
