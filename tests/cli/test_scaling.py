import uuid
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from dunsup.workflow.scaling import trials
from tests.rows import blobs

PARTS = ["reading_seconds", "computing_seconds", "scheduling_seconds"]
ON_THREADS = "--worker-counts 0 --thread-counts 1,2 -o s.csv"

pytestmark = pytest.mark.filterwarnings("ignore:This machine has")


@pytest.fixture(autouse=True)
def rows(dunsup):
    np.save("rows.npy", blobs(40_000, spread=1))


def test_strong_scaling_has_a_row_for_each_repeat_and_one_result(dunsup):
    line = "scale kmeans rows.npy --n-clusters 9 --max-iter 4 --worker-counts 0,2 --repeats 2"
    shown = dunsup(f"{line} -o s.csv").out
    table = pd.read_csv("s.csv")
    assert table[["workers", "repeat"]].values.tolist() == [[0, 1], [0, 2], [2, 1], [2, 2]]
    assert (table["iterations"] == 4).all()
    assert table["result"].nunique() == 1
    assert "the same bits" in shown
    np.testing.assert_allclose(table[PARTS].sum(axis=1), table["iteration_seconds"], rtol=1e-3)
    assert (table[PARTS] >= 0).all(axis=None)
    assert (4 * table["iteration_seconds"] < table["fit_seconds"]).all()
    speedup = table["iteration_seconds"][:2].median() / table["iteration_seconds"]
    np.testing.assert_allclose(table["speedup"], speedup, rtol=1e-3)
    np.testing.assert_allclose(table["efficiency"], speedup / table["cores"], rtol=1e-3)
    assert (table["moved_bytes"] > 0).tolist() == [False, False, True, True]
    assert (table["peak_memory_bytes"] > 10**8).all()
    assert table["numpy_version"][0] == np.__version__
    assert "Speed-up" in "".join(ElementTree.parse("s.svg").getroot().itertext())


def test_weak_scaling_gives_each_core_the_same_rows(dunsup):
    sizes = "--row-counts 1e4,30000 --block-sizes 100kB,400kB"
    dunsup(f"scale pca rows.npy --weak {sizes} --repeats 1 {ON_THREADS}")
    table = pd.read_csv("s.csv")
    assert table["rows"].tolist() == [5000, 15_000] * 2 + [10_000, 30_000] * 2
    assert table["blocks"].tolist() == [2, 6, 1, 2, 4, 12, 1, 3]
    one, two = table["iteration_seconds"].to_numpy().reshape(2, 4)
    np.testing.assert_allclose(table["efficiency"][4:], one / two, rtol=1e-3)
    np.testing.assert_allclose(table["speedup"][4:], 2 * one / two, rtol=1e-3)


def test_the_shards_of_gibbs_sampling_are_held_fixed(dunsup):
    np.save("counts.npy", np.random.default_rng(0).poisson(2, (3000, 40)))
    dunsup(f"scale lda counts.npy --max-iter 3 --repeats 1 {ON_THREADS}")
    assert pd.read_csv("s.csv")["result"].nunique() == 1


def test_runs_that_disagree_are_written_and_are_an_error(dunsup, monkeypatch):
    monkeypatch.setattr(trials, "_fingerprint", lambda _: uuid.uuid4().hex)
    assert "different results" in dunsup(f"scale pca rows.npy --repeats 1 {ON_THREADS}", 1).err
    assert pd.read_csv("s.csv")["agrees"].tolist() == [True, False]


def test_what_was_measured_before_a_failure_is_kept(dunsup):
    said = dunsup(f"scale pca rows.npy --row-counts 100,1e6 --repeats 1 {ON_THREADS}", 1).err
    assert "Cannot take 1,000,000 rows" in said
    assert pd.read_csv("s.csv")["rows"].tolist() == [100]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o s.png", "which is a .csv"),
        ("-o s.csv --worker-counts 1,two", "--worker-counts takes whole numbers"),
        ("-o s.csv --workers 2", "given by --worker-counts"),
        ("-o s.csv --random-state none", "one seed"),
        ("-o s.csv --cluster tcp://127.0.0.1:1", "has the workers that it has"),
    ],
)
def test_mistakes_are_refused_before_any_work(dunsup, contents, options, message):
    before = contents()
    assert message in dunsup(f"scale kmeans rows.npy {options}", 1).err
    assert contents() == before
