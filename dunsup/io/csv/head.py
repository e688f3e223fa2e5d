"""The first lines of a CSV, and what they tell: its dialect, and whether it has a header."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Collection, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from dunsup.io.csv.cells import NUMBER, is_dressed_number, is_word, kind_of
from dunsup.io.csv.ranges import LONGEST_RECORD, Inflater, too_long
from dunsup.io.csv.records import Dialect
from dunsup.io.files import File

# Where several fit, the first wins: commas may be decimal ones, and spaces may follow any other.
_SEPARATORS = "\t;|, "
_SNIFFED_LINES = 20
_YEARS = range(1800, 2201)
# Fewer rising numbers than this happen by chance.
_LONG_AXIS = 8
GZIP_START = b"\x1f\x8b"
_INFLATE_STEP = 2**12
_OTHER_STARTS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "Parquet",
    b"\x93NUMPY": "npy",
    codecs.BOM_UTF16_LE: "UTF-16 text",
    codecs.BOM_UTF16_BE: "UTF-16 text",
}


class Head(NamedTuple):
    """The start of a file's text, with no byte-order mark."""

    text: bytes
    mark_bytes: int
    is_whole: bool
    is_gzip: bool
    packing: float
    """The bytes of text for each byte of the file."""

    @property
    def newline(self) -> bytes:
        return (
            b"\r"
            if b"\r" in self.text and b"\r\n" not in self.text and self._is_mostly_cr()
            else b"\n"
        )

    def records(self, dialect: Dialect) -> bytes:
        """The text, less a last record that is cut short."""
        return self.text if self.is_whole else self.text[: dialect.last_end(self.text)]

    def _is_mostly_cr(self) -> bool:
        return b"\n" not in re.sub(rb'"[^"]*("|$)', b"", self.text).rstrip(b"\n")


def read_head(file: File, nbytes: int, wanted: str = "CSV") -> Head:
    """At least this much of a file's text, if it has that much. Errors name the wanted format."""
    if nbytes > 2 * LONGEST_RECORD:
        raise too_long(file)
    text = file.read(0, nbytes)
    used, is_gzip = len(text), text.startswith(GZIP_START)
    if is_gzip:
        inflater, texts, used, length = Inflater(file), [], 0, 0
        while length < nbytes and used < file.size:
            texts.append(b"".join(inflater.inflate(used, used + _INFLATE_STEP, LONGEST_RECORD)))
            used, length = min(used + _INFLATE_STEP, file.size), length + len(texts[-1])
        text = b"".join(texts)
    for start, what in _OTHER_STARTS.items():
        if text.startswith(start):
            raise ValueError(f"{file.name} is {what}. Save it as {wanted} in UTF-8.")
    if b"\0" in text:
        raise ValueError(f"{file.name} is damaged, or is not UTF-8 text: it has zero bytes.")
    bare = text.removeprefix(codecs.BOM_UTF8)
    return Head(bare, len(text) - len(bare), used >= file.size, is_gzip, len(text) / max(1, used))


def sniff(head: Head) -> Dialect:
    """The file's dialect. With one column there is no separator to find, and a comma serves."""
    # The sniffer is shown the separators alone, since quotes and apostrophes mislead it.
    lines = re.sub(rb'"[^"]*"', b"", head.text).splitlines()
    lines = lines if head.is_whole else lines[:-1]
    outline = [
        re.sub(rb"[^\t;|, ]+", b"x", line) for line in islice(filter(None, lines), _SNIFFED_LINES)
    ]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    for sample in (outline, outline[:1]):  # If the rows disagree, the error should be about them.
        try:
            separator = sniffer.sniff(b"\n".join(sample).decode(), _SEPARATORS).delimiter
        except csv.Error:
            continue
        if separator != " " or not re.search(rb"[\t;|,]", b"".join(outline)):
            return Dialect(separator, head.newline)
    return Dialect(",", head.newline)


def separator_around(name: str, head: Head) -> str | None:
    """The separator with which the first line has a cell of this name, if there is one.

    The rows cannot tell it, since prose holds separators of every kind.
    """
    line = next(iter(head.text.lstrip(b"\r\n").splitlines()), b"")
    for separator in ",\t;|":
        for _, cells in Dialect(separator, head.newline).cells(line):
            if name in map(str.strip, cells):
                return separator
    return None


def has_header(file: File, rows: Sequence[Sequence[str]], gaps: Collection[str]) -> bool:
    """Whether the first of some rows names the columns. It raises if that is ambiguous."""
    first, below = [cell.strip() for cell in rows[0]], list(zip(*rows[1:], strict=False))
    numeric = [i for i, cells in enumerate(below) if kind_of(cells, gaps) != "text" and any(cells)]
    tops = [first[i] for i in numeric if i < len(first)] if below else first
    n_words = sum(is_word(top, gaps) and top.lower() not in ("true", "false") for top in tops)
    numbers = [top for top in tops if NUMBER.fullmatch(top) or is_dressed_number(top)]
    if n_words >= len(numbers) and (n_words or not tops):
        return True
    if not _could_be_labels(numbers):
        if not n_words:
            return False
    elif len(numbers) >= 3 and below:
        has_index = first[0] == "" and all(below[0])
        has_fractions = any("." in cell for i in numeric for cell in below[i])
        if n_words or has_index or (has_fractions and all(map(str.isdigit, numbers))):
            return True
    raise ValueError(
        f"{file.name}: cannot tell whether its first line ({', '.join(first[:4])}"
        f"{', ...' * (len(first) > 4)}) names the columns or is a row. Pass --header or "
        "--no-header (header=True or False in Python)."
    )


def _could_be_labels(cells: Sequence[str]) -> bool:
    """Whether numbers count from 0 as pandas' default names do, are years, or are a long axis."""
    if not cells or not all(map(NUMBER.fullmatch, cells)):
        return False
    if list(cells) == [str(number) for number in range(len(cells))]:
        return True
    steps = [after - before for before, after in pairwise(map(float, cells))]
    is_ordered = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    are_years = all(cell.isdigit() and int(cell) in _YEARS for cell in cells)
    return is_ordered and len(cells) >= (2 if are_years else _LONG_AXIS)
