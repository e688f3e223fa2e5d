"""The k-means estimator."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from dunsup.cluster.assignment import Assignment
from dunsup.cluster.centroids import CentroidModel
from dunsup.cluster.lloyd import lloyd, relative_tolerance
from dunsup.cluster.seeding import Seeding
from dunsup.cluster.ties import Ties
from dunsup.engine import Dataset
from dunsup.engine.loop import best_of
from dunsup.estimator.parameters import Count, NonNegative, Seed
from dunsup.estimator.pictures import Axis, Picture, convergence
from dunsup.numerics.arrays import Matrix, Rows, Vector
from dunsup.numerics.moments import Moments
from dunsup.numerics.streams import branch


class _Run(NamedTuple):
    loss: float
    centres: Matrix
    shifts: Vector
    tied: Vector


class LloydModel(CentroidModel):
    """Centres that Lloyd's algorithm finds on all rows."""

    max_iter: int
    tol: float

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        caption = "How far the centres moved in each iteration. The fit ends when they settle."
        yield convergence(self.history_, Axis("summed squared shift", log=True), caption)

    def _best_run(
        self,
        rows: Assignment,
        moments: Moments,
        starts: Sequence[Callable[[], Matrix]],
        ties: Ties | None = None,
    ) -> _Run:
        """Iterate from each start, and set `history_` and `n_iter_` to those of the best."""

        def run(index: int) -> _Run:
            rows.start_over()
            clusters, *_ = lloyd(
                rows,
                starts[index],
                spherical=self._spherical,
                max_iter=self.max_iter,
                tolerance=partial(relative_tolerance, self.tol, moments),
                ties=ties,
            )
            inertia = rows.costs(clusters.centres).inertia if len(starts) > 1 else 0.0
            inertia += ties.inertia(clusters.centres, clusters.tied) if ties else 0.0
            return _Run(inertia, clusters.centres, clusters.shifts, clusters.tied)

        best = best_of(len(starts), _Run, run)
        self.history_, self.n_iter_ = best.shifts, len(best.shifts)
        return best


class KMeans(LloydModel):
    """Divide rows into clusters around centres, by k-means.

    Exact: each iteration is one of Lloyd's algorithm on all rows, in one pass. Seeding takes about
    five more passes. The input is decoded once, and memory grows with clusters x columns.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    init : str, array of shape (n_clusters, n_features) or callable
        How to start. "k-means||" seeds on a sample that favours badly served rows, then moves
        useless centres to the worst clusters. "k-means++" stops before the moves, and "random"
        takes rows at random. A function is called as `init(sample, n_clusters, random_state)`.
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
    cluster_centers_ : array of shape (n_clusters, n_features)
    cluster_sizes_ : array of shape (n_clusters,)
        The weight of each cluster's rows.
    labels_ : shape (n_rows,)
        Each training row's cluster. Lazy, and not saved, if the input was lazy.
    inertia_ : float
        The weighted sum of the rows' costs: squared distances, or 1 - cosine.
    n_iter_ : int
    history_ : array of shape (n_iter_,)
        The sum of the centres' squared shifts in each iteration.

    Examples
    --------
    >>> import dunsup as du
    >>> model = du.KMeans(2, random_state=0).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> sorted(model.cluster_centers_.ravel().tolist()), model.inertia_
    ([0.5, 10.5], 1.0)
    """

    method = "kmeans"

    def __init__(
        self,
        n_clusters: Count = 8,
        *,
        init: Literal["k-means||", "k-means++", "random"] | np.ndarray | Callable = "k-means||",
        n_init: Count | Literal["auto"] = "auto",
        max_iter: Count = 300,
        tol: NonNegative = 1e-4,
        metric: Literal["euclidean", "cosine"] = "euclidean",
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.random_state = random_state

    def _fit_comparable(self, data: Dataset, X: Any) -> None:
        with self._iterating(data) as (data, seed):
            moments = self._moments(data)
            rows = Assignment(data, self.n_clusters)
            best = self._best_run(rows, moments, self._starts(data, moments, seed))
            costs = self._costs(rows, best.centres, X)
        self.cluster_centers_ = best.centres.astype(data.dtype)
        self._describe(costs, X)
        self._warn_of_empty_clusters()

    def _starts(self, data: Dataset, moments: Moments, seed: int) -> list[Callable[[], Matrix]]:
        seeding = Seeding(self.init, self.n_clusters, self._spherical)
        seeds = (branch(seed, "start", index) for index in range(self._n_starts(if_random=10)))
        return [partial(seeding.centres, data, moments, own) for own in seeds]
