"""The first pass over a corpus, which checks the counts and finds how the work can be divided."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine import Block
from dunsup.numerics.arrays import BadValue, Matrix, Vector, require_finite
from dunsup.numerics.compiling import kernel

MOST_TOKENS = 2**31 - 1
"""Of one document, and of one word. The corpus has no limit."""
# A document takes as much memory as this many tokens, where blocks are sized.
_DOCUMENT_LOAD = 16
# Nearly all counts are below this, and are tallied in a table.
_SMALL_COUNT = 128


class Histogram(NamedTuple):
    """Distinct values, and how often each occurs."""

    values: Vector
    times: Vector

    @classmethod
    def of(cls, values: Vector, times: Vector | None = None) -> Histogram:
        distinct, inverse = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(inverse, times, len(distinct)).astype(np.float64))

    @classmethod
    def of_counts(cls, counts: Matrix, topics: Matrix, n_topics: int) -> Histogram:
        """How often each `count * n_topics + topic` occurs, for the counts that are not zero.

        `topics` has the topic of each count, or only one row that holds for all rows.
        """
        small, large = _tally(counts, topics, n_topics)
        codes = np.flatnonzero(small[n_topics:]) + n_topics
        return cls.of(np.r_[codes, large], np.r_[small[codes], np.ones(len(large))])

    def merge(self, other: Histogram) -> Histogram:
        return Histogram.of(np.r_[self.values, other.values], np.r_[self.times, other.times])


@kernel
def _tally(counts: Matrix, topics: Matrix, n_topics: int) -> tuple[Vector, Vector]:
    small = np.zeros(_SMALL_COUNT * n_topics, np.int64)
    large, n_large = np.empty(np.count_nonzero(counts >= _SMALL_COUNT), np.int64), 0
    for row in range(len(counts)):
        for count, topic in zip(counts[row], topics[min(row, len(topics) - 1)]):  # noqa: B905
            code = np.int64(count) * n_topics + topic
            if count < _SMALL_COUNT:
                small[np.uint64(code if count else min(topic, n_topics - 1))] += 1
            else:
                large[n_large], n_large = code, n_large + 1
    return small, large


class Census(NamedTuple):
    """The sizes of a corpus."""

    frequencies: Vector
    """Each word's tokens."""
    lengths: Histogram
    """Of the documents that have tokens."""
    loads: list[int]
    """For each block that has rows, the sum of its documents' `loads`."""


def census_of(block: Block) -> Census:
    """The kernel of the pass."""
    counts, copies = whole_counts(block), _copies(block)
    lengths = counts.sum(axis=1)
    for row in np.flatnonzero(lengths > MOST_TOKENS)[:1]:
        problem = f"the document has {lengths[row]:,} tokens, and Gibbs sampling takes at most"
        raise BadValue(row, None, f'{problem} {MOST_TOKENS:,}. Use learning_method="batch".')
    histogram = Histogram.of(lengths[lengths * copies > 0], copies[lengths * copies > 0])
    return Census(copies @ counts, histogram, [int(loads(lengths) @ copies)])


def documents_within(block: Block, low: int, high: int) -> tuple[scipy.sparse.csr_array, int]:
    """The documents whose loads start from `low` to before `high`, and the whole block's load.

    A document of weight 2 counts as two, and an empty one as none.
    """
    counts, copies = whole_counts(block), _copies(block)
    sizes = loads(counts.sum(axis=1))
    starts = np.cumsum(sizes * copies) - sizes * copies
    before, through = (
        np.clip(-((starts - bound) // np.maximum(sizes, 1)), 0, copies) for bound in (low, high)
    )
    rows = np.repeat(np.arange(block.n_rows), (through - before) * (sizes > 0))
    return counts[rows], int(sizes @ copies)


def loads(lengths: Vector) -> Vector:
    """The work and memory of documents of these lengths, in tokens."""
    return np.where(lengths > 0, lengths + _DOCUMENT_LOAD, 0)


def whole_counts(block: Block) -> scipy.sparse.csr_array:
    """The block as 64-bit counts."""
    require_finite(block.values)
    counts = scipy.sparse.csr_array(block.values)
    for entry in np.flatnonzero((counts.data < 0) | (counts.data != np.rint(counts.data)))[:1]:
        row, value = np.searchsorted(counts.indptr, entry, side="right") - 1, counts.data[entry]
        problem = (
            f"the count {value:g} is negative. Negative values in data cannot be counts of words."
            if value < 0
            else f"the count {value:g} is not a whole number. Gibbs sampling needs raw counts, not "
            'TF-IDF. For fractional counts use learning_method="batch".'
        )
        raise BadValue(int(row), int(counts.indices[entry]), problem)
    data = np.minimum(counts.data, 2.0**40).astype(np.int64)
    return scipy.sparse.csr_array((data, counts.indices, counts.indptr), counts.shape)


def _copies(block: Block) -> Vector:
    weights = block.weights_or_ones()
    for row in np.flatnonzero((weights != np.rint(weights)) | (weights > MOST_TOKENS))[:1]:
        problem = "Gibbs sampling repeats a document as often as its weight says, which cannot be"
        raise BadValue(row, None, f'{problem} {weights[row]:g}. Use learning_method="batch".')
    return weights.astype(np.int64)
