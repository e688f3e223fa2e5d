"""Notes and totals below a table."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from dunsup.io.csv.cells import is_number
from dunsup.io.csv.header import Row
from dunsup.numerics.arrays import Matrix

_TOTALS = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)
# These are also the names of levels, as in good, average and poor.
_AVERAGES = re.compile(r"(averages?|avg|means?|medians?)[.:]?", re.IGNORECASE)
_NOTE = re.compile(r"[#*©†(]|(sources?|notes?|quelle)\b|[\w ]+:(\s|$)", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d]+")
# Totals are often sums of numbers that were rounded afterwards.
_ROUNDING = 2e-3
# As few numbers as 1, 2 and 3 add up by chance.
_LEAST_TERMS, _LEAST_TERMS_IN_ALL = 3, 5
_GLANCED_ROWS = 100


def footer_start(rows: Sequence[Row], width: int) -> int:
    """The position among a table's last rows from which on they are named totals, and notes."""
    end = len(rows)
    while end and _could_be_note(rows[end - 1], width):
        end -= 1
    start = next((i for i in range(end, len(rows)) if _is_note(rows, i, end, width)), len(rows))
    while start and _names_totals(rows[start - 1], rows[: start - 1]):
        start -= 1
    return start


def ends_in_sums(values: Matrix, earlier: Iterable[Matrix]) -> bool:
    """Whether in most columns the last row is the sum of all others, the `earlier` ones too.

    Those are only asked for while the answer is open, which is rare.
    """
    if len(values) < 2 or not values.size:
        return False
    last, glanced = values[-1], np.nan_to_num(values[-_GLANCED_ROWS:-1])
    is_judged = ~np.isnan(last) & (np.count_nonzero(glanced, axis=0) >= _LEAST_TERMS)
    last, glanced = last[is_judged], glanced[:, is_judged]
    n_terms, needed = np.count_nonzero(glanced, axis=0), len(last) / 2
    margin = 2 if len(values) > _GLANCED_ROWS else 1
    largest = abs(glanced).max(axis=0)
    # In a series that doubles, each number is about the sum of those before it.
    stands_out = (abs(last) > margin * largest) & (abs(last) != 2 * largest)
    if not stands_out.any() or (margin > 1 and stands_out.sum() < needed):
        return False
    sums, may_shrink = np.zeros(len(last)), np.zeros(len(last), bool)
    for rows in chain([values[:-1]], earlier):
        sums += np.nansum(rows[:, is_judged], axis=0)
        may_shrink |= (rows[:, is_judged] < 0).any(axis=0)
        if np.count_nonzero(may_shrink | (sums <= (1 + _ROUNDING) * last)) < needed:
            return False
    are_sums = np.isclose(sums, last, rtol=_ROUNDING, atol=0)
    is_chance = n_terms[are_sums].sum() < _LEAST_TERMS_IN_ALL
    return bool(are_sums.sum() >= needed and (are_sums & stands_out).any() and not is_chance)


def _label(row: Row) -> str:
    return next(filter(None, row.cells), "")


def _could_be_note(row: Row, width: int) -> bool:
    is_marked = len(row.cells) != width and _NOTE.match(_label(row))
    return bool(is_marked) or not any(map(is_number, row.cells))


def _is_note(rows: Sequence[Row], index: int, end: int, width: int) -> bool:
    """Whether a row with no numbers is more than a row of gaps, to judge by the first `end`."""
    row, body = rows[index], rows[:end]
    if len(row.cells) != width:
        return True
    if width == 1 or not body:
        return False
    if _NOTE.match(_label(row)) and not any(_NOTE.match(_label(other)) for other in body):
        return True
    if any(row.cells[1:]) or not all(any(other.cells[1:]) for other in body):
        return False
    is_dense = body[-1].line - body[0].line < 2 * (len(body) - 1) or len(body) == 1
    most_words = max(len(_WORD.findall(other.cells[0])) for other in body)
    is_prose = len(_WORD.findall(row.cells[0])) > max(2, 2 * most_words)
    return is_prose or (is_dense and row.line > rows[index - 1].line + 1)


def _names_totals(row: Row, above: Sequence[Row]) -> bool:
    label = _label(row)
    is_average = _AVERAGES.fullmatch(label) and label not in map(_label, above)
    return bool(is_average or _TOTALS.fullmatch(label))
