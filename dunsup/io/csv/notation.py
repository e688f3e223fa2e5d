"""Numbers as people write them: with a decimal point or comma, and their thousands set apart."""

import re
from collections.abc import Collection
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

BOTH = ".,"
"""The decimal mark of a file that has points in some numbers and commas in others."""

_MINUS = "\N{MINUS SIGN}"
_SPACERS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
# What may set thousands apart beside each decimal mark. None stands for a mark that is not known.
_GROUPERS = {".": "," + _SPACERS, ",": "." + _SPACERS, BOTH: _SPACERS, None: _SPACERS}


def decimal_mark(cells: Collection[str]) -> str | None:
    """The mark that most cells call for, or None if all are numbers with either, as 1,234 is."""
    marked = (cell for cell in cells if "." in cell or "," in cell)
    votes = [is_number(cell, ",") - is_number(cell, ".") for cell in marked]
    return "," if sum(votes) > 0 else "." if any(votes) else None


def is_number(cell: str, mark: str | None) -> bool:
    """Whether a cell is a number in the notation with this decimal mark."""
    return bool(_number(mark).fullmatch(cell))


def is_ambiguous(cell: str) -> bool:
    """Whether a cell is another number with a decimal comma than with a point."""
    return ("." in cell or "," in cell) and is_number(cell, ".") and is_number(cell, ",")


def looks_grouped(cells: Collection[str]) -> bool:
    """Whether a column has 12.500 beside 980. With decimals, it would have 12.5 or 980.000."""
    has_whole = any(cell.isdigit() and cell.strip("0") for cell in cells)
    return has_whole and any(cell.endswith("0") and is_ambiguous(cell) for cell in cells)


def shows_thousands(cells: Collection[str], mark: str) -> bool:
    """Whether any cell can only have thousands set apart by the other mark, as 1.234,5 has."""
    other = BOTH.replace(mark, "")
    return any(other in cell and is_number(cell, mark) and not is_ambiguous(cell) for cell in cells)


def are_whole(cells: Collection[str], mark: str) -> bool:
    """Whether a column has no decimals, and numbers such as 980 that 1.234 would go on from."""
    lengths = [len(cell.lstrip("+-")) for cell in cells if cell.lstrip("+-0").isdigit()]
    return bool(lengths) and max(lengths) <= 3 and not any(mark in cell for cell in cells)


def first_ambiguous(cells: pa.ChunkedArray, mark: str | None) -> int | None:
    """The position of the first cell that `is_ambiguous` and lacks the file's mark, if any is."""
    other = BOTH.replace(mark or "", "")
    found = pc.match_substring_regex(cells, f"^[-+{_MINUS}]?[1-9][0-9]{{0,2}}[{other}][0-9]{{3}}$")
    return None if (row := pc.index(found, True).as_py()) < 0 else row


def doubt(cell: str, known: str | None = None) -> str:
    """What is said of an ambiguous cell, in a file whose other numbers may have a `known` mark."""
    mark, other = ".," if "." in cell else ",."
    return (
        f'cannot tell whether "{cell}" has decimals or thousands. Pass --decimal '
        f"'{BOTH if known else mark}' for decimals, or --decimal '{other}' for thousands."
    )


def plain(cells: pa.ChunkedArray, mark: str | None) -> pa.ChunkedArray:
    """The numbers among some cells in Arrow's notation. No other cell reads as one afterwards."""
    fits = pc.match_substring_regex(cells, f"^(?:{_number(mark).pattern})$")
    bare = pc.replace_substring_regex(cells, f"[{_GROUPERS[mark]}]", "")
    bare = pc.replace_substring(pc.replace_substring(bare, _MINUS, "-"), ",", ".")
    return pc.if_else(fits, bare, pc.replace_substring(cells, ".", ","))


@cache
def _number(mark: str | None) -> re.Pattern[str]:
    point, grouped = f"[{mark or '.'}]", f"[1-9][0-9]{{0,2}}(?:[{_GROUPERS[mark]}][0-9]{{3}})+"
    digits = f"(?:[0-9]+|{grouped})(?:{point}[0-9]*)?|{point}[0-9]+"
    return re.compile(f"[-+{_MINUS}]?(?:{digits})(?:[eE][-+]?[0-9]+)?")
