"""The estimator for k-means from a few labelled rows."""

from __future__ import annotations

from functools import partial
from itertools import count, islice
from typing import Any, Literal

import numpy as np
import scipy.sparse
from scipy.optimize import linear_sum_assignment

from dunsup.cluster.lloyd import centres_of
from dunsup.cluster.seeding import Seeding
from dunsup.cluster.tallies import Tally, tally
from dunsup.cluster.ties import Ties
from dunsup.engine import Block, Dataset, Schema
from dunsup.estimator import RowFunction
from dunsup.estimator.parameters import Count, NonNegative, Seed
from dunsup.numerics.arrays import Matrix, Vector, canonical, dense, read_only
from dunsup.numerics.distances import all_distances
from dunsup.numerics.moments import Moments
from dunsup.numerics.streams import branch
from dunsup.semi_supervised.base import Guided, as_classes, label_column
from dunsup.semi_supervised.kmeans.base import GuidedKMeans, labelled_part
from dunsup.semi_supervised.labels import Labels


class SeededKMeans(Guided, GuidedKMeans):
    """Cluster rows by k-means, where labelled rows start the centres and keep their class.

    Each class has one cluster, and any further clusters find groups that no one has labelled.
    Exact: each iteration is one pass over all rows. The input is decoded once, and memory grows
    with clusters x columns and with the number of labels.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, at least that of the classes. By default one for each class.
    max_iter : int
        The most iterations.
    tol : float
        Stop when the centres' squared shifts add up to this share of the mean variance.
    metric : str
        "euclidean", or "cosine", which has unit centres and 1 - cosine as the cost.
    random_state : int, optional
        The seed, for the clusters that have no class.

    Attributes
    ----------
    classes_, class_count_ : arrays of shape (n_classes,)
        The classes, sorted, and the number of labelled rows in each.
    cluster_labels_ : array of shape (n_clusters,)
        What `predict` gives for each centre: the classes, then new numbers or "cluster_3" and on.
    labels_ : shape (n_rows,)
        A labelled row's class, and `predict` for the others. Lazy if the input was lazy.
    cluster_centers_, cluster_sizes_, inertia_, n_iter_, history_
        As for `KMeans`.

    Examples
    --------
    >>> import dunsup as du
    >>> X = [[0.0], [1.0], [10.0], [11.0], [20.0], [21.0]]
    >>> du.SeededKMeans(3).fit(X, {0: "low", 5: "high"}).labels_.tolist()
    ['low', 'low', 'cluster_2', 'cluster_2', 'high', 'high']
    """

    method = "seeded-kmeans"
    fit_from: Any = None  # The labels say where it starts.

    def __init__(
        self,
        n_clusters: Count | None = None,
        *,
        max_iter: Count = 300,
        tol: NonNegative = 1e-4,
        metric: Literal["euclidean", "cosine"] = "euclidean",
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters  # type: ignore[assignment]
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.random_state = random_state

    @property
    def _n_centres(self) -> int:
        return self.n_clusters or len(self.classes_)

    def _fit_labelled(self, data: Dataset, labels: Labels, X: Any) -> None:
        if self._n_centres < len(labels.classes):
            raise ValueError(
                f"n_clusters is {self._n_centres:,}, and the labels have {len(labels.classes):,} "
                "classes, each of which needs a cluster. Ask for more, or leave it out."
            )
        self._check_size(data)
        self.cluster_labels_ = _with_new_names(labels.classes, self._n_centres)
        with self._iterating_with(self._comparable(data), labels) as (rows, seed):
            moments = self._moments(rows)
            classes = _class_means(rows, labels)
            start = partial(self._start, classes, rows, moments, branch(seed, "start"))
            self._fit_tied(rows, moments, [start], Ties(classes), labels, X)

    def _start(self, classes: Block, rows: Dataset, moments: Moments, seed: int) -> Matrix:
        """The classes' means, and those centres of a plain seeding that no class stands in for."""
        means = dense(classes.values).copy()
        if self._n_centres > len(means):
            plain = Seeding("k-means||", self._n_centres, self._spherical).centres(
                rows, moments, seed
            )
            _, replaced = linear_sum_assignment(all_distances(classes.values, plain) ** 2)
            means = np.r_[means, np.delete(plain, replaced, axis=0)]
        return centres_of(means, means, spherical=self._spherical)

    def _label_column(self) -> tuple[Schema, Vector]:
        return label_column(self.cluster_labels_)

    def _label(self, schema: Schema) -> RowFunction:
        return as_classes(super()._label(schema), self.cluster_labels_)


def _class_means(rows: Dataset, labels: Labels) -> Block:
    """The mean and the weight of each class's labelled rows, from one pass."""
    origins = np.zeros((len(labels.classes), rows.n_features))
    joined = rows.sum(_tally, labels, origins, statistic_bytes=origins.nbytes)
    for name in labels.classes[joined.weights == 0][:1]:
        raise ValueError(
            f'The labelled rows of class "{name}" have zero weight, or with metric="cosine" are '
            "zero, so they cannot start a centre. Label other rows of it."
        )
    means = joined.added_to(origins, joined.weights)
    like_rows = scipy.sparse.csr_array(means) if rows.schema.sparse else means
    return Block(canonical(like_rows), read_only(joined.weights))


def _tally(block: Block, labels: Labels, origins: Matrix) -> Tally:
    return tally(*labelled_part(block, labels), origins)


def _with_new_names(classes: Vector, n_clusters: int) -> Vector:
    """The classes, and a name that none of them has for each further cluster."""
    n_new = n_clusters - len(classes)
    if not n_new:
        return classes
    if not classes.dtype.hasobject:
        return np.r_[classes.astype(np.int64), int(classes[-1]) + 1 + np.arange(n_new)]
    taken = set(classes)
    names = (name for i in count(len(classes)) if (name := f"cluster_{i}") not in taken)
    return np.array([*classes, *islice(names, n_new)], object)
