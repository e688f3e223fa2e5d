"""A model's main result and the extras asked for, as one table made in one pass."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dunsup.engine import Block, Dataset, Schema
from dunsup.engine.zipping import map_zipped
from dunsup.estimator import Estimator, RowFunction
from dunsup.io.tables import value_names
from dunsup.numerics.arrays import Rows, Vector, dense


def check_extras(estimator: Estimator, extras: Sequence[str]) -> None:
    """Raise unless the estimator, fitted or not, has a result for each row and these extras."""
    names = estimator.result_names()
    if not names:
        raise ValueError(f"{estimator.method} gives no result for each row.")
    for extra in extras:
        if extra not in names:
            offer = f"It has {', '.join(names[1:])}." if names[1:] else "It has no extras."
            raise ValueError(f'{estimator.method} has no "{extra}" for --with. {offer}')


def results_of(
    steps: Sequence[Any], data: Dataset, extras: Sequence[str], *, training: bool = False
) -> Dataset:
    """The results of some fitted steps for each row, lazily, with the rows' ids.

    `training` says that the last step has just been fitted to these rows.
    """
    if data.schema.text:
        data, steps = steps[0].transform(data), steps[1:]
    if not steps:
        return data
    *preparing, last = steps
    for step in preparing:
        data = step.transform(data)
    names = list(dict.fromkeys([last.result_names()[0], *extras]))
    table = last.results_table(data, names, training)
    if table is not None and (len(names) == 1 or table.schema.row_shape):
        return table
    data, offered = last.row_results(data)
    chosen = [offered[name] for name in names]
    if len(chosen) == 1:
        return chosen[0].on(data)
    combined = _combined(chosen)
    # One result at a time is held beside the table, with as much again to make it.
    scratch = 2 * data.layout.block_rows * max(result.schema.row_bytes for result in chosen)
    results = data.floats().map(combined.kernel, combined.schema, scratch=scratch)
    return results if table is None else map_zipped(results, table, _with_first_column)


def _with_first_column(block: Block, column: Vector) -> Rows:
    values = block.values.copy()
    values[:, 0] = column
    return values


def _combined(results: Sequence[RowFunction]) -> RowFunction:
    names = tuple(name for result in results for name in value_names(result.schema))
    dtypes = tuple(r.schema.dtype for r in results for _ in range(r.schema.n_columns))
    schema = Schema(
        (len(names),),
        np.result_type(*set(dtypes)),
        names,
        column_dtypes=dtypes,
        classes=results[0].schema.classes,
    )
    scratch = max(result.schema.row_bytes + result.scratch_row_bytes for result in results)
    return RowFunction(partial(_side_by_side, results, schema), schema, scratch)


def _side_by_side(results: Sequence[RowFunction], schema: Schema, values: Rows) -> Rows:
    table, first = np.empty((values.shape[0], schema.n_columns), schema.dtype), 0
    for result in results:
        columns = table[:, first : first + result.schema.n_columns]
        columns[:] = dense(result.function(values)).reshape(columns.shape)
        first += columns.shape[1]
    return table
