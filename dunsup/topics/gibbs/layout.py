"""How a corpus is divided: documents into blocks, and words into shards, both evenly by tokens."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dunsup.engine import require_memory, settings
from dunsup.engine.held import Piece
from dunsup.numerics.arrays import Vector
from dunsup.numerics.compiling import kernel
from dunsup.topics.gibbs import lists, tables
from dunsup.topics.gibbs.census import MOST_TOKENS, Census, loads

MOST_TOPICS = 2**15 - 2
# A token's document, word and topic, and its part of the counts.
_TOKEN_BYTES = 16
# What sorting and counting a block's tokens takes for each, at the start.
_PREPARING_BYTES = 56


class Sampler(NamedTuple):
    """A way to store counts, with the order of the tokens and the kernel that suit it."""

    counts: Any
    """The module `tables` or `lists`."""
    arrange: Callable[..., Piece]
    sample: Callable[..., None]


SAMPLERS = {
    "tables": Sampler(tables, tables.arrange, tables.sample),
    **{
        name: Sampler(
            lists, partial(lists.arrange, by_document=by), partial(lists.sample, by_document=by)
        )
        for name, by in [("lists by document", True), ("lists by word", False)]
    },
}


class Layout(NamedTuple):
    """What is fixed for the whole chain. It does not depend on how the input is cut."""

    sampler: str
    n_topics: int
    n_blocks: int
    words: Vector
    """The words that occur, shard after shard."""
    shard_starts: Vector
    preparing_bytes: int
    visit_bytes: int

    @classmethod
    def of(
        cls,
        census: Census,
        n_topics: int,
        n_shards: int,
        alpha: float,
        beta: float,
        sampler: str | None = None,
    ) -> Layout:
        frequencies, (lengths, times) = census.frequencies, census.lengths
        _check_limits(frequencies, n_topics)
        words = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies)]
        frequencies = frequencies[words]
        shards = _deal(frequencies, n_shards)
        load = int(loads(lengths) @ times)
        n_blocks = n_shards * -(-load * _TOKEN_BYTES // (n_shards * settings.block_size()))
        sampler = sampler or _quickest(census, n_topics, n_blocks, n_shards, alpha, beta)

        row_bytes = SAMPLERS[sampler].counts.row_bytes
        shard_bytes = np.bincount(shards, row_bytes(frequencies, n_topics)).max()
        count_bytes = row_bytes(lengths, n_topics) @ times / n_blocks
        n_tokens = load / n_blocks + lengths.max()
        preparing = int(_PREPARING_BYTES * n_tokens + count_bytes)
        visit = int(2 * (shard_bytes + count_bytes) + _TOKEN_BYTES * n_tokens / n_shards)
        require_memory(
            preparing,
            "A block of documents",
            "Split the longest documents or lower dunsup.block-size",
        )
        require_memory(
            visit, "A shard of the topics", "Raise n_shards or use fewer topics or words"
        )
        starts = np.r_[0, np.cumsum(np.bincount(shards, minlength=n_shards))]
        return cls(
            sampler,
            n_topics,
            n_blocks,
            words[np.argsort(shards, kind="stable")],
            starts,
            preparing,
            visit,
        )

    @property
    def n_shards(self) -> int:
        return len(self.shard_starts) - 1

    def span(self, shard: int) -> slice:
        """Where a shard's words are in `words`."""
        return slice(*self.shard_starts[shard : shard + 2])


def _check_limits(frequencies: Vector, n_topics: int) -> None:
    if not frequencies.any():
        raise ValueError("The documents hold no words: every count or every weight is zero.")
    if n_topics > MOST_TOPICS:
        raise ValueError(f"Gibbs sampling takes at most {MOST_TOPICS:,} topics, not {n_topics:,}.")
    if frequencies.max() > MOST_TOKENS:
        raise ValueError(
            f"The word in column {frequencies.argmax()} has {frequencies.max():,} tokens, and "
            f"Gibbs sampling takes at most {MOST_TOKENS:,} of one word. "
            'Use learning_method="batch".'
        )


@kernel
def _deal(frequencies: Vector, n_shards: int) -> Vector:
    """Give each word, the most frequent first, to the shard that has the fewest tokens so far."""
    shards, sizes = np.empty(len(frequencies), np.int64), np.zeros(n_shards, np.int64)
    for word, frequency in enumerate(frequencies):
        shards[word] = lightest = np.argmin(sizes)
        sizes[lightest] += frequency
    return shards


def _quickest(
    census: Census, n_topics: int, n_blocks: int, n_shards: int, alpha: float, beta: float
) -> str:
    """The sampler with the least estimated time for a token. The figures are nanoseconds."""
    (lengths, times), frequencies = census.lengths, census.frequencies[census.frequencies > 0]
    n_tokens = frequencies.sum()

    def copying(counts: Any) -> float:
        of_documents = counts.row_bytes(lengths, n_topics) @ times * n_shards
        return (
            0.08
            * (of_documents + counts.row_bytes(frequencies, n_topics).sum() * n_blocks)
            / n_tokens
        )

    def n_listed(tokens: Vector, prior: float) -> Vector:
        # The distinct topics among some draws from a Dirichlet with this prior.
        return np.minimum(n_topics, 1 + n_topics * prior * np.log1p(tokens / (n_topics * prior)))

    in_documents, in_words = n_listed(lengths, alpha) * times, n_listed(frequencies, beta)
    by_document = 0.4 * in_words @ frequencies + 5 * n_shards * in_documents.sum()
    by_word = 0.4 * in_documents @ lengths + 5 * n_blocks * in_words.sum()
    costs = {
        "tables": 6 + 0.13 * n_topics + copying(tables),
        "lists by document": 35 + by_document / n_tokens + copying(lists),
        "lists by word": 35 + by_word / n_tokens + copying(lists),
    }
    return min(costs, key=costs.__getitem__)
