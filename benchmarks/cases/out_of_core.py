"""A 4 GB Zarr store under a memory limit of 1 GB, against one parallel read of it."""

import atexit
import multiprocessing
import os
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import zarr

import dunsup as du
from benchmarks.commands import command
from benchmarks.harness import Contest, case, report
from dunsup.engine.launching.connecting import as_a_job

ROWS, COLUMNS, BLOBS, LIMIT = 31_250_000, 32, 64, "1GB"


@cache
def store() -> Path:
    """Unit-variance float32 blobs whose centres have standard deviation 2, compressed by zstd."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    rows, _ = du.make_blobs(
        ROWS, COLUMNS, centers=BLOBS, center_std=2, dtype="float32", random_state=0
    )
    du.write(rows, folder / "blobs.zarr")
    return folder / "blobs.zarr"


def read_once(path):
    array = zarr.open_array(path, mode="r")
    step = array.chunks[0]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for _ in pool.map(lambda start: len(array[start : start + step]), range(0, ROWS, step)):
            pass


def fit(model, path):
    with as_a_job(memory_limit=LIMIT):
        assert getattr(model.fit(du.read(path)), "n_iter_", 20) == 20


def against_one_read(make_model):
    """Both run in one warm process of their own, since the limit counts all that it has loaded."""
    model = make_model(zarr.open_array(store(), mode="r"))
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    contenders = {
        "dunsup": lambda: process.submit(fit, model, store()).result(),
        "one parallel read": lambda: process.submit(read_once, store()).result(),
    }
    return Contest(contenders)


def peak_memory():
    """Whole commands, start-up included: the time, and the largest peak of any of its processes."""
    twenty = "--n-clusters 64 --init random --n-init 1 --max-iter 20 --tol 0"
    for method in "pca --n-components 10", f"kmeans {twenty}", "kmeans --n-clusters 64":
        for workers in "", "--workers 2":
            outputs = "-o model.zarr --write result.zarr --overwrite --quiet"
            yield command(
                f"fit {method} blobs.zarr {outputs} --memory-limit {LIMIT} {workers}",
                store().parent,
            )


case("4GB-pca", partial(against_one_read, lambda _: du.PCA(10)))
case(
    "4GB-kmeans-20-iterations",
    partial(against_one_read, lambda X: du.KMeans(BLOBS, init=X[:BLOBS], max_iter=20, tol=0)),
)
report("4GB-peak-memory", peak_memory)
