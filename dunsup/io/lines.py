"""Files with a record on each line, plain or gzipped, in ranges of whole lines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dunsup.io.csv.head import read_head
from dunsup.io.csv.ranges import UTF8, Ranges, Storage, ranges_of
from dunsup.io.csv.records import Dialect
from dunsup.io.files import File
from dunsup.numerics.arrays import Vector

HEAD_BYTES = 2**17


class _LineEnds(Dialect):
    """A record ends with its line, whatever quotes that holds."""

    __slots__ = ()

    def last_end(self, text: bytes) -> int:
        return text.rfind(self.newline) + 1

    def likely_end(self, text: bytes) -> int:
        return self.last_end(text)


class LineFile(NamedTuple):
    """What the start of a file tells of how to cut it."""

    file: File
    newline: bytes
    mark_bytes: int
    storage: Storage
    packing: float
    line_bytes: float

    @classmethod
    def open(cls, file: File, what: str, least_lines: int = 1) -> tuple[LineFile, list[bytes]]:
        """The file, which is to be of the format `what`, and its first lines with their ends."""
        nbytes = HEAD_BYTES
        while True:
            head = read_head(file, nbytes, UTF8, what)
            newline = b"\r" if b"\r" in head.text and b"\n" not in head.text else b"\n"
            if head.is_whole or head.text.count(newline) >= least_lines:
                break
            nbytes *= 4
        *whole, rest = head.text.split(newline)
        lines = [line + newline for line in whole] + [rest] * (head.is_whole and bool(rest))
        line_bytes = max(1, len(head.text)) / max(1, len(lines))
        return cls(file, newline, head.mark_bytes, head.storage, head.packing, line_bytes), lines

    @property
    def text_bytes(self) -> int:
        """About the size of the text."""
        return int(self.file.size * self.packing)

    def ranges(self, count: int, header: bytes = b"") -> Ranges:
        """The lines below a header, in about this many ranges."""
        skip, n_lines = self.mark_bytes + len(header), header.count(self.newline)
        return ranges_of(self.file, _LineEnds("", self.newline), skip, n_lines, count, self.storage)


@dataclass(frozen=True)
class LineNumbers:
    """Names the rows of a range by their lines in the file."""

    ranges: Ranges
    range: int
    skips_blanks: bool = False

    def __call__(self, row: int) -> str:
        if self.skips_blanks:
            lines = self.ranges.text(self.range).split(self.ranges.dialect.newline)
            row = [number for number, line in enumerate(lines) if line.strip()][row]
        return self.place(row)

    def place(self, line: int) -> str:
        return f"{self.ranges.file.name}, line {self.ranges.first_line(self.range) + line:,}"


def filled_lines(lines: pa.LargeBinaryArray) -> Vector:
    """The numbers of the lines that are not blank."""
    return np.flatnonzero(~np.asarray(pc.ascii_is_space(lines.view(pa.large_string()))))


def split_lines(text: bytes, newline: bytes) -> pa.LargeBinaryArray:
    """The lines of a text, with their ends. Nothing is copied."""
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(newline)) + 1
    is_open = bool(text) and not text.endswith(newline)
    offsets = np.concatenate([[0], ends, np.full(int(is_open), len(text))], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
