"""The constants of the cost model on the manual's page about sizing."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import scipy.optimize

import dunsup as du
from benchmarks.cases.cluster import least, no_work, stored
from benchmarks.harness import report
from dunsup.engine import Block, Dataset, Schema, settings
from dunsup.engine.launching.config import Local
from dunsup.engine.launching.connecting import as_a_job
from dunsup.engine.measuring import measured

ITERATIONS = 10


def core_seconds(model, rows):
    """What one core spends on a row in one iteration, once the kernels are compiled."""
    with settings.on_threads(1), warnings.catch_warnings(action="ignore"):
        fit = partial(model.fit, rows)
        fit()
        return measured(fit, model.get_params().get("max_iter")).computing_seconds / rows.shape[0]


def normal(n_rows, n_columns):
    """Rows with no clusters, on which k-means' bounds save least."""
    return np.random.default_rng(0).standard_normal((n_rows, n_columns), np.float32)


def pca(d):
    return core_seconds(du.PCA(10), normal(2**24 // d, d)), {"d": d, "d^2": d * d}


def k_means(d, k):
    X = normal(100_000, d)
    model = du.KMeans(k, init=X[:k], max_iter=ITERATIONS, tol=0)
    return core_seconds(model, X), {"d": d, "k": k, "k d": k * d}


def mixture(d, k):
    model = du.GaussianMixture(k, init_params="random_from_data", max_iter=3, tol=0, random_state=0)
    return core_seconds(model, normal(60_000, d)), {"k": k, "d^2": d * d, "k d^2": k * d * d}


def topics(k):
    counts = du.make_corpus(10_000, 20_000, n_topics=50, document_length=200, random_state=0)[0]
    model = du.LatentDirichletAllocation(k, max_iter=ITERATIONS, n_shards=1, random_state=0)
    return core_seconds(model, counts.compute()) / 200, {"1": 1, "k": k}


def fitted(name, observations):
    """Non-negative constants with the least relative error."""
    seconds, terms = zip(*observations, strict=True)
    relative = np.array([list(each.values()) for each in terms]) / np.array(seconds)[:, None]
    constants, _ = scipy.optimize.nnls(relative, np.ones(len(seconds)))
    formula = " + ".join(f"{1e9 * c:.2g} {t}" for c, t in zip(constants, terms[0], strict=True))
    return f"{name}: {formula} ns, within {np.abs(relative @ constants - 1).max():.0%}"


def kernels():
    yield fitted("PCA, a row", map(pca, [16, 32, 64, 128, 256, 512]))
    yield fitted("k-means, a row", [k_means(*s) for s in product([16, 64, 256], [16, 128, 1024])])
    yield fitted("mixture, a row", [mixture(*s) for s in product([8, 16, 32, 64], [8, 64])])
    yield fitted("Gibbs, a token", map(topics, [20, 50, 100, 200]))


def tiny_blocks(count, claimed_bytes):
    """Blocks of one row. The size that they claim decides how many share a task."""
    schema, load = Schema((1,), np.dtype(np.float32)), partial(Block, np.zeros((1, 1), np.float32))
    return Dataset.from_loaders([load] * count, schema, block_rows=1, block_bytes=claimed_bytes)


def engine():
    rows = stored(du.make_blobs(4_000_000, 32, dtype="float32", random_state=0)[0])
    with settings.on_threads(1):
        yield f"decoding zstd Zarr: {0.512 / least(partial(rows.sum, no_work)):.2f} GB/s a core"
    with as_a_job(Local(workers=2, threads=1)):
        few, many = (tiny_blocks(count, 4).cache() for count in (2, 2000))
        a_pass, all_blocks = (least(partial(data.sum, no_work)) for data in (few, many))
        yield f"a pass on workers: {1e3 * a_pass:.0f} ms"
        yield f"and each cached block: {1e3 * (all_blocks - a_pass) / 2000:.2f} ms"
        with settings.override(memory_limit=2**20):
            all_tasks = least(partial(tiny_blocks(1000, 2**18).sum, no_work))
        yield f"and each task: {1e3 * (all_tasks - a_pass) / 1000:.2f} ms"
        counts = np.random.default_rng(0).poisson(0.3, (2000, 500)).astype(float)
        model = du.LatentDirichletAllocation(10, max_iter=3, n_shards=16, random_state=0)
        model.fit(counts)
        sweep = measured(partial(model.fit, counts), 3).iteration_seconds
        yield f"a visit of a shard to a block: {1e3 * sweep / 16**2:.1f} ms"


report("cost-model-kernels", kernels)
report("cost-model-engine", engine)
