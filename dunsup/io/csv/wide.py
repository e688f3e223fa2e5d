"""Plain rows of thousands of numbers, such as genes or spectra, parsed as one run of cells.

Arrow's reader pays for each column in each block what it pays for a thousand cells, and a block
of such a table has few rows.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dunsup.numerics.arrays import Matrix

LEAST_COLUMNS = 2000

_BATCH_CELLS = 2**16


def parse(
    text: bytes,
    separator: str,
    names: Sequence[str],
    features: Sequence[str],
    ids: Sequence[str],
    gaps: Sequence[str],
) -> tuple[Matrix, list[pa.ChunkedArray]] | None:
    """The features and the ids of some records, or None if any of them needs a closer look."""
    lines, width = list(filter(None, text.splitlines())), len(names)
    positions = {name: index for index, name in enumerate(names)}
    chosen = np.array([positions[name] for name in features])
    others = np.union1d(np.setdiff1d(np.arange(width), chosen), [positions[n] for n in ids]).astype(
        int
    )
    values, rest = np.empty((len(lines), len(chosen))), []
    step = max(1, _BATCH_CELLS // width)
    try:
        for first in range(0, len(lines), step):
            rows = pc.split_pattern(pa.array(lines[first : first + step], pa.string()), separator)
            if (rows.value_lengths().to_numpy() != width).any():
                return None
            cells, starts = rows.flatten(), width * np.arange(len(rows))[:, None]
            numbers = _numbers(cells.take((starts + chosen).ravel()), gaps)
            values[first : first + step] = numbers.reshape(len(rows), -1)
            rest.append(cells.take((starts + others).ravel()))
    except pa.ArrowInvalid:
        return None
    words = pa.chunked_array(rest, pa.string())
    are_whole = pc.all(pc.match_substring_regex(words, '^("[^"]*"|[^"]*)$'), min_count=0).as_py()
    if not are_whole or np.isnan(values).all(axis=1).any():
        return None
    words, starts = pc.ascii_trim(words, '"'), len(others) * np.arange(len(lines))
    return values, [words.take(starts + others.searchsorted(positions[name])) for name in ids]


def _numbers(cells: pa.Array, gaps: Sequence[str]) -> np.ndarray:
    is_gap = pc.is_in(cells, pa.array(gaps))
    cells = pc.if_else(is_gap, None, cells) if is_gap.true_count else cells
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
