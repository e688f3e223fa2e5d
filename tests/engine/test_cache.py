import errno
import gc
import os
import signal
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pyarrow
import pytest
import scipy.sparse
from sklearn.pipeline import make_pipeline

import dunsup as du
from dunsup.engine import Block, Hints, Schema, settings, spill
from dunsup.engine.inputs import weighted
from dunsup.engine.ledger import LEDGER
from dunsup.numerics.arrays import canonical
from tests.rows import after_iterations, assert_same_bits, blobs, in_blocks, interrupt, reads

X = blobs(40_000, 8)
TIGHT = "800kB"  # Under a third of X.
linux = pytest.mark.skipif(sys.platform != "linux", reason="looks at /proc")


def k_means():
    return du.KMeans(6, init=X[:6], max_iter=8, tol=0)


def open_files(folder, process="self"):
    links = [f"/proc/{process}/fd/{name}" for name in os.listdir(f"/proc/{process}/fd")]  # noqa: PTH208
    return [link for link in links if os.path.realpath(link).startswith(str(folder))]


@pytest.fixture
def full_disk(monkeypatch):
    def append(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    return lambda: monkeypatch.setattr(spill._SpillFile, "append", append)


def test_spilled_blocks_are_not_read_again(tmp_path):
    with settings.override(memory_limit=TIGHT):
        model = k_means().fit(in_blocks(X, 40, log=tmp_path))
    assert reads(tmp_path) == list(range(40))
    assert_same_bits(model, k_means().fit(in_blocks(X, 40)))


def test_with_a_full_disk_only_the_blocks_without_room_are_read_again(tmp_path, full_disk):
    expected = k_means().fit(in_blocks(X, 40))
    full_disk()
    with settings.override(memory_limit="2.5MB"):
        assert_same_bits(k_means().fit(in_blocks(X, 40, log=tmp_path)), expected)
    counts = np.bincount(reads(tmp_path))
    assert (counts == 1).sum() > 10
    assert counts.max() > 8


def test_a_full_disk_does_not_stop_a_fit_on_a_dask_array(full_disk):
    rows = da.from_array(X, chunks=(1000, -1)) + 0
    with settings.override(block_size=64_000):
        expected = k_means().fit(rows)
        full_disk()
        with settings.override(memory_limit=TIGHT):
            assert_same_bits(k_means().fit(rows), expected)


def test_a_spilled_block_keeps_its_sparse_rows_weights_and_ids():
    values = canonical(scipy.sparse.random_array((50, 9), density=0.2, rng=0))
    block = Block(values, np.arange(50.0), pyarrow.table({"id": list(map(str, range(50)))}))
    opened = spill.Spilled(block).open()
    assert (opened.values != values).nnz == 0
    assert opened.ids == block.ids
    np.testing.assert_array_equal(opened.weights, block.weights)


@linux
def test_the_spill_and_the_memory_go_when_a_fit_is_interrupted(tmp_path):
    gc.collect()
    used, spilled = LEDGER.used, []

    def look_and_interrupt():
        spilled.extend(open_files(tmp_path))
        interrupt()

    with (
        dask.config.set({"temporary-directory": str(tmp_path), "dunsup.memory-limit": TIGHT}),
        after_iterations(2, look_and_interrupt),
        pytest.raises(KeyboardInterrupt) as kept_traceback,
    ):
        k_means().fit(in_blocks(X, 40))
    assert kept_traceback.value
    assert spilled
    assert not open_files(tmp_path)
    assert LEDGER.used <= used


@linux
def test_a_killed_run_leaves_no_spill(tmp_path):
    program = (
        "import sys, dunsup as du; data = du.make_blobs(100_000, 8)[0].cache(); data.compute();"
        "print(flush=True); sys.stdin.read()"
    )
    environment = {
        "DASK_TEMPORARY_DIRECTORY": str(tmp_path),
        "DASK_DUNSUP__MEMORY_LIMIT": "1MB",
        "DASK_DUNSUP__BLOCK_SIZE": "64kB",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", program], env=os.environ | environment, **pipes
    ) as run:
        run.stdout.readline()
        assert open_files(tmp_path, run.pid)
        run.send_signal(signal.SIGKILL)
    assert not list(tmp_path.iterdir())


def _normal_block(seed):
    return Block(np.random.default_rng(seed).standard_normal((5000, 20)))


@pytest.mark.parametrize("model", [du.KMeans(4, max_iter=3, random_state=0), du.PCA(5)], ids=str)
def test_memory_stays_under_the_limit_however_many_rows_there_are(model):
    def peak(n_blocks):
        loaders = [partial(_normal_block, seed) for seed in range(n_blocks)]
        schema = Schema((20,), np.dtype(float))
        data = du.Dataset.from_loaders(loaders, schema, block_rows=5000, block_bytes=800_000)
        tracemalloc.start()
        try:
            model.fit(data)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with settings.override(memory_limit="8MB"):
        peak(2)  # Compiles.
        assert peak(20) < 8e6
        assert peak(120) < 8e6


def test_float16_is_cached_as_float16():
    gc.collect()
    used = LEDGER.used
    with in_blocks(X.astype(np.float16), 4).cached_floats() as rows:
        assert rows.sum(lambda block: [block.values.dtype]) == [np.float32] * 4
        assert LEDGER.used - used == 2 * X.size


def test_a_pipeline_on_a_cache_reads_the_source_once(tmp_path):
    data = in_blocks(X, 5, log=tmp_path, known=False).cache()
    model = make_pipeline(du.StandardScaler(), du.PCA(3), du.KMeans(3, random_state=0)).fit(data)
    assert len(np.asarray(model.predict(data))) == len(X)
    assert reads(tmp_path) == list(range(5))


def test_a_cache_outlives_the_cluster_that_held_it(on_cluster):
    data = in_blocks(X, 5).cache()
    with on_cluster():
        np.testing.assert_array_equal(data.compute(), X)
    np.testing.assert_array_equal(data.compute(), X)


def count_passes(block, hint):
    hint = np.zeros(1, int) if hint is None else hint
    return [int(hint[0])], hint + 1


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_a_hint_comes_only_from_the_last_pass_of_its_chain(where, on_cluster):
    with on_cluster() if where == "cluster" else settings.override():
        data, mine, another = in_blocks(X, 3).cache(), Hints(), Hints()
        assert [data.sum(count_passes, hints=mine) for _ in range(3)] == [[0] * 3, [1] * 3, [2] * 3]
        assert data.sum(count_passes, hints=another) == [0] * 3
        assert data.sum(count_passes, hints=mine) == [0] * 3


@linux
def test_a_fit_on_a_spilled_cache_gives_its_own_spill_back(tmp_path):
    def on_disk():
        return sum(Path(link).stat().st_blocks for link in open_files(tmp_path))

    with dask.config.set({"temporary-directory": str(tmp_path), "dunsup.memory-limit": TIGHT}):
        data = in_blocks(X, 40).cache()
        scaled, before = du.StandardScaler().fit_transform(data), on_disk()
        for _ in range(3):
            k_means().fit(scaled)
        assert 0 < on_disk() < 1.5 * before
        np.testing.assert_array_equal(data.compute(), X)


def test_weights_do_not_make_a_second_cache_of_the_rows():
    data = in_blocks(X, 4).cache()
    data.compute()
    gc.collect()
    used = LEDGER.used
    with weighted(data, np.arange(len(X))).cached_floats() as rows:
        assert rows.sum(lambda block: block.weights.sum()) == sum(range(len(X)))
        assert LEDGER.used - used <= 8 * len(X)


def test_waiting_statistics_stay_under_the_limit():
    with settings.override(memory_limit="12MB"):
        tracemalloc.start()
        in_blocks(X, 64).sum(lambda block: np.ones(100_000), statistic_bytes=800_000)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 12e6
