"""CSV files as pieces. The first rows of the data set decide what each column holds."""

from __future__ import annotations

import codecs
import logging
import warnings
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from dunsup.engine.inputs import TEXT_GROWTH
from dunsup.io.columns import Column, Columns, ReadOptions, Selection
from dunsup.io.csv import cells, notation, parsing
from dunsup.io.csv.head import read_head
from dunsup.io.csv.outline import (
    HEAD_BYTES,
    JUDGED_CELLS,
    JUDGED_ROWS,
    Outline,
    first_rows,
    outline_of,
    table_rows,
)
from dunsup.io.csv.ranges import UTF8, Ranges, ranges_of
from dunsup.io.files import File
from dunsup.io.format import Piece, row_bytes
from dunsup.io.spelling import spelling
from dunsup.io.tables import is_index_name

# A column that starts empty is followed through this much text, in steps, to see what it holds.
_SEARCHED_BYTES, _SEARCH_STEP = 2**26, 2**22
_WORDED = ("text", "numbers with a unit")

_log = logging.getLogger(__name__)


class CsvInput:
    """One CSV file."""

    flat = counted = False
    columns: Columns

    def __init__(self, file: File, outline: Outline, options: ReadOptions) -> None:
        self.file, self.outline, self.named = file, outline, outline.named
        self.text_bytes = int(file.size * outline.packing)
        self.layout = parsing.Layout(
            outline.names,
            tuple(options.na_values),
            outline.decimal,
            outline.doubted,
            options.footer,
            outline.line_bytes,
        )

    def settle(
        self, columns: Columns, kinds: dict[str, str], words: dict[str, tuple[str, ...]]
    ) -> None:
        """Take the columns as the whole data set has them."""
        self.columns, self.layout = columns, self.layout._replace(kinds=kinds, words=words)

    def nbytes(self, selection: Selection) -> int:
        return int(self.text_bytes * self._growth(selection))

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        ranges = self.ranges(-(-self.nbytes(selection) // block_bytes))
        text_bytes = ranges.step * self.outline.packing
        n_rows = 1 + int(text_bytes / self.outline.line_bytes)
        for index in range(len(ranges)):
            load = partial(parsing.load, ranges, self.layout, selection, index)
            yield Piece(load, n_rows, int(text_bytes * self._growth(selection)))

    def ranges(self, count: int) -> Ranges:
        """The rows in about this many ranges."""
        outline = self.outline
        skip, n_lines = outline.mark_bytes + len(outline.preamble), _n_lines(outline)
        return ranges_of(self.file, outline.dialect, skip, n_lines, count, outline.storage)

    def has_skipped_rows(self) -> bool:
        """Whether the lines above a table with no header look like rows of it."""
        rows = [] if self.named else first_rows(self.outline.dialect, self.outline.preamble, 1)
        return bool(rows) and all(
            len(row.cells) == len(self.outline.names)
            and any(notation.is_number(cell, self.outline.decimal) for cell in row.cells)
            for row in rows
        )

    def has_garbled_utf8(self) -> bool:
        """Whether the file is read in another encoding, though it starts as UTF-8 beyond ASCII."""
        if self.outline.storage.encoding == UTF8:
            return False
        try:
            head = read_head(self.file, HEAD_BYTES, UTF8)
            text = codecs.getincrementaldecoder(UTF8)().decode(head.text, head.is_whole)
        except ValueError:
            return False
        return bool(head.mark_bytes) or not text.isascii()

    def _growth(self, selection: Selection) -> float:
        """What a byte of text becomes, as text or decoded, whichever is more."""
        least = 1 if selection.text is None else TEXT_GROWTH
        return max(least, row_bytes(selection) / self.outline.line_bytes)


def open_files(files: Sequence[File], options: ReadOptions) -> list[CsvInput]:
    """Read the start of each file."""
    if options.decimal not in (None, ".", ",", notation.BOTH):
        raise ValueError(f"--decimal is '.', ',' or '.,' for both, and not {options.decimal!r}.")
    if (options.skip_rows or 0) < 0:
        raise ValueError(f"--skip-rows is at least 0, and not {options.skip_rows}.")
    gaps = {*cells.GAPS, *options.na_values}
    inputs: list[CsvInput] = []
    samples: dict[str, list[str]] = {}
    for file in files:
        outline, body = outline_of(file, options, gaps, inputs[0].outline if inputs else None)
        inputs.append(CsvInput(file, outline, options))
        wanted = min(JUDGED_ROWS, JUDGED_CELLS // len(outline.names) + 1)
        columns = [samples.setdefault(name, []) for name in outline.names]
        if any(len(column) < wanted for column in columns):
            rows = first_rows(outline.dialect, body, 1 + _n_lines(outline))
            for row in table_rows(file, rows, len(columns)):
                for column, cell in zip(columns, row.cells, strict=True):
                    column.append(cell)
    _tell(inputs, options)

    chosen = set(map(spelling, options.columns or ()))
    unseen = [name for name, sample in samples.items() if sample and gaps.issuperset(sample)]
    wanted_unseen = [n for n in unseen if not is_index_name(n) and spelling(n) not in chosen]
    empty = _follow(inputs, wanted_unseen, samples) if options.text is None else ()
    kinds = {name: cells.kind_of(sample, gaps) for name, sample in samples.items()}
    kinds |= dict.fromkeys(empty, "empty")
    layouts = {
        names: {name: _column(name, kinds[name], samples[name], gaps) for name in names}
        for names in {input.outline.names for input in inputs}
    }
    unusual = {name: kind for name, kind in kinds.items() if kind != "numbers"}
    words = {n: cells.first_words(samples[n], gaps) for n, kind in kinds.items() if kind in _WORDED}
    for input in inputs:
        input.settle(layouts[input.outline.names], unusual, words)
    return inputs


def _n_lines(outline: Outline) -> int:
    return outline.preamble.count(outline.dialect.newline)


def _follow(
    inputs: Sequence[CsvInput], names: Collection[str], samples: dict[str, list[str]]
) -> Collection[str]:
    """Add the first values of columns that start empty to their samples.

    It returns those columns that are known to be empty throughout.
    """
    room = _SEARCHED_BYTES
    for input in inputs:
        ranges = input.ranges(-(-input.text_bytes // _SEARCH_STEP))
        for index in range(len(ranges)):
            if not names or room <= 0:
                return ()
            present = [name for name in input.outline.names if name in names]
            found = parsing.first_values(ranges, input.layout, present, index, JUDGED_ROWS)
            samples |= found
            names, room = set(names) - set(found), room - input.text_bytes // len(ranges)
    return names


def _tell(inputs: Sequence[CsvInput], options: ReadOptions) -> None:
    """Say what was taken for granted, with the first file as the example."""
    for input in [input for input in inputs if input.outline.n_titles][:1]:
        count = input.outline.n_titles
        _log.info(
            "Skipped %s above the header of %s.",
            f"{count:,} line{'s' * (count != 1)}",
            input.file.name,
        )
    for input in [input for input in inputs if input.outline.decimal == ","][:1]:
        _log.info("%s has decimal commas.", input.file.name)
    for input in [input for input in inputs if input.outline.storage.encoding == "cp1252"][:1]:
        if options.encoding is None:
            warnings.warn(
                f"{input.file.name} is not Unicode, and is read as Western European (cp1252). If "
                "its text is of another script, pass --encoding.",
                stacklevel=2,
            )


def _column(name: str, kind: str, sample: Sequence[str], gaps: Collection[str]) -> Column:
    """Any column can be asked for as a feature. Its first word is then reported with its line."""
    if is_index_name(name):
        is_blank = not any(sample)  # As a separator at the end of each line makes one.
        return Column(
            np.dtype(np.float64),
            None if is_blank else pa.string(),
            "empty" if is_blank else "index",
        )
    if kind == "numbers" and cells.are_counted_dates(name, sample):
        kind = "dates"
    is_feature = kind in ("numbers", "truth values")
    # Codes are padded to one length, so a column that has single digits holds none.
    may_be_codes = kind == "numbers" and all(
        cell in gaps or (len(cell) > 1 and cell.isdigit()) for cell in sample
    )
    aside, is_guessed = "" if is_feature else kind, may_be_codes or kind in _WORDED
    return Column(np.dtype(np.float64), pa.string(), aside, is_guessed=is_guessed)
