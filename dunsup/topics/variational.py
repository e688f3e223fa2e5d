"""Variational Bayes for LDA (Blei, Ng and Jordan 2003), in batch and online form."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset, iterate
from dunsup.numerics.arrays import Matrix, Vector, canonical
from dunsup.numerics.streams import branch
from dunsup.sampling.batches import Batches
from dunsup.sampling.draws import Sample
from dunsup.topics.ascent import ascend
from dunsup.topics.inference import Inference, Updates
from dunsup.topics.tables import WordTable, column_totals

# Counts that have faded by this much are multiplied out, long before their factor underflows.
_MOST_FADING = 1e-30
_LEAST_CHANGE = 5e-4
# Small batches hit rare words too hard, and a small corpus still needs a few steps an epoch.
_BATCHES_OF_AN_EPOCH, _BATCH_SIZES = 16, (128, 2048)
_ONLINE_UPDATES = 25


class Variational(NamedTuple):
    """The model's priors. Topics are the parameters of Dirichlet distributions, words x topics."""

    updates: Updates
    word_prior: float

    def within(self, n_updates: int) -> Variational:
        """The model with no more than this many updates of a document's mix."""
        most = min(n_updates, self.updates.max_iter)
        return self._replace(updates=self.updates._replace(max_iter=most))

    def inference(self, topics: Matrix) -> tuple[Inference, float]:
        """Inference under these topics, and what the topics themselves take off the bound."""
        table, divergence = WordTable.of_dirichlets(topics, self.word_prior)
        return Inference(table, self.updates), divergence

    def bound(self, data: Dataset, topics: Matrix) -> float:
        """The lower bound on the documents' log-likelihood. One pass."""
        inference, divergence = self.inference(topics)
        return inference.score(data) - divergence


class Progress(NamedTuple):
    """Topics, the number of updates that they have had, and the bound for each token so far."""

    topics: Matrix
    n_updates: int
    history: Vector


class Stopping(NamedTuple):
    """When the bound is noted, and when it has stopped rising."""

    max_iter: int
    every: int
    perplexity_change: float | None
    """None stands for `_LEAST_CHANGE` of the perplexity."""

    def is_level(self, history: Vector) -> bool:
        if len(history) < 2:
            return False
        with np.errstate(over="ignore", invalid="ignore"):
            before, after = np.exp(-history[-2:])
            least = self.perplexity_change
            least = after * _LEAST_CHANGE if least is None else least
            return bool(abs(before - after) < least)


def batch(
    model: Variational, data: Dataset, start: Callable[[], Matrix], n_tokens: float, stop: Stopping
) -> tuple[Progress, int]:
    """Update the topics from all documents at once. Also returns the number of iterations."""

    def improve(topics: Matrix, n_updates: int) -> tuple[float, Matrix]:
        inference, divergence = model.within(n_updates).inference(topics)
        score, counts = inference.expectation(data)
        counts += model.word_prior
        return (score - divergence) / n_tokens, counts

    def is_level(history: Vector) -> bool:
        return stop.is_level(history[stop.every - 1 :: stop.every])

    topics, _, history = ascend(
        "variational LDA", start, improve, max_iter=stop.max_iter, is_level=is_level
    ).state
    n_iter = len(history) - 1
    noted = np.append(history[stop.every : -1 : stop.every], history[-1])
    return Progress(topics, n_iter, noted), n_iter


