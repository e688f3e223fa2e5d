"""`query`: the rows that are most worth labelling, as a CSV to fill in."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dunsup.engine import Block, Dataset, Schema, aside
from dunsup.io.columns import is_id
from dunsup.io.csv.writing import write
from dunsup.io.reading import dataset_of
from dunsup.numerics.arrays import Vector
from dunsup.storage.locations import Location
from dunsup.wording import shortened
from dunsup.workflow.labelling.classes import DOUBT, GUESS, LABEL, ROW_NUMBER, unused
from dunsup.workflow.labelling.guidance import Guide
from dunsup.workflow.recipes import Recipe
from dunsup.workflow.running import Run, outputs, running
from dunsup.workflow.steps import prepare, training_rows

# What helps someone to judge a row. A spreadsheet's cell holds 32,767 characters.
_MOST_FEATURES, _MOST_CHARACTERS = 30, 5000


def query_files(recipe: Recipe, count: int, run: Run, *, target: str) -> tuple[int, str]:
    """Write the rows to label. Returns their number, and the name of the column to fill in."""
    if not target.lower().endswith((".csv", ".tsv")):
        raise ValueError(f"The rows to label are written as a .csv, and not as {target}.")
    if count < 1:
        raise ValueError(f"-n must be at least 1, not {count}.")
    recipe.check()
    files, reading = recipe.files(), recipe.read_options
    with outputs([target], [*files, *recipe.other_inputs()], overwrite=run.overwrite) as (draft,):
        inputs = recipe.guidance.opened(files, reading)
        guide = Guide(recipe.guidance, inputs, reading, recipe.steps[-1])
        with running(run):
            data = dataset_of(inputs, guide.reading_with_labels)
            data = data.cache() if data.schema.text else data
            (*preparing, learner), decoded = training_rows(recipe.steps, data, reused=True)
            is_narrow = data.n_features <= _MOST_FEATURES and not data.schema.sparse
            features = (data.feature_names or []) if is_narrow else []
            rows, pool = guide.input_rows(decoded, features), prepare(preparing, decoded)
            picked = learner.fit(pool, guide.labels(rows)).suggestions(pool, count)

            numbers = rows.as_read(picked.rows)
            column = next(iter([*guide.columns, *(file.column for file in guide.files)]), None)
            ids = [field.name for field in decoded.schema.ids or () if is_id(field)]
            cells = rows.cells(numbers, [name for name in rows.id_names if name != column])
            table: dict[str, Any] = {name: cells.pop(name) for name in ids if name in cells}
            taken = {*inputs[0].columns, *table, *cells}
            column = unused(LABEL, taken) if column is None else column
            table |= {unused(ROW_NUMBER, taken): numbers, column: [None] * len(numbers)}
            if len(learner.classes_) > 1:
                table |= {GUESS: picked.guesses, DOUBT: picked.doubts.round(4)}
            if data.schema.text:
                cells[str(reading.text)] = _documents(data, numbers)
        _write_sheet(table | {name: own for name, own in cells.items() if name not in table}, draft)
    return len(numbers), column


def _documents(data: Dataset, rows: Vector) -> list[str]:
    found = dict(data.sum(_documents_at, np.sort(rows)))
    return [found[row] for row in rows.tolist()]


def _documents_at(block: Block, rows: Vector) -> list[tuple[int, str]]:
    own = rows[block.span_of(rows)].tolist()
    return [(row, shortened(str(block.text[row - block.start]), _MOST_CHARACTERS)) for row in own]


def _write_sheet(columns: dict[str, Sequence[Any]], draft: Location) -> None:
    cells = {name: [_cell(value) for value in column] for name, column in columns.items()}
    table = pa.table(cells, pa.schema([(name, pa.string()) for name in cells]))
    load = partial(Block, np.empty((len(table), 0)), ids=table)
    schema = Schema((0,), np.dtype(np.float64), ids=table.schema)
    with aside():
        write(
            Dataset.from_loaders([load], schema, block_rows=len(table), block_bytes=table.nbytes),
            draft,
        )
    if not (content := draft.read_bytes()).isascii():  # Or Excel would take it for a code page.
        draft.write_bytes(codecs.BOM_UTF8 + content)


def _cell(value: Any) -> str | None:
    return None if value is None or value == "" else str(value)
