"""`write`: rows as a file."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dunsup.engine import Block, Dataset, Schema, require_memory
from dunsup.engine.sharing import require_shared
from dunsup.io import gaps, places
from dunsup.io.formats import ZARR, by_suffix
from dunsup.io.frames import rows_of
from dunsup.io.tables import value_names
from dunsup.numerics.arrays import Rows, dense
from dunsup.storage.atomic import names_folder, staged
from dunsup.storage.locations import Location, PathLike, locate
from dunsup.wording import listed

_MOST_DENSE_COLUMNS = 10_000
# A block, its columns, and those as the format stores them.
_DENSE_COPIES = 3


def write(rows: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write rows with their ids as Zarr, Parquet, CSV, npy or npz, by the suffix of `path`.

    The output is whole or absent. It takes one pass, and memory for a few blocks.

    Parameters
    ----------
    rows : Dataset, or a NumPy, SciPy, pandas or Dask container
        Of a frame, the columns that are not numbers are the ids, with an index that has a name or
        is not of integers. Sparse rows stay sparse in Zarr and npz. Other formats take them
        dense, up to 10,000 columns.
    path : path or URL
        It ends in `.zarr`, `.parquet`, `.csv`, `.csv.gz`, `.npy` or `.npz`. The string
        `"out.parquet/"` names a folder of parts, which workers write side by side.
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
        require_reachable(path)
        write_to(rows_of(rows), draft)


def require_reachable(target: PathLike) -> None:
    """Raise if a cluster's workers would have to write this target, and do not see its folder."""
    if names_folder(target):
        require_shared(locate(target).parent, f"the folder of {target}")


def writer_for(target: PathLike) -> Callable[[Dataset, Location], None]:
    """The function that writes a data set to the draft of this target."""
    format = by_suffix(target)
    if format is None or not (format.write or format.write_sparse):
        raise ValueError(
            f"Cannot tell the format of {target} as one that is written. End its name in .parquet, "
            ".csv, .csv.gz, .zarr, .npy or .npz."
        )
    is_folder = os.fspath(target).endswith(("/", os.sep))
    write_dense = (is_folder and format.write_parts) or format.write

    def write_to(data: Dataset, draft: Location) -> None:
        if data.schema.text:
            raise ValueError("The rows are text. Count their words with CountVectorizer first.")
        data = gaps.with_dropped_rows(data)
        write_rows = (data.schema.sparse and format.write_sparse) or write_dense
        if write_rows is None:
            raise ValueError(f"{target} is for sparse rows, and these are dense. Write a .npy.")
        if data.schema.sparse and not format.write_sparse:
            data = _densified(data, target)
        if data.schema.classes and not format.holds_ids:
            warnings.warn(
                f"{target} holds no words, so the labels are numbers, from 0 for: "
                f"{listed(data.schema.classes)}.",
                stacklevel=3,
            )
        if data.schema.ids is not None and not format.holds_ids:
            warnings.warn(
                f"{target} holds the values alone: {format.name} has no place for the ids "
                f"({', '.join(data.schema.ids.names)}).",
                stacklevel=3,
            )
            data = Dataset(data.source, data.schema._replace(ids=None))
        data = _ready(data)
        if data.schema.classes and format.holds_ids:
            data = _worded(data, keeps_numbers=format is ZARR)
        try:
            write_rows(data, draft)
        except OSError as error:
            if not error.errno:
                raise
            raise type(error)(f"Cannot write {target}: {os.strerror(error.errno)}.") from error

    return write_to


def _ready(data: Dataset) -> Dataset:
    """The rows as formats take them: with final ids whose names no value's column has."""
    if data.n_features == 0:
        raise ValueError("The rows have no columns to write.")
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


def _worded(data: Dataset, *, keeps_numbers: bool) -> Dataset:
    """The rows with the words of their labels as the last id, since values are numbers.

    An array keeps the labels' numbers, as it may have no other column.
    """
    schema, (name, *others) = data.schema, value_names(data.schema)
    while keeps_numbers and name in [
        *value_names(schema),
        *(schema.ids.names if schema.ids else ()),
    ]:
        name += "_name"
    after = schema._replace(ids=pa.schema([*(schema.ids or ()), (name, pa.string())]), classes=None)
    if not keeps_numbers:
        dtypes = schema.column_dtypes and schema.column_dtypes[1:]
        after = after._replace(row_shape=(len(others),), names=tuple(others), column_dtypes=dtypes)
    kernel = partial(_with_words, pa.array(schema.classes, pa.string()), after)
    # A map keeps the ids of its input, so that is declared to have them.
    return Dataset(data.source, schema._replace(ids=after.ids)).map(kernel, after)


def _with_words(classes: pa.Array, schema: Schema, block: Block) -> Block:
    values = np.asarray(block.values).reshape(block.n_rows, -1)
    codes = values[:, 0].astype(np.int64)
    ids = [*(block.ids.columns if block.ids else ()), classes.take(pa.array(codes, mask=codes < 0))]
    return block._replace(
        values=values[:, 1:] if schema.n_columns < values.shape[1] else block.values,
        ids=pa.Table.from_arrays(ids, schema=schema.ids),
    )


def _densified(data: Dataset, target: PathLike) -> Dataset:
    schema = data.schema._replace(sparse=False)
    advice = "Write a .zarr or a .npz, in which sparse rows stay sparse"
    if data.n_features > _MOST_DENSE_COLUMNS:
        raise ValueError(f"{target} would hold {data.n_features:,} dense columns. {advice}.")
    nbytes = _DENSE_COPIES * data.layout.block_rows * schema.row_bytes
    require_memory(nbytes, f"A block of dense rows for {target}", advice)
    return data.map(_dense, schema)


def _dense(block: Block) -> Rows:
    return dense(block.values)


def _renamed(ids: pa.Schema, block: Block) -> Block:
    assert block.ids is not None
    return block._replace(ids=pa.Table.from_arrays(block.ids.columns, schema=ids))
