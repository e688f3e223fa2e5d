"""Topics as kernels take them: a float32 table with a row for each word.

Outside this table, topics are float64 and also words x topics. A word's row is scaled to a largest
entry of 1, which changes no topic's share of the word and keeps rare words from underflowing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.special

from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.elementary import exp
from dunsup.numerics.panels import register_width
from dunsup.numerics.ratios import padded_width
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
from dunsup.topics.dirichlet import log_gamma_and_digamma

FLOOR = 1e-12
"""The least entry of a table or a mix, so that no product of two is 0 or slow."""


class WordTable(NamedTuple):
    """The weight of word w in topic k is `entries[w, k] * exp(log_scales[w])`."""

    entries: Matrix
    log_scales: Vector
    """Minus infinity for a word that no topic has. Inference leaves such words out."""
    n_topics: int

    @classmethod
    def of_means(cls, topics: Matrix) -> WordTable:
        """Each column of `topics`, scaled to a sum of 1."""
        table, totals = cls._blank(topics), column_totals(topics)
        _fill_means(read_only(topics), 1 / np.where(totals > 0, totals, np.inf), *table[:2])
        with np.errstate(divide="ignore"):
            np.log(table.log_scales, out=table.log_scales)
        return table

    @classmethod
    def of_dirichlets(
        cls, topics: Matrix, prior: float, totals: Vector | None = None
    ) -> tuple[WordTable, float]:
        """exp(E log p) under Dirichlet distributions, and their divergence from the prior.

        With `totals`, the rows of `topics` are only some of the words, and the divergence is void.
        """
        table, (n_words, n_topics) = cls._blank(topics), topics.shape
        totals = column_totals(topics) if totals is None else totals
        shifts = np.full(table.entries.shape[1], np.inf)
        shifts[:n_topics] = scipy.special.digamma(totals)
        divergence = _fill_dirichlets(read_only(topics), float(prior), shifts, *table[:2])
        log_gamma, all_priors = scipy.special.gammaln, n_words * prior
        each = log_gamma(totals) - log_gamma(all_priors) - (totals - all_priors) * shifts[:n_topics]
        return table, float(divergence + each.sum())

    def expected_counts(self, sums: Matrix) -> Matrix:
        """How often each topic gave each word, from the sums of a pass with this table."""
        return _multiplied(read_only(sums), read_only(self.entries), self.n_topics)

    def at_hand(self) -> WordTable:
        """The table as kernels are compiled for it, also after it has travelled to a worker."""
        entries = self.entries
        if entries.ctypes.data % 64:
            entries = aligned_zeros(entries.shape, entries.dtype)
            entries[:] = self.entries
        return WordTable(read_only(entries), read_only(self.log_scales), self.n_topics)

    @classmethod
    def _blank(cls, topics: Matrix) -> WordTable:
        n_words, n_topics = topics.shape
        entries = aligned_zeros((n_words, padded_width(n_topics, np.float32)), np.float32)
        return cls(entries, np.empty(n_words), n_topics)


def column_totals(topics: Matrix) -> Vector:
    """The sum over the words, in their order."""
    return np.einsum("wk->k", np.ascontiguousarray(topics))


@inlined
def larger(a: Any, b: Any) -> Any:
    """The larger of two values, lane by lane."""
    return where_less(a, b, b, a)


@inlined
def _largest_of(row: Vector) -> float:
    most = load_like(row, 0, register(row, 0))
    for j in range(register_width(row), len(row), register_width(row)):
        most = larger(most, load_like(row, j, most))
    return largest(most)


@kernel
def _fill_means(topics: Matrix, factors: Vector, entries: Matrix, scales: Vector) -> None:
    n_topics, row = topics.shape[1], np.zeros(entries.shape[1])
    for word in range(len(topics)):
        for k in range(n_topics):
            row[k] = topics[word, k] * factors[k]
        most = _largest_of(row)
        scales[word], inverse = (most, 1 / most) if most > 1e-300 else (0.0, 0.0)
        for k in range(n_topics):
            entries[word, k] = max(row[k] * inverse, FLOOR)


@kernel
def _fill_dirichlets(
    topics: Matrix, prior: float, shifts: Vector, entries: Matrix, log_scales: Vector
) -> float:
    """Returns the sum of (λ - prior) ψ(λ) - log Γ(λ) + log Γ(prior) over the entries λ."""
    n_topics, step = topics.shape[1], register_width(topics)
    width = -(-n_topics // step) * step
    row, logs, priors = np.full(width, prior), np.empty(width), register(topics, prior)
    of_prior, divergence = log_gamma_and_digamma(priors)[0], splat(priors, 0)
    for word in range(len(topics)):
        for k in range(n_topics):
            row[k] = topics[word, k]
        for j in range(0, width, step):
            x = load_like(row, j, priors)
            log_gamma, digamma = log_gamma_and_digamma(x)
            divergence = divergence + fma(x - priors, digamma, of_prior - log_gamma)
            store(logs, j, digamma - load_like(shifts, j, x))
        log_scales[word] = most = _largest_of(logs)
        for j in range(0, width, step):
            store(logs, j, exp(load_like(logs, j, priors) - splat(priors, most)))
        for k in range(n_topics):
            entries[word, k] = max(logs[k], FLOOR)
    return total(divergence)


@kernel
def _multiplied(sums: Matrix, entries: Matrix, n_topics: int) -> Matrix:
    counts = np.empty((len(sums), n_topics))
    for word in range(len(sums)):
        for k in range(n_topics):
            counts[word, k] = sums[word, k] * entries[word, k]
    return counts
