"""Fits on worker processes: against one worker, threads, dask-ml, and with checkpoints."""

import atexit
import shutil
import tempfile
import time
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from unittest import mock

import dask.array
import dask_ml.cluster
import dask_ml.decomposition
import distributed
import numpy as np
import zarr
from sklearn.base import clone

import dunsup as du
from benchmarks.cases.kmeans import inertia
from benchmarks.data import blobs
from benchmarks.harness import Contest, case, report
from dunsup.engine import settings
from dunsup.engine.checkpoint import Checkpoint
from dunsup.engine.launching.config import Local
from dunsup.engine.launching.connecting import as_a_job
from dunsup.engine.progress import listening

TWO_WORKERS = {"kind": "local", "workers": 2, "threads": 1}


@cache
def folder() -> Path:
    atexit.register(shutil.rmtree, made := tempfile.mkdtemp())
    return Path(made)


def stored(rows):
    du.write(rows, folder() / "rows.zarr")
    return du.read(folder() / "rows.zarr")


def k_means(max_iter):
    rows, _ = du.make_blobs(
        8_000_000, 32, centers=64, center_std=1, dtype="float32", random_state=0
    )
    return du.KMeans(256, init="random", n_init=1, max_iter=max_iter, tol=0), stored(rows)


def mixture(max_iter):
    rows, _ = du.make_blobs(
        8_000_000, 16, centers=32, center_std=1, dtype="float32", random_state=0
    )
    return du.GaussianMixture(32, init_params="random_from_data", max_iter=max_iter, tol=0), stored(
        rows
    )


def topics(max_iter):
    counts, _ = du.make_corpus(250_000, 50_000, n_topics=100, document_length=200, random_state=0)
    return du.LatentDirichletAllocation(100, max_iter=max_iter, n_shards=2), stored(counts)


def timed_fit(model, rows, workers, **changes):
    """The seconds and the model of a whole fit from the store, after a short one that compiles."""
    model = clone(model).set_params(random_state=0)
    with as_a_job(Local(workers=workers, threads=1) if workers else None), settings.on_threads(2):
        clone(model).set_params(max_iter=2).fit(rows)
        with settings.override(**changes):
            start = time.perf_counter()
            model.fit(rows)
            return time.perf_counter() - start, model


def result(model):
    names = "cluster_centers_", "means_", "components_"
    return next(getattr(model, name) for name in names if hasattr(model, name)).tobytes()


def on_workers(make, max_iter):
    model, rows = make(max_iter)
    (two, one, threads), models = zip(*(timed_fit(model, rows, n) for n in (2, 1, 0)), strict=True)
    assert len(set(map(result, models))) == 1
    yield f"{models[0].n_iter_} iterations on 2 workers: {two:.1f} s"
    yield f"1 worker: {one:.1f} s, so 2 are {one / two:.2f}x as fast"
    yield f"2 threads: {threads:.1f} s, so 2 workers take {two / threads:.2f}x the time"


def with_checkpoints(make, max_iter):
    """At the default interval. A fit of under a minute pays only for the hash of its input."""
    model, rows = make(max_iter)
    plain, _ = timed_fit(model, rows, 2)
    with mock.patch.object(Checkpoint, "save", autospec=True, side_effect=Checkpoint.save) as save:
        saving, _ = timed_fit(model, rows, 2, checkpoint_directory=folder() / "checkpoints")
    times = f"{saving:.1f} s with {save.call_count} saved, {plain:.1f} s without"
    yield f"{times}: {saving / plain:.3f}x"


