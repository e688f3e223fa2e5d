"""CSV files as pieces. The first rows of the data set decide what each column holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from dunsup.engine.inputs import TEXT_GROWTH
from dunsup.io.columns import Column, Columns, ReadOptions, Selection, require_distinct
from dunsup.io.csv import cells, parsing
from dunsup.io.csv.head import Head, has_header, read_head, separator_around, sniff
from dunsup.io.csv.ranges import ranges_of
from dunsup.io.csv.records import LONGEST_DOCUMENT, Dialect
from dunsup.io.files import File
from dunsup.io.format import Piece, row_bytes
from dunsup.io.tables import is_index_name

_HEAD_BYTES = 2**17
# Of a file that starts as the first one does, only the lines' length is still of interest.
_LATER_HEAD_BYTES = 2**14
_LEAST_LINES = 4
_JUDGED_ROWS = 1000
_JUDGED_CELLS = 100_000


class CsvInput:
    """One CSV file."""

    flat = counted = False
    columns: Columns

    def __init__(self, file: File, options: ReadOptions, like: CsvInput | None) -> None:
        self.file, self._gaps = file, (*cells.GAPS, *options.na_values)
        nbytes = _LATER_HEAD_BYTES if like else _HEAD_BYTES
        while True:
            head = read_head(file, nbytes)
            is_alike = like is not None and like.named and head.text.startswith(like._header)
            self._dialect: Dialect = like._dialect if like and is_alike else _dialect(head, options)
            text = head.records(self._dialect)
            if head.is_whole or text.count(self._dialect.newline) >= _LEAST_LINES:
                break
            nbytes *= 4
        self._text, self._is_gzip, self._packing = text, head.is_gzip, head.packing
        first = next(self._dialect.cells(text), None)
        if first is None:
            raise ValueError(f"{file.name} is empty.")
        self._width = len(first[1])
        self.named: bool = is_alike or self._has_header(options, like)
        self._header: bytes = text[: self._dialect.first_end(text)] if self.named else b""
        self._skip = head.mark_bytes + len(self._header)
        self.names: tuple[str, ...] = like.names if like and is_alike else self._names(first)
        body = text[len(self._header) :]
        self._line_bytes = max(1, len(body)) / max(1, body.count(self._dialect.newline))

    def first_rows(self) -> Iterator[list[str]]:
        """The rows at the start of the file, below any header."""
        return islice(self._records(), int(self.named), None)

    def settle(self, columns: Columns, truths: frozenset[str]) -> None:
        """Take the columns as the whole data set has them, and let go of the first rows."""
        self.columns, self._truths, self._text = columns, truths, b""

    def nbytes(self, selection: Selection) -> int:
        return int(self.file.size * self._growth(selection))

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        count = max(1, -(-self.nbytes(selection) // block_bytes))
        lines = self._header.count(self._dialect.newline)
        ranges = ranges_of(self.file, self._dialect, self._skip, lines, count, self._is_gzip)
        step = ranges.step
        layout = parsing.Layout(self.names, self._truths, self._gaps, self._line_bytes)
        n_rows = 1 + int(step * self._packing / self._line_bytes)
        for index in range(len(ranges)):
            load = partial(parsing.load, ranges, layout, selection, index)
            yield Piece(load, n_rows, int(step * self._growth(selection)))

    def _growth(self, selection: Selection) -> float:
        """What a byte of the file becomes, as text or decoded, whichever is more."""
        least = 1 if selection.text is None else TEXT_GROWTH
        return self._packing * max(least, row_bytes(selection) / self._line_bytes)

    def _records(self) -> Iterator[list[str]]:
        limit = max(_LEAST_LINES, min(_JUDGED_ROWS, _JUDGED_CELLS // self._width))
        for line, row in islice(self._dialect.cells(self._text), limit):
            if len(row) != self._width:
                raise parsing.ragged(f"{self.file.name}, line {line + 1:,}", row, self._width)
            yield row

    def _has_header(self, options: ReadOptions, like: CsvInput | None) -> bool:
        if options.header is not None:
            return options.header
        rows = list(self._records())
        if self._width > 2 and not any(rows[0][1:]):
            raise ValueError(
                f"{self.file.name} seems to start with a title. Remove the lines above the header."
            )
        if options.text is not None:
            return not options.text.isdigit() or options.text in rows[0]
        if like and like.named and set(map(str.strip, rows[0])) == set(like.names):
            return True
        return has_header(self.file, rows, set(self._gaps))

    def _names(self, first: tuple[int, list[str]]) -> tuple[str, ...]:
        if not self.named:
            return tuple(map(str, range(self._width)))
        place = f"{self.file.name}, line {first[0] + 1:,}"
        try:
            self._header.decode()
        except UnicodeDecodeError:
            raise parsing.not_utf8(place) from None
        names = [name.strip() for name in cells.unescaped(pa.chunked_array([first[1]])).to_pylist()]
        for index in [index for index, name in enumerate(names) if not name]:
            names[index] = f"Unnamed: {index}" + ".1" * (f"Unnamed: {index}" in names)
        require_distinct(self.file.name, names)
        return tuple(names)


def open_files(files: Sequence[File], options: ReadOptions) -> list[CsvInput]:
    """Read the start of each file."""
    inputs: list[CsvInput] = []
    samples: dict[str, list[str]] = {}
    for file in files:
        input = CsvInput(file, options, inputs[0] if inputs else None)
        inputs.append(input)
        wanted = min(_JUDGED_ROWS, _JUDGED_CELLS // len(input.names) + 1)
        if any(len(samples.setdefault(name, [])) < wanted for name in input.names):
            for row in input.first_rows():
                for name, cell in zip(input.names, row, strict=True):
                    samples.setdefault(name, []).append(cell)
        input.settle({}, frozenset())

    gaps = {*cells.GAPS, *options.na_values}
    kinds = {name: cells.kind_of(sample, gaps) for name, sample in samples.items()}
    truths = frozenset(name for name, kind in kinds.items() if kind == "truth values")
    layouts = {
        names: {
            name: _column(name, kinds.get(name, "numbers"), samples.get(name, [])) for name in names
        }
        for names in {input.names for input in inputs}
    }
    for input in inputs:
        input.settle(layouts[input.names], truths)
    return inputs


def _dialect(head: Head, options: ReadOptions) -> Dialect:
    if options.text is None:
        return sniff(head)
    separator = separator_around(options.text, head) or sniff(head).separator.replace(" ", ",")
    return Dialect(separator, head.newline, LONGEST_DOCUMENT)


def _column(name: str, kind: str, sample: Sequence[str]) -> Column:
    """Any column can be asked for as a feature. Its first word is then reported with its line."""
    if is_index_name(name):
        is_blank = not any(sample)  # As a separator at the end of each line makes one.
        return Column(
            np.dtype(np.float64),
            None if is_blank else pa.string(),
            "empty" if is_blank else "index",
        )
    return Column(np.dtype(np.float64), pa.string(), kind if kind in ("text", "codes") else "")