class Online(NamedTuple):
    """Stochastic updates (Hoffman, Blei and Bach 2010): number t weighs (offset + t) ** -decay."""

    model: Variational
    batch_size: int | None
    offset: float
    decay: float
    seed: int

    def fit(
        self, data: Dataset, start: Callable[[], Matrix], n_tokens: float, stop: Stopping
    ) -> tuple[Progress, int]:
        """Run epochs, and also return their number."""
        batches = self._batches(data)
        rough = self._replace(model=self.model.within(_ONLINE_UPDATES))

        def step(old: _Rounds) -> _Rounds:
            new, n_rounds = rough._round(data, batches, 1.0, old.progress), old.n_rounds + 1
            if n_rounds < _rounds_in(old.n_epochs + 1, batches):
                return _Rounds(new, old.n_epochs, n_rounds)
            if (n_epochs := old.n_epochs + 1) % stop.every == 0 or n_epochs == stop.max_iter:
                bound = self.model.bound(data, new.topics) / n_tokens
                new = new._replace(history=np.append(new.history, bound))
            return _Rounds(new, n_epochs, n_rounds)

        return iterate(
            "online LDA",
            _Rounds,
            lambda: _Rounds(Progress(start(), 0, np.empty(0)), 0, 0),
            step,
            max_iter=_rounds_in(stop.max_iter, batches),
            until=lambda _, new: stop.is_level(new.progress.history),
        ).state[:2]

    def once(self, data: Dataset, start: Progress, n_documents: float) -> Progress:
        """Run one epoch on a part of a corpus of this many documents."""
        batches = self._batches(data)
        step = partial(self._round, data, batches, n_documents / data.n_rows)
        n_rounds = _rounds_in(1, batches)
        return iterate("online LDA", Progress, lambda: start, step, max_iter=n_rounds).state

    def _batches(self, data: Dataset) -> Batches:
        default = int(np.clip(data.n_rows // _BATCHES_OF_AN_EPOCH, *_BATCH_SIZES))
        return Batches.of(data, self.batch_size or default)

    def _round(self, data: Dataset, batches: Batches, copies: float, old: Progress) -> Progress:
        """A pass that draws many batches, for a corpus of this many copies of `data`."""
        seed = branch(self.seed, "round", old.n_updates)
        steps = partial(self._steps, batches, old, copies, branch(seed, "order"))
        return batches.draw_round(data, seed, steps)

    def _steps(
        self, batches: Batches, old: Progress, copies: float, seed: int, sample: Sample
    ) -> Progress:
        # The topics are prior + fading * counts, so that a step touches only its batch's words.
        prior, n_updates, fading = self.model.word_prior, old.n_updates, 1.0
        counts, totals = old.topics - prior, column_totals(old.topics)
        drawn = list(batches.split(sample, seed))
        for block in drawn:
            words, documents = _own_words(block)
            rows = counts.take(words, axis=0)
            table, _ = WordTable.of_dirichlets(prior + fading * rows, prior, totals)
            _, sums = Inference(table, self.model.updates).of_block(documents)
            found = table.expected_counts(sums.total())
            n_updates += 1
            weight = (self.offset + n_updates) ** -self.decay
            gain = weight * copies * len(drawn) / batches.share
            totals += weight * (len(counts) * prior - totals) + gain * column_totals(found)
            fading *= 1 - weight
            if fading < _MOST_FADING:
                counts, rows, fading = counts * fading, rows * fading, 1.0
            counts[words] = rows + found * (gain / fading)
        counts *= fading
        counts += prior
        return Progress(counts, n_updates, old.history)


class _Rounds(NamedTuple):
    progress: Progress
    n_epochs: int
    n_rounds: int


def _rounds_in(n_epochs: int, batches: Batches) -> int:
    return int(n_epochs / batches.share + 0.5)


def _own_words(block: Block) -> tuple[Vector, Block]:
    """The words that occur in a block, and the block with those alone as its columns."""
    values: scipy.sparse.csr_array = block.values
    occurs = np.zeros(values.shape[1], bool)
    occurs[values.indices] = True
    words, numbers = np.flatnonzero(occurs), np.empty(len(occurs), values.indices.dtype)
    numbers[words] = np.arange(len(words))
    entries = values.data, numbers.take(values.indices), values.indptr
    narrow = scipy.sparse.csr_array(entries, (block.n_rows, len(words)))
    return words, block._replace(values=canonical(narrow))
