from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from dunsup.engine import cache, checkpoint, settings
from dunsup.io import parquet
from dunsup.io.csv import parsing
from dunsup.workflow.applying import apply_model
from dunsup.workflow.fitting import fit_files
from dunsup.workflow.outputs import Outputs
from dunsup.workflow.recipes import Recipe
from dunsup.workflow.running import Run
from dunsup.workflow.steps import Preparation


@pytest.fixture(autouse=True)
def reads(tmp_path, monkeypatch):
    """Writes a.csv, and counts how often each of its blocks is decoded."""
    monkeypatch.chdir(tmp_path)
    np.savetxt("a.csv", np.random.default_rng(0).normal(size=(2000, 4)), delimiter=",")
    counts, load = Counter(), parsing.load
    monkeypatch.setattr(parsing, "load", lambda *a: counts.update([a[-1]]) or load(*a))
    with settings.override(block_size=20_000):
        yield counts


@pytest.mark.parametrize("method", ["pca", "kmeans"])
@pytest.mark.parametrize("steps", [{}, {"standardize": True, "pca": "3"}])
@pytest.mark.parametrize("results", [None, "out.zarr"])
def test_a_fit_decodes_each_block_once(method, steps, results, reads):
    recipe = Recipe.of(method, {}, ["a.csv"], preparation=Preparation(**steps))
    fit_files(recipe, Outputs(write=results), Run())
    assert len(reads) > 5
    assert set(reads.values()) == {1}


def test_one_pass_jobs_cache_nothing(reads, monkeypatch):
    monkeypatch.setattr(cache, "Slot", lambda *_: pytest.fail("A block was cached."))
    fit_files(Recipe.of("pca", {}, ["a.csv"]), Outputs(model="m.zarr"), Run())
    extras = ["reconstruction_error"]
    assert apply_model("m.zarr", ["a.csv"], {}, Run(), results_path="o.zarr", extras=extras) == 2000
    assert set(reads.values()) == {2}


def test_the_model_does_not_appear_if_the_results_fail(monkeypatch):
    def full_disk(*_):
        raise OSError(28, "")

    monkeypatch.setattr(parquet.writing, "_write_tables", full_disk)
    with pytest.raises(OSError, match=r"Cannot write out\.parquet: No space left"):
        outputs = Outputs(model="m.zarr", write="out.parquet")
        fit_files(Recipe.of("pca", {}, ["a.csv"]), outputs, Run())
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


def test_a_stopped_fit_goes_on_from_its_checkpoint(monkeypatch):
    def fit(run):
        return fit_files(Recipe.of("kmeans", {"tol": "0"}, ["a.csv"]), Outputs(), run).file.model

    def save_and_stop_at_the_fifth(self, **how):
        save(self, **how)
        saves.append(self)
        if len(saves) == 5:
            raise KeyboardInterrupt

    saves, save, expected = [], checkpoint.Checkpoint.save, fit(Run())
    monkeypatch.setattr(checkpoint.Checkpoint, "save", save_and_stop_at_the_fifth)
    with settings.override(checkpoint_interval="0s"):
        with pytest.raises(KeyboardInterrupt):
            fit(Run(checkpoint="saved"))
        resumed = fit(Run(checkpoint="saved"))
    np.testing.assert_array_equal(resumed.cluster_centers_, expected.cluster_centers_)
    # One for each iteration, and one each for the start, the stop and the end.
    assert len(saves) == expected.n_iter_ + 3
