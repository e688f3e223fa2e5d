"""Probabilistic latent semantic analysis."""

from __future__ import annotations

from typing import Any

import numpy as np

from dunsup.engine import Dataset, Schema
from dunsup.engine.inputs import weighted
from dunsup.estimator import RowFunction
from dunsup.estimator.parameters import Count, NonNegative, Seed
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.topics.ascent import ascend
from dunsup.topics.base import MixedTopics
from dunsup.topics.completion import held_out_perplexity
from dunsup.topics.counts import as_counts, totals_of
from dunsup.topics.inference import Inference, Updates, require_room
from dunsup.topics.seeding import first_topics
from dunsup.topics.tables import WordTable, column_totals

# A document is folded in until less than this share of it changes topic, or this many times.
_LEAST_SHARE, _MOST_UPDATES, _MOST_FIT_UPDATES = 1e-4, 200, 25
_UNSEEN_SHARE = 0.01


class PLSA(MixedTopics):
    """Find topics by maximum likelihood, with no priors: pLSA (Hofmann 1999).

    Each document's words are drawn from its own mix of the topics. This is the model of
    non-negative matrix factorization under the Kullback-Leibler loss, so counts may be fractions.
    EM finds a local optimum with a pass an iteration, and the likelihood never falls. The input is
    decoded once, and memory grows with topics x words.

    Parameters
    ----------
    n_components : int
        The number of topics.
    max_iter : int
        The most iterations.
    tol : float
        Stop when an iteration adds less than this to the log-likelihood of a token.
    random_state : int, optional
        The seed.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        Each topic's probabilities of the words.
    topic_shares_ : array of shape (n_components,)
        Each topic's share of the tokens.
    history_ : array of shape (n_iter_,)
        The log-likelihood of a token after each iteration.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> counts = [[4, 2, 0, 0], [2, 1, 0, 0], [0, 0, 1, 3], [2, 1, 1, 3]]
    >>> model = PLSA(2, random_state=0).fit(counts)
    >>> sorted(model.top_words(2, ["cat", "dog", "bond", "stock"]))
    [['cat', 'dog'], ['stock', 'bond']]
    """

    method = "plsa"

    def __init__(
        self,
        n_components: Count = 10,
        *,
        max_iter: Count = 200,
        tol: NonNegative = 5e-4,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The documents' log-likelihood, each with its best mix. Unseen words are left out."""
        documents = as_counts(weighted(self._matched(X), sample_weight))
        return _folding_in(self.components_.T).score(documents)

    def perplexity(self, X: Any, sample_weight: Any = None) -> float:
        """The perplexity of half of each document's tokens, given the other half, as for LDA.

        That needs no probability to be zero, so each topic spreads a hundredth of its weight
        over all words, and mixes get LDA's default prior.
        """
        data, even = self._matched(X), 1 / len(self.components_)
        topics = self.components_ + _UNSEEN_SHARE / self.n_features_in_
        return held_out_perplexity(topics, even, data, sample_weight)

    def _fit(self, data: Dataset, X: Any, earlier: Any = None) -> None:
        require_room(data.n_features, self.n_components)
        shares = None if earlier is None else earlier._token_shares()
        with self._iterating(as_counts(data), shares) as (documents, seed):
            totals = totals_of(documents)

            def improve(topics: Matrix, n_updates: int) -> tuple[float, Matrix]:
                inference = _folding_in(topics, min(n_updates, _MOST_FIT_UPDATES))
                score, counts = inference.expectation(documents)
                return score / totals.n_tokens, counts

            (counts, _, history), _, self.converged_ = ascend(
                "pLSA",
                lambda: first_topics(documents, totals, self.n_components, seed, shares),
                improve,
                max_iter=self.max_iter,
                is_level=self._is_level,
            )
        tokens = column_totals(counts)
        self.components_ = np.ascontiguousarray((counts / tokens).T)
        self.topic_shares_ = tokens / tokens.sum()
        self.history_, self.n_iter_ = history[1:], len(history) - 1

    def _is_level(self, history: Vector) -> bool:
        return len(history) > 1 and history[-1] - history[-2] < self.tol

    def _transformation(self, schema: Schema) -> RowFunction:
        return RowFunction(_folding_in(self.components_.T).mixes, self._topic_schema(schema.dtype))


def _folding_in(topics: Matrix, n_updates: int = _MOST_UPDATES) -> Inference:
    updates = Updates(np.zeros(topics.shape[1]), False, n_updates, least_share=_LEAST_SHARE)
    return Inference(WordTable.of_means(topics), updates)
