"""Where EM starts: the words of clusters of documents.

From random topics it often ends with two true topics in one, and another split in two. Clusters of
a sample, found in its leading singular directions, seldom have that fault.
"""

import warnings

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

from dunsup.cluster.kmeans import KMeans
from dunsup.decomposition import TruncatedSVD
from dunsup.engine import Dataset, aside
from dunsup.engine.inputs import as_dataset
from dunsup.numerics.arrays import Matrix, Vector, canonical
from dunsup.numerics.streams import branch
from dunsup.sampling.draws import sample_by_weight
from dunsup.text.tfidf import inverse_document_frequencies, tfidf
from dunsup.topics.counts import Totals
from dunsup.topics.tables import column_totals

_DOCUMENTS_FOR_EACH_TOPIC, _LEAST_DOCUMENTS, _MOST_BYTES = 64, 4096, 2**24
# Clustering needs only a rough picture: of the common words, in a few directions.
_MOST_WORDS, _MOST_DIRECTIONS, _POWER_ITERATIONS, _LLOYD_ITERATIONS = 8192, 64, 2, 10
# A topic starts with this share of its own cluster's words, and the rest is all clusters' words.
# With more, a word that a cluster happens to lack would hardly ever find its way into the topic.
_OWN_SHARE = 0.2
_UNSEEN_SHARE = 0.02


def first_topics(
    data: Dataset, totals: Totals, n_topics: int, seed: int, shares: Matrix | None
) -> Matrix:
    """Positive counts, words x topics, that add up to about the tokens of these checked counts.

    They follow an earlier model's `shares` of the tokens, if there are any.
    """
    if shares is None:
        return _clustered_topics(data, totals, n_topics, seed)
    # A word that a topic has lost must be able to come back.
    return totals.n_tokens * (shares + _UNSEEN_SHARE * shares.mean(axis=0))


def _clustered_topics(data: Dataset, totals: Totals, n_topics: int, seed: int) -> Matrix:
    size = max(_LEAST_DOCUMENTS, _DOCUMENTS_FOR_EACH_TOPIC * n_topics)
    size = min(size, max(n_topics, int(_MOST_BYTES / data.layout.row_bytes)))
    sample = sample_by_weight(data, size, totals.weight, branch(seed, "sample"))
    documents = scipy.sparse.csr_array(sample.values)
    rows = np.flatnonzero(np.diff(documents.indptr))
    documents, weights = documents[rows], sample.weights_or_ones()[rows]
    labels = _clusters(documents, weights, n_topics, branch(seed, "clusters"))
    members = scipy.sparse.csr_array(
        (weights, labels, np.arange(len(rows) + 1)), (len(rows), n_topics)
    )
    own, common = (documents.T @ members).toarray(order="C"), weights @ documents
    common = common / (common.sum() or 1) + _UNSEEN_SHARE / len(common)
    # Noise parts the topics that have no cluster.
    topics = np.random.default_rng(branch(seed, "noise")).uniform(0.8, 1.2, own.shape)
    topics *= (1 - _OWN_SHARE) * common[:, None]
    own *= _OWN_SHARE / np.where((sizes := column_totals(own)) > 0, sizes, 1)
    topics += own
    topics *= totals.n_tokens / n_topics
    return topics


def _clusters(documents: scipy.sparse.csr_array, weights: Vector, count: int, seed: int) -> Vector:
    if count == 1 or len(weights) <= count:
        return np.arange(len(weights)) % count
    holding = np.bincount(documents.indices)
    words = np.argsort(-holding, kind="stable")[: min(_MOST_WORDS, np.count_nonzero(holding))]
    counts: scipy.sparse.csr_array = canonical(documents[:, np.sort(words)])
    n_directions = min(count, _MOST_DIRECTIONS, len(words))
    svd = TruncatedSVD(
        n_directions, algorithm="randomized", n_iter=_POWER_ITERATIONS, random_state=seed
    )
    k_means = KMeans(count, metric="cosine", max_iter=_LLOYD_ITERATIONS, random_state=seed)
    with aside(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Of fewer clusters than topics.
        # The roots keep a word that a document repeats from being all that it is about.
        rows = tfidf(counts.sqrt(), inverse_document_frequencies(as_dataset(counts)))
        return k_means.fit_predict(svd.fit_transform(rows, None, weights), None, weights)
