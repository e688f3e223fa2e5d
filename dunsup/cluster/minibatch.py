"""The mini-batch k-means estimator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from dunsup.cluster.assignment import Assignment
from dunsup.cluster.centroids import CentroidModel
from dunsup.cluster.seeding import Seeding
from dunsup.cluster.steps import Running, Stepping
from dunsup.engine import Dataset
from dunsup.estimator.parameters import Count, NonNegative, Seed, draw_seed
from dunsup.numerics.moments import Moments
from dunsup.numerics.streams import branch


class MiniBatchKMeans(CentroidModel):
    """Divide rows into clusters by k-means on small batches, or on a stream.

    Approximate: each centre is the running mean of the rows that batches have given it. Batches
    are drawn across all blocks, so the order of the rows does not matter, and one pass draws many
    of them. The input is decoded once, and memory grows with clusters x columns.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    init : str, array of shape (n_clusters, n_features) or callable
        How to start: "k-means||", "k-means++" or "random", as for k-means.
    n_init : int or "auto"
        The number of seedings, of which the best is run. "auto" is 3 for "random" and else 1.
    init_size : int, optional
        The rows of the sample that is seeded on. By default 3 batches, or 12 for each cluster.
    batch_size : int
        The rows of a batch.
    max_iter : int
        The most times that the batches add up to all rows.
    tol : float
        Stop when a batch shifts the centres by less than this share of the mean variance.
    max_no_improvement : int, optional
        Stop after this many batches that do not lower the smoothed inertia.
    reassignment_ratio : float
        Move a centre to a random row if it has won less than this share of the most.
    compute_labels : bool
        Whether to make a last pass for the labels, the sizes and the exact inertia.
    metric : str
        "euclidean", or "cosine", which has unit centres and 1 - cosine as the cost.
    random_state : int, optional
        The seed.

    Attributes
    ----------
    cluster_centers_, cluster_sizes_, labels_, inertia_
        As for `KMeans`. After `partial_fit` the sizes are of all batches, and the rest of the last.
    n_iter_, n_steps_ : int
        The times that all rows were drawn, rounded up, and the number of batches.

    Examples
    --------
    >>> import dunsup as du
    >>> model = du.MiniBatchKMeans(2, random_state=0)
    >>> for batch in [[0.0], [10.0]], [[1.0], [11.0]]:
    ...     model = model.partial_fit(batch)
    >>> sorted(model.cluster_centers_.ravel().tolist())
    [0.5, 10.5]
    """

    method = "minibatch-kmeans"

    def __init__(
        self,
        n_clusters: Count = 8,
        *,
        init: Literal["k-means||", "k-means++", "random"] | np.ndarray | Callable = "k-means||",
        n_init: Count | Literal["auto"] = "auto",
        init_size: Count | None = None,
        batch_size: Count = 1024,
        max_iter: Count = 100,
        tol: NonNegative = 0.0,
        max_no_improvement: Count | None = 10,
        reassignment_ratio: NonNegative = 0.0,
        compute_labels: bool = True,
        metric: Literal["euclidean", "cosine"] = "euclidean",
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.init_size = init_size
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.reassignment_ratio = reassignment_ratio
        self.compute_labels = compute_labels
        self.metric = metric
        self.random_state = random_state

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> MiniBatchKMeans:
        """Take one step with all of `X` as the batch. The first batch is also seeded on."""
        first = not hasattr(self, "cluster_centers_")
        with (
            self._training(X, sample_weight, reset=first) as given,
            self._comparable(given).cached_floats() as data,
        ):
            if first:
                self._check_size(data)
                seed = draw_seed(self.random_state)
                before = Running.at(self._seeded(data, self._moments(data), seed))
            else:
                seed, before = self._seed_, self._running()
            rows = Assignment(data, len(before.centres))
            after = self._stepping(seed).on_all(rows, before)
            self._store(after, seed, rows, X)
            self.cluster_sizes_ = after.weights
            self.n_rows_ = data.n_rows + (0 if first else self.n_rows_)
        return self

    def _fit_comparable(self, data: Dataset, X: Any) -> None:
        with self._iterating(data) as (data, seed):
            moments = self._moments(data)
            running = self._stepping(seed).until_converged(
                data,
                lambda: self._seeded(data, moments, seed),
                max_steps=max(1, self.max_iter * data.n_rows // min(self.batch_size, data.n_rows)),
                tolerance=self.tol * moments.variance.mean(),
                patience=self.max_no_improvement,
            )
            self._store(running, seed, Assignment(data, self.n_clusters), X)
        self.n_iter_ = -(-running.n_steps * min(self.batch_size, data.n_rows) // data.n_rows)
        if self.compute_labels:
            self._warn_of_empty_clusters()
        else:
            self.inertia_ = self._cost_of(running.smoothed_cost * moments.weight)

    def _stepping(self, seed: int) -> Stepping:
        return Stepping(self.batch_size, self.reassignment_ratio, self._spherical, seed)

    def _seeded(self, data: Dataset, moments: Moments, seed: int) -> np.ndarray:
        size = self.init_size or 3 * max(self.batch_size, 4 * self.n_clusters)
        seeding = Seeding(self.init, self.n_clusters, self._spherical, size)
        n_starts = self._n_starts(if_random=3)
        starts = [seeding.centres(data, moments, branch(seed, "start", i)) for i in range(n_starts)]
        rows = Assignment(data, self.n_clusters)
        return min(starts, key=lambda start: rows.costs(start).inertia if n_starts > 1 else 0)

    def _running(self) -> Running:
        start = Running.at(self.cluster_centers_.astype(np.float64))
        return start._replace(means=self._means_, weights=self._weights_, n_steps=self.n_steps_)

    def _store(self, running: Running, seed: int, rows: Assignment, X: Any) -> None:
        costs = self._costs(rows, running.centres, X) if self.compute_labels else None
        self.cluster_centers_ = running.centres.astype(rows.data.dtype)
        self.cluster_sizes_ = self._weights_ = running.weights
        self._means_, self._seed_, self.n_steps_ = running.means, seed, running.n_steps
        for name in "labels_", "inertia_":
            self.__dict__.pop(name, None)
        if costs:
            self._describe(costs, X)
