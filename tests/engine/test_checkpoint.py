from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dunsup as du
from dunsup.engine import checkpoint, settings
from tests.rows import after_iterations, assert_same_bits, blobs, in_blocks, interrupt

X = blobs(2000, spread=1)


@pytest.fixture(autouse=True)
def checkpoints(tmp_path):
    with settings.override(checkpoint_directory=tmp_path, checkpoint_interval="0s"):
        yield


def k_means(**changes):
    return du.KMeans(5, init="random", n_init=2, max_iter=4, tol=0, random_state=0).set_params(
        **changes
    )


def interrupted(model, rows, after=3, **weights):
    with pytest.raises(KeyboardInterrupt), after_iterations(after, interrupt):
        model.fit(rows, **weights)


@pytest.mark.parametrize("after", [1, 4, 5, 7, 10])
def test_nested_loops_resume_from_any_point(after):
    expected = k_means().fit(X)
    interrupted(k_means(), X, after)
    assert_same_bits(k_means().fit(X), expected)


def test_a_drawn_seed_is_resumed_too(tmp_path):
    interrupted(k_means(random_state=None), X)
    (folder,) = tmp_path.iterdir()
    seed = checkpoint.Checkpoint(folder, seed=-1).seed
    assert_same_bits(k_means(random_state=None).fit(X), k_means(random_state=seed).fit(X))


def test_a_checkpoint_from_threads_resumes_on_a_cluster(on_cluster, tmp_path):
    rows = in_blocks(X, 4)
    expected = k_means().fit(rows)
    interrupted(k_means(), rows)
    with on_cluster():
        assert_same_bits(k_means().fit(rows), expected)
    assert not list(tmp_path.iterdir())


def one_value_changed():
    rows = X.copy()
    rows[-1, -1] += 1
    return rows


@pytest.mark.parametrize(
    "fit",
    [
        lambda: k_means().fit(one_value_changed()),
        lambda: k_means().fit(X, sample_weight=np.arange(len(X))),
        lambda: k_means().fit(in_blocks(X, 2)),
        lambda: k_means(random_state=1).fit(X),
    ],
    ids=["values", "weights", "blocks", "parameters"],
)
def test_a_checkpoint_of_another_fit_is_left_alone(fit, tmp_path):
    expected = fit()
    interrupted(k_means(), X)
    files = sorted(tmp_path.rglob("*"))
    assert_same_bits(fit(), expected)
    assert sorted(tmp_path.rglob("*")) == files


def test_a_write_that_fails_leaves_the_last_checkpoint_whole(monkeypatch, tmp_path):
    expected = k_means().fit(X)
    interrupted(k_means(), X)
    (stored,) = tmp_path.glob("*/*.zarr")
    with monkeypatch.context() as patch:
        patch.setattr("zarr.Group.create_array", lambda *_, **__: interrupt())
        with pytest.raises(KeyboardInterrupt):
            k_means().fit(X)
    assert list(tmp_path.glob("*/*.zarr")) == [stored]
    assert_same_bits(k_means().fit(X), expected)


def test_nothing_is_written_before_the_interval_has_passed(tmp_path):
    with settings.override(checkpoint_interval="1h"):
        interrupted(k_means(), X)
    assert not list(tmp_path.rglob("*.zarr"))


def test_the_same_fit_may_run_twice_at_once(tmp_path):
    expected = k_means().fit(X)
    with ThreadPoolExecutor(2) as callers:
        for model in callers.map(lambda _: k_means().fit(X), range(2)):
            assert_same_bits(model, expected)
    assert not list(tmp_path.iterdir())
