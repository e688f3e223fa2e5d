"""k-means against scikit-learn and dask-ml."""

from functools import partial

import dask.array
import dask_ml.cluster
import numpy as np
import sklearn.cluster
from sklearn.metrics import pairwise_distances_argmin

import dunsup as du
from benchmarks.data import blobs, fashion_mnist
from benchmarks.harness import Contest, case

DATA = {
    "2Mx32-k64": (partial(blobs, 2_000_000, 32, 64), 64),
    "4Mx4-k16": (partial(blobs, 4_000_000, 4, 16), 16),
    "fashion-k100": (fashion_mnist, 100),
}


def inertia(X, models):
    """The mean inertia of the models, computed in float64 by neither contender."""
    total = 0.0
    for model in models:
        centres = np.asarray(model.cluster_centers_, np.float64)
        for rows in np.array_split(X, 20):
            rows = rows.astype(np.float64)
            total += np.square(rows - centres[pairwise_distances_argmin(rows, centres)]).sum()
    return total / len(models)


def thirty_iterations(make, k):
    X = make()
    settings = {"n_clusters": k, "init": X[:k], "n_init": 1, "max_iter": 30, "tol": 0}
    peer = partial(sklearn.cluster.KMeans, **settings)
    contenders = {
        "dunsup": lambda: [du.KMeans(**settings).fit(X)],
        "scikit-learn, Lloyd": lambda: [peer(algorithm="lloyd").fit(X)],
        "scikit-learn, Elkan": lambda: [peer(algorithm="elkan").fit(X)],
    }
    return Contest(contenders, partial(inertia, X), tolerance=1e-4)


def defaults(make, k):
    """Three seeds each, since both the time and the inertia depend on the start."""
    X = make()
    chunked = dask.array.from_array(X, chunks=(len(X) // 8, -1)).persist()

    def fits(kind, rows):
        return lambda: [kind(n_clusters=k, random_state=seed).fit(rows) for seed in range(3)]

    contenders = {
        "dunsup": fits(du.KMeans, X),
        "scikit-learn": fits(sklearn.cluster.KMeans, X),
        "dask-ml": fits(dask_ml.cluster.KMeans, chunked),
    }
    return Contest(contenders, partial(inertia, X))


for name, (make, k) in DATA.items():
    case(f"kmeans-30-iterations-{name}", partial(thirty_iterations, make, k))
case(
    "kmeans-30-iterations-no-clusters",
    partial(thirty_iterations, partial(blobs, 2_000_000, 32, 1), 64),
)
for name, (make, k) in DATA.items():
    case(f"kmeans-defaults-{name}", partial(defaults, make, k))
