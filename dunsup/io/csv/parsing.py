"""A range of a CSV as a block, or an error that says on which line it fails."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dunsup.engine import Block
from dunsup.io.columns import Selection, is_id
from dunsup.io.csv import cells, footer, notation, wide
from dunsup.io.csv.header import Row
from dunsup.io.csv.ranges import Ranges
from dunsup.io.csv.records import Dialect
from dunsup.io.tables import block_of_table, first_failure
from dunsup.wording import shortened

# Arrow parses this much at a time, which stays in the processor's cache if rows are short.
_BATCH_BYTES = 2**20
_LEAST_BATCH_ROWS = 512
_SHOWN_CHARACTERS = 40
# A footer is looked for in this much text.
_TAIL_BYTES = 2**13


class Layout(NamedTuple):
    """What the cells of a file's rows are."""

    names: tuple[str, ...]
    na_values: tuple[str, ...]
    decimal: str | None
    doubted: frozenset[str]
    footer: bool | None
    line_bytes: float
    kinds: Mapping[str, str] = {}
    """What those columns hold that do not hold numbers."""
    words: Mapping[str, Sequence[str]] = {}
    """Some of the different words with which each column of text starts."""

    @property
    def gaps(self) -> tuple[str, ...]:
        return (*cells.GAPS, *self.na_values)

    def number_type(self, name: str) -> pa.DataType:
        return pa.bool_() if self.kinds.get(name) == "truth values" else pa.float64()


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
    if selection.text is not None:  # Documents look like notes.
        layout = layout._replace(footer=bool(layout.footer))
    text = _whole_records(lines, layout)
    block = _block(text, lines, layout, selection)
    if index + 1 == len(ranges) and layout.footer is not False:
        earlier = (load(ranges, layout, selection, i).values for i in reversed(range(index)))
        if footer.ends_in_sums(np.asarray(block.values), map(np.asarray, earlier)):
            last = _last_rows(text, ranges.dialect)[-1]
            text = _above(last, "holds the sums of the rows above", text, lines, layout)
            return _block(text, lines, layout, selection)
    return block


def first_values(
    ranges: Ranges, layout: Layout, names: Collection[str], index: int, count: int
) -> dict[str, list[str]]:
    """The first cells that are not gaps, of each of these columns that has any in a range."""
    if not names:
        return {}
    lines = Lines(ranges, index)
    table = _parse_as_text(_whole_records(lines, layout), lines, layout, names)
    found = {name: _without_gaps(table[name], layout.gaps).drop_null()[:count] for name in names}
    return {name: values.to_pylist() for name, values in found.items() if len(values)}


def ragged(place: str, found: int, expected: int) -> ValueError:
    """The error for a row with too many or too few cells."""
    return ValueError(
        f"{place}: the row has {found:,} cell{'s' * (found != 1)}, and the first has {expected:,}. "
        "Remove any notes, and quote the cells that hold the separator. --skip-rows and "
        "--separator say where the table starts and what parts its cells."
    )


def not_utf8(place: str) -> ValueError:
    """The error for text in another encoding."""
    return ValueError(
        f"{place}: the text is not UTF-8. Name its encoding, as in --encoding cp1252."
    )


def _whole_records(lines: Lines, layout: Layout) -> bytes:
    """The text of a range, tidied and less any notes and named totals at the end of the file."""
    dialect, is_last = lines.ranges.dialect, lines.range + 1 == len(lines.ranges)
    text = lines.ranges.text(lines.range)
    text = dialect.tidied(text.rstrip() if is_last and dialect.blanks_are_gaps else text)
    if (start := dialect.open_record(text)) is not None:
        raise ValueError(
            f"{lines.place(text.count(dialect.newline, 0, start))}: a quote opens in this row and "
            f"is not closed within {dialect.longest_cell // 2**20} MiB."
        )
    rows = _last_rows(text, dialect) if is_last and layout.footer is not False else []
    for row in rows[footer.footer_start(rows, len(layout.names)) :][:1]:
        label = shortened(next(filter(None, row.cells), ""), _SHOWN_CHARACTERS)
        return _above(row, f'"{label}" seems to hold totals or a note', text, lines, layout)
    return text


