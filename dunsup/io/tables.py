"""Between blocks and what decoders give: Arrow tables and plain arrays."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dunsup.engine import Block, Schema
from dunsup.engine.sources import with_weights
from dunsup.io.columns import Column, Columns, Selection, require_distinct
from dunsup.numerics.arrays import Array, BadValue, Matrix, Vector

IDS_KEY = b"dunsup.ids"
"""Where the metadata of a table that we wrote lists its ids, which are then no features."""

# Rows are turned into columns, and back, in tiles that stay in the second-level cache.
_TILE_VALUES = 2**16
_LARGEST_EXACT_INTEGER = 2**53
_STORED_INDEX = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True, eq=False)
class SomeRows:
    """Names the rows that remain of a block by the places that they had."""

    origin: Callable[[int], str]
    rows: Vector

    def __call__(self, row: int) -> str:
        return self.origin(int(self.rows[row]))


def is_index_name(name: str) -> bool:
    """Whether a name is one that pandas or Dask gives an index that has none."""
    return bool(_STORED_INDEX.fullmatch(name))


def columns_of(file: str, schema: pa.Schema, gapless: Collection[str]) -> Columns:
    """The columns of an Arrow schema, of which some are known to have no nulls."""
    require_distinct(file, schema.names)
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    ids = json.loads((schema.metadata or {}).get(IDS_KEY, "[]"))
    columns = {}
    for field in schema:
        column = _column(field.type, field.nullable and field.name not in gapless)
        if field.name in index or is_index_name(field.name):
            column = column._replace(aside="index")
        elif field.name in ids and not column.aside:
            column = column._replace(aside="id")
        columns[field.name] = column
    return columns


@lru_cache(maxsize=4)
def numbered_columns(count: int, dtype: np.dtype[Any]) -> Columns:
    """The columns of an array."""
    return dict.fromkeys(map(str, range(count)), number_column(dtype))


def number_column(dtype: np.dtype[Any]) -> Column:
    """A column of a NumPy type."""
    return Column(dtype, pa.from_numpy_dtype(dtype) if dtype.itemsize <= 8 else None)


def block_of_table(
    table: pa.Table,
    selection: Selection,
    origin: Callable[[int], str],
    ids: list[pa.ChunkedArray] | None = None,
    values: Matrix | None = None,
) -> Block:
    """The selected columns of a table, which holds the ids and features unless they are given."""
    ids = ids or table.select(selection.ids.names).columns
    if selection.text is not None:
        block = Block.of_text(_documents(table[selection.text], origin), origin=origin)
    elif not selection.features:
        block = Block(np.empty((len(ids[0] if ids else table), 0), selection.dtype), origin=origin)
    elif values is None:
        values = matrix_of(table.select(selection.features), selection.dtype, origin)
        block = Block(values, origin=origin)
    else:
        block = Block(values, origin=origin)
    weights = None
    if selection.weights is not None:
        weights = _matrix(table.select([selection.weights]), np.dtype(np.float64))
    return _completed(block, weights, ids, selection)


def matrix_of(table: pa.Table, dtype: np.dtype[Any], origin: Callable[[int], str]) -> Matrix:
    """A table of numbers as rows of one type."""
    block = Block(_matrix(table, dtype), origin=origin)
    block.call(table.column_names, _require_exact, table, dtype)
    return np.asarray(block.values)


def block_of_array(
    values: Array,
    names: Sequence[str],
    selection: Selection,
    origin: Callable[[int], str],
    stored_ids: dict[str, pa.Array] | None = None,
) -> Block:
    """The selected columns of an array of the caller's own, whose columns have these names."""
    features, columns = values, dict[str, Any]()
    if tuple(names) != selection.features or selection.ids.names or selection.weights is not None:
        matrix = values.reshape(len(values), math.prod(values.shape[1:]))
        positions = {name: index for index, name in enumerate(names)}
        if tuple(names) != selection.features:
            features = matrix.take([positions[name] for name in selection.features], axis=1)
        for name in positions.keys() & {*selection.ids.names, selection.weights}:
            columns[name] = pa.array(matrix[:, positions[name]].copy())
    columns |= stored_ids or {}
    block = Block(features.astype(selection.dtype, copy=False), origin=origin)
    weights = None if selection.weights is None else columns[selection.weights].to_numpy(False)
    return _completed(block, weights, [columns[name] for name in selection.ids.names], selection)


