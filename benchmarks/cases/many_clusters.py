"""k-means with thousands of centres, against faiss."""

import time
from functools import partial

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

import dunsup as du
from benchmarks.harness import Contest, case, report
from benchmarks.peers import tuned_faiss
from dunsup.engine.progress import listening


def embeddings(n_rows, n_columns=384):
    """Unit rows like those of a text encoder, with no number of clusters that is the true one.

    Each row is a field, a topic within it, a story within that and its own part, which is half of
    the variance. Sizes follow Zipf's law, and the spectrum a power law along random axes.
    """
    random = np.random.default_rng(0)
    spectrum = np.arange(4, 4 + n_columns) ** -0.35
    axes = np.linalg.qr(random.standard_normal((n_columns, n_columns)))[0]
    mixing = (spectrum[:, None] * axes).astype(np.float32)
    points = np.zeros((1, n_columns), np.float32)
    for count, variance in (30, 0.15), (n_rows // 500, 0.2), (n_rows // 20, 0.15), (n_rows, 0.5):
        popularity = 1 / (np.arange(len(points)) + len(points) / 30)
        parents = random.choice(len(points), count, p=popularity / popularity.sum())
        steps = random.standard_normal((count, n_columns), np.float32)
        steps *= np.sqrt(variance) * random.lognormal(0, 0.2, (count, 1))
        points = points[parents] + steps
    rows = points @ mixing
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def inertia(X, centres):
    """The mean squared distance to the nearest centre, computed by neither contender."""
    nearest = pairwise_distances_argmin(X, centres)
    return np.square(X - centres[nearest]).sum(dtype=np.float64) / len(X)


def many_clusters(n_rows, k):
    """Our default fit, which runs until it settles, against faiss's 25 iterations."""
    X, faiss = embeddings(n_rows), tuned_faiss()

    def ours(**settings):
        return du.KMeans(k, random_state=0, **settings).fit(X).cluster_centers_

    def peers(kind):
        model = kind(X.shape[1], k, niter=25)
        model.train(X)
        return model.centroids

    du.KMeans(300, max_iter=2).fit(X[:20_000])  # A long run is not repeated, so compile now.
    contenders = {
        "dunsup": ours,
        "dunsup, max_iter=5": partial(ours, max_iter=5),
        "faiss SuperKmeans": partial(peers, faiss.SuperKmeans),
        "faiss Kmeans": partial(peers, faiss.Kmeans),
    }
    return Contest(contenders, partial(inertia, X))


def share_of_seeding(n_rows, n_columns, k):
    """One default fit. Its first iteration searches all centres for all rows."""
    X, times = embeddings(n_rows, n_columns), {}

    def note(event):
        if event.unit == "iterations":
            times.setdefault(event.done, time.perf_counter() - start)

    du.KMeans(300, max_iter=2).fit(X[:20_000])
    start = time.perf_counter()
    with listening(note):
        model = du.KMeans(k, random_state=0).fit(X)
    whole, seeding, search = time.perf_counter() - start, times[0], times[1] - times[0]
    yield f"the fit: {whole:.1f} s, {model.n_iter_} iterations, inertia {model.inertia_:.6g}"
    yield f"seeding: {seeding:.1f} s, {seeding / whole:.0%}, or {seeding / search:.1f} searches"


case("many-clusters-500kx384-k4096", partial(many_clusters, 500_000, 4096))
for name, size in ("400k", 400_000), ("2M", 2_000_000):
    report(f"many-clusters-seeding-{name}x256-k20000", partial(share_of_seeding, size, 256, 20_000))
