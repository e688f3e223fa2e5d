"""The two sets of columns, as users give them."""

from __future__ import annotations

import fnmatch
import numbers
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dunsup.numerics.arrays import Vector
from dunsup.wording import listed, nearest

_SPAN = re.compile(r"(\d*):(\d*)")


def columns_of(views: Any, names: Sequence[str] | None, n_columns: int) -> list[Vector]:
    """The ascending column numbers of both views. None is the halves, and one view has the rest."""
    if n_columns < 2:
        raise ValueError("Two views take two columns, and the rows have 1 feature(s).")
    if views is None:
        views = [range(n_columns // 2)]
    elif isinstance(views, str):
        views = [[item.strip() for item in view.split(",")] for view in views.split(";")]
    if len(views) not in (1, 2) or any(isinstance(view, numbers.Number) for view in views):
        raise ValueError(
            'views must be two lists of columns, such as [[0, 1], [2, 3]] or [["a"], ["b", "c"]], '
            "or one, whose partner is then all other columns."
        )
    places = {name: place for place, name in enumerate(names or ())}
    found = [_view(view, places, n_columns) for view in views]
    if len(found) == 1:
        found.append(np.setdiff1d(np.arange(n_columns), found[0]))
    if not all(map(len, found)):
        raise ValueError("Each of the two views needs at least one column.")
    if len(shared := np.intersect1d(found[0], found[1])):
        both = listed(names[place] if names else str(place) for place in shared)
        raise ValueError(f"Both views have the columns {both}. Each must have its own evidence.")
    return found


def _view(view: Any, places: dict[str, int], n_columns: int) -> Vector:
    items = [view] if isinstance(view, str | slice) else view
    found = [place for item in items for place in _columns(item, places, n_columns)]
    return np.unique(np.array(found, np.int64))


def _columns(item: Any, places: dict[str, int], n_columns: int) -> Iterable[int]:
    """Those of a number, a slice, a name, a pattern of names, or text such as "3" or "0:76"."""
    if isinstance(item, str):
        if item in places:
            return [places[item]]
        if span := _SPAN.fullmatch(item):
            item = slice(*(int(end) if end else None for end in span.groups()))
        elif item.isdecimal():
            item = int(item)
        elif matching := [name for name in places if fnmatch.fnmatchcase(name, item)]:
            return map(places.__getitem__, matching)
        else:
            advice = f"It has {listed(places)}." if places else "Its columns have no names."
            if near := nearest(item, places):
                advice = f"Did you mean {near}?"
            raise ValueError(f'A view has the column "{item}", and the input has not. {advice}')
    if isinstance(item, slice):
        if (item.stop or 0) <= n_columns:
            return range(n_columns)[item]
        item = item.stop - 1
    if isinstance(item, bool) or not isinstance(item, int | np.integer):
        raise ValueError(f"A view has {item!r}, which is not the number or name of a column.")
    if not 0 <= item < n_columns:
        raise ValueError(f"A view has column {item}, and the columns are 0 to {n_columns - 1}.")
    return [int(item)]
