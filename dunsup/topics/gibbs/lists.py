"""The sampler for many topics: each document and word lists only the topics that it has.

Documents and words play the same part in the conditional. The tokens are sorted by one of them,
the *owner*, whose weights `(n_k + prior_k) / total_k` are kept for all topics. A token then weighs
only the list of its *other* one, and the other's prior is a mass that is kept up to date.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine.held import Piece
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.simd import aligned_zeros, fma, load_like, prefetch, splat, total
from dunsup.numerics.streams import bits_at
from dunsup.topics.gibbs.census import Histogram
from dunsup.topics.gibbs.draws import (
    WIDTH,
    gather,
    lane_numbers,
    locate,
    mass_of,
    note_step,
    share_of,
    sum_lanes,
    where_equal,
)
from dunsup.topics.gibbs.totals import accepts, is_stale, renew

# The prior's mass is kept for runs of this many topics, so that a draw from it is two short walks.
_RUN = 32


class _Lists(NamedTuple):
    spans: Matrix
    """The start and the length of each list."""
    topics: Vector
    """After its end, each list is padded to whole lanes with the number of topics."""
    counts: Vector


class _Owner(NamedTuple):
    counts: Vector
    priors: Vector
    inverses: Vector
    weights: Vector
    others_priors: Vector
    runs: Vector


def row_bytes(lengths: Vector, n_topics: int) -> Vector:
    """The size of the counts of documents or words with this many tokens."""
    return 16 + 6 * _capacities(lengths, n_topics)


def blank(lengths: Vector, n_topics: int) -> Piece:
    """Counts of zero for documents or words with this many tokens."""
    capacities = _capacities(lengths, n_topics)
    spans = np.column_stack([np.cumsum(capacities) - capacities, np.zeros_like(capacities)])
    size = int(capacities.sum())
    return spans, np.full(size, n_topics, np.int16), np.zeros(size, np.int32)


def add(counts: Piece, owners: Vector, topics: Vector) -> None:
    """Count tokens in place."""
    _add(_Lists(*counts), owners, topics)


def entries(counts: Piece, n_topics: int) -> scipy.sparse.csr_array:
    """The counts as a matrix with a column for each topic."""
    spans, topics, numbers = counts
    listed, starts = np.flatnonzero(numbers), np.r_[0, np.cumsum(spans[:, 1])]
    return scipy.sparse.csr_array((numbers[listed], topics[listed], starts), (len(spans), n_topics))


def histogram(counts: Piece, n_topics: int) -> Histogram:
    """The histogram of the counts."""
    return Histogram.of_counts(counts[2][None], counts[1][None], n_topics)


def arrange(cell: scipy.sparse.csc_array, *, by_document: bool) -> Piece:
    """The tokens of some counts: documents and words, sorted by one of them."""
    pairs = (cell.tocsr() if by_document else cell).tocoo()
    return tuple(np.repeat(index.astype(np.uint32), pairs.data) for index in pairs.coords)


def sample(
    tokens: Piece,
    topics: Vector,
    of_documents: Piece,
    of_words: Piece,
    totals: Vector,
    alpha: Vector,
    beta: float,
    seed: int,
    *,
    by_document: bool,
) -> None:
    """Draw each token's topic anew, and change the counts and totals in place."""
    n_topics = len(alpha)
    documents = tokens[0], _Lists(*of_documents), alpha.astype(np.float32)
    words = tokens[1], _Lists(*of_words), np.full(n_topics, beta, np.float32)
    (owners, outer, priors), (others, inner, others_priors) = (
        (documents, words) if by_document else (words, documents)
    )
    inverses, weights = np.zeros(n_topics, np.float32), np.zeros(n_topics + 1, np.float32)
    runs = np.zeros(-(-n_topics // _RUN))
    owner = _Owner(np.zeros(n_topics, np.int32), priors, inverses, weights, others_priors, runs)
    scratch = aligned_zeros((n_topics + 4 * WIDTH,), np.float32)
    _sample(owners, others, topics, outer, inner, owner, totals, scratch, seed)


def _capacities(lengths: Vector, n_topics: int) -> Vector:
    # A token joins its new topic before it leaves the old one.
    return (np.minimum(lengths, n_topics).astype(np.int64) // WIDTH + 1) * WIDTH


@kernel
def _add(lists: _Lists, owners: Vector, topics: Vector) -> None:
    for token in range(len(topics)):
        _join(lists, owners[token], _find(lists, owners[token], topics[token]), topics[token])


@kernel
def _sample(
    owners: Vector,
    others: Vector,
    topics: Vector,
    outer: _Lists,
    inner: _Lists,
    owner: _Owner,
    totals: Vector,
    scratch: Vector,
    seed: int,
) -> None:
    prior_mass, n_draws, last = 0.0, 0, np.uint64(0)
    for k in range(np.uint64(len(totals))):
        renew(totals, owner.inverses, k)
        prior_mass += _reweigh(owner, k)
    while last < len(topics):
        first = last
        while last < len(topics) and owners[last] == owners[first]:
            last += np.uint64(1)
        prior_mass += _take_up(owner, outer, owners[first])
        for token in range(first, last):
            _fetch_ahead(inner, others, token)
            other, own = others[token], np.uint64(topics[token])
            prior_mass += _count(owner, totals, own, -1)
            start, length = inner.spans[other, 0], inner.spans[other, 1]
            n_steps = (length + WIDTH - 1) // WIDTH
            place = _weigh(inner, start, length, own, owner.weights, scratch)
            sum_lanes(scratch, 0, n_steps)
            mass = mass_of(scratch, 0)
            while True:
                bits, n_draws = bits_at(seed, n_draws), n_draws + 1
                target = share_of(bits) * (mass + np.float32(prior_mass))
                if target < mass:
                    slot = min(locate(scratch, 0, n_steps, target), length - 1)
                    drawn = np.uint64(inner.topics[np.uint64(start + slot)])
                else:
                    drawn = _draw_from_prior(owner, np.float64(target) - mass)
                    slot = _find(inner, other, drawn)
                if accepts(totals, owner.inverses, drawn, bits):
                    break
            prior_mass += _count(owner, totals, drawn, 1)
            _join(inner, other, slot, drawn)
            _leave(inner, other, place, len(totals))
            topics[token] = drawn
        prior_mass += _put_back(owner, outer, owners[first], topics, first, last)


@inlined
def _reweigh(owner: _Owner, k: np.uint64) -> float:
    """Bring a topic's weight up to date, and return the change in the prior's mass."""
    weight = (np.float32(owner.counts[k]) + owner.priors[k]) * owner.inverses[k]
    change = owner.others_priors[k] * (np.float64(weight) - owner.weights[k])
    owner.weights[k] = weight
    owner.runs[k // np.uint64(_RUN)] += change
    return change


@inlined
def _count(owner: _Owner, totals: Vector, k: np.uint64, change: int) -> float:
    owner.counts[k] += change
    totals[k] += change
    if is_stale(totals, owner.inverses, k):
        renew(totals, owner.inverses, k)
    return _reweigh(owner, k)


@inlined
def _take_up(owner: _Owner, lists: _Lists, index: Any) -> float:
    start, change = np.uint64(lists.spans[index, 0]), 0.0
    for entry in range(start, start + np.uint64(lists.spans[index, 1])):
        k = np.uint64(lists.topics[entry])
        owner.counts[k] = lists.counts[entry]
        change += _reweigh(owner, k)
    return change


@inlined
def _put_back(
    owner: _Owner, lists: _Lists, index: Any, topics: Vector, first: Any, last: Any
) -> float:
    """List the owner's counts anew: those it had, then those that its tokens have drawn."""
    start, change = np.uint64(lists.spans[index, 0]), 0.0
    end, n_listed = start, np.uint64(lists.spans[index, 1])
    for i in range(n_listed + last - first):
        if i < n_listed:
            k = np.uint64(lists.topics[start + i])
            lists.topics[start + i], lists.counts[start + i] = len(owner.counts), 0
        else:
            k = np.uint64(topics[first + i - n_listed])
        if owner.counts[k]:
            lists.topics[end], lists.counts[end], owner.counts[k] = k, owner.counts[k], 0
            end += np.uint64(1)
            change += _reweigh(owner, k)
    lists.spans[index, 1] = end - start
    return change


@inlined
def _fetch_ahead(lists: _Lists, others: Vector, token: np.uint64) -> None:
    final = np.uint64(len(others) - 1)
    prefetch(lists.spans, 2 * np.int64(others[min(token + np.uint64(8), final)]))
    start = lists.spans[others[min(token + np.uint64(3), final)], 0]
    prefetch(lists.topics, start)
    prefetch(lists.counts, start)
    prefetch(lists.counts, start + WIDTH)


@inlined
def _weigh(
    lists: _Lists, start: int, length: int, own: Any, weights: Vector, scratch: Vector
) -> int:
    """Sum a list's counts times their weights, less the token itself, and return its place."""
    numbers = lane_numbers()
    sums = places = zero = splat(numbers, 0)
    own_topic, j = splat(zero, own), 0
    while j < length:
        listed, counts = (
            load_like(lists.topics, start + j, zero),
            load_like(lists.counts, start + j, zero),
        )
        places = where_equal(listed, own_topic, numbers, places)
        counts = where_equal(listed, own_topic, counts - splat(zero, 1), counts)
        sums = fma(counts, gather(weights, lists.topics, start + j), sums)
        note_step(scratch, 0, j, sums)
        numbers, j = numbers + splat(zero, WIDTH), j + WIDTH
    return int(total(places))


@inlined
def _draw_from_prior(owner: _Owner, target: float) -> np.uint64:
    run = np.uint64(0)
    while run < len(owner.runs) - 1 and target >= owner.runs[run]:
        target -= owner.runs[run]
        run += np.uint64(1)
    k = run * np.uint64(_RUN)
    last = np.uint64(min(np.int64(k) + _RUN, len(owner.counts)) - 1)
    while k < last:
        target -= owner.others_priors[k] * owner.weights[k]
        if target < 0:
            break
        k += np.uint64(1)
    return k


@inlined
def _find(lists: _Lists, index: Any, topic: Any) -> int:
    """The topic's place in a list, or the list's length if it is not there."""
    start, length = lists.spans[index, 0], lists.spans[index, 1]
    from_end = lane_numbers() - splat(lane_numbers(), length)
    places = splat(from_end, 0)
    for j in range(0, length, WIDTH):
        listed = load_like(lists.topics, start + j, places)
        places = where_equal(listed, splat(places, topic), from_end, places)
        from_end = from_end + splat(places, WIDTH)
    return length + int(total(places))


@inlined
def _join(lists: _Lists, index: Any, place: int, topic: Any) -> None:
    entry = np.uint64(lists.spans[index, 0] + place)
    lists.topics[entry] = topic
    lists.counts[entry] += 1
    lists.spans[index, 1] += place == lists.spans[index, 1]


@inlined
def _leave(lists: _Lists, index: Any, place: int, padding: int) -> None:
    entry = np.uint64(lists.spans[index, 0] + place)
    lists.counts[entry] -= 1
    if lists.counts[entry] == 0:
        lists.spans[index, 1] -= 1
        end = np.uint64(lists.spans[index, 0] + lists.spans[index, 1])
        lists.topics[entry], lists.counts[entry] = lists.topics[end], lists.counts[end]
        lists.topics[end], lists.counts[end] = padding, 0
