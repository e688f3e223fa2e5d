"""LDA-C: a line for each document, with its number of entries and then each `word:count`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import scipy.sparse

from dunsup.engine import Block
from dunsup.io.columns import ReadOptions, Selection
from dunsup.io.csv.ranges import Ranges
from dunsup.io.files import File
from dunsup.io.format import Piece
from dunsup.io.lines import LineFile, LineNumbers, split_lines
from dunsup.io.sparse.numbers import Fields, require_counts, require_within
from dunsup.io.sparse.rows import MOST_COLUMNS, SparseInput
from dunsup.numerics.arrays import Vector

START = re.compile(rb"(0\s++)*\s*+\d++[ \t]+\d+:\d+\s")

_SCANNED_BYTES = 2**22
# Parsing holds each number as text, with its offset, and as an integer.
_SCRATCH_BLOCKS = 2


class LdacInput(SparseInput):
    """One file."""

    counted, dtype = False, np.dtype(np.int64)

    def __init__(self, file: File) -> None:
        self.file, (self._lines, first) = file, LineFile.open(file, "LDA-C")
        scale = self._lines.text_bytes / max(1, sum(map(len, first)))
        self.n_rows = int(scale * len(first))
        self.n_entries = int(scale * sum(line.count(b":") for line in first))

    def columns_used(self) -> int:
        """One more than the largest word's number, which takes a read of the file."""
        ranges = self._lines.ranges(-(-self._lines.text_bytes // _SCANNED_BYTES))
        blocks = (_load(ranges, MOST_COLUMNS, index) for index in range(len(ranges)))
        return 1 + max((int(b.values.indices.max(initial=-1)) for b in blocks), default=-1)  # type: ignore[union-attr]

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        nbytes = max(self.nbytes(selection), self._lines.text_bytes)
        ranges = self._lines.ranges(-(-nbytes // block_bytes))
        for index in range(len(ranges)):
            load, size = partial(_load, ranges, self.n_columns, index), nbytes // len(ranges)
            yield Piece(load, 1 + self.n_rows // len(ranges), size, _SCRATCH_BLOCKS * size)


def open_files(files: Sequence[File], options: ReadOptions) -> list[LdacInput]:
    """Read the start of each file or, if nothing tells the number of words, all of it."""
    inputs = list(map(LdacInput, files))
    n_columns = len(options.vocabulary or ()) or options.n_columns
    n_columns = n_columns or max(input.columns_used() for input in inputs)
    for input in inputs:
        input.n_columns = n_columns
    return inputs


def _load(ranges: Ranges, n_columns: int, index: int) -> Block:
    text, origin = ranges.text(index), LineNumbers(ranges, index, skips_blanks=True)
    fields = Fields.of(text.replace(b":", b" "), ranges.dialect.newline, origin.place)
    numbers, firsts = fields.numbers(pa.int64()), fields.starts[:-1]
    stated, found = numbers[firsts], _colons(text, ranges.dialect.newline)[fields.lines]
    for row in np.flatnonzero((stated != found) | (np.diff(fields.starts) != 1 + 2 * found))[:1]:
        raise ValueError(
            f"{origin(row)}: the line's first number says that {stated[row]:,} entries such as "
            "17:2 follow, and they do not. Mend the line."
        )
    del fields, text
    words, counts = np.delete(numbers, firsts).reshape(-1, 2).T
    indptr = np.concatenate([[0], np.cumsum(stated)], dtype=np.int32)

    def place(entry: int) -> str:
        return origin(int(np.searchsorted(indptr, entry, side="right")) - 1)

    require_within(words, 0, n_columns, "word", place, "the vocabulary")
    require_counts(counts, place)
    arrays = counts.copy(), words.astype(np.int32), indptr
    rows = scipy.sparse.csr_array(arrays, (len(stated), n_columns))
    rows.sum_duplicates()
    return Block(rows, origin=origin)


def _colons(text: bytes, newline: bytes) -> Vector:
    """The number of colons on each line."""
    lines = split_lines(text, newline)
    edges = np.frombuffer(lines.buffers()[1], np.int64)
    return np.diff(np.flatnonzero(np.frombuffer(text, np.uint8) == ord(":")).searchsorted(edges))
