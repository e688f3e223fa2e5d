"""Latent semantic analysis."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dunsup.decomposition import TruncatedSVD
from dunsup.decomposition.matching import MatchedComponents
from dunsup.engine import Block, Dataset, Schema
from dunsup.estimator import RowFunction
from dunsup.estimator.parameters import Count, Positive, Seed
from dunsup.numerics.arrays import Matrix, Rows, canonical
from dunsup.numerics.projection import Projection
from dunsup.text.tfidf import inverse_document_frequencies, tfidf
from dunsup.topics.base import CountModel
from dunsup.topics.counts import require_counts, totals_of


class LSA(MatchedComponents, CountModel):
    """Find topics as the leading singular vectors of TF-IDF: latent semantic analysis.

    It takes counts, and weights them itself. Topics and results have both signs. A small
    vocabulary is solved exactly, and a large one by iteration, with a pass each time and memory
    for topics x words. The input is decoded once.

    Parameters
    ----------
    n_components : int
        The number of topics.
    sublinear_tf : bool
        Whether a count c is replaced by 1 + log(c).
    tol : float
        The residual at which the iteration stops, as a share of a squared singular value. The
        default leaves the singular values good to a few parts in a thousand.
    random_state : int, optional
        The seed of the iteration's start.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        Orthonormal rows, by falling singular value. The largest entry of each is positive.
    singular_values_, explained_variance_, explained_variance_ratio_ : arrays
        As for `TruncatedSVD`.
    topic_shares_ : array of shape (n_components,)
        Each topic's share of the squared singular values.
    idf_ : array of shape (n_features,)
        Each word's weight.

    Examples
    --------
    >>> counts = [[4, 2, 0, 0], [2, 1, 0, 0], [0, 0, 1, 3]]
    >>> LSA(2).fit(counts).top_words(2, ["cat", "dog", "bond", "stock"])
    [['cat', 'dog'], ['stock', 'bond']]
    """

    method = "lsa"

    def __init__(
        self,
        n_components: Count = 2,
        *,
        sublinear_tf: bool = False,
        tol: Positive = 0.03,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.sublinear_tf = sublinear_tf
        self.tol = tol
        self.random_state = random_state

    def _fit(self, data: Dataset, X: Any) -> None:
        with data.cached_floats() as counts:
            totals_of(counts)
            self.idf_ = inverse_document_frequencies(counts)
            weigh = partial(_weighted_block, self._weighting())
            svd = TruncatedSVD(self.n_components, tol=self.tol, random_state=self.random_state)
            svd.fit(counts.map(weigh, counts.schema))
        self.components_, self.singular_values_ = svd.components_, svd.singular_values_
        self.explained_variance_ = svd.explained_variance_
        self.explained_variance_ratio_ = svd.explained_variance_ratio_
        self.topic_shares_ = svd.singular_values_**2 / np.sum(svd.singular_values_**2)

    def _weighting(self) -> Callable[[Rows], Rows]:
        return partial(tfidf, idf=self.idf_, sublinear=self.sublinear_tf)

    def _transformation(self, schema: Schema) -> RowFunction:
        projection = Projection.of(self.components_.T, schema.dtype, sparse=schema.sparse)
        project = partial(_project, self._weighting(), projection)
        return RowFunction.filling(project, self._topic_schema(schema.dtype), checks_values=True)


def _weighted_block(weigh: Callable[[Rows], Rows], block: Block) -> Rows:
    return weigh(block.values)


def _project(
    weigh: Callable[[Rows], Rows], projection: Projection, values: Rows, out: Matrix
) -> None:
    require_counts(values)
    projection.apply_into(canonical(weigh(values)), out)
