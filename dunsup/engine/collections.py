"""To and from Dask arrays and DataFrames."""

from __future__ import annotations

import math
import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any

import dask
import numpy as np
import scipy.sparse
from dask.core import flatten
from dask.task_spec import Alias, Task, TaskRef

from dunsup.engine import cutting, passes
from dunsup.engine.blas import one_blas_thread
from dunsup.engine.block import Block, RowNumbers, Schema
from dunsup.engine.cutting import Piece
from dunsup.engine.dataset import Dataset
from dunsup.engine.job import Graph
from dunsup.engine.sources import Origin, Part, Plan
from dunsup.numerics.arrays import Rows, canonical, dense, row_span, stack

# A sparse chunk's size is unknown until it is computed. This many entries a row are assumed.
_SPARSE_ENTRIES = 100
_PARTITION_BYTES = 2**22


def is_collection(X: Any) -> bool:
    """Whether `X` is a Dask array, DataFrame or Series."""
    return dask.is_dask_collection(X) and (hasattr(X, "numblocks") or is_frame(X))


def is_frame(X: Any) -> bool:
    """Whether `X` is a Dask DataFrame or Series."""
    return dask.is_dask_collection(X) and hasattr(X, "divisions")


def is_on_cluster(X: Any) -> bool:
    """Whether a cluster holds some of a collection's chunks, as after `persist`."""
    return "distributed" in sys.modules and bool(sys.modules["distributed"].futures_of(X))


def outline(X: Any) -> Any:
    """A Dask frame as a pandas one with no rows, and anything else as it is."""
    return X._meta if is_frame(X) else X


def from_collection(X: Any, *, like: Dataset | None = None, keep_chunks: bool = False) -> Dataset:
    """A data set of a collection.

    Its blocks are cut like those of `like`, or are the collection's own chunks of rows, or by
    default are those chunks with small ones merged and large ones divided.
    """
    schema = _frame_schema(X) if is_frame(X) else _array_schema(X)
    if schema.grid:  # Chunks that are whole in the later dimensions lie side by side when flat.
        X = X.rechunk(dict.fromkeys(range(2, X.ndim), -1))
    graph, rows_of_keys = _graph_and_keys(X)
    row_bytes = schema.row_bytes
    if schema.sparse:
        row_bytes = min(schema.n_columns, _SPARSE_ENTRIES) * (schema.dtype.itemsize + 4)

    if is_frame(X) or math.isnan(X.shape[0]):
        parts = [
            _part(schema, [(keys, slice(None))], partial(_partition_row, index))
            for index, keys in enumerate(rows_of_keys)
        ]
        as_partitioned = _dataset(schema, parts, graph, None, row_bytes)
        other = None if like is None else like.layout
        if other is None or (
            other.graph and other.lengths is None and len(other.parts) == len(parts)
        ):
            return as_partitioned
        chunks = as_partitioned.lengths()
    else:
        chunks = X.chunks[0]
    blocks = _cut(chunks, row_bytes, like, keep_chunks)
    lengths = list(map(cutting.length_of, blocks))
    parts = [
        _part(schema, [(rows_of_keys[c], slice(a, b)) for c, a, b in pieces], RowNumbers(start))
        for pieces, start in zip(blocks, accumulate(lengths, initial=0), strict=False)
    ]
    return _dataset(schema, parts, graph, lengths, row_bytes)


def from_partitions(frame: Any, load: Callable[[Any], Block], schema: Schema) -> Dataset:
    """A data set with a block `load(partition)` for each partition of a Dask frame."""
    graph, rows_of_keys = _graph_and_keys(frame)
    parts = [Part(load, (TaskRef(key),)) for (key,) in rows_of_keys]
    return _dataset(schema, parts, graph, None, schema.row_bytes)


