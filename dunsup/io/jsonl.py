"""JSON Lines, plain or gzipped. The first lines of the data set decide what each field holds."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.json

from dunsup.engine import Block
from dunsup.engine.inputs import TEXT_GROWTH
from dunsup.io.columns import Column, Columns, ReadOptions, Selection
from dunsup.io.csv import cells
from dunsup.io.csv.ranges import Ranges
from dunsup.io.files import File
from dunsup.io.format import Piece, row_bytes
from dunsup.io.lines import LineFile, LineNumbers, filled_lines, split_lines
from dunsup.io.spelling import spelling
from dunsup.io.tables import block_of_table
from dunsup.wording import shortened

Records: TypeAlias = Sequence[tuple[int, dict[str, Any]]]
"""Objects, each with the number of its line."""

_JUDGED_LINES = 1000
_LEAST_LINES = 4
_SEARCH_STEP = 2**22
_FLOAT = np.dtype(np.float64)
_NUMBERS = pa.int64(), pa.float64()
_KINDS = {
    pa.bool_(): ("true or false", (bool,)),
    pa.int64(): ("a whole number", (int,)),
    pa.float64(): ("a number", (int, float)),
    pa.large_string(): ("text", (str,)),
}


class _Start(NamedTuple):
    """What the first lines have shown."""

    gaps: frozenset[str]
    words: Mapping[str, Sequence[str]]
    """For each of their fields, some of its different words."""


class JsonInput:
    """One file with an object on each line."""

    named, flat, counted = True, False, False
    columns: Columns
    start: _Start

    def __init__(self, lines: LineFile) -> None:
        self.file, self._lines = lines.file, lines

    def has_field(self, name: str) -> bool:
        """Whether any line may have a field. The file is read until one is found."""
        ranges = self._lines.ranges(-(-self._lines.text_bytes // _SEARCH_STEP))
        keys = {json.dumps(name, ensure_ascii=escapes).encode() for escapes in (False, True)}
        texts = map(ranges.text, range(len(ranges)))
        return any(key in text for text in texts for key in keys)

    def nbytes(self, selection: Selection) -> int:
        growth = row_bytes(selection) / self._lines.line_bytes
        return int(self._lines.text_bytes * max(growth, TEXT_GROWTH if selection.text else 1))

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        kinds = {name: self.columns[name].id_type for name in selection.needed}
        kinds |= {name: pa.float64() for name in selection.numbers if kinds[name] != pa.bool_()}
        kinds |= dict.fromkeys(selection.guessed or (), pa.string())
        kinds |= dict(zip(selection.ids.names, selection.ids.types, strict=True))
        if selection.text is not None:
            kinds[selection.text] = pa.large_string()
        nbytes = self.nbytes(selection)
        ranges = self._lines.ranges(-(-nbytes // block_bytes))
        for index in range(len(ranges)):
            n_rows = 1 + int(self._lines.text_bytes / self._lines.line_bytes / len(ranges))
            load = partial(_load, ranges, pa.schema(kinds), self.start, selection, index)
            yield Piece(load, n_rows, nbytes // len(ranges))


def open_files(files: Sequence[File], options: ReadOptions) -> list[JsonInput]:
    """Read the start of each file."""
    inputs, room = [], _JUDGED_LINES
    samples: dict[str, list[Any]] = {}
    for file in files:
        opened, lines = LineFile.open(file, "JSON Lines", _LEAST_LINES)
        inputs.append(JsonInput(opened))
        for _, record in islice(_records(lines, partial(_first_line, file)), room):
            room -= 1
            for name, value in record.items():
                samples.setdefault(name, []).append(value)
    if room == _JUDGED_LINES:
        raise ValueError(f"{files[0].name} is empty.")
    gaps, known = frozenset([*cells.GAPS, *options.na_values]), set(map(spelling, samples))
    for name in [] if room else [*(options.columns or ()), *options.exclude]:
        if spelling(name) not in known and any(input.has_field(name) for input in inputs):
            samples[name] = []
    is_typed = any(type(value) in (int, float) for values in samples.values() for value in values)
    columns = {name: _column(values, gaps, is_typed) for name, values in samples.items()}
    if options.text in columns:  # Any other value is reported with its line.
        columns[options.text] = Column(None, pa.string(), "text", True)
    texts = {n: (v for v in values if isinstance(v, str)) for n, values in samples.items()}
    start = _Start(gaps, {name: cells.first_words(text, gaps) for name, text in texts.items()})
    for input in inputs:
        input.columns, input.start = columns, start
    return inputs


def _first_line(file: File, line: int) -> str:
    return f"{file.name}, line {line + 1:,}"


def _column(values: list[Any], gaps: frozenset[str], is_typed: bool) -> Column:
    """In a file that `is_typed`, as it has numbers with no quotes, digits in quotes are codes."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict}:
        return Column(None, None, "lists or records")
    if kinds == {bool}:
        return Column(_FLOAT, pa.bool_(), "", True)
    if kinds == {int}:
        if all(abs(value or 0) < 2**53 for value in values):
            return Column(_FLOAT, pa.int64(), "", True)
        return Column(None, pa.string(), "codes", True)
    if kinds and kinds <= {int, float}:
        return Column(_FLOAT, pa.float64(), "", True)
    filled = [_as_text(value) for value in values if value is not None]
    kind = cells.kind_of(filled, gaps) if set(filled) - gaps else "empty"
    if (
        is_typed
        and kinds == {str}
        and kind == "numbers"
        and all(map(str.isdigit, set(filled) - gaps))
    ):
        kind = "codes"
    aside = "" if kind == "numbers" else kind
    return Column(_FLOAT, pa.string(), aside, True, is_guessed=kind in ("text", "empty"))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _load(
    ranges: Ranges, schema: pa.Schema, start: _Start, selection: Selection, index: int
) -> Block:
    text, origin = ranges.text(index), LineNumbers(ranges, index, skips_blanks=True)
    table = _by_arrow(text, schema, start, selection, ranges.dialect.newline)
    guessed = list(selection.guessed or ())
    if table is None:
        records = list(_records(text.split(ranges.dialect.newline), origin.place))
        if selection.guessed is not None:
            found = (n for _, r in records for n, value in r.items() if type(value) in (int, float))
            new = [name for name in dict.fromkeys(found) if name not in start.words]
            schema, guessed = pa.schema([*schema, *((n, pa.string()) for n in new)]), guessed + new
        table = _by_python(records, schema, start.gaps, selection, origin.place)
    for name in guessed:
        if late := cells.late_number(table[name], start.words.get(name, ()), start.gaps, name):
            raise ValueError(f'{origin(late[0])}, field "{name}": {late[1]}')
    return block_of_table(table, selection, origin)


