"""The spectral clustering estimator."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from dunsup.cluster.kmeans import KMeans
from dunsup.cluster.spectral.embedding import BYTES_AN_ENTRY, N_SPARE, spectrum
from dunsup.cluster.spectral.pieces import joined_pieces
from dunsup.cluster.summarised import SummaryClusterer, members_in_kind, require_enough
from dunsup.engine import Dataset, aside
from dunsup.engine.team import holding
from dunsup.estimator.parameters import Count, Seed, draw_seed
from dunsup.estimator.pictures import Axis, Layer, Line, Picture, Plot, Threshold
from dunsup.neighbours.affinity import GraphModel, neighbour_graph
from dunsup.neighbours.metrics import Metric
from dunsup.neighbours.summaries import Summaries
from dunsup.numerics.arrays import Rows, Vector
from dunsup.numerics.streams import branch

_LIGHTEST = 1e-50


class SpectralClustering(SummaryClusterer, GraphModel):
    """Cut the graph of nearest neighbours where it is thinnest.

    The clusters are those of k-means in the leading eigenvectors of the graph's normalized
    Laplacian. Exact while that is practical, with about 2 kB for each row in one process. Past that
    size the graph is one of weighted landmarks, found in five passes, and memory does not grow with
    the rows. The input is read once. A new row gets the cluster of the nearest node.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    n_neighbors : int
        The number of others that each node is joined to.
    affinity : str
        The strength of a link. For "adaptive" it falls with the distance, as a bell whose width
        follows the node's farthest neighbour. For "nearest_neighbors" all are equal.
    metric : str
        The distance. "haversine" takes latitude and longitude in radians, and "haversine-km"
        takes them in degrees.
    metric_params : dict, optional
        For "mahalanobis", the covariance `V` or its inverse `VI`. The default is that of the rows.
    exact : bool or "auto"
        true to make each distinct row a node, and false to use landmarks. "auto" decides by the
        size of the input, and warns if it uses landmarks.
    n_landmarks : int
        The number of nodes if the fit is not exact.
    random_state : int, optional
        The seed.

    Attributes
    ----------
    labels_ : shape (n_rows,)
        Lazy, and not saved, if the input was lazy.
    exact_ : bool
    n_connected_components_ : int
        The number of pieces of the graph.
    eigenvalues_ : array
        The Laplacian's least `n_clusters`, and estimates of the next three. It is empty if the
        pieces have decided the clusters.
    cluster_sizes_ : array of shape (n_clusters,)
        The weight of each cluster's rows.

    Examples
    --------
    >>> angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    >>> ring = np.c_[np.cos(angles), np.sin(angles)]
    >>> model = SpectralClustering(2, random_state=0).fit(np.r_[ring, 2 * ring])
    >>> model.cluster_sizes_.tolist(), model.predict([[0.0, 1.1], [1.8, 0.0]]).tolist()
    ([100.0, 100.0], [1, 0])
    """

    method = "spectral"

    def __init__(
        self,
        n_clusters: Count = 8,
        *,
        n_neighbors: Count = 10,
        affinity: Literal["adaptive", "nearest_neighbors"] = "adaptive",
        metric: Metric = "euclidean",
        metric_params: dict[str, Any] | None = None,
        exact: bool | Literal["auto"] = "auto",
        n_landmarks: Count = 10_000,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.affinity = affinity
        self.metric = metric
        self.metric_params = metric_params
        self.exact = exact
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        if count := len(self.eigenvalues_):
            layers: list[Layer] = [
                Line(np.arange(1, count + 1), self.eigenvalues_, dots=True),
                Threshold(f"{self.n_clusters} clusters", x=self.n_clusters + 0.5),
            ]
            yield Plot(
                "Spectrum of the neighbour graph",
                Axis("rank"),
                Axis("eigenvalue", from_zero=True),
                layers,
                "Each eigenvalue near zero stands for a group of rows with few links to the rest. "
                "The number of clusters suits the data if the values jump just after the line.",
            )

    def _fit(self, data: Dataset, X: Any) -> None:
        data, seed = data.cache(), draw_seed(self.random_state)
        n_rows, solver_bytes = data.n_rows, BYTES_AN_ENTRY * (self.n_clusters + N_SPARE)
        need = self._choose_nodes(n_rows, data.n_features, solver_bytes)
        n_nodes = n_rows if self.exact_ else self.n_landmarks
        require_enough(self.n_clusters, n_rows, n_nodes, "n_landmarks")
        with holding(*need):
            nodes = self._summaries(data, self.n_landmarks, "landmarks", seed, distinct=True)
            clusters = self._clusters(nodes, seed)
        self._set_clusters(nodes.rows, nodes.weights, clusters, members_in_kind(nodes, data, X))

    def _clusters(self, nodes: Summaries, seed: int) -> Vector:
        space, count, weigh = self._space, int(self.n_clusters), self.affinity == "adaptive"
        weights = np.maximum(nodes.weights / nodes.weights.max(), _LIGHTEST)
        graph = neighbour_graph(nodes.rows, space, self.n_neighbors, weigh=weigh)
        n_pieces, pieces = connected_components(graph, connection="strong")
        self.n_connected_components_, self.eigenvalues_ = int(n_pieces), np.empty(0)
        if len(weights) <= count:
            return np.arange(len(weights))
        if n_pieces >= count:
            return joined_pieces(space.points(nodes.rows), space.kind, weights, pieces, count)
        # A link between two nodes stands for one between each pair of their rows.
        graph = csr_array(graph * weights * weights[:, None])
        random = np.random.default_rng(branch(seed, "eigenvectors"))
        self.eigenvalues_, vectors = spectrum(graph, pieces, count, random)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        with aside():
            means = KMeans(count, random_state=branch(seed, "k-means"))
            return means.fit_predict(vectors, sample_weight=weights)
