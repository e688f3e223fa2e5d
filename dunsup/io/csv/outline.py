"""What the start of one CSV file tells: how it is written, and what its columns are called."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from dunsup.io.columns import ReadOptions, require_distinct
from dunsup.io.csv import cells, notation
from dunsup.io.csv.footer import footer_start
from dunsup.io.csv.head import SEPARATORS, Head, read_head, sniff, sniff_header
from dunsup.io.csv.header import (
    Row,
    count_titles,
    fitted,
    has_header,
    refuse_index_line,
    refuse_keys_and_values,
    require_one_header,
    table_width,
    with_corner,
)
from dunsup.io.csv.parsing import not_utf8, ragged
from dunsup.io.csv.ranges import Storage
from dunsup.io.csv.records import LONGEST_DOCUMENT, Dialect
from dunsup.io.files import File
from dunsup.io.spelling import spelling

JUDGED_ROWS, JUDGED_CELLS = 1000, 100_000
MOST_COLUMNS = 250_000

HEAD_BYTES = 2**17
# Of a file that starts as the first one does, only the lines' length is still of interest.
_LATER_HEAD_BYTES = 2**14
_LEAST_LINES = 4
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class Outline(NamedTuple):
    """All that is needed to read a file's rows, but for what their columns hold."""

    dialect: Dialect
    storage: Storage
    preamble: bytes
    """The text above the rows: any titles, and the header."""
    n_titles: int
    """The lines above the header or, if there is none, above the rows."""
    names: tuple[str, ...]
    named: bool
    decimal: str | None
    doubted: frozenset[str]
    """The columns in which a number like 1.234 could have decimals or thousands."""
    mark_bytes: int = 0
    packing: float = 1
    line_bytes: float = 1


def outline_of(
    file: File, options: ReadOptions, gaps: Collection[str], like: Outline | None
) -> tuple[Outline, bytes]:
    """A file's outline, and the text of its first rows. Files mostly are `like` the first."""
    head = _head(file, options, _LATER_HEAD_BYTES if like else HEAD_BYTES)
    if like and _starts_like(head, like):
        outline = like._replace(storage=head.storage)
    else:
        head = _head(file, options, HEAD_BYTES) if like and not head.is_whole else head
        if like and not like.named:
            options = replace(options, separator=like.dialect.separator)
        outline = _study(file, head, options, gaps, like)
    body = head.records(outline.dialect)[len(outline.preamble) :]
    line_bytes = max(1, len(body)) / max(1, body.count(outline.dialect.newline))
    sizes = {"mark_bytes": head.mark_bytes, "packing": head.packing, "line_bytes": line_bytes}
    return outline._replace(**sizes), body  # type: ignore[arg-type]


def first_rows(dialect: Dialect, text: bytes, first_line: int) -> list[Row]:
    """As many of a text's rows as are judged."""
    rows: list[Row] = []
    n_cells = 0
    for line, found in dialect.cells(text):
        if len(rows) >= JUDGED_ROWS or (n_cells >= JUDGED_CELLS and len(rows) >= _LEAST_LINES):
            break
        rows.append(Row(first_line + line, [cell.strip() for cell in found]))
        n_cells += len(found)
    return rows


def table_rows(file: File, rows: list[Row], width: int) -> list[Row]:
    """The rows above any footer. It raises for the first that has another number of cells."""
    rows = rows[: max(1, footer_start(rows, width))]
    for row in rows:
        if len(row.cells) != width:
            raise ragged(f"{file.name}, line {row.line:,}", len(row.cells), width)
    return rows


def _starts_like(head: Head, like: Outline) -> bool:
    """Whether a file has another's titles and header, and no marks that the other leaves open."""
    if not (like.named and head.text.startswith(like.preamble) and like.preamble[-1] in b"\r\n"):
        return False
    is_open = like.decimal is None and like.dialect.separator != ","
    return not (is_open and re.search(rb"[0-9],[0-9]", head.text[len(like.preamble) :]))


