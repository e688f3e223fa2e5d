"""The ids of rows that come from several files and have no others: their file and their number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa

from dunsup.engine import Block, Dataset
from dunsup.engine.block import RowNumbers
from dunsup.io.format import Input, Piece
from dunsup.io.tables import SomeRows

_PLACES = pa.schema(
    [
        pa.field("file", pa.dictionary(pa.int32(), pa.string()), nullable=False),
        pa.field("row", pa.int64(), nullable=False),
    ]
)
# A block of a CSV cannot know how many rows precede it. Its numbers are put right when they are
# written, so that a fit pays nothing for them.
_UNSETTLED = {b"dunsup.rows": b"unsettled"}


def with_places(
    inputs: Sequence[Input], pieces: Sequence[Sequence[Piece]], levels: pa.Schema, *, filtered: bool
) -> tuple[pa.Schema, list[list[Piece]]]:
    """The schema of the ids, and each input's pieces with them. `levels` travel beside them.

    Rows that a condition has `filtered` keep the numbers that they have in their file.
    """
    schema = pa.schema([*_PLACES, *levels])
    if not (inputs[0].counted or filtered) and any(len(of_input) > 1 for of_input in pieces):
        schema = schema.with_metadata(_UNSETTLED)
    placed = []
    for input, of_input in zip(inputs, pieces, strict=True):
        firsts = accumulate((piece.n_rows for piece in of_input), initial=0)
        placed.append(
            [
                piece._replace(
                    load=partial(_load, piece.load, input.file.name, first),
                    scratch=piece.scratch + 24 * piece.n_rows,
                )
                for piece, first in zip(of_input, firsts, strict=False)
            ]
        )
    return schema, placed


def settler(data: Dataset) -> Callable[[Block], Block] | None:
    """If the rows' numbers are unsettled, count the rows and give what settles them."""
    if data.schema.ids is None or data.schema.ids.metadata != _UNSETTLED:
        return None
    counts = data.sum(_rows_of_each_file, allow_empty=True) or {}
    return partial(_settle, dict(zip(counts, accumulate(counts.values(), initial=0), strict=False)))


def _load(load: Callable[[], Block], name: str, first: int) -> Block:
    block = load()
    files = pa.DictionaryArray.from_arrays(np.zeros(block.n_rows, np.int32), [name])
    rows = np.arange(first, first + block.n_rows, dtype=np.int64)
    if isinstance(block.origin, SomeRows) and isinstance(block.origin.origin, RowNumbers):
        rows = block.origin.origin.first + block.origin.rows
    levels = pa.table({}) if block.ids is None else block.ids
    schema = pa.schema([*_PLACES, *levels.schema])
    ids = pa.Table.from_arrays([files, pa.array(rows), *levels.columns], schema=schema)
    return block._replace(ids=ids)


def _runs(block: Block) -> list[tuple[str, int]]:
    assert block.ids is not None
    runs = block.ids["file"].unify_dictionaries().value_counts().to_pylist()
    return [(run["values"], run["counts"]) for run in runs]


def _rows_of_each_file(block: Block) -> Counter[str]:
    return sum((Counter({name: length}) for name, length in _runs(block)), Counter())


def _settle(file_starts: dict[str, int], block: Block) -> Block:
    assert block.ids is not None
    names, lengths = zip(*_runs(block), strict=True)
    rows = (
        block.start + np.arange(block.n_rows) - np.repeat([file_starts[n] for n in names], lengths)
    )
    return block._replace(ids=block.ids.set_column(1, _PLACES.field("row"), pa.array(rows)))
