"""Row groups as Arrow tables. One that is larger than a block is decoded as a stream."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dunsup.io import forward
from dunsup.io.files import File

# Without a buffer, Arrow reads the whole of a column's chunk before it decodes any.
_BUFFER_BYTES = 2**16


class Groups(NamedTuple):
    """Some columns of row groups that are decoded as one stream, in batches."""

    file: File
    indices: range
    names: list[str]
    n_rows: int
    batch_rows: int
    band: int
    """The most columns that are decoded side by side."""
    key: str

    def table(self, index: int) -> pa.Table:
        """One of the batches."""
        count = -(-self.n_rows // self.batch_rows)
        if count == 1:
            with opened(self.file) as reader:
                table = reader.read_row_groups(self.indices, self.names, use_threads=False)
        else:
            table = forward.take(self.key, partial(_tables, self), count, index)
        if table.num_rows != min(self.batch_rows, self.n_rows - index * self.batch_rows):
            raise self.file.damaged("its rows are not as many as its footer said")
        return table


@contextmanager
def opened(file: File) -> Iterator[pq.ParquetFile]:
    """A reader whose faults name the file."""
    with (
        file.reading(pa.ArrowException, UnicodeDecodeError),
        pa.OSFile(file.path) if file.is_local else file.open() as stream,
    ):
        yield pq.ParquetFile(
            stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )


def _tables(groups: Groups) -> Iterator[pa.Table]:
    """The batches of all columns. Those beyond one band are decoded first, and wait on disk."""
    names = groups.names
    last, *others = (names[i : i + groups.band] for i in range(0, len(names), groups.band))
    waiting = [list(map(forward.set_aside, _batches(groups, band))) for band in others]
    for index, table in enumerate(_batches(groups, last)):
        bands = [table, *(band[index]() for band in waiting)]
        yield pa.table([column for band in bands for column in band.columns], names)


def _batches(groups: Groups, names: list[str]) -> Iterator[pa.Table]:
    with opened(groups.file) as reader:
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
