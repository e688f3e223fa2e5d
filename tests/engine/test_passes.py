import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import threadpoolctl
from hypothesis import given
from hypothesis import strategies as st

import dunsup as du
from dunsup.engine import Block, Schema, cutting, display, settings
from dunsup.engine.inputs import as_dataset
from dunsup.engine.progress import listening
from tests.rows import assert_same_bits, blobs, in_blocks


class Shape(str):
    """A statistic that spells out the order of its merges."""

    def merge(self, other):
        return Shape(f"({self} {other})")


def test_the_tree_depends_only_on_the_number_of_blocks():
    def tree(n_blocks, **options):
        data = in_blocks(np.zeros((n_blocks, 1)), n_blocks, delay=0.001)
        return data.sum(lambda block: Shape(block.start), **options)

    assert tree(6) == "(((0 1) (2 3)) (4 5))"
    assert tree(75) == tree(75, statistic_bytes=2**26)


def test_blocks_start_in_their_order():
    started = []
    with dask.config.set(scheduler="sync"):
        in_blocks(np.zeros((70, 1)), 70).sum(lambda block: started.append(block.start))
    assert started == list(range(70))


@given(st.lists(st.integers(0, 300), min_size=1, max_size=12), st.booleans())
def test_cutting_keeps_every_row_once_and_in_order(chunks, split):
    with settings.override(block_size=800):
        blocks = cutting.cut(chunks, 8, split=split)
    offsets = [0, *accumulate(chunks)]
    rows = [offsets[c] + row for pieces in blocks for c, a, b in pieces for row in range(a, b)]
    assert rows == list(range(sum(chunks)))
    assert max(map(cutting.length_of, blocks)) <= (100 if split else max(100, *chunks))


def test_small_data_is_cut_finely_and_tiny_chunks_are_merged():
    assert len(as_dataset(np.empty((2_000_000, 4))).lengths()) >= 16
    assert len(as_dataset(da.zeros((10_000, 4), chunks=(10, 4))).lengths()) == 1


def test_blocks_do_not_follow_memory_or_cores():
    rows = np.empty((500_000, 4))
    with dask.config.set({"num_workers": 7, "dunsup.memory-limit": "50MB"}):
        lengths = as_dataset(rows).lengths()
    assert lengths == as_dataset(rows).lengths()


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_a_stream_is_in_order_and_reads_little_ahead(where, on_cluster, tmp_path):
    data = in_blocks(np.arange(200.0)[:, None], 100, log=tmp_path, delay=0.001)
    with on_cluster() if where == "cluster" else dask.config.set(num_workers=2):
        stream = data.stream(operator.attrgetter("values"))
        first = next(stream)
        assert len(list(tmp_path.iterdir())) <= 8
        np.testing.assert_array_equal(np.vstack([first, *stream]).ravel(), np.arange(200))


def test_no_task_is_left_running_after_an_error():
    running, failed = [], threading.Event()

    def kernel(block):
        if block.start == 1:
            failed.set()
            raise KeyError
        running.append(block.start)
        failed.wait(5)
        threading.Event().wait(0.05)
        running.remove(block.start)

    with dask.config.set(num_workers=2), pytest.raises(KeyError):
        in_blocks(np.zeros((9, 1)), 9).sum(kernel)
    assert running == []


def blas_threads(_=None):
    return [
        max(p["num_threads"] for p in threadpoolctl.threadpool_info() if p["user_api"] == "blas")
    ]


def test_tasks_get_one_blas_thread_and_the_callers_limit_comes_back():
    data = in_blocks(np.zeros((8, 1)), 8, delay=0.01)
    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(2) as callers:
        before = blas_threads()
        assert list(callers.map(lambda _: data.sum(blas_threads), range(2))) == [[1] * 8] * 2
        assert blas_threads() == before


def test_two_fits_at_once_on_one_cache_do_not_disturb_each_other():
    data = in_blocks(blobs(5000), 6).cache()

    def fit(k):
        return du.KMeans(k, init="random", n_init=1, random_state=0).fit(data)

    with ThreadPoolExecutor(2) as callers:
        for k, model in zip((7, 9), callers.map(fit, (7, 9)), strict=True):
            assert_same_bits(model, fit(k))


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_a_task_may_run_a_pass_of_its_own(where, on_cluster):
    def kernel(block):
        return in_blocks(block.values, 3).sum(lambda inner: inner.n_rows)

    with on_cluster() if where == "cluster" else listening():
        assert in_blocks(np.zeros((60, 1)), 6).sum(kernel) == 60


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_progress_counts_the_blocks_that_are_read(where, on_cluster):
    events = []
    with on_cluster() if where == "cluster" else listening(), listening(events.append):
        assert in_blocks(np.zeros((60, 1)), 4, known=False).n_rows == 60
    assert [(e.done, e.finished) for e in events] == [*((n, False) for n in range(5)), (4, True)]


def test_an_input_that_changes_between_passes_is_noticed():
    lengths = iter([3, 4])
    data = du.Dataset.from_loaders(
        [lambda: Block(np.zeros((next(lengths), 1)))],
        Schema((1,), np.dtype(float)),
        block_rows=3,
        block_bytes=24,
    )
    assert data.n_rows == 3
    with pytest.raises(ValueError, match="not those it had"):
        data.sum(lambda block: 1)


def test_a_bad_setting_is_named():
    with (
        settings.override(block_size="big"),
        pytest.raises(ValueError, match=r"dunsup\.block-size"),
    ):
        as_dataset(np.eye(3))


def test_repeated_and_unsorted_sparse_entries_are_summed_on_a_copy():
    parts = np.array([1.0, 2, 4, 8]), np.array([2, 0, 2, 1]), np.array([0, 3, 4])
    matrix = scipy.sparse.csr_array(parts)
    assert as_dataset(matrix).sum(lambda block: block.values.data.tolist()) == [2, 5, 8]
    assert matrix.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize(("seconds", "expected"), [(0, [1, 2, 2]), (np.inf, [])])
def test_a_batch_log_gets_a_line_when_one_is_due(seconds, expected, monkeypatch, capsys):
    monkeypatch.setattr(display, "_SECONDS_BETWEEN_LINES", seconds)
    with settings.override(progress=True):
        in_blocks(np.zeros((4, 1)), 2).compute()
    lines = [line.partition(" ")[2] for line in capsys.readouterr().err.splitlines()]
    assert lines == [f"reading: {done}/2 blocks" for done in expected]
