"""The class that each cell of labels stands for, however it was typed."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping

from dunsup.io.csv.cells import GAPS, NUMBER
from dunsup.io.spelling import spelling
from dunsup.semi_supervised.labels import UNLABELLED

# These are gaps among numbers, and often classes among words.
_PLAIN_WORDS = ("none", "missing")

_log = logging.getLogger(__name__)


def classes_of(cells: Counter[str], na_values: Collection[str]) -> dict[str, float | str]:
    """The class of each cell that is no gap: a number if all are numbers, and else a word."""
    filled = [cell for cell, _ in cells.most_common() if cell not in na_values and cell.strip("-")]
    stated = [cell for cell in filled if cell not in GAPS]
    numbers = {
        cell: float(plain) for cell in stated if NUMBER.fullmatch(plain := cell.replace(",", "."))
    }
    codes = [cell for cell in numbers if re.fullmatch("0[0-9]+", cell)]
    if stated and len(numbers) == len(stated) and not codes:
        return dict(numbers)
    has_countries = any(re.fullmatch("[A-Z]{2}", cell) for cell in stated)
    words = [
        cell
        for cell in filled
        if cell not in GAPS
        or (stated and cell.lower() in _PLAIN_WORDS)
        or (cell == "NA" and has_countries)
        if numbers.get(cell) != UNLABELLED
    ]
    alike: dict[float | str, list[str]] = {}
    for word in words:
        alike.setdefault(numbers.get(word, spelling(word)), []).append(word)
    classes: dict[str, float | str] = {word: word for word in words}
    for ways in alike.values():
        if len(ways) > 1 and (meant := _meant(ways, codes)):
            _log.info("Took %s for one class.", " and ".join(f'"{way}"' for way in ways))
            classes |= dict.fromkeys(ways, meant)
    return classes


def _meant(ways: list[str], codes: Collection[str]) -> str | None:
    """The class that some like words all stand for, the commonest first, unless they may differ.

    A code may have lost its zeros, and a word may have been capitalised. AA and Aa are genotypes.
    """
    if NUMBER.fullmatch(ways[0].replace(",", ".")):
        padded = [way for way in ways if way in codes]
        return None if len(padded) > 1 else [*padded, *ways][0]
    are_plain = all(
        way in (way.lower(), way.upper(), way.capitalize(), way.title()) for way in ways
    )
    return ways[0] if are_plain and len(ways[0]) > 2 else None


def marks_of(classes: Mapping[str, float | str]) -> set[str]:
    """The cells that spell -1."""
    return {cell for cell, meaning in classes.items() if meaning == UNLABELLED}
