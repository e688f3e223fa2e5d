"""The likelihood of a sample and the priors that suit it best, from histograms of its counts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from dunsup.numerics.arrays import Vector
from dunsup.topics.gibbs.census import Histogram

_FIXED_POINT_STEPS = 20
# A topic that has lost all its tokens keeps a prior that float32 can work with.
_LEAST_PRIOR = 1e-6


class Summary(NamedTuple):
    """All that the likelihood depends on. Counts are coded as `count * n_topics + topic`."""

    in_documents: Histogram
    in_words: Histogram
    lengths: Histogram
    totals: Vector
    n_words: int

    def log_likelihood(self, alpha: Vector, beta: float) -> float:
        """log p(words, topics) for each token, with both kinds of distribution integrated out."""
        counts, topics = np.divmod(self.in_documents.values, len(alpha))
        of_documents = self.in_documents.times @ _rise(gammaln, alpha[topics], counts)
        of_documents -= self.lengths.times @ _rise(gammaln, alpha.sum(), self.lengths.values)
        of_words = self.in_words.times @ _rise(gammaln, beta, self.in_words.values // len(alpha))
        of_words -= _rise(gammaln, self.n_words * beta, self.totals).sum()
        return float((of_documents + of_words) / self.totals.sum())

    def best_priors(self, alpha: Vector, beta: float) -> tuple[Vector, float]:
        """Priors with a higher likelihood, by Minka's fixed-point iteration."""
        counts, topics = np.divmod(self.in_documents.values, len(alpha))
        for _ in range(_FIXED_POINT_STEPS):
            pulls = self.in_documents.times * _rise(digamma, alpha[topics], counts)
            push = self.lengths.times @ _rise(digamma, alpha.sum(), self.lengths.values)
            alpha = np.maximum(alpha * np.bincount(topics, pulls, len(alpha)) / push, _LEAST_PRIOR)
            pull = self.in_words.times @ _rise(digamma, beta, self.in_words.values // len(alpha))
            push = self.n_words * _rise(digamma, self.n_words * beta, self.totals).sum()
            beta = max(float(beta * pull / push), _LEAST_PRIOR)
        return alpha, beta


def _rise(function: np.ufunc, prior: Vector | float, counts: Vector) -> Vector:
    return function(prior + counts) - function(prior)
