"""Where the table starts below any titles, and whether its first row names the columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

from dunsup.io.csv.cells import NUMBER, gap_advice, is_number, is_word, kind_of

_YEARS = range(1800, 2201)
# Fewer rising numbers than this happen by chance.
_LONG_AXIS = 8
# Beside a name, as few as this may be quarters or doses.
_SHORT_AXIS = 3
_MOST_KEYS = 100


class Row(NamedTuple):
    """A record that is not blank."""

    line: int
    """Counted from 1."""
    cells: list[str]
    """With no spaces around them."""


def table_width(rows: Sequence[Row]) -> int:
    """The length of the rows that hold most of the data. Titles and notes have others."""
    with_digits = [row for row in rows if any(map(str.isdigit, "".join(row.cells)))]
    counts = Counter(len(row.cells) for row in with_digits or rows)
    return max(counts, key=lambda width: width * counts[width])


def count_titles(rows: Sequence[Row], width: int, gaps: Collection[str]) -> int:
    """The rows above the first that spans the table, and above a fuller row of names."""
    # Notes beside the table fill a few rows further, and gaps leave many with a single cell.
    counts = [_filled(row) for row in rows if len(row.cells) == width]
    usual = max(median_high(counts), min(2, max(counts)))
    start = next(
        index
        for index, row in enumerate(rows)
        if 2 * _filled(row) > usual and len(fitted(row, rows, width).cells) == width
    )
    for above, row, below in zip(rows[start:], rows[start + 1 :], rows[start + 2 :], strict=False):
        are_names = all(is_word(cell, gaps) for cell in filter(None, row.cells))
        if not (are_names and _filled(row) > _filled(above)):
            break
        start += any(map(is_number, below.cells))
    return start


def fitted(row: Row, rows: Sequence[Row], width: int) -> Row:
    """A header at the table's width, if the two differ only by empty cells at the end."""
    length = len(row.cells)
    full = (other.cells for other in rows if len(other.cells) == width)
    if length == width or any(row.cells[width:]) or any(any(cells[length:]) for cells in full):
        return row
    return row._replace(cells=(row.cells + [""] * width)[:width])


def with_corner(
    rows: list[Row], width: int, gaps: Collection[str], separator: str, *, is_quoted: bool
) -> list[Row]:
    """The rows, with an empty cell before a header that has none for the rows' names, as in R."""
    start = next(index for index, row in enumerate(rows) if len(row.cells) == width)
    header, body = rows[start - 1], rows[start:]
    if not start or len(header.cells) != width - 1 or not all(header.cells):
        return rows
    names, ends = [row.cells[0] for row in body], [row.cells[-1] for row in body]
    if len(set(names)) < len(names) or not any(ends):
        return rows
    are_counted = any(names == [str(first + i) for i in range(len(names))] for first in (0, 1))
    if not are_counted:
        with suppress(ValueError):
            if has_header("", body, gaps):
                return rows
    if not is_quoted:
        # Bare decimal commas also make more cells than the header has.
        has_points = separator != "," or any("." in "".join(row.cells) for row in body)
        are_names = are_counted or kind_of(names, gaps) == "text"
        if not (has_points and are_names and any(is_word(top, gaps) for top in header.cells)):
            return rows
    return [*rows[: start - 1], header._replace(cells=["", *header.cells]), *body]


def has_header(file: str, rows: Sequence[Row], gaps: Collection[str]) -> bool:
    """Whether the first of some rows names the columns. It raises if that is ambiguous."""
    first, below = rows[0].cells, list(zip(*(row.cells for row in rows[1:]), strict=False))
    kinds = [kind_of(cells, gaps) if any(cells) else "text" for cells in below]
    numeric = [i for i, kind in enumerate(kinds) if kind not in ("text", "numbers with a unit")]
    tops = [first[i] for i in numeric] if below else first
    n_words = sum(is_word(top, gaps) and top.lower() not in ("true", "false") for top in tops)
    numbers = list(filter(is_number, tops))
    is_tie_with_years = n_words == len(numbers) > 0 and all(map(_is_year, numbers))
    if not tops or n_words > len(numbers) or is_tie_with_years:
        return True
    values = [cell for i in numeric if is_number(first[i]) for cell in below[i]]
    has_index = bool(below) and first[0] == "" and all(below[0])
    are_whole = all(map(str.isdigit, numbers))
    n_fractions = sum("." in cell or "," in cell for cell in values) if are_whole else 0
    if not _could_be_labels(numbers):
        is_only_whole_row = len(values) > len(numbers) > 1 and n_fractions > 0.9 * len(values)
        is_axis = _is_short_axis(rows, numeric)
        if not (n_words or has_index or is_only_whole_row or is_axis):
            return False
    else:
        stands_out = len(numbers) >= 3 and (n_words or has_index or n_fractions)
        if values and (stands_out or _are_years_above(numbers, values)):
            return True
    raise ValueError(
        f"{file}: cannot tell whether line {rows[0].line:,} ({', '.join(first[:4])}"
        f"{', ...' * (len(first) > 4)}) names the columns or is a row. Pass --header or "
        "--no-header (header=True or False in Python)."
    )


