"""An array whose values lie in a file as they do in memory.

It is read into buffers, since mapped pages count as resident memory.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dunsup.io.arrays.stored import Index, Stored
from dunsup.io.files import File
from dunsup.io.tables import transposed
from dunsup.numerics.arrays import Array


class Contiguous(Stored):
    """The values from an offset on, in C order or, `by_columns`, in Fortran's."""

    def __init__(
        self,
        file: File,
        offset: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        by_columns: bool = False,
    ) -> None:
        self._file, self._offset, self._by_columns = file, offset, by_columns
        self.shape, self.dtype, self.chunks = shape, dtype, (1, *shape[1:])

    def read(self, index: Index) -> Array:
        (start, stop), (n_rows, *row_shape) = (index[0].start, index[0].stop), self.shape
        size, n_columns = self.dtype.itemsize, math.prod(row_shape)
        with self._file.reading(EOFError), self._file.open(in_order=False) as stream:
            if self._by_columns and row_shape:
                columns = np.empty((n_columns, stop - start), self.dtype)
                for number, column in enumerate(columns):
                    _fill(column, stream, self._offset + (number * n_rows + start) * size)
                values = transposed(columns).reshape(stop - start, *row_shape[::-1])
                values = values.transpose(0, *range(len(row_shape), 0, -1))
            else:
                values = np.empty((stop - start, *row_shape), self.dtype)
                _fill(values, stream, self._offset + start * n_columns * size)
        return values[:, *index[1:]]


def _fill(array: Array, stream: Any, offset: int) -> None:
    stream.seek(offset)
    if stream.readinto(array.reshape(-1).view(np.uint8).data) < array.nbytes:
        raise EOFError("it has become shorter since it was opened")
