"""k-means against scikit-learn and dask-ml."""

from functools import partial

import dask.array
import dask_ml.cluster
import numpy as np
import sklearn.cluster
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances_argmin, pairwise_distances_argmin_min

import dunsup as du
from benchmarks.cases.text import posts
from benchmarks.data import SHARED, blobs, fashion_mnist
from benchmarks.harness import Contest, case, report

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


def sparse_inertia(X, models):
    found = (pairwise_distances_argmin_min(X, model.cluster_centers_)[1] for model in models)
    return np.mean([np.square(distances).sum() for distances in found])


def tfidf_of_posts():
    """20 Newsgroups with all its words: 18,846 x 133,508."""
    return TfidfVectorizer().fit_transform(posts())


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


def defaults(make, k, name="KMeans", loss=inertia):
    """Three seeds each, since both the time and the inertia depend on the start."""
    X = make()

    def fits(library):
        return lambda: [getattr(library, name)(k, random_state=seed).fit(X) for seed in range(3)]

    return Contest({"dunsup": fits(du), "scikit-learn": fits(sklearn.cluster)}, partial(loss, X))


def defaults_on_dask(make, k):
    """One seed, since dask-ml takes minutes. Both get the same Dask array, held in memory.

    Its `tol` is absolute, and ours a share of the variance. Ours is lowered to stop no sooner.
    """
    X = make()
    chunked = dask.array.from_array(X, chunks=(len(X) // 8, -1)).persist()

    def fit(kind, tol=1e-4):
        return lambda: [kind(k, tol=tol, random_state=0).fit(chunked)]

    tol = 1e-4 / max(1, X.var(axis=0, dtype=np.float64).mean())
    contenders = {"dunsup": fit(du.KMeans, tol), "dask-ml": fit(dask_ml.cluster.KMeans)}
    return Contest(contenders, partial(inertia, X))


def sweep_of_k():
    """The peer only fits. Our sweep also gives each candidate's silhouette, and recommends one."""
    X, grid = blobs(2_000_000, 32, 12), range(2, 21)
    contenders = {
        "dunsup": lambda: du.sweep(du.KMeans(random_state=0), X, {"n_clusters": grid}).models,
        "scikit-learn": lambda: [sklearn.cluster.KMeans(k, random_state=0).fit(X) for k in grid],
    }
    return Contest(contenders, partial(inertia, X))


def true_clusters():
    """How many of ten seeds find every true cluster of the sets in `shared/data/shapes`."""
    for name in "s1", "s2", "s3", "s4", "a3", "d31", "unbalance", "birch1":
        stored = np.load(SHARED / "shapes" / f"{name}.npz")
        X, truth = stored["X"].astype(float), stored["labels0"]
        means = [X[truth == label].mean(axis=0) for label in np.unique(truth)]

        def finds_all(model, means=means):
            distances = cdist(model.cluster_centers_, means)
            return len(set(distances.argmin(0))) == len(set(distances.argmin(1))) == len(means)

        ours, peers = (
            sum(finds_all(kind(len(means), random_state=seed).fit(X)) for seed in range(10))
            for kind in (du.KMeans, sklearn.cluster.KMeans)
        )
        yield f"{name}: dunsup {ours}, scikit-learn {peers}"


for name, (make, k) in DATA.items():
    case(f"kmeans-30-iterations-{name}", partial(thirty_iterations, make, k))
case(
    "kmeans-30-iterations-no-clusters",
    partial(thirty_iterations, partial(blobs, 2_000_000, 32, 1), 64),
)
for name, (make, k) in DATA.items():
    case(f"kmeans-defaults-{name}", partial(defaults, make, k))
    case(f"kmeans-dask-ml-{name}", partial(defaults_on_dask, make, k))
for method, name in ("kmeans", "KMeans"), ("minibatch-kmeans", "MiniBatchKMeans"):
    case(f"{method}-tfidf-k20", partial(defaults, tfidf_of_posts, 20, name, sparse_inertia))
case(
    "minibatch-kmeans-200kx64-k500",
    partial(defaults, partial(blobs, 200_000, 64, 50), 500, "MiniBatchKMeans"),
)
case("kmeans-sweep-2Mx32", sweep_of_k)
report("kmeans-true-clusters", true_clusters)
