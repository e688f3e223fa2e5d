"""The class that each cell of labels stands for, however it was typed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping

from dunsup.io.csv.cells import GAPS, NUMBER
from dunsup.io.spelling import spelling
from dunsup.semi_supervised.labels import UNLABELLED

# These are gaps among numbers, and often classes among words.
_PLAIN_WORDS = ("none", "missing")


def classes_of(cells: Counter[str], na_values: Collection[str]) -> dict[str, float | str]:
    """The class of each cell that is no gap: a number if all are numbers, and else a word.

    Words that differ only in their letter case or spaces are one, in its commonest spelling.
    """
    filled = [cell for cell, _ in cells.most_common() if cell not in na_values and cell]
    stated = [cell for cell in filled if cell not in GAPS]
    numbers = {
        cell: float(plain) for cell in stated if NUMBER.fullmatch(plain := cell.replace(",", "."))
    }
    are_numbers = len(numbers) == len(stated)
    if are_numbers and stated:
        return dict(numbers)
    has_countries = any(re.fullmatch("[A-Z]{2}", cell) for cell in stated)
    spellings: dict[str, str] = {}
    return {
        cell: spellings.setdefault(spelling(cell), cell)
        for cell in filled
        if cell not in GAPS
        or (stated and cell.lower() in _PLAIN_WORDS)
        or (cell == "NA" and has_countries)
        if numbers.get(cell) != UNLABELLED
    }


def marks_of(classes: Mapping[str, float | str]) -> set[str]:
    """The cells that spell -1."""
    return {cell for cell, meaning in classes.items() if meaning == UNLABELLED}
