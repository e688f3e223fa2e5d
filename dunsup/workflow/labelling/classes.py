"""The labels of the input's rows, from its columns and from files."""

from __future__ import annotations

import logging
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dunsup.engine import Block
from dunsup.io.columns import Columns, ReadOptions
from dunsup.numerics.arrays import Vector
from dunsup.semi_supervised.labels import MOST_CLASSES, Labels, minus_one_is_a_class
from dunsup.wording import listed
from dunsup.workflow.labelling.matching import (
    NUMBER,
    UNKNOWN,
    InputRows,
    require_known,
)
from dunsup.workflow.labelling.meanings import classes_of, marks_of
from dunsup.workflow.labelling.sheets import Sheet, as_cells

ROW_NUMBER, LABEL, GUESS, DOUBT = "row_number", "label", "guess", "doubt"

_log = logging.getLogger(__name__)


class LabelFile(NamedTuple):
    """A sheet, with what is known of its columns before the input is read."""

    sheet: Sheet
    column: str
    """That of the labels."""
    lone_key: str | None
    """The only column that it has in common with the input, if nothing else can name a row."""

    @classmethod
    def of(
        cls, sheet: Sheet, known: Columns, named: Sequence[str], reading: ReadOptions
    ) -> LabelFile:
        """`known` are the input's columns, and `named` those that hold labels."""
        numbering = [unused(ROW_NUMBER, known), *({"row"} - {*known})]
        sheet = sheet.spelt_as([*numbering, LABEL, GUESS, DOUBT, *known])
        number = next((name for name in numbering if name in sheet.columns), None)
        number = None if number == "row" and "file" in sheet.columns else number
        sheet = replace(
            sheet, columns={NUMBER if n == number else n: c for n, c in sheet.columns.items()}
        )
        names = list(sheet.columns)
        others = [name for name in names if name not in (NUMBER, GUESS, DOUBT, "file", "row")]
        # A query puts the labels after the number, under the name of the input's own column.
        before_guess = (
            names[names.index(NUMBER) : names.index(GUESS)] if {NUMBER, GUESS} <= {*names} else []
        )
        for found in (
            names,
            [name for name in others if name.startswith("new_") and name.endswith((LABEL, *named))],
            [name for name in others if name in named],
            [name for name in others if name == LABEL],
            [name for name in before_guess if name in known],
            [name for name in others if name not in known],
            [name for name in others if name not in (reading.ids or names[:1]) and not number],
        ):
            if len(found) == 1:
                shared = [name for name in others if name in known and name != found[0]]
                return cls(sheet, found[0], shared[0] if len(shared) == 1 and not number else None)
        raise ValueError(
            f"{sheet.name} has the columns {listed(names)}. Its first line must name an id of the "
            f'input or "row", and "{LABEL}" for the labels.'
        )

    def rows_and_cells(
        self, rows: InputRows, labelling: Collection[str]
    ) -> tuple[Vector, list[str], Any]:
        """Each filled entry's row, label and place. `labelling` are the input's own labels."""
        keys = [
            n for n in rows.id_names if n in self.sheet.columns.keys() - {self.column, *labelling}
        ]
        if len(self.sheet.columns) == 1 and len(self.sheet) == rows.data.n_rows:
            return np.arange(len(self.sheet)), self.sheet.columns[self.column], self.sheet.place
        if not keys and NUMBER not in self.sheet.columns:
            ids = [name for name in rows.id_names if name not in labelling]
            raise ValueError(
                f"{self.sheet.name} has the columns {listed(self.sheet.columns)}, and none names a "
                f"row. Its first line must name an id of the input ({listed(ids) or 'see --ids'}), "
                'or "row" for the rows\' numbers from 0. A lone column needs a cell for each row.'
            )
        cells = self.sheet.columns[self.column]
        sheet = self.sheet.taken([entry for entry, cell in enumerate(cells) if cell])
        if not len(sheet):
            raise ValueError(f'{sheet.name} has no labels. Fill in its column "{self.column}".')
        require_known(sheet, keys, found := rows.matched(sheet, keys))
        return found, sheet.columns[self.column], sheet.place


def unused(name: str, taken: Collection[str]) -> str:
    """The name for a column of ours, beside the input's."""
    return unused(f"new_{name}", taken) if name in taken else name


class _Source(NamedTuple):
    """The labels of one column or file."""

    rows: Vector
    values: Vector
    place: Any
    """Says where one of them was given."""


