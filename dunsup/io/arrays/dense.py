"""A stored array as pieces, with rows along its first axis."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from dunsup.engine import Block, Schema
from dunsup.engine.block import RowNumbers
from dunsup.engine.grid import Grid
from dunsup.io.arrays.bands import Run, runs
from dunsup.io.arrays.stored import Labels, Stored
from dunsup.io.columns import Column, Columns, Selection
from dunsup.io.files import File
from dunsup.io.format import Input, Piece, row_bytes
from dunsup.io.tables import block_of_array, numbered_columns

_MOST_COLUMNS = 50_000_000

_log = logging.getLogger(__name__)


class ArrayInput:
    """One array, and the columns that stand beside it."""

    counted = True
    raw_counts = False

    def __init__(
        self,
        file: File,
        array: Stored,
        *,
        features: Columns | None = None,
        labels: Mapping[str, Labels] = {},
        grid: Grid | None = None,
    ) -> None:
        try:
            self._schema = schema = Schema.of(array.shape, array.dtype)
        except ValueError as error:
            raise ValueError(f"{file.name}: {error}") from None
        if schema.n_columns > _MOST_COLUMNS:
            raise ValueError(
                f"{file.name} has rows of {schema.n_columns:,} values, and the limit is "
                f"{_MOST_COLUMNS:,}. Rows lie along an array's first axis."
            )
        self.file, self.array, self.grid = file, array, grid or schema.grid
        self.flat, self.named = not schema.row_shape, features is not None
        taken = features or ()
        self._labels = {f"row_{n}" if n in taken else n: entry for n, entry in labels.items()}
        beside = {name: entry.column for name, entry in self._labels.items()}
        self.columns, self._names = (
            _numbered(schema.n_columns, schema.dtype, tuple(beside.items()))
            if features is None
            else ({**beside, **features}, tuple(features))
        )

    def nbytes(self, selection: Selection) -> int:
        return self.array.shape[0] * self._row_bytes(selection)

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        size, names = self._row_bytes(selection), self._names
        others = {*selection.ids.names, *filter(None, [selection.weights])}
        readers = {name: self._labels[name].read for name in others & self._labels.keys()}
        if selection.features == names and len(readers) == len(others):
            # A map may have a million cells, whose names no task needs.
            names, selection = (), selection._replace(features=(), dtypes=(selection.dtype,))
        for run in runs(self.array, size, block_bytes):
            load = partial(_load, self.file, run, self._schema, names, readers, selection)
            yield Piece(load, run.stop - run.start, (run.stop - run.start) * size, run.scratch)

    def _row_bytes(self, selection: Selection) -> int:
        return max(1, self._schema.row_bytes, row_bytes(selection))


def grid_of(inputs: Sequence[Input], selection: Selection) -> Grid | None:
    """The grid that all inputs lie on, if they have one and all its cells are chosen."""
    first, *others = inputs
    if not isinstance(first, ArrayInput):
        return None
    for other in others:
        if difference := _difference(first.grid, getattr(other, "grid", None)):
            raise ValueError(
                f"The rows of {first.file.name} and {other.file.name} differ in {difference}."
            )
    if first.grid is None or selection.features != first._names:
        return None
    along = f", along {first.array.dimensions[0]}," if first.array.dimensions else ""
    _log.info("Each row%s is %s.", along, first.grid)
    return first.grid


@lru_cache(maxsize=4)
def _numbered(
    count: int, dtype: np.dtype[Any], beside: tuple[tuple[str, Column], ...]
) -> tuple[Columns, tuple[str, ...]]:
    """All columns and the features' names, which hundreds of files of a large map then share."""
    features = numbered_columns(count, dtype)
    return {**dict(beside), **features} if beside else features, tuple(features)


def _difference(grid: Grid | None, other: Grid | None) -> str | None:
    if str(grid) != str(other):
        return f"their shape: {grid or 'flat'} and {other or 'flat'}"
    return grid.other_coordinate(other) if grid and other else None


def _load(
    file: File,
    run: Run,
    schema: Schema,
    names: Sequence[str],
    readers: Mapping[str, Callable[[int, int], pa.Array]],
    selection: Selection,
) -> Block:
    labels = {name: read(run.start, run.stop) for name, read in readers.items()}
    origin = RowNumbers(run.start, file.name)
    return block_of_array(schema.flat(run.read()), names, selection, origin, labels)
