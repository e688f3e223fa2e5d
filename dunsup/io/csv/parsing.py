"""A range of a CSV as a block, or an error that says on which line it fails."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dunsup.engine import Block
from dunsup.io.columns import Selection
from dunsup.io.csv import cells
from dunsup.io.csv.ranges import Ranges
from dunsup.io.tables import block_of_table, first_failure

# Arrow parses this much at a time, which stays in the processor's cache if rows are short.
_BATCH_BYTES = 2**20
_LEAST_BATCH_ROWS = 512
_SHOWN_CHARACTERS = 40
_TOTALS = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class Layout(NamedTuple):
    """What the cells of a file's rows are."""

    names: tuple[str, ...]
    truths: frozenset[str]
    """The columns of true and false."""
    gaps: tuple[str, ...]
    line_bytes: float


@dataclass(frozen=True)
class Lines:
    """Names the rows of a range by their lines in the file."""

    ranges: Ranges
    range: int

    def __call__(self, row: int) -> str:
        records = self.ranges.dialect.cells(self.ranges.text(self.range))
        return self.place(next(islice(records, row, None))[0])

    def place(self, line: int) -> str:
        return f"{self.ranges.file.name}, line {self.ranges.first_line(self.range) + line:,}"


def load(ranges: Ranges, layout: Layout, selection: Selection, index: int) -> Block:
    """The rows of one range."""
    lines = Lines(ranges, index)
    text = ranges.text(index)
    if index + 1 == len(ranges) and selection.text is None:
        _refuse_totals(text, lines)
    numbers, ids = _columns(text, lines, layout, selection)
    del text
    return block_of_table(numbers, selection, lines, ids)


def ragged(place: str, row: list[str], expected: int) -> ValueError:
    """The error for a row with too many or too few cells."""
    found = len(row)
    if not "".join(row).strip():
        return ValueError(f"{place} holds only spaces or separators. Remove it.")
    return ValueError(
        f"{place}: the row has {found:,} cell{'s' * (found != 1)}, and the first has {expected:,}. "
        "Remove any titles and notes, and quote the cells that hold the separator."
    )


def _columns(
    text: bytes, lines: Lines, layout: Layout, selection: Selection
) -> tuple[pa.Table, list[pa.ChunkedArray]]:
    """The numbers with any text, and the ids."""
    dialect, ids = lines.ranges.dialect, selection.ids.names
    if (start := dialect.open_record(text)) is not None:
        raise ValueError(
            f"{lines.place(text.count(dialect.newline, 0, start))}: a quote opens in this row and "
            f"is not closed within {dialect.longest_cell // 2**20} MiB."
        )
    types = {
        name: pa.bool_() if name in layout.truths else pa.float64() for name in selection.numbers
    }
    types |= dict.fromkeys([*ids, *filter(None, [selection.text])], pa.string())
    batch_bytes = max(_BATCH_BYTES, int(_LEAST_BATCH_ROWS * layout.line_bytes))
    try:
        table = _parse(text, lines, layout, types, batch_bytes)
    except pa.ArrowInvalid:
        table = _parse_as_text(text, lines, layout, selection.needed)
    # What is an id and a number too, or has failed above, is still text.
    columns = dict(zip(table.column_names, table.columns, strict=True))
    numbers = {name: columns[name] for name in selection.numbers}
    for name, column in numbers.items():
        if column.type == pa.string():
            numbers[name] = _numbers(column, name, lines, layout)
    if selection.text is not None:
        numbers[selection.text] = columns[selection.text]
    return pa.table(numbers), [cells.unescaped(columns[name]) for name in ids]


def _refuse_totals(text: bytes, lines: Lines) -> None:
    dialect = lines.ranges.dialect
    start = dialect.last_end(text.rstrip())
    for _, (first, *_) in dialect.cells(text[start:]):
        if _TOTALS.fullmatch(first.strip()):
            raise ValueError(
                f'{lines.place(text.count(dialect.newline, 0, start))}: the last row, "{first}", '
                "seems to hold totals. Remove it or, if it is a row like the others, move it up."
            )


def _parse(
    text: bytes, lines: Lines, layout: Layout, types: dict[str, pa.DataType], batch_bytes: int
) -> pa.Table:
    if not text:
        return pa.schema(types).empty_table()
    return pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(
            column_names=layout.names, use_threads=False, block_size=min(batch_bytes, 2**30)
        ),
        pyarrow.csv.ParseOptions(
            delimiter=lines.ranges.dialect.separator, newlines_in_values=b'"' in text
        ),
        pyarrow.csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=layout.gaps,
            strings_can_be_null=False,
        ),
    )


def _parse_as_text(text: bytes, lines: Lines, layout: Layout, names: Collection[str]) -> pa.Table:
    try:
        return _parse(text, lines, layout, dict.fromkeys(names, pa.string()), len(text) + 1)
    except pa.ArrowInvalid as error:
        dialect = lines.ranges.dialect
        for line, row in dialect.cells(text):
            if len(row) != len(layout.names):
                raise ragged(lines.place(line), row, len(layout.names)) from None
        try:
            text.decode()
        except UnicodeDecodeError as fault:
            raise not_utf8(lines.place(text.count(dialect.newline, 0, fault.start))) from None
        raise lines.ranges.file.damaged(error) from None


def not_utf8(place: str) -> ValueError:
    """The error for text in another encoding."""
    return ValueError(f'{place}: the text is not UTF-8. Save the file as "CSV UTF-8".')


def _numbers(text: pa.ChunkedArray, name: str, lines: Lines, layout: Layout) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.is_in(text, pa.array(layout.gaps)), None, text)
    kind = pa.bool_() if name in layout.truths else pa.float64()
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        row = first_failure(text, kind)
    cell = text[row].as_py()
    if cells.is_dressed_number(cell):
        advice = "Write numbers like -1234.5: a decimal point, and no other marks or units."
    elif cell == name:
        advice = "The header seems to be repeated here. Remove the line."
    else:
        advice = f"If it marks a gap, pass --na-values{'=' if cell[0] == '-' else ' '}"
        advice += f"{shlex.quote(cell[:_SHOWN_CHARACTERS])}."
    shown = cell if len(cell) <= _SHOWN_CHARACTERS else f"{cell[:_SHOWN_CHARACTERS]}..."
    raise ValueError(f'{lines(row)}, column "{name}": "{shown}" is not a number. {advice}')
