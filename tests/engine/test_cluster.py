import ipaddress
import os
import signal
import time

import dask.array as da
import distributed
import numpy as np
import psutil
import pytest
from distributed.diagnostics.plugin import SchedulerPlugin

import dunsup as du
from dunsup.engine import settings
from dunsup.engine.launching.connecting import as_a_job
from dunsup.engine.local import local_cluster
from dunsup.engine.progress import listening
from tests.rows import after_iterations, assert_same_bits, blobs, in_blocks


def test_killed_workers_cost_only_time():
    X = blobs(20_000, spread=1)
    model = du.KMeans(8, init=X[:8], max_iter=8, tol=0)
    with settings.override(block_size=100_000), local_cluster(2) as cluster:
        for rows in X, in_blocks(X, 8):
            expected = du.KMeans(**model.get_params()).fit(rows)
            with distributed.Client(cluster) as client:
                client.wait_for_workers(2)
                victim = next(iter(client.run(os.getpid).values()))
                with after_iterations(3, lambda pid=victim: os.kill(pid, signal.SIGKILL)):
                    model.fit(rows)
                assert victim not in client.run(os.getpid).values()
            assert_same_bits(model, expected)


class Traffic(SchedulerPlugin):
    """The tasks and the bytes of each graph, and the tasks that the scheduler held by then."""

    def __init__(self):
        self.graphs = []

    def update_graph(self, scheduler, *, tasks, **_):
        specs = [scheduler.tasks[key].run_spec for key in tasks if key in scheduler.tasks]
        nbytes = len(distributed.protocol.pickle.dumps(specs))
        self.graphs.append((len(tasks), nbytes, len(scheduler.tasks)))


def test_the_cost_of_a_pass_follows_neither_rows_nor_earlier_passes():
    def graphs(n_rows, n_iterations):
        rows = da.random.default_rng(0).random((n_rows, 2), chunks=(n_rows // 10, 2))
        start, seen = np.random.default_rng(0).random((30, 2)) / 10, len(traffic.graphs)
        with settings.override(block_size=n_rows // 10 * 16):
            model = du.KMeans(30, init=start, max_iter=n_iterations, tol=0).fit(rows)
        assert model.n_iter_ == n_iterations
        return np.array(traffic.graphs[seen:][-n_iterations // 2 : -1])

    traffic = Traffic()
    with local_cluster(1) as cluster, distributed.Client(cluster):
        cluster.scheduler.add_plugin(traffic)
        few, many = graphs(20_000, 10), graphs(400_000, 60)
    assert many[:, 0].max() == few[:, 0].max()
    assert many[:, 1].max() < 1.1 * few[:, 1].max()
    assert many[:, 2].max() < 60


def test_a_fit_leaves_nothing_on_the_cluster(on_cluster):
    with on_cluster() as client, listening(lambda event: None):
        # Reads are slow, so that waits for them time out.
        model = du.KMeans(3, random_state=0).fit(in_blocks(blobs(), 5, delay=1.0))
        for _ in range(200):
            if not (held := client.who_has()):
                break
            time.sleep(0.05)
        assert not held
    assert np.asarray(model.labels_).shape == (600,)


def test_local_workers_listen_on_loopback_only_and_leave_the_environment_alone():
    me, before = psutil.Process(), dict(os.environ)
    with du.connect({"kind": "local", "workers": 1}):
        assert du.StandardScaler().fit(in_blocks(blobs(), 2)).n_rows_ == 600
        sockets = [c for p in (me, *me.children(recursive=True)) for c in p.net_connections()]
        addresses = [c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN]
    assert len(addresses) >= 3
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses)
    assert dict(os.environ) == before


def test_a_limit_below_the_interpreter_itself_is_refused():
    with pytest.raises(MemoryError, match="at least"), as_a_job(memory_limit="100MB"):
        pass


def where_and_which(block, model):
    return [(os.getpid(), id(model))]


def test_a_large_model_goes_to_each_worker_once_and_the_blocks_stay(on_cluster):
    with on_cluster(), in_blocks(blobs(), 12).cached_floats() as rows:
        homes = [process for process, _ in rows.sum(where_and_which, None)]
        seen = rows.sum(where_and_which, np.zeros(200_000))
    assert [process for process, _ in seen] == homes
    assert len(set(seen)) == len(set(homes))
