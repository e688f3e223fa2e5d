"""Constraints from files of id pairs."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Sequence

import numpy as np

from dunsup.io.files import File
from dunsup.numerics.arrays import Matrix
from dunsup.workflow.labelling.matching import NUMBER, UNKNOWN, InputRows, require_known, shape_of
from dunsup.workflow.labelling.sheets import Sheet

_HEADING = re.compile(
    r"(?i)^(id|row|first|second|left|right|from|to|source|target|a|b)(_?[12ab])?$"
)

_log = logging.getLogger(__name__)


def pairs_of(files: Sequence[File], rows: InputRows, key: str | None) -> Matrix:
    """The pairs in files of two columns, as numbers of rows that were kept.

    The cells are values of the id `key` or, if there is none, the rows' numbers.
    """
    pairs = rows.kept(np.concatenate([_pairs_in(file, rows, key) for file in files]))
    is_kept = (pairs != UNKNOWN).all(axis=1)
    if not is_kept.all():
        warnings.warn(
            f"{np.count_nonzero(~is_kept):,} of the pairs in {files[0].name} name a row that was "
            "dropped for a gap, and are left out.",
            stacklevel=2,
        )
    return pairs[is_kept]


def _pairs_in(file: File, rows: InputRows, key: str | None) -> Matrix:
    sheet, keys = Sheet.read(file, header=False), [*filter(None, [key])]
    columns = [cells for cells in sheet.columns.values() if any(cells)]
    if len(columns) != 2:
        raise ValueError(f"A pair takes two columns, and {file.name} has {len(columns):,}.")
    ends = [cell for pair in zip(*columns, strict=True) for cell in pair]
    both = Sheet(file.name, {key or NUMBER: ends}, lambda end: sheet.place(end // 2))
    found = rows.matched(both, keys)
    if (found[:2] == UNKNOWN).all() and all(_is_a_name(cell, key, ends[2:4]) for cell in ends[:2]):
        _log.info("Took the first line of %s for a header.", file.name)
        both, found = both.taken(list(range(2, len(ends)))), found[2:]
    require_known(both, keys, found)
    if not len(found):
        raise ValueError(f"{file.name} has no pairs.")
    _log.info("Pairs in %s: %s.", file.name, f"{len(found) // 2:,}")
    return found.reshape(-1, 2)


def _is_a_name(cell: str, key: str | None, ids: Sequence[str]) -> bool:
    """Whether a cell that is no row's id heads a column, and is not a mistyped id."""
    is_unlike = bool(ids) and shape_of(cell) not in map(shape_of, ids) and not cell.isdigit()
    return is_unlike or bool(_HEADING.search(cell) or (key and key.lower() in cell.lower()))
