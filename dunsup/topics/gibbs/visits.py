"""What tasks do with the blocks of documents and the shards of words.

A block's pieces are its documents' counts and then, for each shard, that shard's tokens and their
topics. A shard's pieces are its words' counts and its topic totals.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy.sparse

from dunsup.engine import Block
from dunsup.engine.held import Piece, Pieces
from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.simd import aligned_empty
from dunsup.numerics.streams import branch
from dunsup.topics.gibbs.census import Histogram, documents_within
from dunsup.topics.gibbs.layout import SAMPLERS, Layout

_COUNTS, _TOTALS = 0, 1


def tokens_piece(shard: int) -> int:
    """Where a block holds a shard's tokens. Their topics are the next piece."""
    return 1 + 2 * shard


def new_block(
    layout: Layout,
    bounds: Matrix,
    seed: int,
    earlier: scipy.sparse.csr_array | None,
    index: int,
    blocks: Iterator[Block],
) -> Pieces:
    """The documents whose loads start within `bounds[index]`, with random topics.

    With an `earlier` model's counts, words x topics, each token draws in proportion to its word's.
    """
    sampler, (low, high) = SAMPLERS[layout.sampler], bounds[index]
    chosen = []
    for block in blocks:
        counts, load = documents_within(block, low, high)
        chosen.append(counts)
        low, high = low - load, high - load
    counts = scipy.sparse.vstack(chosen, format="csr")
    of_documents = sampler.counts.blank(counts.sum(axis=1), layout.n_topics)
    counts, pieces = counts.tocsc(), [of_documents]
    random = np.random.default_rng(branch(seed, "start", index))
    for shard in range(layout.n_shards):
        words = layout.words[layout.span(shard)]
        tokens = tuple(map(read_only, sampler.arrange(counts[:, words])))
        topics = random.integers(layout.n_topics, size=len(tokens[0]), dtype=np.uint16)
        if earlier is not None:
            _draw_as_earlier(topics, tokens[1], earlier[words], random)
        topics = read_only(topics)
        sampler.counts.add(of_documents, tokens[0], topics)
        pieces += [tokens, (topics,)]
    return Pieces(pieces)


def _draw_as_earlier(
    topics: Vector, words: Vector, counts: scipy.sparse.csr_array, random: np.random.Generator
) -> None:
    """Replace the topics of the tokens whose words have whole `counts`."""
    ends = np.cumsum(counts.data)
    edges = np.append(0, ends)[counts.indptr]
    known = np.flatnonzero((np.diff(edges) > 0)[words])
    tickets = random.integers(edges[words[known]], edges[1:][words[known]])
    topics[known] = counts.indices[np.searchsorted(ends, tickets, side="right")]


def new_shard(layout: Layout, frequencies: Vector, index: int) -> Pieces:
    """A shard that has counted no token yet."""
    lengths = frequencies[layout.words[layout.span(index)]]
    counts = SAMPLERS[layout.sampler].counts.blank(lengths, layout.n_topics)
    return Pieces([counts, (np.zeros(layout.n_topics),)])


def count_tokens(
    block: Pieces, shard: Pieces, index: int, shard_index: int, sampler: str
) -> tuple[Pieces, Pieces]:
    """Add the block's tokens to the shard."""
    tokens, (topics,) = block[tokens_piece(shard_index)], block[tokens_piece(shard_index) + 1]
    of_words, (totals,) = _copied(shard[_COUNTS]), shard[_TOTALS]
    SAMPLERS[sampler].counts.add(of_words, tokens[1], topics)
    totals = totals + np.bincount(topics, minlength=len(totals))
    return block, shard.replaced({_COUNTS: of_words, _TOTALS: (totals,)})


def resample(
    block: Pieces,
    shard: Pieces,
    index: int,
    shard_index: int,
    sampler: str,
    elsewhere: Matrix,
    alpha: Vector,
    beta: float,
    seed: int,
) -> tuple[Pieces, Pieces]:
    """Draw new topics for the block's tokens of the shard's words.

    `elsewhere` holds, for each shard, `V beta` plus the other shards' totals at the sweep's start.
    """
    place = tokens_piece(shard_index)
    of_documents, of_words, (topics,) = map(
        _copied, (block[_COUNTS], shard[_COUNTS], block[place + 1])
    )
    totals = shard[_TOTALS][0] + elsewhere[shard_index]
    seed = branch(seed, index, shard_index)
    SAMPLERS[sampler].sample(
        block[place], topics, of_documents, of_words, totals, alpha, beta, seed
    )
    return (
        block.replaced({_COUNTS: of_documents, place + 1: (topics,)}),
        shard.replaced({_COUNTS: of_words, _TOTALS: (np.rint(totals - elsewhere[shard_index]),)}),
    )


def totals_of(shard: Pieces, index: int) -> list[Vector]:
    """The shard's tokens in each topic."""
    return [shard[_TOTALS][0]]


def counts_of(
    pieces: Pieces, index: int, sampler: str, n_topics: int
) -> list[scipy.sparse.csr_array]:
    """The counts of a block's documents or a shard's words."""
    return [SAMPLERS[sampler].counts.entries(pieces[_COUNTS], n_topics)]


def histogram_of(pieces: Pieces, index: int, sampler: str, n_topics: int) -> Histogram:
    """How often each `count * n_topics + topic` occurs, for the counts that are not zero."""
    return SAMPLERS[sampler].counts.histogram(pieces[_COUNTS], n_topics)


def _copied(piece: Piece) -> Piece:
    copies = tuple(aligned_empty(array.shape, array.dtype) for array in piece)
    for copy, array in zip(copies, piece, strict=True):
        copy[...] = array
    return copies