def _head(file: File, options: ReadOptions, nbytes: int) -> Head:
    while True:
        head = read_head(file, nbytes, options.encoding)
        longest = max(head.text.split(head.newline), key=len)
        if options.text is None and max(map(longest.count, b",\t;| ")) >= MOST_COLUMNS:
            raise ValueError(
                f"{file.name} has a row of more than {MOST_COLUMNS:,} columns, the limit for CSV. "
                "If its rows are the columns, transpose it. Otherwise save it as npy or Zarr."
            )
        records = head.records(Dialect(",", head.newline, LONGEST_DOCUMENT))
        if head.is_whole or records.count(head.newline) >= _LEAST_LINES + (options.skip_rows or 0):
            return head
        nbytes *= 4


def _study(
    file: File, head: Head, options: ReadOptions, gaps: Collection[str], like: Outline | None
) -> Outline:
    n_skipped = options.skip_rows or 0
    rest = head._replace(text=head.text[_line_start(head.text, n_skipped) :])
    dialect = _dialect(rest, options)
    if not (rows := first_rows(dialect, rest.records(dialect), 1 + n_skipped)):
        raise ValueError(f"{file.name} is empty.")
    width = table_width(rows)
    if width == 1 and dialect.separator == " ":  # The spaces are those of the column's name.
        return _study(file, head, replace(options, separator=","), gaps, like)
    if options.text is None and options.header is not False:
        is_quoted = head.text[_line_start(head.text, rows[len(rows) // 2].line - 1) :][:1] == b'"'
        rows = with_corner(rows, width, gaps, dialect.separator, is_quoted=is_quoted)
    first = 0 if options.skip_rows is not None else count_titles(rows, width, gaps)
    if options.text is not None:
        found = (i for i, row in enumerate(rows) if spelling(options.text) in _spellings(row.cells))
        first = next(found, first)
        width = len(rows[first].cells)
    titles, rows = rows[:first], [fitted(rows[first], rows, width), *rows[first + 1 :]]
    rows = table_rows(file, rows, len(rows[0].cells))
    if options.separator is None and dialect.separator == ",":
        _require_one_separator(file, rows)
    is_open = options.text is None and options.header is None
    if is_open and options.skip_rows is None:
        refuse_keys_and_values(file.name, rows, gaps)

    named = _is_named(file, rows, options, gaps, like)
    if titles and not named:
        raise _titles_or_rows(file, titles[-1], rows[0])
    start = end = _line_start(head.text, rows[0].line - 1)
    names = tuple(map(str, range(len(rows[0].cells))))
    if named:
        if is_open:
            refuse_index_line(file.name, rows)
        if options.text is None:
            require_one_header(file.name, rows, gaps)
        end += dialect.first_end(head.text[start:])
        names = _names(file, rows[0], head.text[start:end])
    decimal, doubted = options.decimal, frozenset[str]()
    if decimal is None:
        decimal, doubted = _notation(file, names, rows[named:], dialect, gaps, like)
    if len(names) == 1 and options.text is None:
        is_spaced = len(rows) > 2 and all(b.line > a.line + 1 for a, b in pairwise(rows))
        dialect = dialect._replace(blanks_are_gaps=not is_spaced)
    preamble, n_titles = head.text[:end], rows[0].line - 1 if titles else 0
    return Outline(dialect, head.storage, preamble, n_titles, names, named, decimal, doubted)


def _line_start(text: bytes, line: int) -> int:
    return sum(map(len, text.splitlines(keepends=True)[:line]))


def _spellings(names: Sequence[str]) -> set[str]:
    return set(map(spelling, names))


def _dialect(head: Head, options: ReadOptions) -> Dialect:
    if options.separator is not None:
        separator = _SEPARATOR_NAMES.get(options.separator, options.separator)
        if len(separator.encode()) != 1 or separator in '"\r\n' or separator.isalnum():
            raise ValueError(f'--separator is one mark, tab or space, and not "{separator}".')
    elif options.text is None:
        separator = sniff(head.text, SEPARATORS + " ")
    elif options.text.isdigit():
        separator = sniff(head.text, SEPARATORS)
    else:
        separator = sniff_header(options.text, head.text)
    if options.text is not None:
        return Dialect(separator, head.newline, LONGEST_DOCUMENT)
    plain, mark = Dialect(separator, head.newline), separator.encode()
    padded = plain._replace(is_padded=True)
    if separator != " ":
        return padded if head.text.count(mark + b" ") > 0.9 * head.text.count(mark) else plain
    # Two spaces line cells up, or have a gap between them. The rows' lengths tell which.
    has_runs = re.search(rb"(?m)  |^ | \r?$", head.text)
    return padded if has_runs and _evenness(head, padded) >= _evenness(head, plain) else plain


def _evenness(head: Head, dialect: Dialect) -> int:
    """How many rows have the commonest length, but for a header with holes."""
    rows = [row.cells for row in first_rows(dialect, head.records(dialect), 1)]
    has_holes = any("" in row[1:-1] and not any(map(cells.is_number, row)) for row in rows[:1])
    widths = Counter(map(len, rows[has_holes:]))
    return max(widths.values(), default=0)


def _require_one_separator(file: File, rows: Sequence[Row]) -> None:
    """Commas that part every row alike may yet be decimal ones, if another mark does so too."""
    for mark in SEPARATORS.replace(",", "") if len(rows[0].cells) > 1 else "":
        counts = {"".join(row.cells).count(mark) for row in rows}
        if len(counts) == 1 and counts != {0}:
            name = "tab" if mark == "\t" else f"'{mark}'"
            raise ValueError(
                f"{file.name}: cannot tell whether ',' or {name} separates the cells. "
                f"Pass --separator {name} or --separator ','."
            )


def _is_named(
    file: File,
    rows: Sequence[Row],
    options: ReadOptions,
    gaps: Collection[str],
    like: Outline | None,
) -> bool:
    if options.header is not None:
        return options.header
    if options.text is not None:
        return not options.text.isdigit() or options.text in rows[0].cells
    if like and like.named and _spellings(rows[0].cells) == _spellings(like.names):
        return True
    return has_header(file.name, rows, gaps)


def _titles_or_rows(file: File, title: Row, row: Row) -> ValueError:
    advice = f"If it is a title, pass --skip-rows {row.line - 1}."
    if len(title.cells) == len(row.cells):
        advice += " If it is the header or a row, pass --skip-rows 0."
    elif (len(title.cells), len(row.cells)) == (1, 2):
        advice += " If it names one column with decimal commas, pass --separator ';'."
    else:
        advice += " If it is the header, give it a cell for each column."
    filled = sum(map(bool, title.cells))
    return ValueError(
        f"{file.name}, line {title.line:,} has {filled:,} cell{'s' * (filled != 1)}, and the rows "
        f"below it have {len(row.cells):,}. {advice}"
    )


def _names(file: File, header: Row, text: bytes) -> tuple[str, ...]:
    try:
        text.decode()
    except UnicodeDecodeError:
        raise not_utf8(f"{file.name}, line {header.line:,}") from None
    names = cells.unescaped(pa.chunked_array([header.cells])).to_pylist()
    given = set(names)
    for index in [index for index, name in enumerate(names) if not name]:
        names[index] = f"Unnamed: {index}" + ".1" * (f"Unnamed: {index}" in given)
    require_distinct(file.name, names)
    return tuple(names)


def _notation(
    file: File,
    names: Sequence[str],
    rows: Sequence[Row],
    dialect: Dialect,
    gaps: Collection[str],
    like: Outline | None,
) -> tuple[str | None, frozenset[str]]:
    """The decimal mark, and the columns in which the other mark is not known to mean thousands."""
    columns = zip(names, zip(*(row.cells for row in rows), strict=True), strict=False)
    numeric = {name: column for name, column in columns if cells.kind_of(column, gaps) == "numbers"}
    numbers = [cell for column in numeric.values() for cell in column]
    known = like.decimal if like and like.dialect.separator == dialect.separator else None
    if not (mark := notation.decimal_mark(numbers) or known):
        for column in numeric.values():
            if dialect.doubts_points or notation.looks_grouped(column):
                for cell in filter(notation.is_ambiguous, column):
                    raise ValueError(f"{file.name}: {notation.doubt(cell)}")
        return None, frozenset(names if dialect.doubts_points else ())
    if (mark == "." and not dialect.doubts_points) or notation.shows_thousands(numbers, mark):
        return mark, frozenset()
    return mark, frozenset(n for n in names if not notation.are_whole(numeric.get(n, ()), mark))
