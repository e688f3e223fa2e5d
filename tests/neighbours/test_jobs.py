"""Each method in a sweep and in a report."""

import numpy as np
import pytest

import dunsup as du
from tests.rows import blobs

X = blobs(600, 2, spread=12)


@pytest.mark.filterwarnings("ignore:An eps of")
@pytest.mark.parametrize(
    ("model", "name", "values", "best"),
    [
        (du.DBSCAN(), "eps", [0.05, 1.5, 100], 1.5),
        (du.DensityPeaks(), "n_clusters", [2, 3, 4], 3),
        (du.KernelDensity(), "bandwidth", [0.01, 0.4, 9], 0.4),
        (du.HistogramDensity(), "bins", [2, 25, 900], 25),
    ],
)
def test_a_sweep_recommends_the_value_that_suits_the_rows(model, name, values, best):
    assert du.sweep(model, X, {name: values}).best.get_params()[name] == best


def test_a_sweep_of_neighbours_gives_their_distances():
    table = du.sweep(du.NearestNeighbors(), X, {"n_neighbors": [1, 4]}).table
    distances = du.NearestNeighbors(4).fit(X).kneighbors()[0]
    np.testing.assert_allclose(table["distance"], distances.mean(axis=0)[[0, 3]])


@pytest.mark.parametrize(
    ("model", "n_columns", "title"),
    [
        (du.DBSCAN("auto"), 2, "Distances to neighbours"),
        (du.DensityPeaks(), 2, "Decision graph"),
        (du.KernelDensity(), 1, "The area under the curve"),
        (du.HistogramDensity(), 2, "The darker a place"),
    ],
)
def test_the_report_has_the_methods_picture(model, n_columns, title, tmp_path):
    du.report(model.fit(X[:, :n_columns]), X[:, :n_columns], tmp_path / "report.html")
    assert title in (tmp_path / "report.html").read_text()
