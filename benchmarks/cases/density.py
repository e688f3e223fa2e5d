"""Kernel densities and histograms."""

import os
import time
from functools import partial

import numpy as np
import sklearn.neighbors
from sklearn.utils.parallel import Parallel, delayed

import dunsup as du
from benchmarks.data import blobs
from benchmarks.harness import Contest, case, report

ROWS = 100_000
# scikit-learn would take minutes for all queries, and its time is proportional to their number.
PEERS_QUERIES = 4_000


def kernel_density(n_columns):
    """Both are exact, and have the bandwidth of Scott's rule."""
    X, queries = np.split(blobs(2 * ROWS, n_columns, 20, np.float64), 2)
    bandwidth = du.KernelDensity().fit(X).bandwidth_
    du.KernelDensity().fit(X[:1000]).score_samples(queries[:1000])
    ours, found = timed(lambda: du.KernelDensity(bandwidth=bandwidth).fit(X).score_samples(queries))
    yield f"dunsup, {ROWS:,} queries: {ours:.2f} s"

    fitting, peer = timed(lambda: sklearn.neighbors.KernelDensity(bandwidth=bandwidth).fit(X))
    with Parallel(os.cpu_count()) as in_processes:

        def score(rows):
            parts = np.array_split(rows, os.cpu_count())
            return np.concatenate(in_processes(map(delayed(peer.score_samples), parts)))

        score(queries[: 10 * os.cpu_count()])
        scoring, expected = timed(lambda: score(queries[:PEERS_QUERIES]))
    theirs = fitting + scoring * ROWS / PEERS_QUERIES
    yield f"scikit-learn, a process a core, {PEERS_QUERIES:,} queries: {scoring:.2f} s"
    yield f"ratio, with that time scaled to all queries: {theirs / ours:.1f}x"
    yield f"greatest difference of logs: {abs(found[:PEERS_QUERIES] - expected).max():.1e}"


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def histogram():
    X = blobs(10_000_000, 2, 20, np.float64)
    contenders = {
        "dunsup": lambda: du.HistogramDensity(200).fit(X).counts_,
        "NumPy": lambda: np.histogramdd(X, 200)[0],
    }
    return Contest(contenders, lambda counts: float(np.square(counts).sum()))


for n_columns in 2, 16:
    report(f"kde-100kx{n_columns}", partial(kernel_density, n_columns))
case("histogram-10Mx2", histogram)