def require_one_header(file: str, rows: Sequence[Row], gaps: Collection[str]) -> None:
    """Raise if the row below a header has words or years above several columns of numbers."""
    if len(rows) < 3:
        return
    corner, *years = rows[1].cells
    if not corner and all(row.cells[0] for row in rows[2:]) and sum(map(bool, years)) >= 2:
        values = [cell for row in rows[2:] for cell in row.cells[1:] if is_number(cell)]
        if _are_years_above(list(filter(None, years)), values):
            raise ValueError(
                f"{file}, line {rows[1].line:,} seems to be a second header, of years. Join the "
                "two lines into one or, if it is a row like the others, move it down."
            )
    pairs = zip(rows[1].cells, rows[2].cells, strict=True)
    tops = [top for top, cell in pairs if NUMBER.fullmatch(cell) and top not in gaps]
    if len(tops) >= 2 and not any(is_number(top) or "inf" in top.lower() for top in tops):
        raise ValueError(
            f"{file}, line {rows[1].line:,} has no numbers ({', '.join(tops[:4])}). If it holds "
            f"units, remove it. If it is the header, pass --skip-rows {rows[1].line - 1}. If these "
            "mark gaps, name them in --na-values."
        )


def refuse_index_line(file: str, rows: Sequence[Row]) -> None:
    """Raise for the line below a pivot table's header that holds only its first column's name."""
    bare = [index for index, row in enumerate(rows) if not any(row.cells[1:])]
    if bare not in ([1], [2]) or len(rows) < bare[0] + 3:
        return
    line, (name, *_) = rows[bare[0]]
    others = {_look(row.cells[0]) for row in rows[bare[0] + 1 :]}
    if not _look(name)[0] and (not rows[0].cells[0] or _look(name) not in others):
        raise ValueError(
            f'{file}, line {line:,} holds only "{name}". If that names the first column, as in a '
            "pivot table, keep one header line, or pass --header --missing drop. If it is a row of "
            "gaps, pass --header."
        )


def refuse_keys_and_values(file: str, rows: Sequence[Row], gaps: Collection[str]) -> None:
    """Raise for lines like `Device,X200` above a table of two columns, or titles above one."""
    for index, row in enumerate(rows[1:_MOST_KEYS] if len(rows[0].cells) <= 2 else (), 1):
        above, below = rows[:index], rows[index + 1 :]
        if not all(is_word(cell, gaps) for cell in row.cells) or row.cells == rows[0].cells:
            continue
        columns = zip(*(other.cells for other in below), strict=True)
        numeric = [i for i, column in enumerate(columns) if _are_numbers(column, gaps)]
        keys, values = ([other.cells[side] for other in above] for side in (0, -1))
        if not numeric or any(map(is_number, keys)) or row.cells[:1] == row.cells[1:]:
            continue
        if (
            row.line - above[-1].line > below[0].line - row.line
            or (0 in numeric and (index > 1 or len(row.cells) == 1))
            or not all(above[0].cells)
            or any(map(str.isdigit, values[0]))
            or any(is_word(value, gaps) and value != row.cells[-1] for value in values[1:])
        ):
            raise ValueError(
                f'{file}, line {row.line:,}: "{row.cells[numeric[-1]]}" is not a number. If the '
                f"line is the header, below titles or keys and values, pass --skip-rows "
                f"{row.line - 1}. {gap_advice(row.cells[numeric[-1]])}"
            )


def _are_numbers(cells: Sequence[str], gaps: Collection[str]) -> bool:
    return any(map(is_number, cells)) and not any(is_word(cell, gaps) for cell in cells)


def _look(name: str) -> tuple[bool, bool]:
    """Whether a name has digits, and whether it starts with a small letter."""
    return any(map(str.isdigit, name)), name[:1].islower()


def _filled(row: Row) -> int:
    """The cells that hold anything. The first counts in any case, as an index has no name."""
    return 1 + sum(map(bool, row.cells[1:]))


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and int(cell) in _YEARS


def _are_years_above(tops: Sequence[str], values: Sequence[str]) -> bool:
    return all(map(_is_year, tops)) and 4 * sum(map(_is_year, values)) < len(values)


def _is_short_axis(rows: Sequence[Row], columns: Sequence[int]) -> bool:
    """Whether the first row counts from 1 in these columns or, beside a name, alone rises."""

    def steps(row: Row, order: Callable[[Iterable[float]], list[float]] = list) -> set[float]:
        cells = [row.cells[i].replace(",", ".") for i in columns]
        numbers = order(map(float, cells)) if all(map(NUMBER.fullmatch, cells)) else [0, 0]
        return {after - before for before, after in pairwise(numbers)}

    if len(columns) < _SHORT_AXIS or len(rows) < _SHORT_AXIS or min(steps(rows[0])) <= 0:
        return False
    counts = [rows[0].cells[i] for i in columns] == [str(n + 1) for n in range(len(columns))]
    if len(columns) == len(rows[0].cells):  # Ranks and ratings may well start with 1,2,3.
        return counts and not any(steps(row, sorted) == {1} for row in rows[1:])
    return counts or (len(rows) > _SHORT_AXIS and not any(min(steps(row)) > 0 for row in rows[1:]))


def _could_be_labels(cells: Sequence[str]) -> bool:
    """Whether numbers count from 0 as pandas' default names do, are years, or are a long axis."""
    cells = [cell.replace(",", ".") for cell in cells]
    if not cells or not all(map(NUMBER.fullmatch, cells)):
        return False
    if cells == [str(number) for number in range(len(cells))]:
        return True
    steps = [after - before for before, after in pairwise(map(float, cells))]
    is_ordered = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    return is_ordered and len(cells) >= (2 if all(map(_is_year, cells)) else _LONG_AXIS)