def _by_arrow(
    text: bytes, schema: pa.Schema, start: _Start, selection: Selection, end: bytes
) -> pa.Table | None:
    """The rows, unless a line is broken or needs a closer look."""
    if set(selection.numbers) & {field.name for field in schema if field.type == pa.string()}:
        return None
    others = "ignore" if selection.guessed is None else "infer"
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior=others),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    if any(field.name not in start.words and field.type in _NUMBERS for field in table.schema):
        return None
    lines = split_lines(text, end)
    filled = filled_lines(lines)
    if len(table) != len(filled):
        return None
    if selection.text is not None and table[selection.text].null_count:
        # To Arrow, a field that is absent is null too.
        doubtful = lines.take(filled[table[selection.text].is_null().to_numpy()]).to_pylist()
        with suppress(ValueError):
            if all(selection.text in record for _, record in _records(doubtful, str)):
                return table
        return None
    return table


def _by_python(
    records: Records,
    schema: pa.Schema,
    gaps: frozenset[str],
    selection: Selection,
    place: Callable[[int], str],
) -> pa.Table:
    columns: dict[str, list[Any]] = {name: [] for name in schema.names}
    kinds = dict(zip(schema.names, schema.types, strict=True))
    numbers = set(selection.numbers)
    for number, record in records:
        if selection.text is not None and selection.text not in record:
            raise ValueError(
                f'{place(number)} has no field "{selection.text}". Give it one, with null or "" '
                "if there is no text, or remove the line."
            )
        for name, kind in kinds.items():
            value = record.get(name)
            if name in numbers and isinstance(value, str):
                value = _number(value.strip(), gaps)
            if value is not None:
                if kind == pa.string() and name not in numbers:
                    value = _as_text(value)
                else:
                    _require_kind(value, kind, name, selection, partial(place, number))
                # Half a surrogate pair, as in text that was cut short, becomes a question mark.
                value = value.encode(errors="replace") if isinstance(value, str) else value
                value = float(value) if kind == pa.float64() else value
                value = str(value) if kind == pa.string() and name in numbers else value
            columns[name].append(value)
    return pa.table(columns, schema)


def _number(text: str, gaps: frozenset[str]) -> float | str | None:
    """What text among numbers stands for."""
    return None if text in gaps else float(text) if cells.NUMBER.fullmatch(text) else text


def _require_kind(
    value: Any, kind: pa.DataType, name: str, selection: Selection, place: Callable[[], str]
) -> None:
    words, allowed = _KINDS.get(kind, _KINDS[pa.float64()])
    most = 2**63 if kind == pa.int64() else 1e308
    if type(value) not in allowed or (type(value) is int and abs(value) >= most):
        cure = "Mend the line" + (", or pass other --ids" if name in selection.ids.names else "")
        cure = (
            cells.gap_advice(value)
            if isinstance(value, str) and name in selection.numbers
            else f"{cure}."
        )
        shown = shortened(json.dumps(value, ensure_ascii=False), 40)
        raise ValueError(f'{place()}, field "{name}": {shown} is not {words}. {cure}')


def _records(lines: Iterable[bytes], place: Callable[[int], str]) -> Iterator[tuple[int, Any]]:
    """The object of each line that is not blank, with the line's number from 0."""
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        try:
            record = json.loads(line.decode(), strict=False)
        except UnicodeDecodeError:
            raise ValueError(f"{place(number)} is not UTF-8. Save the file as UTF-8.") from None
        except (ValueError, RecursionError) as error:
            record = error
        if isinstance(record, dict):
            yield number, record
        elif line.lstrip().startswith(b"[") or line.strip() == b"{":
            raise ValueError(
                f"{place(number)} starts a JSON array or an object of several lines, and JSON "
                "Lines has one object on each line. jq -c '.[]' converts an array."
            )
        else:
            reason = "it is no object"
            if isinstance(record, json.JSONDecodeError):
                reason = f"{record.msg.removesuffix(' at').lower()} at character {record.pos + 1:,}"
            raise ValueError(f"{place(number)} is broken JSON: {reason}. Mend or remove the line.")
