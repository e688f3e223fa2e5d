"""The estimator for k-means with must-link and cannot-link pairs."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import scipy.sparse

from dunsup.cluster.kmeans import KMeans
from dunsup.cluster.ties import Ties
from dunsup.engine import Block, Dataset
from dunsup.numerics.arrays import Vector, canonical, read_only
from dunsup.semi_supervised.kmeans.base import GuidedKMeans
from dunsup.semi_supervised.kmeans.constraints import Constraints
from dunsup.semi_supervised.kmeans.placing import Placing
from dunsup.semi_supervised.labels import Labels, rows_at


class ConstrainedKMeans(GuidedKMeans, KMeans):
    """Cluster rows by k-means, with pairs of them that must, or cannot, be in one cluster.

    Every pair holds in `labels_`, or the fit is refused. Each iteration is one pass over all rows.
    The input is decoded once, and memory grows with clusters x columns and with the paired rows.
    With no pairs it is `KMeans`.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    init : str, array of shape (n_clusters, n_features) or callable
        How to start: "k-means||", "k-means++" or "random", as for k-means.
    n_init : int or "auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random" and else 1.
    max_iter : int
        The most iterations of a start.
    tol : float
        Stop when the centres' squared shifts add up to this share of the mean variance.
    metric : str
        "euclidean", or "cosine", which has unit centres and 1 - cosine as the cost.
    random_state : int, optional
        The seed.

    Attributes
    ----------
    labels_ : shape (n_rows,)
        Each training row's cluster, which for a paired row need not be that of `predict`. Lazy,
        and not saved, if the input was lazy.
    cluster_centers_, cluster_sizes_, inertia_, n_iter_, history_
        As for `KMeans`, of the clusters in `labels_`.

    Examples
    --------
    >>> import dunsup as du
    >>> X = [[0.0], [1.0], [4.0], [10.0]]
    >>> labels = du.ConstrainedKMeans(2, random_state=0).fit(X, cannot_link=[(1, 2)]).labels_
    >>> (labels == labels[0]).tolist()
    [True, True, False, False]
    """

    method = "constrained-kmeans"

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        must_link: Any = None,
        cannot_link: Any = None,
    ) -> Self:
        """Fit the model to the rows of `X`.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, Dask collection, Zarr array or Dataset
            Shape (n_rows, n_features).
        y : None
            Not used. Pipelines pass it.
        sample_weight : array or Dask collection of shape (n_rows,), optional
            A row of weight 2 counts as two rows. Pairs hold for rows of weight 0 too.
        must_link, cannot_link : lists or arrays of shape (n_pairs, 2), optional
            Pairs of row numbers, counted from 0, that must be in one cluster, or cannot.
        """
        self._forget()
        constraints = Constraints.of(must_link, cannot_link)
        if not len(constraints.rows):
            return super().fit(X, y, sample_weight)

        def work(data: Dataset) -> None:
            self._check_size(data)
            self._fit_paired(data, constraints, constraints.colouring(self.n_clusters), X)

        return self._fit_by(work, X, sample_weight)

    def _fit_paired(
        self, data: Dataset, constraints: Constraints, known: Vector | None, X: Any
    ) -> None:
        pairs = constraints.rows, constraints.must, constraints.cannot
        with self._iterating(self._comparable(data), pairs) as (rows, seed):
            moments = self._moments(rows)
            constraints.require_rows(rows.n_rows)
            sets = _means_of(rows_at(rows, constraints.rows, "paired rows"), constraints.sets)
            ties = Ties(sets, Placing(sets, constraints.graph, known))
            members = Labels(constraints.rows, constraints.sets, np.arange(sets.n_rows))
            self._fit_tied(rows, moments, self._starts(rows, moments, seed), ties, members, X)


def _means_of(rows: Block, sets: Vector) -> Block:
    """The mean of each set, in float64, and its weight. A set with none has its plain mean."""
    totals = np.bincount(sets, rows.weights_or_ones())
    weights = np.where(totals[sets] > 0, rows.weights_or_ones(), 1)
    shares = weights / np.bincount(sets, weights)[sets]
    averaging = scipy.sparse.csr_array((shares, (sets, np.arange(len(sets)))))
    return Block(canonical(averaging @ rows.values), read_only(totals))
