import pickle
import shutil
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import dunsup as du
from dunsup.cli import main
from dunsup.engine import settings
from tests.neighbours.distances import SPACES, distances, rows_for, typical, unweighted
from tests.rows import blobs, in_blocks

pytestmark = pytest.mark.filterwarnings("ignore:An eps of")


def assert_is_dbscan(model, all_distances, weights=None):
    """scikit-learn's core rows with its labels, and the others with their nearest core row's."""
    peer = sklearn.cluster.DBSCAN(model.eps, min_samples=model.min_samples, metric="precomputed")
    cores = peer.fit(all_distances.clip(0), sample_weight=weights).core_sample_indices_
    np.testing.assert_array_equal(np.asarray(model.core_sample_indices_), cores)
    to_cores = np.c_[
        all_distances[:, cores], np.full(len(all_distances), np.nextafter(model.eps, 1e9))
    ]
    labels = np.append(peer.labels_[cores], -1)[to_cores.argmin(axis=1)]
    np.testing.assert_array_equal(np.asarray(model.labels_), labels)
    np.testing.assert_allclose(model.cluster_sizes_, np.bincount(labels + 1, weights)[1:])
    assert model.noise_share_ == pytest.approx(np.average(labels < 0, weights=weights))


@pytest.mark.parametrize(("metric", "n_columns"), SPACES)
@pytest.mark.parametrize("weighted", [False, True])
def test_core_rows_and_their_clusters_are_scikit_learns(metric, n_columns, weighted):
    X = rows_for(metric, n_columns)
    all_distances = distances(metric, X, X)
    weights = np.random.default_rng(0).exponential(size=len(X)) if weighted else None
    model = du.DBSCAN(typical(all_distances, 4), metric=metric, metric_params=unweighted(metric, X))
    with settings.override(block_size="8kB"):
        model.fit(X, sample_weight=weights)
        np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert_is_dbscan(model, all_distances, weights)
    np.testing.assert_array_equal(model.components_, X[model.core_sample_indices_])


@given(
    n_rows=st.integers(1, 900),
    n_columns=st.sampled_from([1, 2, 3, 12]),
    n_values=st.sampled_from([1, 2, 10, 40]),
    eps=st.sampled_from([0.5, 1, 2, 5, 20]),
    min_samples=st.sampled_from([1, 2, 5, 150]),
    block_size=st.sampled_from(["2kB", "1MB"]),
)
def test_rows_on_a_grid_are_clustered_exactly(
    n_rows, n_columns, n_values, eps, min_samples, block_size
):
    X = np.random.default_rng(n_rows).integers(n_values, size=(n_rows, n_columns))
    with settings.override(block_size=block_size):
        model = du.DBSCAN(eps, min_samples=min_samples).fit(in_blocks(X, [0, n_rows, 0]))
    assert_is_dbscan(model, cdist(X, X))


def test_a_chain_is_one_cluster_through_every_region():
    turns = np.random.default_rng(0).permutation(np.sqrt(np.arange(5, 4000)))
    spiral = turns[:, None] * np.c_[np.cos(turns), np.sin(turns)]
    with settings.override(block_size="4kB"):
        labels = du.DBSCAN(0.6, min_samples=2).fit_predict(np.r_[spiral, -spiral])
    np.testing.assert_array_equal(labels, np.repeat([0, 1], len(spiral)))


@pytest.mark.parametrize("spread", [0, 1])
def test_copies_and_dense_blobs_are_neither_quadratic_nor_listed(spread):
    X = spread * np.random.default_rng(0).random((400_000, 2))
    X[::2] += 2.5
    du.DBSCAN(2).fit(X[:100])
    start = time.process_time()
    with settings.override(memory_limit="30MB"):
        labels = du.DBSCAN(2, min_samples=50_000).fit(X).labels_
    assert time.process_time() - start < 10  # It takes a fiftieth of that, and all pairs minutes.
    np.testing.assert_array_equal(labels, np.arange(len(X)) % 2)


def test_weights_that_leave_no_radius_to_find_get_a_hint():
    with pytest.warns(UserWarning, match="Raise min_samples"):
        model = du.DBSCAN("auto").fit([[0.0], [1.0], [9.0]], sample_weight=[500, 700, 900])
    assert model.labels_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 20_000), (np.float64, 1e9)])
def test_rows_far_from_zero_keep_their_gaps(dtype, offset):
    X = (offset + np.array([[0], [0.25], [3], [3.25]])).astype(dtype)
    assert du.DBSCAN(0.5, min_samples=2).fit_predict(X).tolist() == [0, 0, 1, 1]


