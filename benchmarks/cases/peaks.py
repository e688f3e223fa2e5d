"""The share of this machine's measured peaks that the main kernels reach, on all cores."""

import os
import time
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import dunsup as du
from benchmarks.data import blobs
from benchmarks.harness import report


def seconds(work, repeats=3):
    work()
    return min(timeit.repeat(work, number=1, repeat=repeats))


def iteration(model, rows, few, many):
    """The time of one more iteration, with neither the start nor the end of the fit."""
    times = [seconds(lambda n=n: model.set_params(max_iter=n).fit(rows), 2) for n in (few, many)]
    assert model.n_iter_ == many
    return (times[1] - times[0]) / (many - few)


def machine():
    """Operations a second in a large float32 product, and bytes a second in a read of 1 GB."""
    square = np.ones((4096, 4096), np.float32)
    arithmetic = 2 * 4096**3 / seconds(lambda: square @ square)
    parts = np.array_split(np.ones(2**28, np.int32), os.cpu_count())
    time.sleep(0.3)  # Idle BLAS threads spin for a while.
    with ThreadPoolExecutor(len(parts)) as threads:
        return arithmetic, 2**30 / seconds(lambda: list(threads.map(np.max, parts)))


def shares():
    arithmetic, memory = machine()
    yield f"peaks: {arithmetic / 1e9:.0f} GFLOP/s, {memory / 1e9:.1f} GB/s"

    def line(work, time, operations, nbytes):
        return (
            f"{work}: {time:.3f} s, {operations / time / arithmetic:.0%} of the arithmetic and "
            f"{nbytes / time / memory:.0%} of the memory"
        )

    X = blobs(2_000_000, 128, 64)
    n, d = X.shape
    yield line("PCA of 2M x 128", seconds(lambda: du.PCA(10).fit(X)), n * d * (d + 1), X.nbytes)
    means = du.KMeans(256, init=X[:256], max_iter=1).fit(X[:2000])
    work = "k-means' search of 2M x 128, k 256, with no bounds"
    yield line(work, seconds(lambda: means.predict(X)), 2 * n * d * 256, X.nbytes)

    X = blobs(1_000_000, 16, 16)
    mixture = du.GaussianMixture(32, init_params="random_from_data", tol=0, random_state=0)
    terms = 17 * 18 // 2  # Of a quadratic in 16 columns. Each step multiplies and adds each.
    work = "an EM iteration of 1M x 16, 32 full components"
    yield line(work, iteration(mixture, X, 2, 10), 4 * len(X) * 32 * terms, X.nbytes)

    counts = du.make_corpus(25_000, 20_000, n_topics=100, document_length=200, random_state=0)[
        0
    ].compute()
    topics, tokens = du.LatentDirichletAllocation(100, random_state=0), counts.sum()
    # The textbook sampler multiplies and adds for each topic, and reads a document's counts.
    work = "a Gibbs sweep of 5M tokens, 100 topics"
    yield line(work, iteration(topics, counts, 5, 25), 2 * tokens * 100, tokens * (2 * 100 + 8))


report("peaks", shares)
