"""What `write` is given, as a data set. The text and the index of a frame become ids."""

from __future__ import annotations

from functools import partial
from typing import Any

import pyarrow as pa

from dunsup.engine import Block, Dataset, Schema, collections, cutting
from dunsup.engine.block import RowNumbers
from dunsup.engine.inputs import as_dataset
from dunsup.io.columns import Selection, require_distinct
from dunsup.io.format import even_spans, row_bytes
from dunsup.io.tables import block_of_table, columns_of


def rows_of(rows: Any, *, needs_numbers: bool = True) -> Dataset:
    """Any container of rows as a data set."""
    if collections.is_frame(rows):
        outline = collections.outline(rows)
        kinds = [outline.dtype] if outline.ndim == 1 else list(outline.dtypes)
        table = _table(outline)
        # Only pandas' own types, such as Int64, can hold a gap.
        names = table.column_names[-len(kinds) :]
        gapless = [name for name, kind in zip(names, kinds, strict=True) if hasattr(kind, "char")]
        selection, schema = _plan(outline, table, gapless, needs_numbers)
        return collections.from_partitions(rows, partial(_partition_block, selection), schema)
    if not hasattr(rows, "iloc"):
        return as_dataset(rows)
    table = _table(rows)
    gapless = [name for name in table.column_names if not table[name].null_count]
    selection, schema = _plan(rows, table, gapless, needs_numbers)
    size = row_bytes(selection)
    step = cutting.block_rows(len(rows), size)
    spans = even_spans(len(rows), step)
    loaders = [
        partial(block_of_table, table[start:stop], selection, RowNumbers(start))
        for start, stop in spans
    ]
    lengths, step = [stop - start for start, stop in spans], min(step, len(rows))
    return Dataset.from_loaders(
        loaders, schema, lengths=lengths, block_rows=step, block_bytes=step * size
    )


def _table(frame: Any) -> pa.Table:
    """A pandas frame or series as a table: first its index, if that says anything."""
    if frame.ndim == 1:
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    index, columns = frame.index, []
    if index.names != [None] or index.dtype.kind not in "iu":
        for level, name in enumerate(index.names):
            unnamed = "index" if index.nlevels == 1 else f"level_{level}"
            columns.append((unnamed if name is None else name, index.get_level_values(level)))
    for name, column in frame.items():
        columns.append((name if isinstance(name, str) else f"column_{name}", column))
    names = [str(name) for name, _ in columns]
    require_distinct("The frame", names)
    return pa.table([_array(name, column) for name, column in columns], names)


def _array(name: str, column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise ValueError(f'The column "{name}" cannot be written: {error}.') from None


def _plan(
    frame: Any, table: pa.Table, gapless: list[str], needs_numbers: bool
) -> tuple[Selection, Schema]:
    n_levels = table.num_columns - (frame.shape[1] if frame.ndim == 2 else 1)
    features, ids = {}, []
    for position, (name, column) in enumerate(
        columns_of("The frame", table.schema, gapless).items()
    ):
        if column.id_type is None:
            raise ValueError(f'The column "{name}" holds {column.aside}, which cannot be written.')
        is_value = column.aside in ("", "index") and not pa.types.is_decimal(column.id_type)
        if position >= n_levels and is_value and column.dtype is not None:
            features[name] = column.dtype
        else:
            ids.append(pa.field(name, column.id_type))
    if needs_numbers and not features:
        raise ValueError("The frame has no column of numbers to write.")
    selection = Selection(tuple(features), tuple(features.values()), pa.schema(ids))
    return selection, Schema(
        (len(features),) if frame.ndim == 2 else (),
        selection.dtype,
        selection.features,
        ids=selection.ids if ids else None,
        column_dtypes=selection.dtypes if len(set(selection.dtypes)) > 1 else None,
    )


def _partition_block(selection: Selection, partition: Any) -> Block:
    block = block_of_table(_table(partition), selection, RowNumbers())
    return block._replace(values=block.values.reshape(-1)) if partition.ndim == 1 else block
