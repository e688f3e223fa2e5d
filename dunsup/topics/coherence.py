"""How well a topic's leading words go together in documents."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.pipeline import Pipeline

from dunsup.decomposition.words import leading_columns
from dunsup.engine import Block, Dataset, require_memory
from dunsup.engine.inputs import weighted
from dunsup.estimator.parameters import Count, check_parameters
from dunsup.estimator.results import table_of
from dunsup.numerics.arrays import Array, Matrix, Vector, read_only
from dunsup.numerics.compiling import kernel
from dunsup.numerics.moments import require_weight
from dunsup.topics.base import TopicModel
from dunsup.topics.counts import as_counts


def topic_coherence(
    model: Any, X: Any, n_words: Count = 10, *, average: bool = True, sample_weight: Any = None
) -> Any:
    """The normalized pointwise mutual information (NPMI) of each topic's leading words.

    Two words that are in the shares p and q of the documents, and together in the share r, score
    log(r / (p q)) / -log(r): 1 if they are never apart, 0 if they are independent, and -1 if they
    never meet. A topic scores the mean over its pairs. It is exact, and makes one pass in memory
    that does not grow with the documents.

    Parameters
    ----------
    model : topic model, `Pipeline` that ends in one, or array of shape (n_topics, n_features)
    X : array, sparse matrix, Dask collection or Dataset
        The documents, as `model` takes them.
    n_words : int
        How many words of each topic are compared.
    average : bool
        Whether to return the mean over the topics, and not each one's score.
    sample_weight : array of shape (n_documents,), optional

    Examples
    --------
    >>> counts = [[1, 2, 0, 0], [3, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    >>> topic_coherence([[5, 4, 0, 0], [0, 0, 4, 5]], counts, 2, average=False)
    array([ 1., -1.])
    """
    check_parameters(topic_coherence, {"n_words": n_words, "average": average})
    topics, data = _topics_and_counts(model, X)
    if min(n_words, data.n_features) < 2:
        raise ValueError("Coherence compares pairs of words, so it needs at least 2 of them.")
    leading = leading_columns(topics, n_words)
    size = 8 * leading.size * leading.shape[1]
    require_memory(8 * size, f"Comparing {n_words:,} words of each topic", "Lower n_words")
    seats = np.argsort(leading, axis=None, kind="stable")
    starts = np.searchsorted(leading.ravel()[seats], np.arange(data.n_features + 1))
    weight, together = as_counts(weighted(data, sample_weight)).sum(
        _meetings, starts, seats, leading.shape, statistic_bytes=size
    )
    require_weight(weight)
    scores = _npmi((together + np.triu(together.mT, 1) + np.tril(together.mT, -1)) / weight)
    return float(scores.mean()) if average else scores


def _topics_and_counts(model: Any, X: Any) -> tuple[Matrix, Dataset]:
    if isinstance(model, Pipeline):
        return _topics_and_counts(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    if isinstance(model, TopicModel):
        data = model._matched(X)
        return model.components_, data
    topics, data = np.asarray(getattr(model, "components_", model), np.float64), table_of(X)
    if topics.ndim != 2 or topics.shape[1] != data.n_features or not np.isfinite(topics).all():
        raise ValueError(f"The topics must be finite, of shape (n_topics, {data.n_features}).")
    return topics, data


def _npmi(shares: Array) -> Vector:
    first, second = np.triu_indices(shares.shape[1], 1)
    both, alone = shares[:, first, second], shares.diagonal(axis1=1, axis2=2)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.log(alone[:, first] * alone[:, second]) / np.log(both) - 1
    # Sums of weights may fall short of their total by rounding.
    return np.select([both == 0, both > 1 - 1e-12], [-1.0, 1.0], scores).mean(axis=1)


def _meetings(
    block: Block, starts: Vector, seats: Vector, shape: tuple[int, int]
) -> tuple[float, Array]:
    documents: scipy.sparse.csr_array = block.values
    weights, together = block.weights_or_ones(), np.zeros((*shape, shape[1]))
    seating = read_only(starts), read_only(seats)
    _count_meetings(documents.indptr, documents.indices, weights, *seating, together)
    return float(weights.sum()), together


@kernel
def _count_meetings(
    indptr: Vector, words: Vector, weights: Vector, starts: Vector, seats: Vector, together: Array
) -> None:
    """Add each document's weight for each pair of a topic's words in it, in one of both orders.

    Word w has the `seats[starts[w] : starts[w + 1]]`, which are topic * n_words + rank.
    """
    n_topics, n_words, _ = together.shape
    present, n_present = np.empty((n_topics, n_words), np.intp), np.zeros(n_topics, np.intp)
    last_seen = np.full(n_topics, -1)
    for row in range(len(weights)):
        for word in words[indptr[row] : indptr[row + 1]]:
            for i in range(starts[word], starts[word + 1]):
                topic, rank = divmod(seats[i], n_words)
                count = n_present[topic] if last_seen[topic] == row else 0
                present[topic, count], n_present[topic], last_seen[topic] = rank, count + 1, row
                for j in range(count + 1):
                    together[topic, rank, present[topic, j]] += weights[row]