def _last_rows(text: bytes, dialect: Dialect) -> list[Row]:
    """The last rows of a text. Their lines count back from its end, where the last is -1."""
    filled = len(text.rstrip(b" \t\r\n" + dialect.separator.encode()))
    tail = text[dialect.last_end(text[: max(0, filled - _TAIL_BYTES)]) :]
    n_lines, records = len(tail.splitlines()), dialect.cells(tail)
    return [Row(line - n_lines, list(map(str.strip, found))) for line, found in records]


def _above(row: Row, cause: str, text: bytes, lines: Lines, layout: Layout) -> bytes:
    """The text above the footer that starts with one of the last rows, if that may be skipped."""
    above = text.splitlines(keepends=True)[: row.line]
    if not layout.footer:
        raise ValueError(
            f"{lines.place(len(above))}: {cause}. To skip it and all below it, pass --footer. If "
            "it is a row like the others, pass --no-footer (footer=True or False in Python)."
        )
    return b"".join(above)


def _block(text: bytes, lines: Lines, layout: Layout, selection: Selection) -> Block:
    dialect, features, fields = lines.ranges.dialect, selection.features, selection.ids
    guessed = sorted(set(selection.guessed or ()).intersection(layout.names))
    worded = [name for name in guessed if name in layout.words]
    found, point = None, _decimal_point(dialect, layout)
    takes_points = point == "." or (point != "," and b"." not in text)
    if len(features) >= wide.LEAST_COLUMNS and selection.weights is None and takes_points:
        as_text = [*fields.names, *worded]
        found = wide.parse(text, dialect.separator, layout.names, features, as_text, layout.gaps)
    if found:
        table, values, texts = pa.table({}), found[0], dict(zip(as_text, found[1], strict=True))
    else:
        values, (table, texts) = None, _columns(text, lines, layout, selection, guessed)
    for name in filter(texts.__contains__, guessed):
        (_require_words if name in worded else _refuse_codes)(texts[name], name, lines, layout)
    ids = [_id(texts[field.name], field, dialect, layout) for field in fields]
    return block_of_table(table, selection, lines, ids, values)


def _columns(
    text: bytes, lines: Lines, layout: Layout, selection: Selection, guessed: Sequence[str]
) -> tuple[pa.Table, dict[str, pa.ChunkedArray]]:
    """The numbers with any documents, and the text of the ids and of the guessed columns."""
    dialect = lines.ranges.dialect
    types = {name: layout.number_type(name) for name in selection.numbers}
    as_text = [*selection.ids.names, *guessed, *filter(None, [selection.text])]
    types |= dict.fromkeys(as_text, pa.string())
    batch_bytes = max(_BATCH_BYTES, int(_LEAST_BATCH_ROWS * layout.line_bytes))
    try:
        table = _parse(text, lines, layout, types, batch_bytes)
        if _has_empty_rows(table) and len(kept := dialect.without_blanks(text)) < len(text):
            table = _parse(kept, lines, layout, types, batch_bytes)
    except pa.ArrowInvalid:
        table = _parse_as_text(text, lines, layout, types)
    # What is an id and a number too, or has failed above, is still text.
    columns = dict(zip(table.column_names, table.columns, strict=True))
    numbers = {name: columns[name] for name in selection.numbers}
    for name, column in numbers.items():
        if column.type == pa.string():
            numbers[name] = _numbers(column, name, lines, layout)
    if selection.text is not None:
        numbers[selection.text] = columns[selection.text]
    return pa.table(numbers), {name: columns[name] for name in as_text}


def _has_empty_rows(table: pa.Table) -> bool:
    """Whether any row has nothing in the columns that were read. Mostly one column tells."""
    are_empty = None
    for column in table.columns:
        if column.type == pa.string():
            is_empty = pc.equal(pc.ascii_ltrim_whitespace(column), "")
        elif column.null_count:
            is_empty = column.is_null()
        else:
            return False
        are_empty = is_empty if are_empty is None else pc.and_(are_empty, is_empty)
        if not pc.any(are_empty).as_py():
            return False
    return True


def _id(
    text: pa.ChunkedArray, field: pa.Field, dialect: Dialect, layout: Layout
) -> pa.ChunkedArray:
    text = cells.unescaped(pc.ascii_ltrim(text, " ") if dialect.is_padded else text)
    if is_id(field):
        return text
    return _without_gaps(text, layout.na_values if field.name in layout.kinds else layout.gaps)


