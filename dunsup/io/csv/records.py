"""Where the records of a CSV end, which is not at a line break within quotes."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

LONGEST_CELL = 2**20
"""A quoted cell with line breaks may be this long. Further back, no open quote is looked for."""
LONGEST_DOCUMENT = 2**24
"""The same, in a file that is read for its text."""

_FIRST_LOOK = 2**12
# As Arrow reads it: a quote opens a cell only at its start, and is doubled within.
_REST_OF_QUOTED = rb'[^"]*+(?:""[^"]*+)*+"'


class Dialect(NamedTuple):
    """What ends a cell and what ends a line."""

    separator: str
    newline: bytes
    """LF, which also ends CRLF, or a lone CR."""
    longest_cell: int = LONGEST_CELL
    is_padded: bool = False
    """Whether a space follows each separator or, if that is a space, runs of them line cells up."""
    blanks_are_gaps: bool = False
    """Whether an empty line is a row, as it is where a table has one column."""

    @property
    def doubts_points(self) -> bool:
        """Where semicolons part the cells, a point often sets thousands apart."""
        return self.separator == ";"

    def last_end(self, text: bytes) -> int:
        """The end of the last whole record in a text that starts with a record, or 0."""
        if b'"' not in text:
            return text.rfind(self.newline) + 1
        look = _FIRST_LOOK
        while look < len(text):
            if end := self.certain_end(text[-look:]):
                return len(text) - look + end
            look *= 8
        return self._records_end(text, 0)

    def certain_end(self, text: bytes) -> int | None:
        """As `last_end` for a text that starts anywhere, or None if that depends on what precedes.

        Its first line break is within quotes or it is not, and the two readings soon agree.
        """
        start = text.find(self.newline) + 1
        if not start:
            return None
        if closing := _patterns(self).rest_of_record.match(text, start):
            end = self._records_end(text, start)
            return end if end == self._records_end(text, closing.end()) else None
        if len(text) - start < self.longest_cell:
            return None
        if text.find(b'"', start) < 0:
            return text.rfind(self.newline) + 1
        is_closed = _patterns(self).rest_of_cell.match(text, start, start + self.longest_cell)
        return None if is_closed else self._records_end(text, start)

    def likely_end(self, text: bytes) -> int | None:
        """As `certain_end`, but of two readings that never agree it takes the only tidy one.

        They never agree if every quoted cell ends in a line break. Should the untidy reading be
        the true one, the text before this end has an `open_record`, so it cannot go unnoticed.
        """
        if end := self.certain_end(text):
            return end
        start, patterns = text.find(self.newline) + 1, _patterns(self)
        if not (start and (closing := patterns.rest_of_record.match(text, start))):
            return None
        ends = {first: self._records_end(text, first) for first in (start, closing.end())}
        tidy = [end for first, end in ends.items() if patterns.tidy.fullmatch(text, first, end)]
        return tidy[0] if len(tidy) == 1 and tidy[0] > closing.end() else None

    def open_record(self, text: bytes) -> int | None:
        """The start of a last record whose quote is never closed, if there is one."""
        last_quote = text.rfind(b'"')
        if last_quote < 0:
            return None
        line_end = text.find(self.newline, last_quote) + 1
        lines = text[:line_end] if line_end else text + self.newline
        end = self.last_end(lines)
        return None if end == len(lines) else end

    def first_end(self, text: bytes) -> int:
        """The end of the first record that is not an empty line."""
        start = len(text) - len(text.lstrip(b"\r\n"))
        record = _patterns(self).record.match(text, start)
        return record.end() if record else len(text)

    def tidied(self, text: bytes) -> bytes:
        """Records as Arrow needs them, each on the line that it had."""
        patterns = _patterns(self)
        if self.blanks_are_gaps:
            fill = partial(patterns.empty_line.sub, self.newline + b'""')
            return self._outside_quotes(fill, self.newline + text)[1:]
        if self.is_padded and self.separator == " ":
            return self._outside_quotes(_with_single_spaces, text).strip(b" ")
        return patterns.padding.sub(rb"\1", text) if self.is_padded and b' "' in text else text

    def without_blanks(self, text: bytes) -> bytes:
        """Records with an empty line in the place of each that has only spaces and separators."""
        return _patterns(self).blank.sub(rb"\1\2", self.newline + text)[1:]

    def cells(self, text: bytes) -> Iterator[tuple[int, list[str]]]:
        """The first line, from 0, and the cells of each record that is not blank. This is slow."""
        text = self.without_blanks(self.tidied(text))
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        lines = io.StringIO(text.decode(errors="replace"), newline="")
        reader, line = csv.reader(lines, delimiter=self.separator), 0
        for cells in reader:
            if cells:
                yield line, cells
            line = reader.line_num

    def _outside_quotes(self, change: Callable[[bytes], bytes], text: bytes) -> bytes:
        parts = _patterns(self).quoted.split(text) if b'"' in text else [text]
        parts[::2] = map(change, parts[::2])
        return b"".join(parts)

    def _records_end(self, text: bytes, start: int) -> int:
        records = _patterns(self).records.match(text, start)
        return records.end() if records else start


def _with_single_spaces(text: bytes) -> bytes:
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    for end in b"\r", b"\n":
        text = text.replace(b" " + end, end).replace(end + b" ", end)
    return text


class _Patterns(NamedTuple):
    record: re.Pattern[bytes]
    records: re.Pattern[bytes]
    rest_of_cell: re.Pattern[bytes]
    rest_of_record: re.Pattern[bytes]
    tidy: re.Pattern[bytes]
    """Text in which quotes stand only around whole cells, as RFC 4180 has it."""
    padding: re.Pattern[bytes]
    quoted: re.Pattern[bytes]
    empty_line: re.Pattern[bytes]
    blank: re.Pattern[bytes]
    """A quoted cell, which is to be stepped over, or a line end and the blank line after it."""


@cache
def _patterns(dialect: Dialect) -> _Patterns:
    separator = re.escape(dialect.separator.encode())
    within_cell = rb"[^%s\r\n]" % separator
    quoted = rb'(?<!%s)"%s' % (within_cell, _REST_OF_QUOTED)
    stray_quote = rb'(?<=%s)"' % within_cell
    record = rb'(?:[^"%s]++|%s|%s)*+%s' % (dialect.newline, quoted, stray_quote, dialect.newline)
    sources = [record, rb"(?>%s)*+" % record, _REST_OF_QUOTED, _REST_OF_QUOTED + record]
    tidy = rb'(?:[^"]++|%s(?!%s))*+' % (quoted, within_cell)
    padding = rb'(?<!%s) *+("%s)' % (within_cell, _REST_OF_QUOTED)
    cell = rb'("(?<!%s")%s)' % (within_cell, _REST_OF_QUOTED)
    empty_line = rb"%s[ \t]*+(?=\r?%s)" % (dialect.newline, dialect.newline)
    blank = cell + rb"|([\r\n])[ \t%s]++(?![^\r\n])" % separator
    return _Patterns(*map(re.compile, [*sources, tidy, padding, cell, empty_line, blank]))
