"""Peers that are not estimators, or not of the same job, in the form of one.

One that has `takes` is left out of the cells whose rows it cannot take, or is hopeless on.
"""

import os
from typing import Any

import numpy as np
import scipy.sparse
import scipy.spatial
from sklearn import cluster, linear_model, mixture, neural_network, svm

from benchmarks.matrix import inputs
from benchmarks.peers import tuned_faiss

# Trees and grids search every row in more columns than this.
_MOST_COLUMNS_OF_TREES = 20


class Peer:
    def __init__(self, k: int, width: int) -> None:
        self.k, self.width = k, width

    def takes(self, X: Any) -> bool:
        return not scipy.sparse.issparse(X)


class _ForNarrowRows(Peer):
    def takes(self, X: Any) -> bool:
        return super().takes(X) and self.width <= _MOST_COLUMNS_OF_TREES


class KDTree(_ForNarrowRows):
    def fit(self, X: Any) -> Any:
        self.tree = scipy.spatial.KDTree(X)
        return self

    def kneighbors(self, X: Any) -> Any:
        return self.tree.query(X, self.k, workers=-1)


class Faiss(Peer):
    def takes(self, X: Any) -> bool:
        """It would round other rows to float32."""
        return super().takes(X) and getattr(X, "dtype", None) == np.float32

    def fit(self, X: Any) -> Any:
        self.index = tuned_faiss().IndexFlatL2(self.width)
        self.index.add(X)
        return self

    def kneighbors(self, X: Any) -> Any:
        return self.index.search(X, self.k)


class GridDBSCAN(_ForNarrowRows):
    EPS = 2.0

    def fit(self, X: Any) -> Any:
        from dbscan import DBSCAN

        self.labels_, _ = DBSCAN(np.ascontiguousarray(X, np.float64), self.EPS, 5)
        return self


class Fastcluster(Peer):
    def fit(self, X: Any) -> Any:
        import fastcluster
        from scipy.cluster.hierarchy import fcluster

        link = fastcluster.linkage_vector if self.width < 20 else fastcluster.linkage
        self.labels_ = fcluster(link(np.asarray(X), "ward"), self.k, "maxclust")
        return self


class Histogramdd(Peer):
    def fit(self, X: Any) -> Any:
        self.densities, self.edges = np.histogramdd(np.asarray(X), self.k, density=True)
        return self

    def score_samples(self, X: Any) -> Any:
        columns = zip(self.edges, np.asarray(X).T, strict=True)
        places = tuple(np.searchsorted(edges[1:-1], x, "right") for edges, x in columns)
        return np.log(self.densities[places])


class Tomotopy(Peer):
    SWEEPS = 100

    def takes(self, X: Any) -> bool:
        return True

    def fit(self, X: Any) -> Any:
        import tomotopy

        self.model = tomotopy.LDAModel(k=self.k, alpha=1 / self.k, eta=1 / self.k, seed=0)
        self.model.optim_interval = 0
        for words in self._documents(X):
            self.model.add_doc(words)
        self.model.train(self.SWEEPS, workers=os.cpu_count())
        return self

    def transform(self, X: Any) -> Any:
        documents = list(map(self.model.make_doc, self._documents(X)))
        return self.model.infer(documents, iterations=20, workers=os.cpu_count())[0]

    def _documents(self, X: Any) -> list[list[str]]:
        words = np.arange(X.shape[1]).astype(str).astype(object)
        counts = X.data.astype(int)
        ends = np.r_[0, counts.cumsum()][X.indptr[1:-1]]
        return [each.tolist() for each in np.split(words[X.indices.repeat(counts)], ends)]


class MLP(Peer):
    """A network that is trained to give its input back, from rows that it scales as ours do."""

    HIDDEN, EPOCHS, BATCH = 48, 4, 128

    def fit(self, X: Any) -> Any:
        X = np.asarray(X, np.float32)
        self.mean, self.scale = X.mean(axis=0), X.std()
        rows = (X - self.mean) / self.scale
        self.network = neural_network.MLPRegressor(
            hidden_layer_sizes=(self.HIDDEN, self.k, self.HIDDEN),
            batch_size=self.BATCH,
            max_iter=self.EPOCHS,
            random_state=0,
        ).fit(rows, rows)
        return self

    def transform(self, X: Any) -> Any:
        return self._through(0, (np.asarray(X) - self.mean) / self.scale)

    def inverse_transform(self, X: Any) -> Any:
        return self._through(2, np.asarray(X)) * self.scale + self.mean

    def _through(self, layer: int, rows: np.ndarray) -> np.ndarray:
        matrices, biases = self.network.coefs_[layer:], self.network.intercepts_[layer:]
        return np.maximum(rows @ matrices[0] + biases[0], 0) @ matrices[1] + biases[1]


class _Wrapped(Peer):
    """Is applied as the scikit-learn model that its `fit` makes."""

    model: Any

    def takes(self, X: Any) -> bool:
        return True

    def predict(self, X: Any) -> Any:
        return self.model.predict(X)


class KMeansFromLabels(_Wrapped):
    def fit(self, X: Any, y: np.ndarray) -> Any:
        means = _class_means(X, y)
        self.model = cluster.KMeans(len(means), init=means).fit(X)
        return self


class KMeansWithoutPairs(_Wrapped):
    def fit(self, X: Any, must_link: np.ndarray, cannot_link: np.ndarray) -> Any:
        self.model = cluster.KMeans(self.k, random_state=0).fit(X)
        return self


class MixtureFromLabels(_Wrapped):
    takes = Peer.takes

    def fit(self, X: Any, y: np.ndarray) -> Any:
        means = _class_means(X, y)
        self.model = mixture.GaussianMixture(
            len(means), covariance_type="tied", means_init=means, init_params="random_from_data"
        )
        self.model.set_params(random_state=0).fit(X)
        return self


class SVMWithAllLabels(_Wrapped):
    def fit(self, X: Any, y: np.ndarray) -> Any:
        self.model = svm.LinearSVC().fit(X, inputs.groups(len(y)))
        return self


class LeastConfidence(_Wrapped):
    def fit(self, X: Any, y: np.ndarray) -> Any:
        self.model = linear_model.LogisticRegression().fit(X[y >= 0], y[y >= 0])
        return self

    def query(self, X: Any, n: int) -> Any:
        return np.argpartition(self.model.predict_proba(X).max(axis=1), n)[:n]


def _class_means(X: Any, y: np.ndarray) -> np.ndarray:
    return np.array([X[y == label].mean(axis=0) for label in np.unique(y[y >= 0])])
