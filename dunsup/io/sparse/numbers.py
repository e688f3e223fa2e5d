"""Lines of numbers that are separated by white space."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dunsup.io.lines import filled_lines, split_lines
from dunsup.io.tables import first_failure
from dunsup.numerics.arrays import Vector

_SHOWN_CHARACTERS = 40


class Fields(NamedTuple):
    """The fields of the lines that are not blank."""

    values: pa.Array
    starts: Vector
    """The number of each line's first field, and last the count of all."""
    lines: Vector
    """Each line's number in the text, from 0."""
    place: Callable[[int], str]
    """Names a line of that number."""

    @classmethod
    def of(cls, text: bytes, newline: bytes, place: Callable[[int], str]) -> Fields:
        lines = split_lines(text, newline)
        filled = filled_lines(lines)
        trimmed = pc.ascii_trim_whitespace(lines.take(filled).view(pa.large_string()))
        fields = pc.ascii_split_whitespace(trimmed)
        return cls(fields.values, fields.offsets.to_numpy(), filled, place)

    def place_of(self, field: int) -> str:
        """Names the line of a field."""
        return self.place(int(self.lines[np.searchsorted(self.starts, field, side="right") - 1]))

    def numbers(self, kind: pa.DataType, first: int = 0, step: int = 1) -> Vector:
        """Every so many of the fields as numbers."""
        values = self.values if step == 1 else self.values[first::step]
        try:
            return values.cast(kind).to_numpy()
        except pa.ArrowInvalid:
            position = first_failure(values, kind)
        shown = values[position].as_buffer().to_pybytes().decode(errors="replace")
        wanted = "a whole number" if pa.types.is_integer(kind) else "a number"
        raise ValueError(
            f'{self.place_of(first + step * position)}: "{shown[:_SHOWN_CHARACTERS]}" is not '
            f"{wanted}. Mend the line."
        )


def require_within(
    numbers: Vector, least: int, count: int, what: str, place: Callable[[int], str], source: str
) -> None:
    """Raise unless all numbers name one of `count` rows or columns, which count from `least`."""
    if numbers.min(initial=least) < least or numbers.max(initial=least - 1) >= least + count:
        position = int(np.argmax((numbers < least) | (numbers >= least + count)))
        raise ValueError(
            f"{place(position)}: there is no {what} {numbers[position]}. They count from {least}, "
            f"and {source} has {count:,}. Mend the line, or {source}."
        )


def require_counts(values: Vector, place: Callable[[int], str]) -> None:
    """Raise for a negative count."""
    if values.min(initial=0) < 0:
        position = int(np.argmax(values < 0))
        raise ValueError(
            f"{place(position)}: the count {values[position]} is negative. Mend the count, or "
            "remove the entry."
        )
