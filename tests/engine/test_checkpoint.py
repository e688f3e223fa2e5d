import errno
import signal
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
    (stored,) = tmp_path.glob("*/*/state.npz")
    with monkeypatch.context() as patch:
        patch.setattr("numpy.lib.format.write_array", lambda *_, **__: interrupt())
        with pytest.raises(KeyboardInterrupt):
            k_means().fit(X)
    assert list(tmp_path.glob("*/*/*")) == [stored]
    assert_same_bits(k_means().fit(X), expected)


def test_a_full_checkpoint_disk_does_not_end_the_fit(monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = k_means().fit(X)
    monkeypatch.setattr("numpy.lib.format.write_array", full)
    with pytest.warns(UserWarning, match="No checkpoint could be written .* No space left"):
        assert_same_bits(k_means().fit(X), expected)


def test_a_damaged_checkpoint_is_named_and_left(tmp_path):
    interrupted(k_means(), X)
    (stored,) = tmp_path.glob("*/*/state.npz")
    stored.write_bytes(stored.read_bytes()[:-100])
    with pytest.raises(ValueError, match=f"is damaged.* delete {stored.parents[1]}"):
        k_means().fit(X)
    assert stored.exists()


@pytest.mark.parametrize(
    ("stop", "raised"),
    [(interrupt, KeyboardInterrupt), (lambda: signal.raise_signal(signal.SIGTERM), SystemExit)],
    ids=["Ctrl-C", "SIGTERM"],
)
def test_a_stopped_fit_saves_before_the_interval_has_passed(stop, raised, tmp_path, caplog):
    def stop_unsaved():
        assert not list(tmp_path.rglob("*.npz"))
        stop()

    expected = k_means(n_init=1).fit(X)
    with (
        settings.override(checkpoint_interval="1h"),
        pytest.raises(raised),
        after_iterations(3, stop_unsaved),
    ):
        k_means(n_init=1).fit(X)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    with caplog.at_level("INFO", "dunsup"):
        assert_same_bits(k_means(n_init=1).fit(X), expected)
    assert "Resuming from a checkpoint, after iteration 3 of" in caplog.text


def test_a_job_keeps_a_finished_fit_until_its_outputs_are_written(tmp_path):
    with settings.override(checkpoint_interval="1h"):
        with pytest.raises(KeyboardInterrupt), checkpoint.kept_to_the_end():
            expected = k_means().fit(X)
            interrupt()
        with checkpoint.kept_to_the_end(), after_iterations(3, pytest.fail):
            assert_same_bits(k_means().fit(X), expected)
    assert not list(tmp_path.iterdir())


def test_the_same_fit_may_run_twice_at_once(tmp_path):
    expected = k_means().fit(X)
    with ThreadPoolExecutor(2) as callers:
        for model in callers.map(lambda _: k_means().fit(X), range(2)):
            assert_same_bits(model, expected)
    assert not list(tmp_path.iterdir())
