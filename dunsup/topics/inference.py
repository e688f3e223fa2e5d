"""Inferring each document's topics from its own words, and what that says of the topics.

A document with counts n has a mix m, and shares each word w among the topics in proportion to
m[k] * table[w, k]. The tokens c[k] that each topic gets, and the prior a, give the next mix:
a + c itself, which is EM and has one optimum, or exp(ψ(a + c)), which is variational Bayes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset, require_memory
from dunsup.numerics.arrays import Matrix, Rows, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.elementary import log, reciprocal
from dunsup.numerics.panels import register_width
from dunsup.numerics.ratios import (
    BUNDLE,
    ColumnSums,
    Terms,
    padded_width,
    row_ratios,
)
from dunsup.numerics.simd import (
    aligned_zeros,
    fma,
    largest,
    load_like,
    register,
    splat,
    store,
    total,
    where_less,
)
from dunsup.topics.counts import checked_counts
from dunsup.topics.dirichlet import exp_digamma, log_gamma_and_digamma
from dunsup.topics.tables import FLOOR, WordTable, larger

# Documents are inferred in runs whose mixes have this many values, whatever a block holds.
_RUN_VALUES = 2**18
# A fit holds about this many float64 arrays of words x topics in the driver.
_TABLES_OF_A_FIT = 5
# Bundles and registers run on past a document's last word by less than this.
_SLACK = 16


class Updates(NamedTuple):
    """How a document's mix is updated, and when that ends."""

    prior: Vector
    variational: bool
    max_iter: int
    least_tokens: float = 0.0
    """It ends when the tokens of a topic change by less than this, on average."""
    least_share: float = 0.0
    """Or when less than this share of the document changes."""


class Inferred(NamedTuple):
    """A run of documents, inferred."""

    rows: slice
    counts: Matrix
    """The tokens of each topic."""
    scores: Vector
    """Each document's log-likelihood, or its part of the variational bound."""
    terms: Terms


class Expectation(NamedTuple):
    """What a pass finds."""

    score: float
    sums: ColumnSums