def to_array(data: Dataset, *, are_new: bool = False) -> Any:
    """A Dask array with a chunk for each block. Blocks that `are_new` each time are not copied."""
    import dask.array

    plan, schema = data.layout, data.schema
    blocks = range(len(plan.parts))
    values = _new_values if are_new and not schema.sparse else _values
    work = partial(_words, schema) if schema.classes else values
    graph, keys = passes.block_tasks(plan, work, f"rows-{uuid.uuid4().hex}", blocks)
    # An array of the right form is rebuilt on our graph, as `persist` would rebuild it.
    form = dask.array.arange(len(blocks), chunks=1).map_blocks(
        _values,
        name=f"dunsup-{uuid.uuid4().hex}",
        chunks=(tuple(plan.lengths or [math.nan] * len(blocks)), *((n,) for n in schema.row_shape)),
        new_axis=list(range(1, 1 + len(schema.row_shape))),
        meta=schema.worded(schema.no_rows()),
    )
    for key, ours in zip(flatten(form.__dask_keys__()), keys, strict=True):
        graph[key] = Alias(key, ours)
    rebuild, arguments = form.__dask_postpersist__()
    return rebuild(graph, *arguments)


def map_frame(frame: Any, kernel: Callable[[Block], Rows], result: Schema) -> Any:
    """A Dask Series or DataFrame of `kernel(block)` for each partition, with the frame's index."""
    schema = _frame_schema(frame)
    if not (result.names or schema.names) and result.row_shape == schema.row_shape:
        result = result._replace(names=tuple(frame.columns))  # They are no strings: years, say.
    meta = _labelled(dense(result.no_rows()), frame._meta.index, result)
    return frame.map_partitions(partial(_map_partition, kernel, schema, result), meta=meta)


def to_frame(results: Dataset, frame: Any) -> Any:
    """A Dask Series or DataFrame with the frame's index, of results that have its blocks."""
    import dask.dataframe

    graph, rows_of_keys = _graph_and_keys(frame)
    name, plan = f"dunsup-{uuid.uuid4().hex}", results.layout
    below, values = passes.block_tasks(plan, _values, f"rows-{name}", range(len(plan.parts)))
    keys = [(name, index) for index in range(len(values))]
    for key, ours, (theirs,) in zip(keys, values, rows_of_keys, strict=True):
        graph[key] = Task(key, partial(_indexed, results.schema), TaskRef(ours), TaskRef(theirs))
    meta = _indexed(results.schema, results.schema.no_rows(), frame._meta)
    return dask.dataframe.from_graph(graph | below, meta, frame.optimize().divisions, keys, name)


def _graph_and_keys(X: Any) -> tuple[Graph, list[list[Any]]]:
    """The optimised graph, and the keys of the chunks in each row of chunks."""
    (X,) = (X.optimize(),) if is_frame(X) else dask.optimize(X)
    return dict(X.__dask_graph__()), [list(flatten([keys])) for keys in X.__dask_keys__()]


