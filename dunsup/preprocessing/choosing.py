"""The columns that a step is to work on."""

from collections.abc import Sequence

from dunsup.io.columns import Column, require_in_all
from dunsup.io.spelling import spelling


def chosen(columns: Sequence[str | int], names: Sequence[str], n_positions: int) -> list[str]:
    """Those of some names that `columns` gives by name, or by position among the first few."""
    by_spelling = {spelling(name): name for name in names}
    known, found = dict.fromkeys(names, Column(None, None)), []
    for column in [columns] if isinstance(columns, str) else columns:
        if isinstance(column, str):
            found.append(column if column in known else by_spelling.get(spelling(column), column))
        elif -n_positions <= column < n_positions:
            found.append(names[column % n_positions])
        else:
            raise ValueError(f"The input has {n_positions:,} columns, and none at {column}.")
    require_in_all({"The step's input": known}, found)
    return list(dict.fromkeys(found))


def names_or_numbers(names: Sequence[str] | None, n_columns: int) -> list[str]:
    """The columns' names or, if they have none, those that scikit-learn makes up."""
    return list(names or (f"x{index}" for index in range(n_columns)))
