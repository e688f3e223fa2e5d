"""Epochs: all rows, divided at random into portions that each mix rows from all over the input.

A portion is made of short runs of rows, so drawing it from spilled blocks reads little else. Which
rows it has depends on their numbers alone, whatever the blocks.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dunsup.engine import Block
from dunsup.engine.dealing import Hand
from dunsup.numerics.arrays import Vector, take_rows
from dunsup.sampling.draws import Sample

# The places in the input that a portion's rows come from, and so the most blocks that it opens.
_PLACES = 256


class Portion(NamedTuple):
    """Runs of rows of one length, less some single rows. Row numbers are in ascending order."""

    starts: Vector
    length: int = 1
    skipped: Vector = np.empty(0, np.int64)

    def hand(self, ends: Vector, play: Callable[[Block], Any]) -> Hand:
        """A task that calls `play` with the rows that have weight. Blocks end at `ends`."""
        lasts = np.minimum(self.starts + self.length, ends[-1]) - 1
        spans = np.unique(np.searchsorted(ends, np.c_[self.starts, lasts], "right"), axis=0)
        blocks = {block for first, last in spans.tolist() for block in range(first, last + 1)}
        return Hand(sorted(blocks), self.take, partial(_with_joined, play))

    def take(self, block: Block) -> Sample:
        """The block's share."""
        start, stop = block.start, block.start + block.n_rows
        starts = _between(self.starts, start - self.length + 1, stop)
        rows = _between((starts[:, None] + np.arange(self.length)).ravel(), start, stop) - start
        weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
        skipped = _between(self.skipped, start, stop) - start
        kept = (weights > 0) & ~np.isin(rows, skipped, kind="table")
        return Sample([take_rows(block.values, rows[kept])], [weights[kept]])


class Epochs(NamedTuple):
    """In each epoch, every `n_portions` neighbouring runs go to one portion each."""

    n_rows: int
    n_portions: int
    skipped: Vector
    """The rows that are in no portion."""

    @property
    def portion_rows(self) -> int:
        """The most rows that a portion has."""
        return self._length * self._n_places

    def portion(self, index: int, seed: int) -> Portion:
        """One of the portions of the epoch that has this seed."""
        turns = np.random.default_rng(seed).integers(self.n_portions, size=self._n_places)
        runs = np.arange(self._n_places) * self.n_portions + (index + turns) % self.n_portions
        starts = runs * self._length
        return Portion(starts[starts < self.n_rows], self._length, self.skipped)

    @property
    def _length(self) -> int:
        return -(-self.n_rows // (self.n_portions * _PLACES))

    @property
    def _n_places(self) -> int:
        return -(-self.n_rows // (self.n_portions * self._length))


def _between(numbers: Vector, start: int, stop: int) -> Vector:
    return numbers[numbers.searchsorted(start) : numbers.searchsorted(stop)]


def _with_joined(play: Callable[[Block], Any], pieces: list[Sample]) -> Any:
    rows, weights = zip(*((*piece.pieces, *piece.weights) for piece in pieces), strict=True)
    return play(Sample(list(rows), list(weights)).block())
