"""`write`: rows as a file."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from dunsup.engine import Block, Dataset
from dunsup.io import places
from dunsup.io.formats import by_suffix
from dunsup.io.frames import rows_of
from dunsup.io.tables import value_names
from dunsup.numerics.arrays import Rows, dense
from dunsup.storage.atomic import PathLike, staged


def write(rows: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write rows with their ids as Zarr, Parquet, CSV or npy, by the suffix of `path`.

    The output is whole or absent. It takes one pass, and memory for a few blocks.

    Parameters
    ----------
    rows : Dataset, or a NumPy, SciPy, pandas or Dask container
        Of a frame, the columns that are not numbers are the ids, with an index that has a name or
        is not of integers. Sparse rows are written dense.
    path : path
        It ends in `.zarr`, `.parquet`, `.csv`, `.csv.gz` or `.npy`. The string `"out.parquet/"`
        names a folder of parts, which workers write side by side.
    overwrite : bool
        Whether an output that exists is replaced.

    Examples
    --------
    >>> import numpy as np
    >>> path = getfixture("tmp_path") / "rows.csv"
    >>> write(np.array([[1, 2], [3, 4]]), path)
    >>> path.read_text().split()
    ['column_0,column_1', '1,2', '3,4']
    """
    write_to = writer_for(path)
    with staged(path, overwrite=overwrite) as (draft,):
        write_to(rows_of(rows), draft)


def writer_for(target: PathLike) -> Callable[[Dataset, Path], None]:
    """The function that writes a data set to the draft of this target."""
    format = by_suffix(target)
    if format is None:
        raise ValueError(
            f"Cannot tell the format of {target}. End its name in .parquet, .csv, .csv.gz, .zarr "
            "or .npy."
        )
    is_folder = os.fspath(target).endswith(("/", os.sep))
    write_rows = (is_folder and format.write_parts) or format.write

    def write_to(data: Dataset, draft: Path) -> None:
        if data.schema.ids is not None and not format.holds_ids:
            warnings.warn(
                f"{target} holds the values alone: {format.name} has no place for the ids "
                f"({', '.join(data.schema.ids.names)}).",
                stacklevel=3,
            )
            data = Dataset(data.source, data.schema._replace(ids=None))
        try:
            write_rows(_ready(data), draft)
        except OSError as error:
            if not error.errno:
                raise
            raise type(error)(f"Cannot write {target}: {os.strerror(error.errno)}.") from error

    return write_to


def _ready(data: Dataset) -> Dataset:
    """The rows as formats take them: dense, with final ids whose names no value's column has."""
    if data.n_features == 0:
        raise ValueError("The rows have no columns to write.")
    if data.schema.sparse:
        data = data.map(_dense, data.schema._replace(sparse=False))
    if data.schema.ids is None:
        return data
    if settle := places.settler(data):
        data = data.map(settle, data.schema)
    taken, fields = set(value_names(data.schema)), []
    for field in data.schema.ids or ():
        name = field.name
        while name in taken:
            name = f"input_{name}"
        taken.add(name)
        fields.append(field.with_name(name))
    ids = pa.schema(fields)
    return Dataset(
        data.map(partial(_renamed, ids), data.schema).source, data.schema._replace(ids=ids)
    )


def _dense(block: Block) -> Rows:
    return dense(block.values)


def _renamed(ids: pa.Schema, block: Block) -> Block:
    assert block.ids is not None
    return block._replace(ids=pa.Table.from_arrays(block.ids.columns, schema=ids))
