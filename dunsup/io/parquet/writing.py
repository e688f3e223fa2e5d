"""Rows as one Parquet file, or as a folder of parts."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dunsup.engine import Block, Dataset
from dunsup.io.tables import table_of_block, table_schema
from dunsup.storage.locations import Location, make_folder, remove

_SAMPLED_ROWS = 2048
# In an object store, a file is renamed by copying it.
_RENAMERS = 16


def write(data: Dataset, path: Location) -> None:
    """Write one file, with a row group for each block."""
    schema = table_schema(data.schema)
    with closing(data.stream(partial(table_of_block, schema))) as tables:
        _write_tables(path, next(tables, schema.empty_table()), tables)


def write_parts(data: Dataset, folder: Location) -> None:
    """Have the workers write a file for each block, and number the files at the end."""
    schema = table_schema(data.schema)
    # A task that is run twice leaves two files here, and the name of only one comes back.
    unnumbered = folder / "_unnumbered"
    make_folder(unnumbered)
    parts = data.sum(_write_part, schema, unnumbered, allow_empty=True) or []
    digits = max(5, len(str(len(parts))))

    def rename(number: int) -> None:
        part: Any = unnumbered / parts[number]
        part.rename(folder / f"part-{number:0{digits}}.parquet")

    with ThreadPoolExecutor(_RENAMERS) as threads:
        list(threads.map(rename, range(len(parts))))
    if not parts:
        _write_tables(folder / "part-00000.parquet", schema.empty_table())
    remove(unnumbered)


def _write_tables(path: Location, table: pa.Table, more: Iterable[pa.Table] = ()) -> None:
    # Trying a dictionary on measurements or on keys takes most of the time, and saves nothing.
    sample = table[:_SAMPLED_ROWS]
    repeating = [name for name in sample.column_names if _repeats(sample[name])]
    with (
        path.open("wb") as stream,
        pq.ParquetWriter(
            stream, table.schema, use_dictionary=repeating, write_page_checksum=True
        ) as writer,
    ):
        writer.write_table(table)
        for table in more:
            writer.write_table(table)


def _repeats(column: pa.ChunkedArray) -> bool:
    return column.type != pa.float16() and 2 * len(column.unique()) <= len(column)


def _write_part(block: Block, schema: pa.Schema, folder: Location) -> list[str]:
    name = uuid.uuid4().hex
    _write_tables(folder / name, table_of_block(schema, block))
    return [name]
