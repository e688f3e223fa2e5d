"""Held-out perplexity by document completion.

A coin is tossed for each token. The tokens that come up heads give the document's mix, and the
others are predicted with it. The coins are seeded by the document's content, so a document scores
the same wherever it stands, and every model is given the same halves.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset
from dunsup.engine.inputs import weighted
from dunsup.estimator.results import table_of
from dunsup.numerics.arrays import Matrix, Vector, canonical
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.masks import count_lanes
from dunsup.numerics.streams import bits_at, uniform_at
from dunsup.topics.counts import as_counts
from dunsup.topics.inference import Inference, Updates
from dunsup.topics.tables import WordTable

# The mix has one optimum, and these take the perplexity to within about 0.01% of that at it.
_MOST_UPDATES, _LEAST_SHARE = 200, 1e-4
# Past this count, the normal distribution stands in for tossing each coin.
_MOST_TOSSES = 4096


def held_out_perplexity(
    topics: Matrix, doc_topic_prior: float | Vector, X: Any, sample_weight: Any = None
) -> float:
    """The perplexity of half of each document, given the other half. Lower is better.

    It makes one pass, and suits topics from any library.

    Parameters
    ----------
    topics : array of shape (n_topics, n_words)
        Each topic's probabilities of the words, or pseudo-counts with their prior included. Words
        that have no weight in any topic are left out.
    doc_topic_prior : float or array of shape (n_topics,)
        The Dirichlet prior of a document's mix.
    X : array, sparse matrix, Dask collection or Dataset of shape (n_documents, n_words)
        The counts of documents that the topics were not fitted on.
    sample_weight : array of shape (n_documents,), optional

    Examples
    --------
    >>> round(held_out_perplexity(np.ones((2, 4)), 0.1, [[9, 0, 3, 5]]), 4)
    4.0
    """
    topics, data = np.asarray(topics, np.float64), weighted(table_of(X), sample_weight)
    if topics.ndim != 2 or topics.shape[1] != data.n_features:
        raise ValueError(f"topics has shape {topics.shape}, not (n_topics, {data.n_features}).")
    if not (np.isfinite(topics).all() and topics.min() >= 0 and topics.any(axis=1).all()):
        raise ValueError("Each topic must be finite, not negative and not all zero.")
    prior = np.asarray(doc_topic_prior, np.float64)
    if prior.shape not in ((), (len(topics),)) or not np.all((prior > 0) & (prior < np.inf)):
        raise ValueError("doc_topic_prior must be a number above 0, or one for each topic.")
    updates = Updates(np.full(len(topics), prior), False, _MOST_UPDATES, least_share=_LEAST_SHARE)
    return _perplexity(as_counts(data), Inference(WordTable.of_means(topics.T), updates))


def halves(documents: scipy.sparse.csr_array) -> tuple[Any, ...]:
    """Checked counts as the sum of an observed half and a held-out one, with the same entries."""
    held = _toss(documents.indptr, documents.indices, documents.data)
    return tuple(
        canonical(
            scipy.sparse.csr_array((half, documents.indices, documents.indptr), documents.shape)
        )
        for half in (documents.data - held, held)
    )


def _perplexity(data: Dataset, inference: Inference) -> float:
    scratch = 2 * data.layout.block_bytes + inference.table.entries.nbytes
    log_likelihood, n_tokens = data.sum(_completed, inference, scratch=scratch)
    if n_tokens == 0:
        raise ValueError("The documents are too short: no token was held out. Pass more of them.")
    return math.exp(-log_likelihood / n_tokens)


def _completed(block: Block, inference: Inference) -> tuple[float, float]:
    (observed, held), weights = halves(block.values), block.weights_or_ones()
    inference = inference._replace(table=inference.table.at_hand())
    (entries, log_scales, _), sums = inference.table, np.zeros(2)
    for rows, counts, *_ in inference.runs(observed):
        mixes = counts + inference.updates.prior
        mixes /= mixes.sum(axis=1, keepdims=True)
        documents = held.indptr[rows.start : rows.stop + 1], held.indices, held.data
        sums += weights[rows] @ _predicted(*documents, mixes, entries, log_scales)
    return sums[0], sums[1]


@kernel
def _predicted(
    indptr: Vector, words: Vector, counts: Vector, mixes: Matrix, table: Matrix, log_scales: Vector
) -> Matrix:
    """Each document's log-likelihood and tokens."""
    result = np.zeros((len(mixes), 2))
    for row in range(len(mixes)):
        for i in range(indptr[row], indptr[row + 1]):
            if counts[i] > 0 and log_scales[words[i]] > -np.inf:
                chance, entries = 0.0, table[words[i]]
                for k in range(mixes.shape[1]):
                    chance += mixes[row, k] * entries[k]
                result[row, 0] += counts[i] * (math.log(chance) + log_scales[words[i]])
                result[row, 1] += counts[i]
    return result


@kernel
def _toss(indptr: Vector, words: Vector, counts: Vector) -> Vector:
    held, patterns = np.empty(len(counts), np.float32), counts.view(np.int32)
    for row in range(len(indptr) - 1):
        seed = 0
        for i in range(indptr[row], indptr[row + 1]):
            seed = _next_seed(_next_seed(seed, words[i]), patterns[i])
        for i in range(indptr[row], indptr[row + 1]):
            held[i] = _tails(_next_seed(seed, words[i]), np.float64(counts[i]))
    return held


@inlined
def _next_seed(seed: int, value: int) -> int:
    return np.int64(bits_at(seed, value))  # type: ignore[return-value]


@inlined
def _tails(seed: int, count: float) -> float:
    """A binomial draw. A fraction of a token has a coin of its own."""
    if count > _MOST_TOSSES:
        radius = math.sqrt(-2 * math.log(uniform_at(seed, 0)))
        normal = radius * math.cos(2 * math.pi * uniform_at(seed, 1))
        return np.rint((count + normal * math.sqrt(count)) / 2)
    whole = int(count)
    tails = (count - whole) * (uniform_at(seed, 0) < 0.5)
    for first in range(0, whole, 32):
        coins = _next_seed(seed, first + 1) & ((1 << min(32, whole - first)) - 1)
        tails += count_lanes(coins)
    return tails
