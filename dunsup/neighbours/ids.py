"""The ids of a model's rows, so that results can name neighbours as the user does."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from dunsup.engine import Block, Dataset, Schema, require_memory
from dunsup.io.gaps import drops_rows, with_dropped_rows
from dunsup.io.places import settler
from dunsup.numerics.arrays import Vector, size_of

# As they are gathered, as one table, and as its bytes.
_COPIES = 3


def packed_ids(data: Dataset) -> Vector | None:
    """All ids as the bytes of an Arrow stream, which a model file can hold. Two passes.

    If rows with no ids were dropped for their gaps, the others' numbers in the input are their ids.
    """
    if data.schema.ids is None and not drops_rows(data):
        return None
    data = with_dropped_rows(data.map(_zeros, Schema((), np.dtype(np.int8))))
    data.lengths()
    if settle := settler(data):
        data = data.map(settle, data.schema)
    advice = "Leave out --ids, and neighbours go by their row numbers"
    require_memory(_COPIES * data.sum(_size_of_ids), "Keeping the ids of all rows", advice)
    table = pa.concat_tables(data.sum(_listed_ids)).combine_chunks().replace_schema_metadata()
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def with_neighbours_ids(results: Dataset, packed: Vector) -> Dataset:
    """A table of row numbers and distances, with ids in the place of the numbers."""
    ids = pa.ipc.open_stream(pa.py_buffer(packed)).read_all()
    ids.validate(full=True)  # They may come from a file.
    names, count = tuple(results.schema.names or ()), results.n_features // 2
    fields = [
        field.with_name(name if len(ids.schema) == 1 else f"{name}_{field.name}").with_nullable(
            True
        )
        for name in names[:count]
        for field in ids.schema
    ]
    own = results.schema.ids or pa.schema([])
    schema = pa.schema([*own, *fields], own.metadata)
    distances = Schema((count,), results.dtype, names[count:], ids=schema)
    results = Dataset(results.source, results.schema._replace(ids=schema))
    scratch = results.layout.block_rows * count * len(packed) // len(ids)
    return results.map(partial(_named, ids, schema), distances, scratch=scratch)


def _zeros(block: Block) -> Vector:
    return np.zeros(block.n_rows, np.int8)


def _size_of_ids(block: Block) -> int:
    return size_of(_listed_ids(block)[0])


def _listed_ids(block: Block) -> list[pa.Table]:
    numbers = np.arange(block.start, block.start + block.n_rows)
    ids = pa.table({"row": numbers}) if block.ids is None else block.ids
    return [ids if block.dropped is None else ids.filter(~block.dropped.is_dropped)]


def _named(ids: pa.Table, schema: pa.Schema, block: Block) -> Block:
    count = block.values.shape[1] // 2
    columns = [] if block.ids is None else block.ids.columns
    for numbers in block.values[:, :count].T:
        columns += ids.take(numbers.astype(np.int64)).columns
    table = pa.Table.from_arrays(columns, schema=schema)
    return block._replace(values=block.values[:, count:], ids=table)
