"""Documents drawn from known topics, as LDA supposes them to be."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset, Schema, cutting
from dunsup.engine.block import RowNumbers
from dunsup.estimator.parameters import (
    Count,
    NonNegative,
    Positive,
    Rule,
    Seed,
    check_parameters,
    draw_seed,
)
from dunsup.estimator.results import numbered
from dunsup.numerics.arrays import Matrix, Rows, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.streams import bits_at, branch, uniform_at

Size: TypeAlias = Annotated[int, Rule("from 1 to 10,000,000", lambda n: 1 <= n <= 10**7)]

# Tokens are drawn and sorted about this many at a time, within the second-level cache.
_TILE_TOKENS = 2**16


def make_corpus(
    n_samples: Count = 1000,
    n_features: Size = 5000,
    *,
    n_topics: Size = 10,
    document_length: Size = 100,
    doc_topic_prior: Positive = 0.1,
    zipf_exponent: NonNegative = 1.0,
    random_state: Seed = None,
    return_topics: bool = False,
) -> tuple[Any, ...]:
    """Counts of words in documents that mix known topics.

    The counts and the mixes are lazy. Each topic ranks the words in an order of its own, and draws
    them by Zipf's law. A document depends on the seed and on its number, and not on the block size
    or on how many follow.

    Parameters
    ----------
    n_samples : int
        The number of documents.
    n_features : int
        The number of words in the vocabulary.
    n_topics : int
        The number of topics.
    document_length : int
        The mean number of tokens in a document. Lengths vary, and are at least 1.
    doc_topic_prior : float
        The Dirichlet prior of a document's mix. The lower it is, the fewer topics a document has.
    zipf_exponent : float
        A topic draws its word of rank r in proportion to 1 / r to this power.
    random_state : int, generator or None
        The seed.
    return_topics : bool
        Whether to return the topics too.

    Returns
    -------
    X : sparse Dataset of shape (n_samples, n_features), in float32
        Its columns are named `word0`, `word1`, ...
    mixes : Dataset of shape (n_samples, n_topics)
        The share of each document's tokens that each topic gave.
    topics : array of shape (n_topics, n_features), with `return_topics`
        Each topic's probabilities of the words.

    Examples
    --------
    >>> X, mixes, topics = make_corpus(200, 50, n_topics=3, random_state=0, return_topics=True)
    >>> X.compute().shape, mixes.compute().shape, topics.shape
    ((200, 50), (200, 3), (3, 50))
    """
    check_parameters(make_corpus, locals())
    seed = draw_seed(random_state)
    chances = np.arange(1, n_features + 1) ** -float(zipf_exponent)
    chances /= chances.sum()
    words = _Words.of(chances, n_topics, np.random.default_rng(branch(seed, "topics")))
    documents = _Documents(
        branch(seed, "documents"), int(document_length), int(n_topics), float(doc_topic_prior)
    )
    names = tuple(f"word{column}" for column in range(n_features))
    counts = Schema((n_features,), np.dtype(np.float32), names, sparse=True)
    row_bytes = 4 + 8 * int(-np.expm1(-document_length * chances).sum() * 1.25 + 1)
    X = _lazy(partial(_counts, documents, words), counts, n_samples, row_bytes)
    shares = numbered("topic", n_topics, np.float32)
    mixes = _lazy(partial(_mixes, documents), shares, n_samples, shares.row_bytes)
    return (X, mixes, words.topics(chances)) if return_topics else (X, mixes)


class _Documents(NamedTuple):
    seed: int
    mean_length: int
    n_topics: int
    prior: float


class _Words(NamedTuple):
    """Topic k's word of rank r is `order[(r * steps[k] + starts[k]) % n_words]`.

    So all topics draw from one small table of ranks, by Walker's alias method.
    """

    order: Vector
    steps: Vector
    starts: Vector
    keep: Vector
    aliases: Vector

    @classmethod
    def of(cls, chances: Vector, n_topics: int, random: np.random.Generator) -> _Words:
        n_words = len(chances)
        steps = random.choice(np.flatnonzero(np.gcd(np.arange(n_words), n_words) == 1), n_topics)
        starts = random.choice(n_words, n_topics, replace=n_topics > n_words)
        return cls(random.permutation(n_words).astype(np.int32), steps, starts, *_aliases(chances))

    def topics(self, chances: Vector) -> Matrix:
        topics, ranks = np.empty((len(self.steps), len(chances))), np.arange(len(chances))
        for topic, step, start in zip(topics, self.steps, self.starts, strict=True):
            topic[self.order[(ranks * step + start) % len(chances)]] = chances
        return topics


def _lazy(draw: Callable[[int, int], Rows], schema: Schema, n_rows: int, row_bytes: int) -> Dataset:
    step = min(n_rows, cutting.block_rows(n_rows, row_bytes))
    spans = [(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
    return Dataset.from_loaders(
        [partial(_block, draw, *span) for span in spans],
        schema,
        lengths=[stop - start for start, stop in spans],
        block_rows=step,
        block_bytes=step * row_bytes,
    )


def _block(draw: Callable[[int, int], Rows], start: int, stop: int) -> Block:
    return Block(draw(start, stop), origin=RowNumbers(start))


def _counts(documents: _Documents, words: _Words, start: int, stop: int) -> Rows:
    n_words, tables = len(words.order), tuple(np.require(t, requirements="W") for t in words)
    height = max(1, min(_TILE_TOKENS // documents.mean_length, 2**31 // n_words - 1))
    tiles = []
    for first in range(start, stop, height):
        n_rows = min(height, stop - first)
        tokens = _draw_tokens(tuple(documents), tables, first, n_rows)
        tokens.sort()
        tiles.append(_tally(tokens, n_rows, n_words))
    counts, columns, sizes = map(np.concatenate, zip(*tiles, strict=True))
    indptr = np.cumulative_sum(sizes, dtype=np.int32, include_initial=True)
    return scipy.sparse.csr_array((counts, columns, indptr), (stop - start, n_words))


def _mixes(documents: _Documents, start: int, stop: int) -> Matrix:
    return _draw_mixes(*documents, start, stop - start)


@inlined
def _stream(seed: int, number: int) -> int:
    return np.int64(bits_at(seed, number))  # type: ignore[return-value]


@inlined
def _length(stream: int, mean_length: int) -> int:
    """1 plus a gamma draw of shape 2, which has a few long documents as real corpora do."""
    draw = -math.log(uniform_at(stream, 0) * uniform_at(stream, 1)) / 2
    return 1 + int(draw * (mean_length - 1) + uniform_at(stream, 2))


@inlined
def _draw_topics(stream: int, n_topics: int, prior: float, topics: Vector) -> None:
    """Pólya's urn, which is a Dirichlet mix without drawing it: copy an earlier token, or not."""
    for i in range(len(topics)):
        place = uniform_at(stream, 3 + 2 * i) * (i + n_topics * prior)
        topics[i] = topics[int(place)] if place < i else min(int((place - i) / prior), n_topics - 1)


