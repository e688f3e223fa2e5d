"""The Markov chain: sweeps in which every shard of words visits every block of documents.

Only one task at a time has a given shard or block, so their counts are always true. What goes
stale within a sweep is the other shards' part of the topic totals. With one shard nothing does.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine import Dataset, iterate, n_threads, require_memory
from dunsup.engine.held import Held
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.streams import branch
from dunsup.topics.gibbs import visits
from dunsup.topics.gibbs.census import Census, census_of
from dunsup.topics.gibbs.layout import Layout
from dunsup.topics.gibbs.posterior import Summary

# By default a visit has at least this many tokens, so that it is worth a task.
_TOKENS_FOR_EACH_VISIT = 50_000
# Priors that were fitted to the random start would keep the topics from forming.
_BURN_IN = 20
_SWEEPS_BETWEEN_PRIORS = 10


class GibbsFit(NamedTuple):
    """The last sample of a chain."""

    counts: Matrix
    """Shape (topics, words)."""
    alpha: Vector
    beta: float
    n_shards: int
    n_iter: int
    history: Vector
    """log p(words, topics) for each token, after every `evaluate_every` sweeps and the last."""


class Chain(NamedTuple):
    """The state between two sweeps."""

    layout: Layout
    blocks: Held
    shards: Held
    alpha: Vector
    beta: float
    history: Vector
    n_sweeps: int = 0

    @classmethod
    def start(
        cls,
        data: Dataset,
        census: Census,
        layout: Layout,
        alpha: float,
        beta: float,
        seed: int,
        earlier: scipy.sparse.csr_array | None = None,
    ) -> Chain:
        """A chain in which every token has a random topic, or one that its word had `earlier`."""
        groups, bounds = _groups(data, census, layout.n_blocks)
        new_block = partial(visits.new_block, layout, bounds, seed, earlier)
        blocks = Held.from_blocks(data, groups, new_block, task_bytes=layout.preparing_bytes)
        new_shard = partial(visits.new_shard, layout, census.frequencies)
        shards = Held.made(new_shard, layout.n_shards, task_bytes=layout.visit_bytes)
        blocks, shards = blocks.rotate(
            shards, visits.count_tokens, layout.sampler, task_bytes=layout.visit_bytes
        )
        return cls(
            layout, blocks, shards, np.full(layout.n_topics, float(alpha)), float(beta), np.empty(0)
        )

    def swept(self, n_words: int, seed: int) -> Chain:
        """The chain after every token has drawn its topic anew."""
        totals = self._totals()
        elsewhere = totals.sum(axis=0) - totals + n_words * self.beta
        given = (
            self.layout.sampler,
            elsewhere,
            self.alpha,
            self.beta,
            branch(seed, "sweep", self.n_sweeps),
        )
        blocks, shards = self.blocks.rotate(
            self.shards, visits.resample, *given, task_bytes=self.layout.visit_bytes
        )
        return self._replace(blocks=blocks, shards=shards, n_sweeps=self.n_sweeps + 1)

    def summary(self, census: Census) -> Summary:
        """What the likelihood of the current sample depends on."""
        kind = self.layout.sampler, self.layout.n_topics
        of_blocks, of_shards = (
            held.sum(visits.histogram_of, *kind) for held in (self.blocks, self.shards)
        )
        return Summary(
            of_blocks,
            of_shards,
            census.lengths,
            self._totals().sum(axis=0),
            len(census.frequencies),
        )

    def counts(self, n_words: int) -> Matrix:
        """The tokens of each topic and word."""
        counts = np.zeros((self.layout.n_topics, n_words))
        for shard, of_words in enumerate(
            self.shards.sum(visits.counts_of, self.layout.sampler, len(counts))
        ):
            entries = of_words.tocoo()
            counts[entries.col, self.layout.words[self.layout.span(shard)][entries.row]] = (
                entries.data
            )
        return counts

    def _totals(self) -> Matrix:
        return np.array(self.shards.sum(visits.totals_of))


def collapsed_gibbs(
    data: Dataset,
    *,
    n_topics: int,
    alpha: float,
    beta: float,
    n_shards: int | None,
    max_iter: int,
    optimize_priors: bool,
    evaluate_every: int,
    seed: int,
    earlier: scipy.sparse.csr_array | None = None,
) -> GibbsFit:
    """Draw each token's topic `max_iter` times, in proportion to its conditional.

    That is `(n_dk + alpha_k) (n_kw + beta) / (n_k + V beta)`, with the token itself left out.
    `earlier` holds the whole counts, words x topics, of a model to start from.
    """
    n_words = data.n_features
    work = f"A model of {n_topics:,} topics of {n_words:,} words"
    require_memory(2 * 8 * n_topics * n_words, work, "Use fewer topics or words")
    census = data.sum(census_of, statistic_bytes=8 * n_words, scratch=2 * data.layout.block_bytes)

    def start() -> Chain:
        worthwhile = max(1, int(np.sqrt(census.frequencies.sum() / _TOKENS_FOR_EACH_VISIT)))
        count = n_shards or min(n_threads(), worthwhile)
        layout = Layout.of(census, n_topics, count, alpha, beta)
        return Chain.start(data, census, layout, alpha, beta, seed, earlier)

    def sweep(chain: Chain) -> Chain:
        chain = chain.swept(n_words, seed)
        done = chain.n_sweeps
        optimize = optimize_priors and done >= _BURN_IN and done % _SWEEPS_BETWEEN_PRIORS == 0
        evaluate = done == max_iter or (evaluate_every > 0 and done % evaluate_every == 0)
        if not (optimize or evaluate):
            return chain
        summary = chain.summary(census)
        if optimize or (optimize_priors and done == max_iter):
            new_alpha, new_beta = summary.best_priors(chain.alpha, chain.beta)
            chain = chain._replace(alpha=new_alpha, beta=new_beta)
        if evaluate:
            likelihood = summary.log_likelihood(chain.alpha, chain.beta)
            chain = chain._replace(history=np.append(chain.history, likelihood))
        return chain

    chain, n_iter, _ = iterate("Gibbs sampling", Chain, start, sweep, max_iter=max_iter)
    return GibbsFit(
        chain.counts(n_words), chain.alpha, chain.beta, chain.layout.n_shards, n_iter, chain.history
    )


def _groups(data: Dataset, census: Census, count: int) -> tuple[list[range], Matrix]:
    """For each of `count` equal parts of the load, the input's blocks that it lies in.

    Also its bounds, counted from the first of those blocks.
    """
    loads = np.zeros(len(data.lengths()), np.int64)
    loads[np.flatnonzero(data.lengths())] = census.loads
    starts = np.cumsum(loads) - loads
    cuts = np.array([int(loads.sum()) * part // count for part in range(count + 1)])
    firsts = np.searchsorted(starts, cuts[:-1], side="right") - 1
    lasts = np.maximum(firsts + 1, np.searchsorted(starts, cuts[1:]))
    bounds = np.column_stack([cuts[:-1], cuts[1:]]) - starts[firsts, None]
    return list(map(range, firsts, lasts)), bounds
