"""An iteration of the guided forms of k-means, against one of plain k-means."""

import time

import numpy as np

import dunsup as du
from benchmarks.data import blobs
from benchmarks.harness import report
from dunsup.engine.progress import listening

_REPEATS = 5


def seconds_an_iteration(model, X, **guidance):
    """The time from the start of the first iteration to the end of the last, over their number."""
    times = []
    with listening(lambda event: event.unit == "iterations" and times.append(time.perf_counter())):
        model.fit(X, **guidance)
    return (times[-1] - times[0]) / model.n_iter_


def iterations(n_rows=2_000_000, n_pairs=10_000):
    """Each guided fit and its plain one start at the same centres, and take 30 iterations.

    Labels and pairs follow k-means of the rows with noise added, so many go against the geometry.
    Half of the pairs are must-links within those classes, and half are cannot-links at random.
    """
    random, settings = np.random.default_rng(0), {"max_iter": 30, "tol": 0}
    for n_blobs, k in (64, 64), (1, 64), (1, 8):
        X = blobs(n_rows, 32, n_blobs)
        plain = du.KMeans(k, init=X[:k], **settings)
        rows = random.choice(n_rows, 2 * n_pairs, replace=False)
        classes = plain.fit(X).predict(X[rows] + random.standard_normal((len(rows), 32)))
        must = rows[:n_pairs][np.argsort(classes[:n_pairs])].reshape(-1, 2)
        cannot = rows[n_pairs:].reshape(-1, 2)
        y = dict(zip(rows.tolist(), classes, strict=True))
        means = [X[rows[classes == c]].mean(axis=0) for c in np.unique(classes)]
        contests = {
            "constrained": (
                du.ConstrainedKMeans(**plain.get_params()),
                {"must_link": must, "cannot_link": cannot},
                plain,
            ),
            "seeded": (
                du.SeededKMeans(**settings),
                {"y": y},
                du.KMeans(len(means), init=means, **settings),
            ),
        }
        for name, (model, guidance, peer) in contests.items():
            runs = [
                (seconds_an_iteration(model, X, **guidance), seconds_an_iteration(peer, X))
                for _ in range(_REPEATS)
            ]
            ours, plains = np.min(runs, axis=0)
            yield f"{n_blobs} blobs, k {k}, {name}: {1e3 * ours:.1f} ms, {ours / plains:.2f}x"


report("guided-kmeans-iteration-2Mx32", iterations)
