"""How a result is laid out in Zarr.

With no ids it is one array. With ids it is a group of the array `values`, an array for each id
and, for an id that may be null, an array that says where it is. The attribute `dunsup` of the
array or group describes them, and also tells a reader that every chunk was written.
Sparse rows have other arrays in the place of `values`: see `sparse`.
"""

from __future__ import annotations

import base64
import json
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dunsup.engine import Schema
from dunsup.io.arrays.stored import Labels, Stored, Tree
from dunsup.io.tables import columns_of
from dunsup.numerics.arrays import Array

FORMAT_VERSION = 1
ATTRIBUTE = "dunsup"
KIND = "rows"
VALUES = "values"
SPARSE = "sparse"


def describe(schema: Schema) -> dict[str, Any]:
    """The attribute of a store of such rows."""
    description: dict[str, Any] = {"kind": KIND, "version": FORMAT_VERSION}
    if schema.names:
        description["columns"] = list(schema.names)
    if schema.column_dtypes:
        description["column_dtypes"] = [dtype.name for dtype in schema.column_dtypes]
    if schema.grid:
        description["grid"] = json.loads(
            json.dumps(schema.grid.record(), default=np.ndarray.tolist)
        )
    if schema.ids is not None:
        description["ids"] = schema.ids.names
        description["id_types"] = base64.b64encode(schema.ids.serialize()).decode()
    return description


def ids_of(description: dict[str, Any]) -> pa.Schema:
    """The schema of a store's ids."""
    if "id_types" not in description:
        return pa.schema([])
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(description["id_types"])))


def id_labels(tree: Tree, ids: pa.Schema) -> dict[str, Labels]:
    """A store's ids as columns, which are never features."""
    columns, labels = columns_of(tree.file.name, ids, ()), {}
    for index, field in enumerate(ids):
        nulls = tree.needed(f"id_{index}_is_null") if field.nullable else None
        read = partial(_decode_id, field.type, tree.needed(f"id_{index}"), nulls)
        labels[field.name] = Labels(columns[field.name]._replace(dtype=None, aside="id"), read)
    return labels


def encode_ids(ids: pa.Table) -> dict[str, Array]:
    """The arrays that stand for some ids, by their names in the group."""
    arrays = {}
    for index, (field, column) in enumerate(zip(ids.schema, ids.columns, strict=True)):
        stored = _stored_type(field.type)
        if field.nullable:
            arrays[f"id_{index}_is_null"] = column.is_null().to_numpy()
        column = _hexadecimal(column) if field.type == pa.binary() else column.cast(stored)
        if column.null_count:
            column = column.fill_null(pa.scalar(0).cast(stored))
        arrays[f"id_{index}"] = column.to_numpy()
    return arrays


def _decode_id(
    kind: pa.DataType, array: Stored, gaps: Stored | None, start: int, stop: int
) -> pa.Array:
    values, nulls = array.rows(start, stop), gaps and gaps.rows(start, stop)
    if values.dtype.kind == "T":
        values = values.astype(object)
    if kind == pa.binary():
        digits = pa.array(values, mask=nulls).to_pylist()
        return pa.array([text if text is None else bytes.fromhex(text) for text in digits], kind)
    return pa.array(values, _stored_type(kind), mask=nulls).cast(plain_type(kind))


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type that an id is read back as."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _stored_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_temporal(kind):
        return pa.from_numpy_dtype(np.dtype(f"int{kind.bit_width}"))
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()
    return kind if is_number else pa.string()


def _hexadecimal(column: pa.ChunkedArray) -> pa.ChunkedArray:
    # Zarr 3 specifies no type for bytes of varying length.
    digits = [value if value is None else value.hex() for value in column.to_pylist()]
    return pa.chunked_array([digits], pa.string())