def thousand_sweeps():
    """Short sweeps, so that the scheduler is most of their cost, and a checkpoint every 2 s."""

    def note(event):
        if event.unit == "iterations" and not event.finished:
            seen.append((time.perf_counter(), len(client.cluster.scheduler.tasks)))

    counts, seen = du.make_corpus(2000, 500, random_state=0)[0].compute(), []
    saving = {"checkpoint_directory": folder() / "checkpoints", "checkpoint_interval": "2s"}
    with du.connect(TWO_WORKERS) as client, settings.override(**saving), listening(note):
        du.LatentDirichletAllocation(10, max_iter=1000, n_shards=2, random_state=0).fit(counts)
    times, tasks = np.transpose(seen)
    for name, sweeps in ("first", slice(200)), ("last", slice(-200, None)):
        sweep = 1e3 * np.median(np.diff(times)[sweeps])
        yield f"the {name} 200: {sweep:.0f} ms a sweep, {tasks[sweeps].max():,.0f} tasks remembered"


def on_one_cluster(X, n_chunks):
    """The rows as a Dask array that two workers hold. dask-ml gets the chunks that suit it."""
    atexit.register((ending := ExitStack()).close)
    ending.enter_context(du.connect(TWO_WORKERS))
    ending.enter_context(
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"})
    )
    held = dask.array.from_array(X, chunks=(len(X) // n_chunks, -1), name=False).persist()
    distributed.wait(held)
    return held


def k_means_against_dask_ml():
    X = blobs(2_000_000, 32, 64)
    held = on_one_cluster(X, 8)
    contenders = {
        "dunsup": lambda: [du.KMeans(64, random_state=0).fit(held)],
        "dask-ml": lambda: [dask_ml.cluster.KMeans(64, random_state=0).fit(held)],
    }
    return Contest(contenders, partial(inertia, X))


def pca_against_dask_ml():
    X = du.make_low_rank(2_000_000, 128, dtype="float32", random_state=0).compute()
    held, exact = on_one_cluster(X, 32), np.linalg.eigvalsh(np.cov(X.T))[::-1][:10]
    contenders = {"dunsup": partial(du.PCA(10).fit, held)}
    for solver in "randomized", "tsqr":
        peer = dask_ml.decomposition.PCA(10, svd_solver=solver, random_state=0)
        contenders[f"dask-ml, {solver}"] = partial(peer.fit, held)
    return Contest(
        contenders, lambda fit: np.abs(fit.explained_variance_ / exact - 1).max(), good_enough=1e-5
    )


def small_chunks():
    """PCA of 1 GB, which is one pass. Reading is our own pass that does nothing with the rows."""
    X, seconds = blobs(8_000_000, 32, 64), {}
    for n_chunks in 100, 10_000:
        chunks = len(X) // n_chunks, X.shape[1]
        zarr.create_array(folder() / f"{n_chunks}.zarr", data=X, chunks=chunks)
    for where, config in ("threads", None), ("2 workers", Local(workers=2, threads=1)):
        with as_a_job(config):
            for n_chunks in 100, 10_000:
                path = folder() / f"{n_chunks}.zarr"
                whole = least(lambda path=path: du.PCA(10).fit(du.read(path)))
                seconds[n_chunks] = whole, least(lambda path=path: du.read(path).sum(no_work))
        (few, few_reading), (many, many_reading) = seconds.values()
        yield (
            f"{where}: {many:.2f} s in 10,000 chunks and {few:.2f} s in 100: {many / few:.2f}x; "
            f"less {many_reading:.2f} and {few_reading:.2f} s of reading: "
            f"{(many - many_reading) / (few - few_reading):.2f}x"
        )


def no_work(block):
    return None


def least(work):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


report("workers-kmeans", partial(on_workers, k_means, 200))
report("workers-gmm", partial(on_workers, mixture, 80))
report("workers-lda", partial(on_workers, topics, 50))
report("checkpoints-kmeans", partial(with_checkpoints, k_means, 420))
report("checkpoints-lda", partial(with_checkpoints, topics, 115))
report("checkpoints-1000-sweeps", thousand_sweeps)
case("cluster-kmeans-dask-ml", k_means_against_dask_ml)
case("cluster-pca-dask-ml", pca_against_dask_ml)
report("small-chunks", small_chunks)
