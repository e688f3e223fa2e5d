"""Neighbours, densities and clusters of any shape, in sweeps, reports and jobs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import haversine_distances

import dunsup as du
from dunsup.workflow.reporting.findings import findings_of
from dunsup.workflow.reporting.subject import Subject
from dunsup.workflow.training import input_of

# One of the two groups lies across the date line.
PLACES = np.random.default_rng(0).normal(np.repeat([[-17, 180], [-5, 170]], 50, axis=0), 0.5)
PLACES[:, 1] = (PLACES[:, 1] + 180) % 360 - 180


def findings(model):
    return findings_of(Subject([model.fit(PLACES)], input_of(model, PLACES)))


@pytest.mark.parametrize("metric", ["haversine-km", "mahalanobis"])
def test_clusters_are_scored_in_the_models_metric(metric):
    model = du.DensityPeaks(2, metric=metric)
    found = du.sweep(model, PLACES, {"n_clusters": [2]})
    distances = haversine_distances(np.radians(PLACES))
    distances = cdist(PLACES, PLACES, metric) if metric == "mahalanobis" else distances
    expected = silhouette_score(distances, found.best.labels_, metric="precomputed")
    assert found.table["silhouette"][0] == pytest.approx(expected, abs=1e-3)
    assert findings(model).figures["silhouette, from -1 to 1"] == f"{expected:.2f}"


def test_places_are_drawn_with_north_up():
    found = findings(du.KernelDensity(bandwidth=200, metric="haversine-km"))
    dots, shading = found.map.layers[0], found.pictures[0].layers[0]
    np.testing.assert_array_equal(np.c_[dots.y, dots.x], PLACES)
    row, column = np.unravel_index(shading.values[:32].argmax(), (32, 64))
    assert np.linspace(*shading.y, 64)[row] == pytest.approx(-17, abs=1)
    assert abs(np.linspace(*shading.x, 64)[column]) == pytest.approx(180, abs=8)


def test_the_best_of_a_sweep_in_memory_has_arrays():
    best = du.sweep(du.DensityPeaks(), PLACES, {"n_clusters": [3]}).best
    np.testing.assert_array_equal(best.delta_[:5], du.DensityPeaks(3).fit(PLACES).delta_[:5])
    tree = du.sweep(du.AgglomerativeClustering(), PLACES, {"n_clusters": [2]}).best
    assert set(tree.cut(3).labels_.tolist()) == {0, 1, 2}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit dbscan a.csv --metric haversine-km", "Pass --columns Lat,Lng"),
        ("fit dbscan a.csv --metric haversine --standardize", "standardize would change them"),
        ("sweep kde a.csv --vary metric=haversine-km --pca 2", "pca would change them"),
        ("fit neighbors a.csv --fit-rows 2", "--fit-rows does not apply"),
        ("run job.toml", "dbscan cannot start from an earlier model"),
    ],
)
def test_what_would_mislead_or_fail_tomorrow_is_refused(dunsup, line, message):
    Path("a.csv").write_text("Lng,Lat\n2.3,48.9\n4.8,45.8\n13.4,52.5\n")
    step = 'steps = [{method = "dbscan", start-from = "m.zarr"}]'
    Path("job.toml").write_text(f'input.files = "a.csv"\n{step}\noutput.model = "m.zarr"')
    assert message in dunsup(line, 1).err


def test_a_clusters_share_is_of_all_rows(dunsup):
    pd.DataFrame({"x": [0.0, 0.1, 0.2, 9.0]}).to_csv("a.csv", index=False)
    assert "75.0%" in dunsup("fit dbscan a.csv --min-samples 2").out