def labels_of(
    rows: InputRows, columns: Sequence[str], files: Sequence[LabelFile], na_values: Collection[str]
) -> Labels:
    """The labels of the rows that were kept, from these columns among their ids and these files."""
    matched = [file.rows_and_cells(rows, columns) for file in files]
    tallies = [rows.data.sum(_tally, name) for name in columns]
    tallies += [Counter(cells) for _, cells, _ in matched]
    classes = classes_of(sum(tallies, Counter()), na_values)
    dtype = object if any(isinstance(value, str) for value in classes.values()) else np.float64
    marks, sources, has_marks = marks_of(classes), [], False
    for index, tally in enumerate(tallies):
        own = {cell: classes[cell] for cell in tally if cell in classes}
        n_gaps = max(0, rows.data.n_rows - sum(map(tally.__getitem__, own)))
        n_marks = sum(map(tally.__getitem__, marks))
        if n_marks and not minus_one_is_a_class(set(own.values()), n_marks, n_gaps):
            own, has_marks = {cell: own[cell] for cell in own.keys() - marks}, True
        if index < len(columns):
            sources.append(_of_column(rows, columns[index], own, dtype))
        else:
            sources.append(_of_sheet(*matched[index - len(columns)], own, dtype))
    labels = _joined(sources, rows, [name for name in rows.id_names if name not in columns])
    counts = listed(f"{n} ({c:,})" for n, c in zip(labels.classes, labels.counts, strict=True))
    _log.info(
        "Labelled rows: %s%s.", f"{len(labels.rows):,}", f". Classes: {counts}" * bool(counts)
    )
    return replace(labels, may_be_signs=has_marks and labels.classes.tolist() == [1])


def _of_column(rows: InputRows, name: str, classes: Mapping[str, Any], dtype: Any) -> _Source:
    found, codes = rows.data.sum(_labelled, name, pa.array(classes, pa.string()))
    values = np.array(list(classes.values()), dtype)[np.concatenate(codes)]
    return _Source(np.concatenate(found), values, lambda _: f'the column "{name}"')


def _of_sheet(
    rows: Vector, cells: list[str], place: Any, classes: Mapping[str, Any], dtype: Any
) -> _Source:
    entries = [entry for entry, cell in enumerate(cells) if cell in classes]
    values = np.array([classes[cells[entry]] for entry in entries], dtype)
    return _Source(rows[entries], values, lambda index: place(entries[index]))


def _joined(sources: Sequence[_Source], rows: InputRows, ids: Sequence[str]) -> Labels:
    """The labels of all sources, which may repeat but not contradict each other."""
    numbers = np.concatenate([np.empty(0, np.int64), *(source.rows for source in sources)])
    values = np.concatenate([source.values for source in sources] or [np.empty(0)])
    distinct, firsts, back = np.unique(numbers, return_index=True, return_inverse=True)
    for second in np.flatnonzero(values != values[firsts][back])[:1]:
        cells = rows.cells(numbers[[second]], ids[:1])
        who = next((f'The {n} "{cells[n][0]}"' for n in ids[:1]), f"Row {numbers[second]:,}")
        both = (
            f'"{_shown(values[i])}" in {_place(sources, i)}' for i in (firsts[back[second]], second)
        )
        raise ValueError(f"{who} has two labels: {' and '.join(both)}. Keep one.")
    kept = rows.kept(distinct)
    if n_lost := np.count_nonzero(kept == UNKNOWN):
        warnings.warn(
            f"{n_lost:,} of the {len(kept):,} labelled rows were dropped for gaps. --missing mean "
            "keeps them.",
            stacklevel=2,
        )
    return Labels.of_rows(kept[kept != UNKNOWN], values[firsts][kept != UNKNOWN])


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _place(sources: Sequence[_Source], index: int) -> str:
    for source in sources:
        if index < len(source.rows):
            break
        index -= len(source.rows)
    return source.place(int(index))


class _Tally(Counter[str]):
    def merge(self, other: _Tally) -> _Tally:
        return _Tally(self + other).checked()

    def checked(self) -> _Tally:
        if len(self) > 2 * MOST_CLASSES:  # Each may be spelt in more than one way.
            raise ValueError(
                f"--labels names a column with over {MOST_CLASSES:,} classes. Is it an id, or a "
                "measurement?"
            )
        return self


def _distinct_cells(block: Block, name: str) -> tuple[pa.Array, pa.Array]:
    """A column's distinct values as text, and each row's place among those."""
    column = block.ids[name].combine_chunks()  # type: ignore[index]
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    encoded = column.dictionary_encode(null_encoding="encode")
    return as_cells(encoded.dictionary), encoded.indices.to_numpy()


def _tally(block: Block, name: str) -> _Tally:
    cells, places = _distinct_cells(block, name)
    tally = _Tally()
    for cell, count in zip(
        cells[: 2 * MOST_CLASSES + 1].to_pylist(), np.bincount(places), strict=False
    ):
        tally[cell] += int(count)
    return tally.checked()


def _labelled(block: Block, name: str, wanted: pa.Array) -> tuple[list[Vector], list[Vector]]:
    cells, places = _distinct_cells(block, name)
    codes = pc.index_in(cells, wanted).fill_null(-1).to_numpy()[places]
    rows = np.flatnonzero(codes >= 0)
    return [block.start + rows], [codes[rows]]
