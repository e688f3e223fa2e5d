"""Rows as CSV. Tasks turn blocks into text, and compress it, side by side."""

from __future__ import annotations

import csv
import gzip
import io
import re
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dunsup.engine import Block, Dataset
from dunsup.io.csv.cells import escaped
from dunsup.io.tables import table_of_block, table_schema

# On digits, higher levels take several times as long to save a tenth.
_GZIP_LEVEL = 1
_BATCH_CELLS = 2**16
_FLOAT32_CHARACTERS, _FLOAT64_CHARACTERS = 11, 20


def write(data: Dataset, path: Path) -> None:
    """Write a header and the rows, with tabs for a .tsv. Each batch is a gzip member."""
    name = path.name.lower()
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    is_gzip, schema = name.endswith(".gz"), table_schema(data.schema)
    header = io.StringIO()
    names = escaped(pa.chunked_array([schema.names])).to_pylist()
    has_other_separators = any(mark in name for name in names for mark in "\t;| \r")
    quoting: Any = csv.QUOTE_ALL if has_other_separators else csv.QUOTE_MINIMAL
    csv.writer(header, delimiter=separator, lineterminator="\n", quoting=quoting).writerow(names)
    # Text is larger than its block, and for each running task a finished one waits for the disk.
    cell_bytes = _FLOAT64_CHARACTERS if data.dtype.itemsize > 4 else _FLOAT32_CHARACTERS
    text_bytes = data.layout.block_rows * len(schema) * cell_bytes
    data = data.map(_unchanged, data.schema, scratch=2 * text_bytes)
    encode = partial(_encode, schema, separator, is_gzip)
    with path.open("wb") as stream, closing(data.stream(encode)) as blocks:
        stream.write(_packed(header.getvalue().encode(), is_gzip))
        for texts in blocks:
            stream.writelines(texts)


def _unchanged(block: Block) -> Block:
    return block


def _encode(schema: pa.Schema, separator: str, is_gzip: bool, block: Block) -> list[bytes]:
    table = table_of_block(schema, block)
    table = pa.table(list(map(_printable, table.column_names, table.columns)), table.column_names)
    step = max(256, _BATCH_CELLS // table.num_columns)
    batches = (table.slice(first, step) for first in range(0, len(table), step))
    return [_packed(_text(batch, separator), is_gzip) for batch in batches]


def _text(table: pa.Table, separator: str, quoting: str = "none") -> bytes:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(
        include_header=False, batch_size=len(table), delimiter=separator, quoting_style=quoting
    )
    try:
        pyarrow.csv.write_csv(table, sink, options)
    except pa.ArrowInvalid:
        if quoting != "none":
            raise
        return _text(table, separator, "needed")  # Arrow then quotes all text, so it comes second.
    text = sink.getvalue().to_pybytes()
    if table.num_columns == 1 and table.column(0).null_count:  # Readers skip empty lines.
        return re.sub(rb"(?m)^\n", b'""\n', text)
    return text


def _printable(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == pa.float16():
        return pa.chunked_array([column.to_numpy().astype(np.float32)])
    if pa.types.is_dictionary(column.type) or column.type == pa.binary():
        try:
            column = column.cast(pa.string())
        except pa.ArrowInvalid:
            raise ValueError(
                f'The id "{name}" holds bytes that are not text. Write Parquet or Zarr, or choose '
                "other --ids."
            ) from None
    return escaped(column) if column.type == pa.string() else column


def _packed(text: bytes, is_gzip: bool) -> bytes:
    return gzip.compress(text, _GZIP_LEVEL, mtime=0) if is_gzip else text
