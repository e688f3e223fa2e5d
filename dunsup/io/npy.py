"""NumPy's npy files. They are read into buffers, since mapped pages count as resident memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from dunsup.engine import Block, Dataset, Schema
from dunsup.engine.block import RowNumbers
from dunsup.io.columns import ReadOptions, Selection
from dunsup.io.files import File
from dunsup.io.format import Piece, even_spans
from dunsup.io.tables import block_of_array, numbered_columns, transposed
from dunsup.numerics.arrays import Array, Rows


class _Layout(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_columns: bool


class NpyInput:
    """One npy file."""

    named, counted = False, True

    def __init__(self, file: File) -> None:
        with file.reading(ValueError, SyntaxError, TokenError), file.open() as stream:
            shape, by_columns, dtype = read_header(stream)
            self._layout = _Layout(stream.tell(), shape, dtype, by_columns)
        try:
            self._schema = Schema.of(shape, dtype)
        except ValueError as error:
            raise ValueError(f"{file.name}: {error}") from None
        # More bytes would be further arrays, which repeated calls of numpy.save append.
        if (size := self._layout.offset + shape[0] * self._schema.row_bytes) != file.size:
            raise file.damaged(f"it has {file.size:,} bytes, and its header says {size:,}")
        self.file, self.flat = file, len(shape) == 1
        self.grid = self._schema.grid
        self.columns = numbered_columns(self._schema.n_columns, self._schema.dtype)

    def nbytes(self, selection: Selection) -> int:
        return self._layout.shape[0] * self._row_bytes(selection)

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        size, names = self._row_bytes(selection), tuple(self.columns)
        for start, stop in even_spans(self._layout.shape[0], block_bytes // size):
            load = partial(_load, self.file, self._layout, names, selection, start, stop)
            yield Piece(load, stop - start, (stop - start) * size)

    def _row_bytes(self, selection: Selection) -> int:
        return max(self._schema.row_bytes, len(selection.features) * selection.dtype.itemsize)


def open_files(files: Sequence[File], options: ReadOptions) -> list[NpyInput]:
    """Read the header of each file."""
    return list(map(NpyInput, files))


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is stored by columns, and its type."""
    if npy_format.read_magic(stream) == (1, 0):
        return npy_format.read_array_header_1_0(stream)
    return npy_format.read_array_header_2_0(stream)


def write(data: Dataset, path: Path) -> None:
    """Write the values in order. The header is put right at the end, when the rows are counted."""
    n_rows = 0
    with path.open("wb") as stream, closing(data.stream(_values)) as blocks:
        _write_header(stream, 0, data.schema)
        for values in blocks:
            stream.write(values.data)
            n_rows += len(values)
        stream.seek(0)
        _write_header(stream, n_rows, data.schema)


def _load(
    file: File, layout: _Layout, names: Sequence[str], selection: Selection, start: int, stop: int
) -> Block:
    n_rows, *row_shape = layout.shape
    size = layout.dtype.itemsize
    with file.reading(EOFError), file.open() as stream:
        if layout.by_columns and row_shape:
            columns = np.empty((len(names), stop - start), layout.dtype)
            for index, column in enumerate(columns):
                _fill(column, stream, layout.offset + (index * n_rows + start) * size)
            values = transposed(columns).reshape(stop - start, *row_shape[::-1])
            values = values.transpose(0, *range(len(row_shape), 0, -1))
        else:
            values = np.empty((stop - start, *row_shape), layout.dtype)
            _fill(values, stream, layout.offset + start * len(names) * size)
    values = Schema.of(layout.shape, layout.dtype).flat(values)
    if not values.dtype.isnative:
        values = values.byteswap(inplace=True).view(values.dtype.newbyteorder("="))
    return block_of_array(values, names, selection, RowNumbers(start, file.name))


def _fill(array: Array, stream: Any, offset: int) -> None:
    stream.seek(offset)
    if stream.readinto(array.reshape(-1).view(np.uint8).data) < array.nbytes:
        raise EOFError("it has become shorter since it was opened")


def _values(block: Block) -> Rows:
    return block.values


def _write_header(stream: IO[bytes], n_rows: int, schema: Schema) -> None:
    # NumPy pads the header so that its length does not depend on the number of rows.
    header = {
        "descr": npy_format.dtype_to_descr(schema.dtype),
        "fortran_order": False,
        "shape": (n_rows, *schema.row_shape),
    }
    npy_format.write_array_header_1_0(stream, header)