def _require_words(text: pa.ChunkedArray, name: str, lines: Lines, layout: Layout) -> None:
    """Raise if a column that starts with words would count as numbers with these cells."""
    if late := cells.late_number(text, layout.words[name], set(layout.gaps), name):
        raise ValueError(f'{lines(late[0])}, column "{name}": {late[1]}')


def _refuse_codes(text: pa.ChunkedArray, name: str, lines: Lines, layout: Layout) -> None:
    """Raise if a column that starts with whole numbers has one with a leading zero."""
    padded = text.filter(pc.less(text, "1"))
    for cell in padded.filter(pc.match_substring_regex(padded, r"^ *0[0-9]+ *$"))[:1].to_pylist():
        raise ValueError(
            f'{lines(pc.index(text, cell).as_py())}, column "{name}": "{cell}" has a leading zero, '
            f"as codes do. If the column holds codes, pass --exclude {shlex.quote(name)}. If it is "
            "a feature, name the features in --columns."
        )


def _decimal_point(dialect: Dialect, layout: Layout) -> str:
    """The mark that needs no closer look. While both are in doubt, it is one that no number has."""
    return (layout.decimal or (dialect.separator if dialect.doubts_points else "."))[0]


def _parse(
    text: bytes, lines: Lines, layout: Layout, types: dict[str, pa.DataType], batch_bytes: int
) -> pa.Table:
    if not text or text.isspace():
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
            decimal_point=_decimal_point(lines.ranges.dialect, layout),
        ),
    )


def _parse_as_text(text: bytes, lines: Lines, layout: Layout, names: Collection[str]) -> pa.Table:
    dialect = lines.ranges.dialect
    text = dialect.without_blanks(text)
    try:
        return _parse(text, lines, layout, dict.fromkeys(names, pa.string()), len(text) + 1)
    except pa.ArrowInvalid as error:
        for line, row in dialect.cells(text):
            if len(row) != len(layout.names):
                raise ragged(lines.place(line), len(row), len(layout.names)) from None
        try:
            text.decode()
        except UnicodeDecodeError as fault:
            raise not_utf8(lines.place(text.count(dialect.newline, 0, fault.start))) from None
        raise lines.ranges.file.damaged(error) from None


def _without_gaps(text: pa.ChunkedArray, gaps: Collection[str]) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, pa.array(["", *gaps])), None, text)


def _numbers(text: pa.ChunkedArray, name: str, lines: Lines, layout: Layout) -> pa.ChunkedArray:
    kind = layout.number_type(name)
    if kind == pa.float64() and pc.all(pc.ascii_is_decimal(text)).as_py():
        return text.cast(kind)
    text, mark = _without_gaps(text, layout.gaps), layout.decimal
    if name in layout.doubted and (row := notation.first_ambiguous(text, mark)) is not None:
        raise ValueError(
            f'{lines(row)}, column "{name}": {notation.doubt(text[row].as_py(), mark)}'
        )
    if layout.decimal != ",":
        with suppress(pa.ArrowInvalid):
            return text.cast(kind)
    plain = notation.plain(text, layout.decimal)
    try:
        return plain.cast(kind)
    except pa.ArrowInvalid:
        row = first_failure(plain, kind)
    raise ValueError(f'{lines(row)}, column "{name}": {_fault(text[row].as_py(), name, layout)}')


def _fault(cell: str, name: str, layout: Layout) -> str:
    """What is wrong with a cell among numbers, and what to do."""
    shown = cell if len(cell) <= _SHOWN_CHARACTERS else f"{cell[:_SHOWN_CHARACTERS]}..."
    if layout.decimal is None and notation.is_ambiguous(cell):
        return notation.doubt(shown)
    if marks := [mark for mark in ".," if notation.is_number(cell, mark)]:
        advice = f"If the file's decimal mark is '{marks[0]}', pass --decimal '{marks[0]}'."
        advice += f" If it has both, pass '{notation.BOTH}'." * (layout.decimal in (".", ","))
    elif cells.is_dressed_number(cell):
        advice = "Write numbers like -1234.5, with no units or other marks."
    elif cell == name:
        advice = "The header seems to be repeated here. Remove the line."
    else:
        advice = cells.gap_advice(cell)
        if any(map(str.isdigit, cell)) or name in layout.kinds:
            advice += f" If the column is no feature, pass --exclude {shlex.quote(name)}."
    return f'"{shown}" is not a number. {advice}'