def test_a_row_with_no_weight_joins_no_clusters():
    model = du.DBSCAN(1, min_samples=2).fit([[0], [1], [2]], sample_weight=[2, 0, 2])
    assert model.labels_.tolist() == [0, 0, 1]


def test_a_few_rows_with_weight_among_many_without_set_the_radius():
    X, weights = blobs(50_000, 2), np.arange(50_000) % 2500 == 7
    assert du.suggest_eps(X, sample_weight=weights) == du.suggest_eps(X[weights])


@pytest.mark.parametrize(("eps", "outcome"), [(1e-3, "every row noise"), (1e3, "one cluster")])
def test_a_radius_that_finds_nothing_gets_a_hint(eps, outcome):
    X = blobs()
    with pytest.warns(UserWarning, match=f"{outcome}.* suggest {du.suggest_eps(X):.3g}"):
        model = du.DBSCAN(eps).fit(X)
    assert set(model.labels_) == set(model.predict(X)) == {0 if eps > 1 else -1}


def test_the_suggested_radius_is_a_distance_to_the_kth_row():
    X, weights = blobs(), np.arange(600) % 3
    with settings.override(block_size="8kB"):
        eps = du.suggest_eps(X, 6, sample_weight=weights)
    repeated = np.repeat(X, weights, axis=0)
    assert eps == du.suggest_eps(repeated, 6)
    kth = np.sort(cdist(repeated, repeated))[:, 5]
    assert eps in kth
    assert 0.7 < np.mean(kth <= eps) < 0.99


@pytest.mark.parametrize("name", ["spiral", "lsun", "hepta"])
def test_the_suggested_radius_recovers_published_shapes(shared_data, name):
    stored = np.load(shared_data / "shapes" / f"{name}.npz")
    assert adjusted_rand_score(stored["labels0"], du.DBSCAN("auto").fit_predict(stored["X"])) > 0.9


def test_labels_come_in_the_kind_of_the_input():
    X = blobs()
    expected, frame = du.DBSCAN(1.5).fit(X), pd.DataFrame(X, np.arange(600) * 3)
    array = du.DBSCAN(1.5).fit(da.from_array(X, chunks=(70, -1)))
    assert isinstance(array.labels_, da.Array)
    np.testing.assert_array_equal(array.labels_, expected.labels_)
    np.testing.assert_array_equal(array.components_, expected.components_)
    series = du.DBSCAN(1.5).fit_predict(dd.from_pandas(frame, npartitions=4))
    pd.testing.assert_series_equal(
        series.compute(), pd.Series(expected.labels_, frame.index, name="label")
    )


def test_a_model_outlasts_its_cluster_and_its_rows_are_streamed(on_cluster, tmp_path):
    X = blobs(30_000, 2)
    expected = du.DBSCAN(0.1).fit(X).labels_
    with settings.override(block_size="30kB", memory_limit="1MB"):
        with on_cluster():
            model = du.DBSCAN(0.1).fit(in_blocks(X, 20))
            labels = model.predict(in_blocks(X, 20))
            assert len(pickle.dumps(model._index())) < 10_000  # The rows stay with the workers.
            np.testing.assert_array_equal(labels, expected)
            np.testing.assert_array_equal(labels.to_dask()[:3000], expected[:3000])
        np.testing.assert_array_equal(labels, expected)
        np.testing.assert_array_equal(model.labels_, expected)
        du.save(model, tmp_path / "model.zarr")
    with settings.override(block_size="100kB"):
        loaded, replaced, removed = (du.load(tmp_path / "model.zarr") for _ in range(3))
    np.testing.assert_array_equal(loaded.predict(X), expected)
    du.save(du.DBSCAN(0.1).fit(in_blocks(-X, 2)), tmp_path / "model.zarr", overwrite=True)
    with pytest.raises(ValueError, match="removed or replaced"):
        replaced.predict(X)
    shutil.rmtree(tmp_path / "model.zarr")
    with pytest.raises(ValueError, match="removed or replaced"):
        removed.predict(X)


def test_the_command_line_fits_and_applies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = blobs()
    pd.DataFrame(X, columns=list("abcde")).rename_axis("id").to_csv("rows.csv")
    fit = "fit dbscan rows.csv --ids id --eps auto -o m.zarr --write fitted.csv"
    for line in fit, "apply m.zarr rows.csv -o applied.csv", "show m.zarr":
        assert main(line.split()) == 0
    expected = {"id": list(range(600)), "label": du.DBSCAN("auto").fit_predict(X).tolist()}
    for name in "fitted.csv", "applied.csv":
        assert pd.read_csv(name).to_dict("list") == expected
