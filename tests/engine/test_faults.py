import errno
import os
import signal
import sys
from collections import Counter
from functools import partial

import dask
import distributed
import numpy as np
import pytest
from sklearn.base import clone

import dunsup as du
from dunsup.engine import Block, Dataset, Schema, cache, settings
from dunsup.engine.local import local_cluster
from dunsup.engine.progress import listening
from dunsup.storage import patience
from tests.rows import after_iterations, assert_same_bits, blobs, in_blocks

X = blobs(4000, spread=1)
COUNTS = np.random.default_rng(0).poisson(0.5, (300, 20)).astype(float)


def failing(errors):
    """A data set of one block, whose reads raise these errors first."""

    def load():
        if errors:
            raise errors.pop(0)
        return Block(X)

    schema = Schema.of(X.shape, X.dtype)
    return Dataset.from_loaders([load], schema, block_rows=len(X), block_bytes=X.nbytes)


def reworded(cause):
    error = ValueError("data.zarr is damaged")
    error.__context__ = cause
    return error


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EIO, ""),
        OSError(errno.ESTALE, ""),
        TimeoutError(),
        reworded(BrokenPipeError()),
    ],
    ids=repr,
)
def test_a_passing_read_error_costs_only_time(error, monkeypatch):
    monkeypatch.setattr(patience, "_PAUSES", (0, 0))
    np.testing.assert_array_equal(failing([error] * 2).compute(), X)
    with pytest.raises(type(error)):
        failing([error] * 3).compute()


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(errno.ENOENT, ""),
        PermissionError(),
        ValueError(),
        reworded(OSError("CRC")),
    ],
    ids=repr,
)
def test_a_lasting_error_is_raised_at_once(error):
    with pytest.raises(type(error)):
        failing([error]).compute()


def process(block):
    return Counter([os.getpid()])


def test_a_late_worker_gets_its_share_and_a_restart_costs_only_time(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "_SECONDS_BETWEEN_LOOKS", 0)
    model = du.LatentDirichletAllocation(3, max_iter=6, n_shards=2, random_state=0)
    expected = clone(model).fit(COUNTS)
    with local_cluster(1) as cluster, distributed.Client(cluster) as client:
        rows = in_blocks(X, 10, log=tmp_path).cache()
        assert list(rows.sum(process).values()) == [10]
        cluster.scale(2)
        client.wait_for_workers(2)
        assert list(rows.sum(process).values()) == [5, 5]
        assert len(list(tmp_path.iterdir())) == 10
        cluster.scale(1)
        with after_iterations(3, partial(client.restart, wait_for_workers=False)):
            assert_same_bits(model.fit(COUNTS), expected)
        np.testing.assert_array_equal(rows.compute(), X)


def test_a_worker_that_is_slow_to_come_back_is_not_given_up():
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10ms"}),
        local_cluster(1) as cluster,
        distributed.Client(cluster) as client,
    ):
        (before,) = client.run(os.getpid).values()
        os.kill(before, signal.SIGKILL)
        assert client.submit(os.getpid).result(timeout=120) != before


def test_a_lone_worker_may_die():
    model = du.KMeans(8, init=X[:8], max_iter=6, tol=0)
    with local_cluster(1) as cluster, distributed.Client(cluster) as client:
        (pid,) = client.run(os.getpid).values()
        with after_iterations(3, lambda: os.kill(pid, 9)):
            model.fit(in_blocks(X, 4))
    assert_same_bits(model, clone(model).fit(in_blocks(X, 4)))


def test_checkpoints_keep_the_schedulers_memory_flat(tmp_path):
    def note(event):
        if event.unit == "iterations":
            remembered.append(len(cluster.scheduler.tasks))

    remembered = []
    with (
        local_cluster(1) as cluster,
        distributed.Client(cluster),
        settings.override(checkpoint_directory=tmp_path, checkpoint_interval="0s"),
        listening(note),
    ):
        du.LatentDirichletAllocation(3, max_iter=20, n_shards=2, random_state=0).fit(COUNTS)
    assert max(remembered[-8:]) <= 1.5 * max(remembered[:8])


@pytest.mark.parametrize(
    ("damage", "repair", "message"),
    [
        (
            "dunsup.__version__ += '.9'",
            "dunsup.__version__ = dunsup.__version__[:-2]",
            "has version",
        ),
        (
            "sys.modules['hidden'], sys.modules['dunsup'] = dunsup, None",
            "sys.modules['dunsup'] = sys.modules.pop('hidden')",
            "cannot be imported",
        ),
    ],
    ids=["another version", "none"],
)
def test_a_worker_without_our_dunsup_is_named(on_cluster, damage, repair, message, tmp_path):
    with on_cluster() as client:
        unfit, fit = client.nthreads()
        run = partial(client.run, exec, workers=[unfit])
        run(f"import sys, dunsup; {damage}")
        try:
            with pytest.raises(OSError, match=f"{unfit}: dunsup {message}") as raised:
                du.StandardScaler().fit(in_blocks(X, 2, log=tmp_path))
        finally:
            run(f"import sys; dunsup = sys.modules['dunsup']; {repair}")
    assert fit not in str(raised.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="It needs a path that differs by process.")
def test_paths_that_the_workers_do_not_see_are_named(on_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", X)
    with on_cluster():
        with pytest.raises(OSError, match=r"workers .* cannot see /proc/self/cwd/rows\.npy"):
            du.PCA().fit(du.read("/proc/self/cwd/rows.npy"))
        with pytest.raises(OSError, match=r"cannot see the folder of /proc/self/cwd/out\.zarr"):
            du.write(X, "/proc/self/cwd/out.zarr")
        with (
            settings.override(checkpoint_directory="/proc/self/cwd/saved"),
            pytest.raises(OSError, match="cannot see the checkpoint directory"),
        ):
            du.LatentDirichletAllocation(3).fit(COUNTS)
        du.write(X, "/proc/self/cwd/out.csv")  # The client writes a single file.
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out.csv", "rows.npy", "saved"]
