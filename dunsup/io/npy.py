"""NumPy's npy files."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from dunsup.engine import Block, Dataset
from dunsup.engine.grid import Grid
from dunsup.io.arrays.contiguous import Contiguous
from dunsup.io.arrays.dense import ArrayInput
from dunsup.io.columns import ReadOptions
from dunsup.io.files import File
from dunsup.numerics.arrays import Array


def open_files(files: Sequence[File], options: ReadOptions) -> list[ArrayInput]:
    """Read the header of each file."""
    return list(map(_open, files))


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is stored by columns, and its type."""
    if npy_format.read_magic(stream) == (1, 0):
        return npy_format.read_array_header_1_0(stream)
    return npy_format.read_array_header_2_0(stream)


def write(data: Dataset, path: Path) -> None:
    """Write the values in order, each row in the shape of its grid if it has one.

    The header is put right at the end, when the rows are counted.
    """
    n_rows, shaped = 0, partial(_shaped, data.schema.grid)
    no_rows = shaped(Block(data.schema.no_rows()))
    with path.open("wb") as stream, closing(data.stream(shaped)) as blocks:
        _write_header(stream, 0, no_rows)
        for values in blocks:
            stream.write(values.data)
            n_rows += len(values)
        stream.seek(0)
        _write_header(stream, n_rows, no_rows)


def _open(file: File) -> ArrayInput:
    with file.reading(ValueError, SyntaxError, TokenError), file.open(in_order=False) as stream:
        shape, by_columns, dtype = read_header(stream)
        offset = stream.tell()
    input = ArrayInput(file, Contiguous(file, offset, shape, dtype, by_columns))
    # More bytes would be further arrays, which repeated calls of numpy.save append.
    if (size := offset + math.prod(shape) * dtype.itemsize) != file.size:
        raise file.damaged(f"it has {file.size:,} bytes, and its header says {size:,}")
    return input


def _shaped(grid: Grid | None, block: Block) -> Array:
    values = np.asarray(block.values)
    return grid.unflatten(values) if grid else values


def _write_header(stream: IO[bytes], n_rows: int, like: Array) -> None:
    # NumPy pads the header so that its length does not depend on the number of rows.
    header = {
        "descr": npy_format.dtype_to_descr(like.dtype),
        "fortran_order": False,
        "shape": (n_rows, *like.shape[1:]),
    }
    npy_format.write_array_header_1_0(stream, header)
