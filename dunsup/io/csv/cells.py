"""What the text of a cell means."""

import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_GAP_WORDS = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "(null)", "none", "missing")
_GAP_MARKS = ("?", ".", "..", "...", "--", "---", "\\N", *("*" * count for count in range(1, 8)))
GAPS = tuple(
    dict.fromkeys(
        [
            *pyarrow.csv.ConvertOptions().null_values,
            *(case(word) for word in _GAP_WORDS for case in (str.lower, str.upper, str.title)),
            *_GAP_MARKS,
        ]
    )
)
TRUTH = {"true": 1.0, "false": 0.0}

NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
# A number as it is shown to people: 1,5 or 1.234,50 or $12 or (7) or 15% or 1.0D+03.
DRESSED_NUMBER = re.compile(
    r"[-+(\u2212\u2013<>~']?\s?[$€£¥]?\s?-?(\d{1,3}([,.'\u2019\s_]\d{2,3})*[,.'\u2019\s_]\d{3}|\d*)"
    r"([.,]\d*)?([eE]\d+|[eEdD][-+]\d+)?(?<=\d)\s?[%$€£¥]?[-)]?"
)
_LONGEST_DRESSED = 40
# Digits with a leading zero, or more of them than a float holds.
_CODE = re.compile(r"0[0-9]+|-?([0-9]{17,}|9[0-9]{15})")
_LONG_NEGATIVE = re.compile(r"-[0-9]{10,}")  # As half of all 64-bit hashes are.
_DATE = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")
_DATE_NAME = re.compile(
    r"(?:^|[\W_])(?i:date|datetime|datum|timestamp)$|[a-z]Date$|^(?i:day|date[\W_].*)$"
)
# The years 1970 to 2100 in a spreadsheet's days, and 1980 to 2100 in seconds and milliseconds.
_DATE_SPANS = ((25_569, 73_051), (3.2e8, 4.1e9), (3.2e11, 4.1e12))
_WITH_UNIT = re.compile(r"[-+]?[0-9][0-9.,]*\s?(?P<unit>[^\d\s]{1,8})")
# Among numbers, this many different words can be spellings of a gap. More of them make it text.
_FEW_WORDS = 3
# A column of many words is held to this many of them, and this many cells of each later block.
_FIRST_WORDS, _LATER_CELLS = 100, 256

# What a spreadsheet would run, behind any apostrophes, so that escaping can be undone exactly.
_FORMULA = r"'*[=+\-@\t\r]"
_SIGNED_NUMBER = f"^'*{NUMBER.pattern}$"


def is_dressed_number(cell: str) -> bool:
    """Whether a cell that is not a plain number is meant as one."""
    return len(cell) <= _LONGEST_DRESSED and bool(DRESSED_NUMBER.fullmatch(cell))


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any dress."""
    return bool(NUMBER.fullmatch(cell)) or is_dressed_number(cell)


def is_word(cell: str, gaps: Collection[str]) -> bool:
    """Whether a cell is neither a number in any dress nor a gap, nor mere marks such as ***."""
    if cell in gaps or NUMBER.fullmatch(cell) or cell.lower().lstrip("+-") in ("inf", "infinity"):
        return False
    return any(map(str.isalnum, cell)) and not is_dressed_number(cell)


def kind_of(cells: Sequence[str], gaps: Collection[str]) -> str:
    """What a column holds, judged by some of its cells: numbers, truth values, text and so on.

    In doubt it is numbers, since a word among them is then reported, and not dropped with them.
    """
    filled = [cell for cell in map(str.strip, cells) if cell not in gaps]
    if all(map(NUMBER.fullmatch, filled)):
        are_whole = all(cell.isdigit() or _LONG_NEGATIVE.fullmatch(cell) for cell in filled)
        are_codes = are_whole and any(map(_CODE.fullmatch, filled))
        are_dates = bool(filled) and all(map(_DATE.fullmatch, filled))
        return "codes" if are_codes else "dates" if are_dates else "numbers"
    if all(cell.lower() in TRUTH for cell in filled):
        return "truth values"
    words = [cell for cell in filled if is_word(cell, gaps)]
    n_numbers = sum(any(map(str.isdigit, cell)) for cell in filled) - sum(
        any(map(str.isdigit, word)) for word in words
    )
    if n_numbers >= len(words) or (n_numbers and len(set(words)) <= _FEW_WORDS):
        return "numbers"
    units = {found and found["unit"] for found in map(_WITH_UNIT.fullmatch, words)}
    return "text" if len(units) > 1 or None in units else "numbers with a unit"


def first_words(cells: Iterable[str], gaps: Collection[str]) -> tuple[str, ...]:
    """The first different words of a column, with which its later cells are judged."""
    words = (cell for cell in dict.fromkeys(cells) if is_word(cell.strip(), gaps))
    return tuple(islice(words, _FIRST_WORDS))


def gap_advice(word: str) -> str:
    """How to have a word read as a gap."""
    joint = "=" if word.startswith("-") else " "
    return f"If it marks a gap, pass --na-values{joint}{shlex.quote(word[:_LONGEST_DRESSED])}."


def late_number(
    cells: pa.ChunkedArray, words: Sequence[str], gaps: Collection[str], name: str
) -> tuple[int, str] | None:
    """If a column that starts with these words would count as numbers with these later cells,
    the position of a number and what is said of it."""
    found = pc.unique(cells) if len(words) <= _FEW_WORDS else cells
    sample = found[:: 1 + len(found) // _LATER_CELLS].drop_null().to_pylist()
    numbers = [cell for cell in sample if cell.strip() not in gaps and is_number(cell.strip())]
    if not numbers or kind_of([*words, *sample], gaps) != "numbers":
        return None
    start = "no value. If it is a feature, name the features in --columns."
    if words:
        start = f'"{words[0][:_LONGEST_DRESSED]}", which is not a number. {gap_advice(words[0])}'
    return pc.index(cells, numbers[0]).as_py(), (
        f"here stands {numbers[0]}, and in the first rows {start} If it is no feature, pass "
        f"--exclude {shlex.quote(name)}."
    )


def are_counted_dates(name: str, cells: Sequence[str]) -> bool:
    """Whether numbers are dates by their name and size: a spreadsheet's days, or Unix time."""
    if not _DATE_NAME.search(name):
        return False
    numbers = [
        float(cell.replace(",", ".")) for cell in cells if NUMBER.fullmatch(cell.replace(",", "."))
    ]
    return bool(numbers) and any(
        low <= min(numbers) and max(numbers) < high for low, high in _DATE_SPANS
    )


def escaped(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text with an apostrophe before each cell that a spreadsheet would run as a formula."""
    is_formula = _formulas(text, "")
    if is_formula is None:
        return text
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


def unescaped(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """The inverse of `escaped`."""
    is_escaped = _formulas(text, "'") if pc.any(pc.starts_with(text, "'")).as_py() else None
    if is_escaped is None:
        return text
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(text, 1), text)


def _formulas(text: pa.ChunkedArray, prefix: str) -> pa.ChunkedArray | None:
    found = pc.match_substring_regex(text, f"^{prefix}{_FORMULA}")
    if not pc.any(found).as_py():
        return None
    return pc.and_not(found, pc.match_substring_regex(text, _SIGNED_NUMBER))
