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


class Variational(NamedTuple):
    """The model's priors. Topics are the parameters of Dirichlet distributions, words x topics."""

    updates: Updates
    word_prior: float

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
    """None stands for a ten-thousandth of the perplexity."""

    def is_level(self, history: Vector) -> bool:
        if len(history) < 2:
            return False
        with np.errstate(over="ignore", invalid="ignore"):
            before, after = np.exp(-history[-2:])
            least = after / 1e4 if self.perplexity_change is None else self.perplexity_change
            return bool(abs(before - after) < least)


def batch(
    model: Variational, data: Dataset, start: Callable[[], Matrix], n_tokens: float, stop: Stopping
) -> tuple[Progress, int]:
    """Update the topics from all documents at once. Also returns the number of iterations."""

    def improve(topics: Matrix) -> tuple[float, Matrix]:
        inference, divergence = model.inference(topics)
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
    batch_size: int
    offset: float
    decay: float
    seed: int

    def fit(
        self, data: Dataset, start: Callable[[], Matrix], n_tokens: float, stop: Stopping
    ) -> tuple[Progress, int]:
        """Run epochs, and also return their number."""
        batches = Batches.of(data, self.batch_size)

        def step(old: _Epochs) -> _Epochs:
            n_done = old.n_done + 1
            due = [round(epochs / batches.share) for epochs in (old.n_done, n_done)]
            new = self.rounds(data, batches, old.progress, due[1] - due[0], 1.0)
            if n_done % stop.every == 0 or n_done == stop.max_iter:
                bound = self.model.bound(data, new.topics) / n_tokens
                new = new._replace(history=np.append(new.history, bound))
            return _Epochs(new, n_done)

        return iterate(
            "online LDA",
            _Epochs,
            lambda: _Epochs(Progress(start(), 0, np.empty(0)), 0),
            step,
            max_iter=stop.max_iter,
            until=lambda _, new: stop.is_level(new.progress.history),
        ).state

    def rounds(
        self, data: Dataset, batches: Batches, start: Progress, n_rounds: int, copies: float
    ) -> Progress:
        """Step through rounds of batches, for a corpus of this many copies of `data`."""

        def step(old: Progress) -> Progress:
            seed = branch(self.seed, "round", old.n_updates)
            steps = partial(self._steps, batches, old, copies, branch(seed, "order"))
            return batches.draw_round(data, seed, steps)

        return iterate("batches", Progress, lambda: start, step, max_iter=n_rounds).state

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


class _Epochs(NamedTuple):
    progress: Progress
    n_done: int


def _own_words(block: Block) -> tuple[Vector, Block]:
    """The words that occur in a block, and the block with those alone as its columns."""
    values = block.values
    occurs = np.zeros(values.shape[1], bool)
    occurs[values.indices] = True
    words, numbers = np.flatnonzero(occurs), np.empty(len(occurs), values.indices.dtype)
    numbers[words] = np.arange(len(words))
    entries = values.data, numbers.take(values.indices), values.indptr
    narrow = scipy.sparse.csr_array(entries, (block.n_rows, len(words)))
    return words, block._replace(values=canonical(narrow))
