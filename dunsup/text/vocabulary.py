"""Choosing the vocabulary: exact counts of any number of terms, in bounded memory.

Each block's terms are in the order of their hashes. A pass merges those of one range of hashes,
which gives these terms their final counts, and only those that qualify are kept. There are as many
passes as it takes for one range to fit in memory, and their number does not change the result.
"""

from __future__ import annotations

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dunsup.engine import Block, Dataset, memory_limit, progress, require_memory
from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.compiling import kernel
from dunsup.text.analysis import Tally
from dunsup.text.strings import Strings, Utf8, are_equal

_HASHES = 2**64
# The least hashes of a set tell its size, with this many to within about 3%.
_SKETCH = 1024
# Beside its text, a term in a merge has a hash, an offset, two counts and a position.
_TERM_BYTES = 40
# A word of the vocabulary is also a Python string, in an array and in a schema.
_WORD_BYTES = 130
_LARGEST_RANGE_BYTES = 2**28


class Terms(NamedTuple):
    """Distinct terms in the order of their hashes, with their counts."""

    terms: Strings
    hashes: Vector
    counts: Matrix
    """Shape (terms, 2): the documents that hold a term, and its occurrences."""

    @classmethod
    def of(cls, tally: Tally, *, binary: bool) -> Terms:
        starts = tally.counts.indptr
        counts = np.empty((len(tally.terms), 2), np.int64)
        counts[:, 0] = np.diff(starts)
        counts[:, 1] = counts[:, 0] if binary else tally.counts.sum(axis=0, dtype=np.int64)
        return cls(tally.terms, tally.hashes, counts)

    def between(self, least: int, most: int) -> Terms:
        """A copy of the terms with hashes from `least` to `most`."""
        start = self.hashes.searchsorted(np.uint64(least))
        stop = self.hashes.searchsorted(np.uint64(most), side="right")
        terms = pa.concat_arrays([self.terms[start:stop]])
        return Terms(terms, self.hashes[start:stop].copy(), self.counts[start:stop].copy())

    def merge(self, other: Terms) -> Terms:
        terms = pa.concat_arrays([self.terms, other.terms])
        arrays = map(read_only, (self.hashes, self.counts, other.hashes, other.counts))
        positions, hashes, counts = _merge(Utf8.of(terms), *arrays)
        return Terms(terms.take(positions), hashes, counts)


class Limits(NamedTuple):
    """Which terms become words."""

    least_documents: float
    most_documents: float
    most_words: int | None


class Census(NamedTuple):
    """About how many distinct terms there are, and how large."""

    least_hashes: Vector
    n_terms: int
    """Counted once for each block."""
    n_bytes: int

    @classmethod
    def of(cls, tallied: Dataset) -> Census:
        return tallied.sum(_census)

    def merge(self, other: Census) -> Census:
        least = np.union1d(self.least_hashes, other.least_hashes)[:_SKETCH]
        return Census(least, self.n_terms + other.n_terms, self.n_bytes + other.n_bytes)

    def distinct_bytes(self) -> float:
        n_distinct: float = len(self.least_hashes)
        if n_distinct == _SKETCH:
            n_distinct = min(self.n_terms, _SKETCH * _HASHES / (1 + int(self.least_hashes[-1])))
        return n_distinct * (_TERM_BYTES + self.n_bytes / max(1, self.n_terms))


def choose_words(tallied: Dataset, census: Census, limits: Limits) -> Strings:
    """The terms within the limits, in alphabetical order. The blocks' text starts with `Terms`."""
    # A task merges two statistics into a third, and one waits at each level of the tree.
    n_held = 2 * (4 + len(tallied.layout.parts).bit_length())
    room = min(_LARGEST_RANGE_BYTES, memory_limit() // n_held)
    n_ranges = max(1, math.ceil(census.distinct_bytes() / room))
    range_bytes = math.ceil(census.distinct_bytes() / n_ranges)
    chosen: list[pa.Table] = []
    with progress.stage("counting words", "passes", n_ranges) as tick:
        for least, stop in pairwise(_HASHES * i // n_ranges for i in range(n_ranges + 1)):
            finish = partial(_within, limits)
            found = tallied.sum(_range, least, stop - 1, finish=finish, statistic_bytes=range_bytes)
            chosen.append(found)
            if limits.most_words:
                chosen = [_most_frequent(pa.concat_tables(chosen), limits.most_words)]
            n_words = sum(map(len, chosen))
            require_memory(
                n_words * _WORD_BYTES + 2 * sum(table.nbytes for table in chosen),
                f"A vocabulary of {n_words:,} words or more",
                "Raise min_df or set max_features",
            )
            if tick:
                tick()
    # The order of UTF-8 bytes is that of code points, by which Python sorts.
    return pa.concat_tables(chosen)["word"].combine_chunks().sort()


def _census(block: Block) -> Census:
    terms: Terms = block.text[0]
    offsets = Utf8.of(terms.terms).offsets
    return Census(terms.hashes[:_SKETCH].copy(), len(terms.hashes), int(offsets[-1] - offsets[0]))


def _range(block: Block, least: int, most: int) -> Terms:
    return block.text[0].between(least, most)


def _within(limits: Limits, terms: Terms) -> pa.Table:
    documents, occurrences = terms.counts.T
    kept = (limits.least_documents <= documents) & (documents <= limits.most_documents)
    table = pa.table({"word": terms.terms.filter(kept), "count": occurrences[kept]})
    return _most_frequent(table, limits.most_words) if limits.most_words else table


def _most_frequent(table: pa.Table, count: int) -> pa.Table:
    """Of words that are as frequent, the alphabetically first are taken."""
    if len(table) <= count:
        return table
    order = [("count", "descending"), ("word", "ascending")]
    return table.take(pc.select_k_unstable(table.combine_chunks(), count, order))


@kernel
def _merge(
    terms: Utf8, left: Vector, left_counts: Matrix, right: Vector, right_counts: Matrix
) -> tuple[Vector, Vector, Matrix]:
    """Merge two runs of hashes, whose terms stand one after the other in `terms`."""
    total = len(left) + len(right)
    positions, hashes = np.empty(total, np.int64), np.empty(total, np.uint64)
    counts = np.zeros((total, 2), np.int64)
    i = j = size = 0
    while i + j < total:
        if j == len(right) or (i < len(left) and left[i] <= right[j]):
            position, value = i, left[i]
            documents, occurrences = left_counts[i, 0], left_counts[i, 1]
            i += 1
        else:
            position, value = len(left) + j, right[j]
            documents, occurrences = right_counts[j, 0], right_counts[j, 1]
            j += 1
        # Different terms may have one hash, so all that have this one are compared.
        slot = size - 1
        while slot >= 0 and hashes[slot] == value:
            if are_equal(terms, positions[slot], terms, position):
                break
            slot -= 1
        if slot < 0 or hashes[slot] != value:
            slot, size = size, size + 1
            positions[slot], hashes[slot] = position, value
        counts[slot, 0] += documents
        counts[slot, 1] += occurrences
    return positions[:size], hashes[:size], counts[:size]