def _dataset(
    schema: Schema, parts: list[Part], graph: Graph, lengths: list[int] | None, row_bytes: int
) -> Dataset:
    n_rows = max(lengths or [1])  # Unknown lengths count as one row until a pass has found them.
    plan = Plan(parts, graph, lengths, n_rows, n_rows * row_bytes, 2 * n_rows * row_bytes)
    guess = len(parts) * max(1, _PARTITION_BYTES // max(1, row_bytes)) if lengths is None else None
    return Dataset(Origin(plan._replace(guessed_rows=guess)), schema)


def _partition_row(partition: int, row: int) -> str:
    return f"row {row:,} of partition {partition:,}"


def _array_schema(array: Any) -> Schema:
    if any(map(math.isnan, array.shape[1:])):
        raise ValueError("The number of columns is unknown. Call compute_chunk_sizes() first.")
    return Schema.of(array.shape, array.dtype, sparse=scipy.sparse.issparse(array._meta))


def _frame_schema(frame: Any) -> Schema:
    table = frame._meta if frame.ndim == 2 else frame._meta.to_frame()
    for name, dtype in table.dtypes.items():
        held = dtype.categories.dtype if hasattr(dtype, "categories") else dtype
        if held.kind not in "biuf":
            raise ValueError(f'The column "{name}" holds {held}, not numbers. Leave it out.')
    # Nullable, categorical and Arrow columns may have gaps, which only floats can show.
    dtypes = [t if isinstance(t, np.dtype) else np.float64 for t in table.dtypes]
    names = tuple(table.columns) if all(isinstance(name, str) for name in table.columns) else None
    return Schema((len(dtypes),) if frame.ndim == 2 else (), np.result_type(bool, *dtypes), names)


def _cut(
    chunks: Sequence[int], row_bytes: int, like: Dataset | None, keep_chunks: bool
) -> list[list[Piece]]:
    if like is not None:
        if sum(chunks) != like.n_rows:
            raise ValueError(f"There are {sum(chunks):,} weights for {like.n_rows:,} rows.")
        return cutting.cut_to(chunks, like.lengths())
    if keep_chunks:
        return [[Piece(index, 0, length)] for index, length in enumerate(chunks)]
    return cutting.cut(chunks, row_bytes, split=True)


def _part(schema: Schema, pieces: list[tuple[list[Any], slice]], origin: Any) -> Part:
    needs = tuple(TaskRef(key) for keys, _ in pieces for key in keys)
    return Part(partial(_assemble, schema, [rows for _, rows in pieces], origin), needs)


def _assemble(schema: Schema, slices: list[slice], origin: Any, *chunks: Any) -> Block:
    across = len(chunks) // len(slices)
    pieces = []
    for index, rows in enumerate(slices):
        tiles = [_tile(chunk, rows, schema) for chunk in chunks[index * across :][:across]]
        if across == 1:
            pieces.append(tiles[0])
        else:
            pieces.append(scipy.sparse.hstack(tiles) if schema.sparse else np.hstack(tiles))
    return Block(stack(pieces), origin=origin)


def _tile(chunk: Any, rows: slice, schema: Schema) -> Rows:
    if hasattr(chunk, "to_numpy"):
        gaps = {"na_value": np.nan} if schema.dtype.kind == "f" else {}
        return chunk.to_numpy(schema.dtype, **gaps)[rows]
    if schema.sparse:
        start, stop, _ = rows.indices(chunk.shape[0])
        return row_span(scipy.sparse.csr_array(chunk, dtype=schema.dtype), start, stop)
    if scipy.sparse.issparse(chunk):
        raise ValueError(
            "The Dask array has sparse chunks but is declared dense. Make it with "
            "meta=scipy.sparse.csr_array((0, 0), dtype=...)."
        )
    if np.ma.is_masked(chunk):
        raise ValueError("The Dask array has masked values. Fill them in, or leave the rows out.")
    values = np.asarray(chunk[rows], schema.dtype)
    return values.reshape(len(values), math.prod(values.shape[1:])) if schema.grid else values


def _values(load: Callable[[], Block], _: Any) -> Rows:
    return load().values.copy()  # A block's arrays are read-only.


def _new_values(load: Callable[[], Block], _: Any) -> Rows:
    values: Any = load().values
    with suppress(ValueError):  # Another library may own the memory.
        values.flags.writeable = True
    return np.require(values, requirements="W")


def _words(schema: Schema, load: Callable[[], Block], _: Any) -> Rows:
    return schema.worded(load().values)


def _map_partition(
    kernel: Callable[[Block], Rows], schema: Schema, result: Schema, part: Any
) -> Any:
    values = canonical(_tile(part, slice(None), schema))
    block = Block(values, origin=lambda row: f"the row with index {part.index[row]}")
    with one_blas_thread():
        values = block.call(schema.names, kernel, block) if len(part) else result.no_rows()
    return _labelled(dense(values), part.index, result)


def _indexed(schema: Schema, values: Any, part: Any) -> Any:
    return _labelled(values, part.index, schema)


def _labelled(values: Any, index: Any, schema: Schema) -> Any:
    import pandas

    if schema.row_shape:
        return pandas.DataFrame(values, index=index, columns=schema.names)
    name, dtype = schema.names[0] if schema.names else None, object if schema.classes else None
    return pandas.Series(schema.worded(values), index=index, name=name, dtype=dtype)