@kernel
def _draw_mixes(
    seed: int, mean_length: int, n_topics: int, prior: float, first: int, n_rows: int
) -> Matrix:
    mixes = np.empty((n_rows, n_topics), np.float32)
    for row in range(n_rows):
        stream = _stream(seed, first + row)
        topics = np.empty(_length(stream, mean_length), np.int32)
        _draw_topics(stream, n_topics, prior, topics)
        mixes[row] = np.bincount(topics, None, n_topics) / len(topics)
    return mixes


@kernel
def _draw_tokens(
    documents: tuple[Any, ...], words: tuple[Any, ...], first: int, n_rows: int
) -> Vector:
    """Each token as row * n_words + word."""
    (seed, mean_length, n_topics, prior), (order, steps, starts, keep, aliases) = documents, words
    n_words, bounds = len(order), np.zeros(n_rows + 1, np.intp)
    for row in range(n_rows):
        bounds[row + 1] = bounds[row] + _length(_stream(seed, first + row), mean_length)
    tokens = np.empty(bounds[-1], np.int32)
    for row in range(n_rows):
        stream, own = _stream(seed, first + row), tokens[bounds[row] : bounds[row + 1]]
        _draw_topics(stream, n_topics, prior, own)
        for i in range(len(own)):
            place, topic = uniform_at(stream, 4 + 2 * i) * n_words, np.uintp(own[i])
            slot = min(int(place), n_words - 1)
            alias = aliases[np.uintp(slot)]
            rank = alias + (slot - alias) * (place - slot < keep[np.uintp(slot)])
            position = np.uintp(rank * steps[topic] + starts[topic]) % np.uintp(n_words)
            own[i] = row * n_words + order[position]
    return tokens


@kernel
def _tally(tokens: Vector, n_rows: int, n_words: int) -> tuple[Vector, Vector, Vector]:
    """Sorted tokens as counts, their words, and the number of those in each row."""
    ends, words = np.empty(len(tokens) + 1, np.int32), np.empty(len(tokens), np.int32)
    sizes, size, i = np.empty(n_rows, np.int32), 0, 0
    ends[0] = 0
    for row in range(n_rows):
        before, last = size, -1
        while i < len(tokens) and tokens[i] < (row + 1) * n_words:
            size += tokens[i] != last
            last, i = tokens[i], i + 1
            words[size - 1], ends[size] = last - row * n_words, i
        sizes[row] = size - before
    return (ends[1 : size + 1] - ends[:size]).astype(np.float32), words[:size], sizes


@kernel
def _aliases(chances: Vector) -> tuple[Vector, Vector]:
    """For falling chances: the share of each even slot that it keeps, and who gets the rest."""
    keep, aliases = chances * len(chances), np.arange(len(chances)).astype(np.int32)
    donor = max(0, int(np.count_nonzero(keep >= 1)) - 1)
    for slot in range(len(keep) - 1, 0, -1):
        while donor > 0 and (donor >= slot or keep[donor] < 1):
            donor -= 1
        if keep[slot] < 1:
            aliases[slot] = donor
            keep[donor] -= 1 - keep[slot]
    return keep, aliases
