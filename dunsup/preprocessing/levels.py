"""The levels of categorical columns: how they are spelt, counted, and turned into columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dunsup.engine import Block
from dunsup.numerics.arrays import Matrix, Vector, float_type, require_finite

MOST_LEVELS = 100_000


class Source(NamedTuple):
    """Where a block has a categorical column."""

    name: str
    position: int | None
    """Among the values. Without one, it travels among the ids."""

    def read(self, block: Block) -> tuple[pa.StringArray, Vector]:
        """The levels that occur, with null for a gap, and the number of each row's level."""
        if self.position is None:
            assert block.ids is not None
            column = block.ids[self.name]
            if pa.types.is_dictionary(column.type):
                column = column.cast(column.type.value_type)
            column = column.cast(pa.float32()) if column.type == pa.float16() else column
            cells = column.combine_chunks()
        else:
            cells = pa.array(self._numbers(block))
        coded = cells.dictionary_encode(null_encoding="encode")
        return _spelt(coded.dictionary), coded.indices.to_numpy()

    def tally(self, block: Block) -> tuple[list[str | None], Vector]:
        """The levels that occur, and the weight of each."""
        if self.position is None or block.weights is not None:
            levels, codes = self.read(block)
            _require_few(self.name, len(levels))
            return levels.to_pylist(), np.bincount(codes, block.weights)
        # Sorting numbers is several times quicker than hashing them.
        numbers, counts = np.unique(self._numbers(block), return_counts=True)
        _require_few(self.name, len(numbers))
        return list(map(_spelt_number, numbers)), counts

    def _numbers(self, block: Block) -> Vector:
        numbers = np.asarray(block.values)[:, self.position]
        return numbers.astype(float_type(numbers.dtype))


class Census(NamedTuple):
    """The weight of each level, for some columns."""

    names: Sequence[str]
    weights: Sequence[Counter[str]]

    def merge(self, other: Census) -> Census:
        weights = [ours + theirs for ours, theirs in zip(self.weights, other.weights, strict=True)]
        for name, levels in zip(self.names, weights, strict=True):
            _require_few(name, len(levels))
        return Census(self.names, weights)


def census(block: Block, sources: Sequence[Source]) -> tuple[float, Census]:
    """The weight of a block's rows, and of each level in it."""
    found = []
    for source in sources:
        levels, tally = source.tally(block)
        weights: Counter[str] = Counter()
        for level, weight in zip(levels, tally.astype(np.float64).tolist(), strict=True):
            if level is not None and weight > 0:
                weights[level] += weight
        found.append(weights)
    weight = block.n_rows if block.weights is None else block.weights.sum()
    return weight, Census([source.name for source in sources], found)


def encoded(
    passed: Sequence[int], sources: Sequence[Source], kept: Sequence[pa.Array], block: Block
) -> Matrix:
    """The numbers at the `passed` positions, then a column for each kept level and the rest."""
    values, first = np.asarray(block.values), len(passed)
    if values.dtype.kind == "f" and np.isinf(values).any():
        require_finite(np.where(np.isnan(values), 0, values))
    width = first + sum(len(levels) + 1 for levels in kept)
    result = np.zeros((block.n_rows, width), float_type(values.dtype))
    result[:, :first] = values.take(np.array(passed, np.intp), axis=1)
    starts = np.arange(0, result.size, width)
    for source, known in zip(sources, kept, strict=True):
        levels, codes = source.read(block)
        columns = first + pc.index_in(levels, known).fill_null(len(known)).to_numpy()
        result.reshape(-1)[starts + columns[codes]] = 1
        first += len(known) + 1
    return result


def _spelt(levels: pa.Array) -> pa.StringArray:
    """Levels as text that is the same whichever format held them: 4.0 is 4, and TRUE is true."""
    if pa.types.is_floating(levels.type):
        return pa.array(map(_spelt_number, levels.to_numpy(False)), pa.string())
    text = pc.utf8_normalize(pc.utf8_trim_whitespace(levels.cast(pa.string())), "NFC")
    text = pc.replace_substring_regex(text, r"^(-?[0-9]+)\.0+$", r"\1")
    lowered = pc.ascii_lower(text)
    text = pc.if_else(pc.is_in(lowered, pa.array(["true", "false"])), lowered, text)
    return pc.if_else(pc.equal(text, ""), None, text)


@lru_cache(4096, typed=True)  # Each block has much the same levels.
def _spelt_number(number: np.floating[Any]) -> str | None:
    return None if np.isnan(number) else np.format_float_positional(number + 0, trim="-")


def _require_few(name: str, n_levels: int) -> None:
    if n_levels > MOST_LEVELS:
        raise ValueError(
            f'The column "{name}" has more than {MOST_LEVELS:,} levels, the limit for a '
            "categorical one. If it is a key, name it in --ids."
        )