class Inference(NamedTuple):
    """Topics and a way to infer documents from them."""

    table: WordTable
    updates: Updates

    def runs(self, documents: scipy.sparse.csr_array) -> Iterator[Inferred]:
        """Infer checked counts. A document's result depends on its own words alone."""
        (entries, log_scales, n_topics), updates = self.table.at_hand(), self.updates
        width = entries.shape[1]
        prior = np.full(width, updates.prior.min(), np.float32)
        prior[:n_topics] = updates.prior
        least = float(updates.least_tokens * n_topics), float(updates.least_share)
        rule = prior, n_topics, updates.variational, int(updates.max_iter), *least
        height = max(1, _RUN_VALUES // width)
        for first in range(0, documents.shape[0], height):
            indptr = documents.indptr[first : first + height + 1]
            span, indptr, n_rows = slice(indptr[0], indptr[-1]), indptr - indptr[0], len(indptr) - 1
            words, values = documents.indices[span], documents.data[span]
            counts, mixes = aligned_zeros((2, n_rows, width), np.float32)
            ratios, lengths, scores = _infer(
                (indptr, words, values), entries, log_scales, rule, counts, mixes
            )
            terms = Terms(indptr, words, ratios, lengths, mixes)
            yield Inferred(slice(first, first + n_rows), counts[:, :n_topics], scores, terms)

    def mixes(self, values: Rows, normalize: bool = True) -> Matrix:
        """Each document's tokens in each topic plus the prior, by default as shares."""
        result = np.empty((values.shape[0], self.table.n_topics), values.dtype)
        for rows, counts, *_ in self.runs(checked_counts(values)):
            mixes = counts + self.updates.prior
            if normalize:
                mixes[~mixes.any(axis=1)] = 1
                mixes /= mixes.sum(axis=1, keepdims=True)
            result[rows] = mixes
        return result

    def of_block(self, block: Block, with_sums: bool = True) -> Expectation:
        """The E-step for a block of checked counts. Without `with_sums` the sums stay empty."""
        score, weights = 0.0, block.weights_or_ones()
        sums = ColumnSums((len(self.table.entries), self.table.n_topics))
        for rows, _, scores, terms in self.runs(block.values):
            score += float(weights[rows] @ scores)
            if with_sums:
                sums = sums.including(terms._replace(weights=terms.weights * weights[rows]))
        return Expectation(score, sums)

    def expectation(self, data: Dataset) -> tuple[float, Matrix]:
        """The documents' summed scores, and how often each topic gave each word. One pass."""
        size = 8 * len(self.table.entries) * padded_width(self.table.n_topics, np.float64)
        score, sums = data.sum(
            self.of_block,
            finish=_multiplied_out,
            scratch=size + data.layout.block_bytes,
            statistic_bytes=size,
        )
        return score, self.table.expected_counts(sums)

    def score(self, data: Dataset) -> float:
        """The documents' summed scores. One pass."""
        return data.sum(self.of_block, False, scratch=self.table.entries.nbytes).score


def require_room(n_words: int, n_topics: int) -> None:
    """Refuse a fit whose topics cannot fit under the memory limit."""
    size = 8 * n_words * padded_width(n_topics, np.float64)
    work = f"Fitting {n_topics:,} topics of {n_words:,} words"
    require_memory(_TABLES_OF_A_FIT * size, work, "Use fewer topics or a smaller vocabulary")


def _multiplied_out(found: Expectation) -> tuple[float, Matrix]:
    return found.score, found.sums.total()


@kernel
def _infer(
    documents: tuple[Vector, Vector, Vector],
    table: Matrix,
    log_scales: Vector,
    rule: tuple[Vector, int, bool, int, float, float],
    all_counts: Matrix,
    mixes: Matrix,
) -> tuple[Vector, Vector, Vector]:
    """Fill in counts and mixes, and return the ratios of shares, the lengths and the scores."""
    indptr, words, values = documents
    prior, n_topics, variational, max_iter, least_tokens, least_share = rule
    n_rows, width = mixes.shape
    longest = 0
    for row in range(n_rows):
        longest = max(longest, indptr[row + 1] - indptr[row])
    places, shares = np.zeros(longest + _SLACK, np.intp), np.zeros(longest + _SLACK, np.float32)
    ratios = np.zeros(len(words) + _SLACK, np.float32)
    sums, lengths, scores = np.empty(width, np.float32), np.zeros(n_rows), np.zeros(n_rows)
    of_prior = _log_beta(prior, np.zeros(width, np.float32), n_topics, scores) if variational else 0
    for row in range(n_rows):
        span, counts, mix = slice(indptr[row], indptr[row + 1]), all_counts[row], mixes[row]
        length, scale = _gather(words[span], values[span], log_scales, width, places, shares)
        own, size = ratios[span.start :], -((span.start - span.stop) // BUNDLE) * BUNDLE
        if length == 0:
            own[: span.stop - span.start] = 0
            continue
        for k in range(n_topics):
            counts[k] = length / n_topics
        for _ in range(max_iter):
            _set_mix(prior, counts, variational, mix)
            row_ratios(table, places[:size], shares, mix, own, sums)
            if _set_counts(length, mix, sums, counts) < max(least_tokens, least_share * length):
                break
        score = scale + length * _mean_log_product(shares[:size], own)
        if variational:
            score += _log_beta(prior, counts, n_topics, scores) - of_prior - _dot_log(counts, mix)
        else:
            score -= length * math.log(_sum(mix, n_topics))
        lengths[row], scores[row] = length, score
    return ratios[: len(words)], lengths, scores


@inlined
def _gather(
    words: Vector, values: Vector, log_scales: Vector, width: int, places: Vector, shares: Vector
) -> tuple[float, float]:
    """Lay a document out in bundles, and return its length and the sum of its words' scales."""
    length = scale = 0.0
    for i in range(len(words)):
        log_scale = log_scales[np.uintp(words[i])]
        places[i], shares[i] = words[i] * width, 0
        if log_scale > -np.inf:
            shares[i] = values[i]
            length, scale = length + values[i], scale + values[i] * log_scale
    for i in range(len(words)):
        shares[i] *= 1 / length
    for i in range(len(words), len(words) + _SLACK):
        places[i], shares[i] = places[0], 0
    return length, scale


@inlined
def _set_mix(prior: Vector, counts: Vector, variational: bool, mix: Vector) -> None:
    """The mix that the counts call for, scaled so that its largest entry is near 1."""
    most, step = register(mix, 0), register_width(mix)
    for j in range(0, len(mix), step):
        most = larger(most, load_like(prior, j, most) + load_like(counts, j, most))
    top = largest(most)
    scale, floor = splat(most, 1 / (top + np.float32(variational))), splat(most, FLOOR)
    for j in range(0, len(mix), step):
        x = load_like(prior, j, most) + load_like(counts, j, most)
        if variational:
            x = exp_digamma(x, splat(most, 1 / top))
        store(mix, j, larger(floor, x * scale))


@inlined
def _set_counts(length: float, mix: Vector, sums: Vector, counts: Vector) -> float:
    """Returns the sum of the changes."""
    change = register(mix, 0)
    for j in range(0, len(mix), register_width(mix)):
        old = load_like(counts, j, change)
        new = load_like(mix, j, old) * load_like(sums, j, old) * splat(old, length)
        change = change + larger(new - old, old - new)
        store(counts, j, new)
    return total(change)


@inlined
def _mean_log_product(shares: Vector, ratios: Vector) -> float:
    """The sum of shares * log(shares / ratios), over the shares above 0."""
    zero, one, mean = register(shares, 0), register(shares, 1), 0.0
    for i in range(0, len(shares), register_width(shares)):
        share = load_like(shares, i, zero)
        product = where_less(zero, share, share * reciprocal(load_like(ratios, i, zero)), one)
        mean += total(share * log(product))
    return mean


@inlined
def _log_beta(prior: Vector, counts: Vector, n_topics: int, wide: Vector) -> float:
    """log B(prior + counts), but for a constant, in the float type of `wide`."""
    logs = register(wide, 0)
    for j in range(0, n_topics, register_width(wide)):
        x = load_like(prior, j, logs) + load_like(counts, j, logs)
        logs = logs + log_gamma_and_digamma(x)[0]
    return total(logs) - math.lgamma(_sum(prior, n_topics) + _sum(counts, n_topics))


@inlined
def _dot_log(counts: Vector, mix: Vector) -> float:
    dot = register(mix, 0)
    for j in range(0, len(mix), register_width(mix)):
        dot = fma(load_like(counts, j, dot), log(load_like(mix, j, dot)), dot)
    return total(dot)


@inlined
def _sum(values: Vector, count: int) -> float:
    so_far = 0.0
    for k in range(count):
        so_far += values[k]
    return so_far
