"""The sampler for few topics: counts are dense tables, and every topic is weighed for every token.

Tokens are taken in batches of different words and documents. Their draws do not depend on each
other, so each stage of the work runs for the whole batch and the processor never waits.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from dunsup.engine.held import Piece
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.simd import aligned_zeros, fma, load_like, prefetch, splat, where_equal
from dunsup.numerics.streams import bits_at
from dunsup.topics.gibbs.census import Histogram
from dunsup.topics.gibbs.draws import (
    WIDTH,
    lane_numbers,
    last_lane,
    locate,
    note_step,
    noted,
    room_for,
    share_of,
    sum_lanes,
)
from dunsup.topics.gibbs.totals import accepts, is_stale, renew

_BATCH = 16
_room_for = inlined(room_for)


def row_bytes(lengths: Vector, n_topics: int) -> Vector:
    """The size of the counts of documents or words with this many tokens."""
    return np.full(len(lengths), 4 * _width(n_topics))


def blank(lengths: Vector, n_topics: int) -> Piece:
    """Counts of zero for documents or words with this many tokens."""
    dtype = np.int16 if lengths.max(initial=0) < 2**15 else np.int32
    return (aligned_zeros((len(lengths), _width(n_topics)), dtype),)


def add(counts: Piece, owners: Vector, topics: Vector) -> None:
    """Count tokens in place."""
    _add(counts[0], owners, topics)


def entries(counts: Piece, n_topics: int) -> scipy.sparse.csr_array:
    """The counts as a matrix with a column for each topic."""
    return scipy.sparse.csr_array(counts[0][:, :n_topics])


def histogram(counts: Piece, n_topics: int) -> Histogram:
    """The histogram of the counts."""
    return Histogram.of_counts(counts[0], np.arange(counts[0].shape[1])[None], n_topics)


def arrange(cell: scipy.sparse.csc_array) -> Piece:
    """The tokens of some counts: documents, words, and whether each clashes within its batch."""
    pairs = cell.tocoo()
    documents, words = (np.repeat(index.astype(np.uint32), pairs.data) for index in pairs.coords)
    whole = len(words) - len(words) % _BATCH
    for tokens in documents, words:  # A batch takes one token from each sixteenth of the words.
        tokens[:whole] = tokens[:whole].reshape(_BATCH, -1).T.flatten()
    return documents, words, _clashes(documents, words, cell.shape)


def sample(
    tokens: Piece,
    topics: Vector,
    of_documents: Piece,
    of_words: Piece,
    totals: Vector,
    alpha: Vector,
    beta: float,
    seed: int,
) -> None:
    """Draw each token's topic anew, and change the counts and totals in place."""
    priors = aligned_zeros((_width(len(alpha)),), np.float32)
    priors[: len(alpha)] = alpha
    steps = (0,) * (len(priors) // WIDTH)  # A tuple's length is a constant to the compiler.
    scratch = aligned_zeros((_BATCH * room_for(len(steps)),), np.float32)
    counts = of_documents[0].reshape(-1), of_words[0].reshape(-1), priors, np.float32(beta)
    (documents, words, clashes), inverses = tokens, aligned_zeros(priors.shape, np.float32)
    _sample(steps, documents, words, clashes, topics, counts, totals, inverses, scratch, seed)


def _width(n_topics: int) -> int:
    return -(-n_topics // WIDTH) * WIDTH


@kernel
def _add(table: Matrix, owners: Vector, topics: Vector) -> None:
    for token in range(len(topics)):
        table[owners[token], topics[token]] += 1


@kernel
def _clashes(documents: Vector, words: Vector, shape: tuple[int, int]) -> Vector:
    clashes = np.empty(len(words), np.bool_)
    of_document, of_word = np.full(shape[0], -1), np.full(shape[1], -1)
    for token in range(len(words)):
        batch, document, word = token // _BATCH, documents[token], words[token]
        clashes[token] = of_document[document] == batch or of_word[word] == batch
        of_document[document] = of_word[word] = batch
    return clashes


@kernel
def _sample(
    steps: tuple[int, ...],
    documents: Vector,
    words: Vector,
    clashes: Vector,
    topics: Vector,
    counts: Any,
    totals: Vector,
    inverses: Vector,
    scratch: Vector,
    seed: int,
) -> None:
    of_documents, of_words, _, _ = counts
    n_steps, n_topics, n_draws = len(steps), np.uint64(len(totals)), len(topics)
    width, room = n_steps * WIDTH, _room_for(n_steps)
    bits, proposals = np.empty(_BATCH, np.uint64), np.empty(_BATCH, np.uint64)
    for topic in range(n_topics):
        renew(totals, inverses, topic)
    for first in range(0, len(topics), _BATCH):
        size = min(_BATCH, len(topics) - first)
        for i in range(_BATCH):
            bits[i] = bits_at(seed, first + i)
        for i in range(size):
            token, upcoming = (
                np.uint64(first + i),
                np.uint64(min(first + i + _BATCH, len(topics) - 1)),
            )
            for j in range(0, width, 2 * WIDTH):
                prefetch(of_documents, np.int64(documents[upcoming]) * width + j)
            _weigh(
                steps,
                documents[token],
                words[token],
                topics[token],
                counts,
                inverses,
                scratch,
                i * room,
            )
        for i in range(size):
            sum_lanes(scratch, i * room, noted(scratch, i * room, n_steps))
        for i in range(size):
            proposals[i] = _pick(steps, scratch, i * room, bits[i])
        same_bounds = True
        for i in range(size):
            token = np.uint64(first + i)
            own, drawn, chance = topics[token], proposals[i], bits[i]
            totals[own] -= 1
            if is_stale(totals, inverses, own):
                renew(totals, inverses, own)
                same_bounds = False
            valid = same_bounds and not clashes[token]
            while not (valid and drawn < n_topics and accepts(totals, inverses, drawn, chance)):
                if drawn < n_topics and is_stale(totals, inverses, drawn):
                    renew(totals, inverses, drawn)
                    same_bounds = False
                chance, valid, n_draws = bits_at(seed, n_draws), True, n_draws + 1
                _weigh(steps, documents[token], words[token], own, counts, inverses, scratch, 0)
                sum_lanes(scratch, 0, noted(scratch, 0, n_steps))
                drawn = _pick(steps, scratch, 0, chance)
            totals[drawn] += 1
            _move(of_documents, np.uint64(documents[token]) * np.uint64(width), own, drawn)
            _move(of_words, np.uint64(words[token]) * np.uint64(width), own, drawn)
            topics[token] = drawn


@inlined
def _weigh(
    steps: tuple[int, ...],
    document: Any,
    word: Any,
    own: Any,
    counts: Any,
    inverses: Vector,
    scratch: Vector,
    at: int,
) -> None:
    """Sum `(n_dk + alpha_k) (n_kw + beta) / bound_k`, leaving out the token itself."""
    of_documents, of_words, alpha, beta = counts
    width, topics = len(steps) * WIDTH, lane_numbers()
    sums = zero = splat(topics, 0)
    for j in range(0, width, WIDTH):
        itself = where_equal(topics, splat(zero, own), splat(zero, 1), zero)
        in_document = load_like(of_documents, np.int64(document) * width + j, zero) - itself
        in_word = load_like(of_words, np.int64(word) * width + j, zero) - itself
        weights = (in_document + load_like(alpha, j, zero)) * load_like(inverses, j, zero)
        sums = fma(weights, in_word + splat(zero, beta), sums)
        note_step(scratch, at, j, sums)
        topics = topics + splat(zero, WIDTH)


@inlined
def _pick(steps: tuple[int, ...], scratch: Vector, at: int, bits: np.uint64) -> np.uint64:
    lanes = noted(scratch, at, 0)
    return np.uint64(locate(scratch, at, len(steps), lanes, last_lane(lanes) * share_of(bits)))


@inlined
def _move(table: Vector, row: np.uint64, source: Any, target: Any) -> None:
    table[row + source] -= 1
    table[row + target] += 1
