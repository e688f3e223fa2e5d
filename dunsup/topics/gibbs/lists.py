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
from dunsup.numerics.simd import (
    aligned_zeros,
    fma,
    lane_count,
    load_float64,
    load_like,
    prefetch,
    splat,
    store,
    total,
    where_equal,
)
from dunsup.numerics.streams import bits_at
from dunsup.topics.gibbs.census import Histogram
from dunsup.topics.gibbs.draws import (
    WIDTH,
    gather,
    lane_numbers,
    last_lane,
    locate,
    note_step,
    room_for,
    share_of,
    sum_lanes,
)
from dunsup.topics.gibbs.totals import accepts, is_stale, renew

# The prior's mass is kept for each remainder of the topic by this, so that a draw from it is two
# short walks.
_RUNS = 32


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
    padded = (n_topics // _RUNS + 1) * _RUNS
    inverses, weights = np.zeros(n_topics, np.float32), aligned_zeros((padded,), np.float32)
    others_priors, runs = np.pad(others_priors, (0, padded - n_topics)), np.zeros(_RUNS)
    owner = _Owner(np.zeros(n_topics, np.int32), priors, inverses, weights, others_priors, runs)
    scratch = aligned_zeros((room_for(n_topics // WIDTH + 1),), np.float32)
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
    n_draws, last = 0, np.uint64(0)
    for k in range(np.uint64(len(totals))):
        renew(totals, owner.inverses, k)
        _set(owner, k, 0)
    while last < len(topics):
        first = last
        while last < len(topics) and owners[last] == owners[first]:
            last += np.uint64(1)
        prior_mass = _take_up(owner, outer, owners[first])
        for token in range(first, last):
            _fetch_ahead(inner, others, token)
            other, own = others[token], np.uint64(topics[token])
            prior_mass += _count(owner, totals, own, -1)
            start, length = inner.spans[other, 0], inner.spans[other, 1]
            n_steps = (length + WIDTH - 1) // WIDTH
            sums, place = _weigh(inner, start, length, own, owner.weights, scratch)
            lanes = sum_lanes(scratch, 0, sums)
            mass = last_lane(lanes)
            while True:
                bits, n_draws = bits_at(seed, n_draws), n_draws + 1
                target = share_of(bits) * (mass + np.float32(prior_mass))
                if target < mass:
                    slot = min(locate(scratch, 0, n_steps, lanes, target), length - 1)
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
        _put_back(owner, outer, owners[first], topics, first, last)


@inlined
def _set(owner: _Owner, k: Any, count: int) -> None:
    owner.counts[k] = count
    owner.weights[k] = (np.float32(count) + owner.priors[k]) * owner.inverses[k]


@inlined
def _count(owner: _Owner, totals: Vector, k: np.uint64, tokens: int) -> float:
    """Add tokens to a topic, and return the change in the prior's mass."""
    totals[k] += tokens
    if is_stale(totals, owner.inverses, k):
        renew(totals, owner.inverses, k)
    before = np.float64(owner.weights[k])
    _set(owner, k, owner.counts[k] + tokens)
    change = owner.others_priors[k] * (owner.weights[k] - before)
    owner.runs[k % np.uint64(_RUNS)] += change
    return change


@inlined
def _take_up(owner: _Owner, lists: _Lists, index: Any) -> float:
    """Set the weights from a list, and return the prior's mass."""
    start = np.uint64(lists.spans[index, 0])
    for entry in range(start, start + np.uint64(lists.spans[index, 1])):
        _set(owner, np.uint64(lists.topics[entry]), lists.counts[entry])
    mass = zero = splat(owner.runs, 0)
    for run in range(0, _RUNS, lane_count(owner.runs)):
        sums = zero
        for k in range(run, len(owner.others_priors), _RUNS):
            sums = fma(load_float64(owner.others_priors, k), load_float64(owner.weights, k), sums)
        store(owner.runs, run, sums)
        mass = mass + sums
    return total(mass)


@inlined
def _put_back(
    owner: _Owner, lists: _Lists, index: Any, topics: Vector, first: Any, last: Any
) -> None:
    """List the owner's counts anew: those it had, then those that its tokens have drawn."""
    start, padding = np.uint64(lists.spans[index, 0]), len(owner.counts)
    end, old_end = start, start + np.uint64(lists.spans[index, 1])
    for entry in range(start, old_end):
        end = _list(owner, np.uint64(lists.topics[entry]), lists, end)
    for token in range(first, last):
        end = _list(owner, np.uint64(topics[token]), lists, end)
    for entry in range(end, max(old_end, end + np.uint64(1))):
        lists.topics[entry], lists.counts[entry] = padding, 0
    lists.spans[index, 1] = end - start


@inlined
def _list(owner: _Owner, k: np.uint64, lists: _Lists, end: np.uint64) -> np.uint64:
    count = owner.counts[k]
    lists.topics[end], lists.counts[end] = k, count
    _set(owner, k, 0)
    return end + np.uint64(count > 0)


@inlined
def _fetch_ahead(lists: _Lists, others: Vector, token: Any) -> None:
    final = np.uint64(len(others) - 1)
    prefetch(lists.spans, 2 * np.int64(others[min(token + np.uint64(8), final)]))
    start = lists.spans[others[min(token + np.uint64(3), final)], 0]
    prefetch(lists.topics, start)
    prefetch(lists.counts, start)
    prefetch(lists.counts, start + WIDTH)


@inlined
def _weigh(
    lists: _Lists, start: int, length: int, own: Any, weights: Vector, scratch: Vector
) -> tuple[Any, int]:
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
    return sums, int(total(places))


@inlined
def _draw_from_prior(owner: _Owner, target: float) -> np.uint64:
    k, n_topics = np.uint64(0), np.uint64(len(owner.counts))
    while k + np.uint64(1) < min(n_topics, np.uint64(_RUNS)) and target >= owner.runs[k]:
        target -= owner.runs[k]
        k += np.uint64(1)
    while k + np.uint64(_RUNS) < n_topics:
        target -= owner.others_priors[k] * owner.weights[k]
        if target < 0:
            break
        k += np.uint64(_RUNS)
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