def first_failure(values: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> int:
    """The position of the first value that cannot be cast to a type. There must be one."""
    start, stop = 0, len(values)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            values[start:middle].cast(kind)
            start = middle
        except pa.ArrowInvalid:
            stop = middle
    return start


def value_names(schema: Schema) -> list[str]:
    """The names that the columns of values have in a table."""
    if schema.names:
        return list(schema.names)
    return [f"column_{i}" for i in range(schema.n_columns)] if schema.row_shape else ["value"]


def table_schema(schema: Schema) -> pa.Schema:
    """The columns of a table of such rows: first the ids, then the values."""
    dtypes = schema.column_dtypes or [schema.dtype] * schema.n_columns
    values = map(pa.field, value_names(schema), map(pa.from_numpy_dtype, dtypes))
    ids = list(schema.ids or ())
    metadata = {IDS_KEY: json.dumps([field.name for field in ids])}
    return pa.schema([*ids, *values], metadata)


def table_of_block(schema: pa.Schema, block: Block) -> pa.Table:
    """A block of dense rows as a table of `table_schema`."""
    columns = transposed(np.asarray(block.values).reshape(block.n_rows, -1))
    ids = [] if block.ids is None else block.ids.columns
    is_null = None if block.dropped is None else block.dropped.is_dropped
    values = (pa.array(column, mask=is_null) for column in columns)
    return pa.Table.from_arrays([*ids, *values], schema=schema)


def transposed(matrix: Matrix) -> Matrix:
    """The transpose, C-contiguous."""
    if 1 in matrix.shape:
        return matrix.reshape(matrix.shape[::-1])
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    step = max(64, _TILE_VALUES // max(1, min(matrix.shape)))
    source, target = (matrix, result.T) if len(matrix) > len(result) else (matrix.T, result)
    for first in range(0, len(source), step):
        target[first : first + step] = source[first : first + step]
    return result


def _column(kind: pa.DataType, nullable: bool) -> Column:
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _column(kind.storage_type, nullable)._replace(dtype=None, aside=kind.extension_name)
    if types.is_dictionary(kind):
        column = _column(kind.value_type, nullable)
        return column._replace(aside=column.aside or "categories")
    if types.is_integer(kind) or types.is_boolean(kind):
        dtype = np.dtype(kind.to_pandas_dtype())
        return Column(np.result_type(dtype, np.float32) if nullable else dtype, kind, "", nullable)
    if types.is_floating(kind):
        return Column(np.dtype(kind.to_pandas_dtype()), kind, "", nullable)
    if types.is_decimal(kind):
        return Column(np.dtype(np.float64), kind, "", nullable)
    if types.is_null(kind):
        return Column(np.dtype(np.float32), pa.string(), "empty", True)
    if types.is_nested(kind):
        return Column(None, None, "lists or records")
    if types.is_temporal(kind):
        return Column(None, kind, "dates or times", nullable)
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return Column(None, pa.string(), "text", nullable)
    return Column(None, pa.binary(), "bytes", nullable)


def _documents(column: pa.ChunkedArray, origin: Callable[[int], str]) -> pa.LargeStringArray:
    """A column as valid UTF-8 in a buffer of its own. A null is an empty document."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    chunks = column.cast(pa.large_binary()).fill_null(b"").chunks
    stored = pa.concat_arrays(chunks or [pa.array([], pa.large_binary())])
    try:
        return stored.cast(pa.large_string())
    except pa.ArrowInvalid:
        place = origin(first_failure(stored, pa.large_string()))
        raise ValueError(f"{place}: the text is not UTF-8. Save it as UTF-8.") from None


def _matrix(table: pa.Table, dtype: np.dtype[Any]) -> Matrix:
    # Arrow's own transposition takes neither booleans nor float16.
    kind = pa.from_numpy_dtype({"?": np.uint8, "e": np.float32}.get(dtype.char, dtype))
    if set(table.schema.types) != {kind}:
        columns = [_as_numbers(column, kind) for column in table.columns]
        table = pa.Table.from_arrays(columns, table.column_names)
    values, first = np.empty(table.shape, dtype), 0
    for batch in table.to_batches(max(512, _TILE_VALUES // table.num_columns)):
        if batch.num_rows:
            tile = batch.to_tensor(null_to_nan=dtype.kind == "f").to_numpy()
            values[first : first + len(tile)] = tile
            first += len(tile)
    return values


def _as_numbers(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # The direct cast can miss the nearest float.
    return column.cast(kind, safe=False)


def _require_exact(table: pa.Table, dtype: np.dtype[Any]) -> None:
    """Raise for an integer that floats would round. Such numbers are keys, not measurements."""
    for index, kind in enumerate(table.schema.types if dtype.kind == "f" else ()):
        if kind in (pa.int64(), pa.uint64()):
            column = table.column(index)
            for extreme in pc.min_max(column).values():
                if abs(extreme.as_py() or 0) > _LARGEST_EXACT_INTEGER:
                    raise BadValue(
                        pc.index(column, extreme).as_py(),
                        index,
                        f"{extreme} has too many digits for a float. If the column is a key or "
                        "a time, name it in --ids or --exclude.",
                    )


def _completed(block: Block, weights: Vector | None, ids: list[Any], selection: Selection) -> Block:
    values = np.asarray(block.values)
    for number in selection.gap_numbers:
        values = np.where(values == number, np.nan, values)
        if weights is not None:
            weights = np.where(weights == number, np.nan, weights)
    if selection.drops_rows and weights is not None and values.dtype.kind == "f":
        has_none = np.isnan(weights).reshape(-1, *[1] * (values.ndim - 1))
        values, weights = (
            np.where(has_none, np.nan, values),
            np.where(np.isnan(weights), 0, weights),
        )
    block = block._replace(values=values)
    if ids:
        block = block._replace(ids=pa.Table.from_arrays(ids, schema=selection.ids))
    return block if weights is None else with_weights(block, weights)
