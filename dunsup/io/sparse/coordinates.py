"""Files with an entry on each line, in any order: UCI bags of words, and Matrix Market."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dunsup.io.columns import ReadOptions, Selection
from dunsup.io.csv.ranges import Ranges
from dunsup.io.files import File
from dunsup.io.format import Piece
from dunsup.io.lines import LineFile, LineNumbers
from dunsup.io.sparse.numbers import Fields, require_counts, require_within
from dunsup.io.sparse.rows import Entries, SparseInput
from dunsup.numerics.arrays import Vector

UCI_START = re.compile(rb"(\s*+\d++[ \t]*+[\r\n]){3}\s*+\d++[ \t]++\d++[ \t]")

_UCI_HEADER = re.compile(rb"\s*(\d{1,30})\s+(\d{1,30})\s+(\d{1,30})[ \t]*(\r\n|\r|\n|$)")
_BANNER = re.compile(rb"%%MatrixMarket\s+matrix\s+(\w+)\s+(\w+)\s+([\w-]+)", re.IGNORECASE)
_COMMENTS = re.compile(rb"(\s*+%[^\r\n]*+)*+")
_VALUES = {"integer": pa.int64(), "real": pa.float64(), "double": pa.float64(), "pattern": None}
_CHUNK_BYTES = 2**23
_LEAST_LINES = 4

_log = logging.getLogger(__name__)


class _Header(NamedTuple):
    text: bytes
    shape: tuple[int, int]
    n_entries: int
    values: pa.DataType | None
    """None if a line has no value, and stands for 1."""
    are_counts: bool
    nouns: tuple[str, str]
    transposed: bool = False


class CoordinateInput(SparseInput):
    """One file. A row that no entry names is empty."""

    def __init__(self, lines: LineFile, header: _Header) -> None:
        self.file, self._lines, self._header = lines.file, lines, header
        self.n_rows, self.n_columns = header.shape[:: -1 if header.transposed else 1]
        self.n_entries = header.n_entries
        self.dtype = np.dtype(np.float64 if header.values == pa.float64() else np.int64)
        self.require_plausible_shape()

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        count = -(-self._lines.text_bytes // min(block_bytes, _CHUNK_BYTES))
        entries = partial(_entries, self._lines.ranges(count, self._header.text), self._header)
        return self.gathered_pieces(entries, selection, block_bytes)


def open_uci(files: Sequence[File], options: ReadOptions) -> list[CoordinateInput]:
    """Read the three numbers at the top of each file."""
    inputs = []
    for file in files:
        opened, lines = LineFile.open(file, "a UCI bag of words", _LEAST_LINES)
        if not (sizes := _UCI_HEADER.match(b"".join(lines))):
            raise ValueError(
                f"{file.name} is no UCI bag of words, which starts with three lines: the numbers "
                "of documents, of words and of entries."
            )
        n_rows, n_columns, n_entries = map(int, sizes.groups()[:3])
        nouns = "document", "word"
        header = _Header(sizes[0], (n_rows, n_columns), n_entries, pa.int64(), True, nouns)
        inputs.append(CoordinateInput(opened, header))
    return inputs


def open_matrix_market(
    file: File, *, n_words: int = 0, transposed: bool = False
) -> CoordinateInput:
    """Read a file's header. It is also `transposed` if only its rows are as many as the words."""
    opened, lines = LineFile.open(file, "Matrix Market", _LEAST_LINES)
    text = b"".join(lines)
    if not (banner := _BANNER.match(text)):
        raise ValueError(f"{file.name} does not start with a line %%MatrixMarket matrix ...")
    layout, field, symmetry = (word.decode().lower() for word in banner.groups())
    if (layout, symmetry) != ("coordinate", "general") or field not in _VALUES:
        raise ValueError(
            f'{file.name} is a Matrix Market file of the kind "{layout} {field} {symmetry}". Save '
            'it as "coordinate", of real numbers or integers, and "general".'
        )
    comments = _COMMENTS.match(text)
    if not (sizes := comments and _UCI_HEADER.match(text, comments.end())):
        raise file.damaged("its comments are not followed by its rows, columns and entries")
    n_rows, n_columns, n_entries = map(int, sizes.groups()[:3])
    if n_rows == n_words != n_columns:
        transposed = True
        _log.info("%s has a row for each word, so its columns are the documents.", file.name)
    are_counts = bool(n_words) and field == "integer"
    sized = text[: sizes.end()], (n_rows, n_columns), n_entries
    return CoordinateInput(
        opened, _Header(*sized, _VALUES[field], are_counts, ("row", "column"), transposed)
    )


def _entries(ranges: Ranges, header: _Header) -> Iterator[Entries]:
    kinds = [pa.int64(), pa.int64(), *filter(None, [header.values])]
    n_entries = 0
    for index in range(len(ranges)):
        lines = LineNumbers(ranges, index, skips_blanks=True)
        rows, columns, *values = _columns(ranges.text(index), ranges, kinds, lines.place)
        for numbers, count, noun in zip((rows, columns), header.shape, header.nouns, strict=True):
            require_within(numbers, 1, count, noun, lines, "the header")
        if header.are_counts:
            require_counts(values[0], lines)
        n_entries += len(rows)
        rows, columns = (columns, rows) if header.transposed else (rows, columns)
        narrow = np.int32 if max(header.shape) < 2**31 else np.int64
        rows, columns = (np.subtract(a, 1, dtype=narrow) for a in (rows, columns))
        yield rows, columns, values[0] if values else np.ones(len(rows), np.int64)
    if n_entries != header.n_entries:
        raise ranges.file.damaged(
            f"it has {n_entries:,} entries, and its header says {header.n_entries:,}"
        )


def _columns(
    text: bytes, ranges: Ranges, kinds: list[pa.DataType], place: Callable[[int], str]
) -> list[Vector]:
    names = list(map(str, range(len(kinds))))
    with suppress(pa.ArrowInvalid):  # Single spaces are the rule, and are parsed the quickest.
        # One task at a time decodes a stream, so Arrow's threads share out the lines.
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, kinds, strict=True)), null_values=[]
            ),
        )
        return [column.to_numpy() for column in table.columns]
    fields = Fields.of(text, ranges.dialect.newline, place)
    for line in np.flatnonzero((lengths := np.diff(fields.starts)) != len(kinds))[:1]:
        raise ValueError(
            f"{place(int(fields.lines[line]))}: an entry is {len(kinds)} numbers, and the line "
            f"has {lengths[line]:,}. Mend or remove it."
        )
    return [fields.numbers(kind, first, len(kinds)) for first, kind in enumerate(kinds)]
