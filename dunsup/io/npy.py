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

# An array of numbers needs less, and NumPy is slow to refuse a long header that is broken.
_LONGEST_HEADER = 2048


def open_files(files: Sequence[File], options: ReadOptions) -> list[ArrayInput]:
    """Read the header of each file."""
    return list(map(_open, files))


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is stored by columns, and its type."""
    is_first = npy_format.read_magic(stream) == (1, 0)
    read = npy_format.read_array_header_1_0 if is_first else npy_format.read_array_header_2_0
    try:
        shape, by_columns, dtype = read(stream, _LONGEST_HEADER)
    except (SyntaxError, TokenError, TypeError, RecursionError) as error:
        raise ValueError(f"its header cannot be parsed: {error}") from None
    if not all(0 <= length < 2**63 for length in shape):
        raise ValueError("its header has an impossible shape")
    return shape, by_columns, dtype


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
    with file.reading(ValueError), file.open(in_order=False) as stream:
        shape, by_columns, dtype = read_header(stream)
        offset = stream.tell()
    # More bytes would be further arrays, which repeated calls of numpy.save append.
    if not dtype.hasobject and (size := offset + math.prod(shape) * dtype.itemsize) != file.size:
        raise file.damaged(f"it has {file.size:,} bytes, and its header says {size:,}")
    return ArrayInput(file, Contiguous(file, offset, shape, dtype, by_columns))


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
