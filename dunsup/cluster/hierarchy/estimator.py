"""The agglomerative clustering estimator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from dunsup.cluster.hierarchy.dendrogram import dendrogram
from dunsup.cluster.hierarchy.linkages import OF_CENTRES, Cost, Linkage, merges_of
from dunsup.cluster.hierarchy.merges import clusters_after, n_merges_below
from dunsup.cluster.summarised import SummaryClusterer, members_in_kind, require_enough
from dunsup.engine import Dataset, aside
from dunsup.engine.team import holding
from dunsup.estimator.parameters import Count, NonNegative, check_parameters
from dunsup.estimator.pictures import Picture
from dunsup.neighbours.index import announce_hours
from dunsup.neighbours.metrics import Metric, Space
from dunsup.numerics.arrays import Matrix, Rows, Vector

_SEED = 0
_DEFAULT_CLUSTERS = 2
_ABOVE_ZERO = float(np.nextafter(0, 1))


class AgglomerativeClustering(SummaryClusterer):
    """Merge the two nearest clusters again and again, and cut the tree that this makes.

    Exact while that is practical, with the leaves in one process. Single, Ward and centroid linkage
    take memory in proportion to the leaves, and average and complete linkage to their square. Past
    that size the leaves are weighted summaries, found in five passes, and memory does not grow with
    the rows. The input is read once. A new row gets the cluster of the nearest leaf.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters. It is 2 if there is no distance threshold either.
    distance_threshold : float, optional
        Instead of a number of clusters: the linkage at and above which clusters are not merged.
    linkage : str
        The distance between two clusters. "single", "complete" and "average" are the least, the
        greatest and the mean distance between their rows. "centroid" is that between their means,
        and "ward" is the root of twice what merging them adds to the sum of squares.
    metric : str
        The distance between rows. "ward" and "centroid" take "euclidean" or "mahalanobis".
        "haversine" takes latitude and longitude in radians, and "haversine-km" in degrees.
    metric_params : dict, optional
        For "mahalanobis", the covariance `V` or its inverse `VI`. The default is that of the rows.
    exact : bool or "auto"
        true to make each row a leaf, and false to use summaries. "auto" decides by the size of the
        input, and warns if it uses summaries.
    n_summaries : int
        The number of leaves if the fit is not exact.

    Attributes
    ----------
    labels_ : shape (n_rows,)
        Lazy, and not saved, if the input was lazy.
    linkage_matrix_ : array of shape (n_leaves_ - 1, 4)
        The tree, in SciPy's form. Its leaves are the rows that have weight, or the summaries.
    children_, distances_ : arrays
        Its first two columns and its third, as in scikit-learn.
    exact_ : bool
    n_clusters_, n_leaves_ : int
    cluster_sizes_ : array of shape (n_clusters_,)
        The weight of each cluster's rows.

    Examples
    --------
    >>> model = AgglomerativeClustering(2, linkage="single").fit([[0.0], [1.0], [3.0], [10.0]])
    >>> model.labels_.tolist(), model.distances_.tolist()
    ([0, 0, 0, 1], [1.0, 2.0, 7.0])
    >>> model.cut(distance_threshold=1.5).labels_.tolist()
    [0, 0, 1, 2]
    """

    method = "agglomerative"

    def __init__(
        self,
        n_clusters: Count | None = None,
        *,
        distance_threshold: NonNegative | None = None,
        linkage: Linkage = "ward",
        metric: Metric = "euclidean",
        metric_params: dict[str, Any] | None = None,
        exact: bool | Literal["auto"] = "auto",
        n_summaries: Count = 10_000,
    ) -> None:
        self.n_clusters = n_clusters
        self.distance_threshold = distance_threshold
        self.linkage = linkage
        self.metric = metric
        self.metric_params = metric_params
        self.exact = exact
        self.n_summaries = n_summaries

    @property
    def children_(self) -> Matrix:
        return self.linkage_matrix_[:, :2].astype(np.intp)

    @property
    def distances_(self) -> Vector:
        return self.linkage_matrix_[:, 2]

    def cut(
        self, n_clusters: int | None = None, *, distance_threshold: float | None = None
    ) -> Self:
        """The model that these parameters would have given, made from this one's tree."""
        check_is_fitted(self)
        model = clone(self).set_params(n_clusters=n_clusters, distance_threshold=distance_threshold)
        model._adopt(self)
        return model

    @classmethod
    def fit_together(cls, candidates: Sequence[Self], X: Any) -> None:
        """Fit each of the candidates to `X`. Those that differ only in their cut share a tree."""
        trees: dict[tuple[Any, ...], Self] = {}
        for model in candidates:
            key = model.linkage, model.metric, model.exact, model.n_summaries
            if key in trees and not model.metric_params:
                model._adopt(trees[key])
            elif not model.fit(X).metric_params:
                trees[key] = model

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        yield dendrogram(self.linkage_matrix_, self._rows_[:, -1].astype(np.intp), self.linkage)

    def _fit(self, data: Dataset, X: Any) -> None:
        if self.linkage in OF_CENTRES and not Space(self.metric).is_euclidean:
            raise ValueError(
                f'"{self.linkage}" linkage needs means, which the metric "{self.metric}" does not '
                'have. Use "average" linkage, or "euclidean" distances of normalized rows.'
            )
        self._check_cut(0)
        data = data.cache()
        cost, work = self._choose_leaves(data.n_rows, data.n_features)
        with holding(cost.nbytes, work, self._advice):
            with aside():
                announce_hours(cost.core_seconds, work, self._advice)
            leaves = self._summaries(data, self.n_summaries, "weighted summaries", _SEED)
            merges = merges_of(self.linkage, leaves, self._space, self._advice)
            self.linkage_matrix_, self.n_leaves_ = merges.linkage_matrix(), len(leaves.rows)
            self._weights_, self._members_ = leaves.weights, members_in_kind(leaves, data, X)
            self._cut(leaves.rows)

    def _choose_leaves(self, n_rows: int, n_columns: int) -> tuple[Cost, str]:
        """Set `exact_`, and give what that costs and what to call it."""
        cost_of = partial(Cost.of, self.linkage, Space(self.metric), n_columns=n_columns)
        is_practical = cost_of(n_rows).is_practical
        self.exact_ = self._is_exact(n_rows, self.n_summaries, is_practical=is_practical)
        self._check_cut(n_rows)
        n_leaves, noun = (n_rows, "rows") if self.exact_ else (self.n_summaries, "summaries")
        return cost_of(n_leaves), f"A hierarchy of {n_leaves:,} {noun}"

    @property
    def _advice(self) -> str:
        if self.exact_:
            return "Cluster summaries of the rows, with exact=False (--exact false)"
        return "Lower n_summaries, reduce the columns with --pca"

    def _check_cut(self, n_rows: int) -> None:
        if self.distance_threshold is None:
            count = self.n_summaries if n_rows and not self.exact_ else 0
            require_enough(self.n_clusters or _DEFAULT_CLUSTERS, n_rows, count, "n_summaries")
        elif self.n_clusters is not None:
            raise ValueError("Give n_clusters or distance_threshold, and not both.")

    def _adopt(self, fitted: Self) -> None:
        """Take the tree of a model that differs only in its cut."""
        check_parameters(type(self).__init__, self.get_params(deep=False))
        self._forget()
        self.__dict__.update({name: v for name, v in vars(fitted).items() if name.endswith("_")})
        try:
            self._check_cut(fitted.n_rows_)
            self._cut(fitted._rows_[:, :-1])
        except BaseException:
            self._forget()
            raise

    def _cut(self, rows: Matrix) -> None:
        tree = self.linkage_matrix_
        if self.distance_threshold is None:
            n_merges = self.n_leaves_ - (self.n_clusters or _DEFAULT_CLUSTERS)
        else:
            n_merges = n_merges_below(tree, self.distance_threshold)
        n_merges = max(n_merges, n_merges_below(tree, _ABOVE_ZERO))  # Copies stay together.
        self.n_clusters_, members = self.n_leaves_ - n_merges, getattr(self, "_members_", None)
        self._set_clusters(rows, self._weights_, clusters_after(tree, n_merges), members)
