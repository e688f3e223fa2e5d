import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import dunsup as du
from dunsup.cli import main
from dunsup.engine import settings
from tests.neighbours.distances import SPACES, distances, rows_for, typical, unweighted
from tests.rows import blobs, in_blocks


def assert_is_density_peaks(model, all_distances, weights):
    is_near = all_distances < model.cutoff_
    terms = (
        np.exp(-((all_distances / model.cutoff_) ** 2)) if model.kernel == "gaussian" else is_near
    )
    density = np.asarray(model.density_)
    np.testing.assert_allclose(density, terms @ weights - 1, rtol=1e-7, atol=1e-9)
    # Rounding may order rows that are equally dense either way, so the model's order is followed.
    first, *others = order = np.argsort(-density, kind="stable")
    delta, parents = np.full(len(order), all_distances[first].max()), {}
    for rank, row in enumerate(others, 1):
        denser = np.sort(order[:rank])
        parents[row] = denser[all_distances[row, denser].argmin()]
        delta[row] = all_distances[row, parents[row]]
    np.testing.assert_allclose(np.asarray(model.delta_), delta, rtol=1e-7, atol=1e-9)
    centres, labels = np.argsort(-density * delta)[: model.n_clusters], np.full(len(order), -1)
    np.testing.assert_array_equal(model.center_indices_, centres)
    labels[centres] = range(len(centres))
    for row in others:
        labels[row] = labels[row if row in centres else parents[row]]
    np.testing.assert_array_equal(np.asarray(model.labels_), labels)
    on_border = (is_near & (labels != labels[:, None])).any(axis=1)
    edges = [density[on_border & (labels == label)].max(initial=-1) for label in labels]
    np.testing.assert_array_equal(np.asarray(model.halo_), density <= edges)


@pytest.mark.parametrize(("metric", "n_columns"), SPACES)
@pytest.mark.parametrize("kernel", ["gaussian", "cutoff"])
def test_every_result_is_that_of_brute_force(metric, n_columns, kernel):
    X, weights = rows_for(metric, n_columns, 500), 1 + np.arange(500) % 3
    all_distances = distances(metric, X, X)
    model = du.DensityPeaks(5, cutoff=typical(all_distances, 15), kernel=kernel, metric=metric)
    model.set_params(metric_params=unweighted(metric, X))
    with settings.override(block_size="8kB"):
        model.fit(in_blocks(X, [200, 0, 300]), sample_weight=weights)
    assert_is_density_peaks(model, all_distances, weights)
    np.testing.assert_array_equal(model.cluster_centers_, X[model.center_indices_])
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("kernel", ["gaussian", "cutoff"])
def test_copies_and_rows_exactly_at_the_cut_off_are_handled(kernel):
    X = np.r_[np.zeros((300, 2)), blobs(400, 2).round()]
    with settings.override(block_size="8kB"):
        model = du.DensityPeaks(3, cutoff=2, kernel=kernel).fit(X)
    assert_is_density_peaks(model, cdist(X, X), np.ones(700))
    assert len(set(model.density_[:300])) == 1


def test_a_gaussian_as_wide_as_the_globe_is_exact():
    X = np.random.default_rng(0).uniform([-1.5, -3], [1.5, 3], (200, 2))
    model = du.DensityPeaks(2, cutoff=1, metric="haversine").fit(X)
    assert_is_density_peaks(model, distances("haversine", X, X), np.ones(200))


@pytest.mark.parametrize("kernel", ["gaussian", "cutoff"])
def test_the_default_cut_off_makes_the_average_density_two_percent(kernel):
    model = du.DensityPeaks(kernel=kernel).fit(1e-4 * blobs())
    assert model.density_.mean() == pytest.approx(0.02 * 600, rel=0.02)


@pytest.mark.parametrize("name", ["aggregation", "spiral", "s1", "d31"])
def test_published_shapes_are_recovered(shared_data, name):
    stored = np.load(shared_data / "shapes" / f"{name}.npz")
    labels = du.DensityPeaks(int(stored["labels0"].max())).fit_predict(stored["X"])
    assert adjusted_rand_score(stored["labels0"], labels) >= 0.9


@pytest.mark.parametrize("n_blobs", [1, 2, 6])
def test_the_number_of_clear_blobs_is_found(n_blobs):
    assert du.DensityPeaks().fit(blobs(2000, 5, n_blobs, spread=6)).n_clusters_ == n_blobs


def test_too_few_distinct_rows_give_fewer_clusters_and_a_warning():
    with pytest.warns(ConvergenceWarning, match="Only 3 distinct"):
        model = du.DensityPeaks(5).fit(np.repeat(np.eye(3), 50, axis=0))
    assert model.cluster_sizes_.tolist() == [50, 50, 50]


def test_rows_whose_numbers_exceed_the_memory_limit_are_refused():
    with settings.override(memory_limit="1MB"), pytest.raises(MemoryError, match="--fit-rows"):
        du.DensityPeaks().fit(np.zeros((10_000, 1)))


def test_the_command_line_writes_the_decision_graph_of_the_training_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", blobs())
    fit = "fit density-peaks rows.npy -o m.zarr --write fitted.parquet --with halo,delta"
    assert main(fit.split()) == 0
    model, written = du.DensityPeaks().fit(blobs()), pd.read_parquet("fitted.parquet")
    expected = pd.DataFrame({"label": model.labels_, "halo": model.halo_, "delta": model.delta_})
    pd.testing.assert_frame_equal(written, expected)
    assert main(["apply", "m.zarr", "rows.npy", "-o", "new.csv", "--with", "halo"]) == 1
