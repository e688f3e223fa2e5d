import time

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.neighbors
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import dunsup as du
from dunsup.cli import main
from dunsup.engine import Dataset, Schema, settings
from dunsup.neighbours.metrics import Space
from tests.neighbours.distances import SPACES, distances, rows_for
from tests.rows import blobs, in_blocks


@pytest.fixture(autouse=True)
def many_regions():
    with settings.override(block_size="8kB"):
        yield


def assert_nearest(found, all_distances):
    """Exactly the first of a stable sort."""
    rows = all_distances.argsort(axis=1, kind="stable")[:, : found[1].shape[1]]
    np.testing.assert_array_equal(found[1], rows)
    np.testing.assert_array_equal(found[0], np.take_along_axis(all_distances, rows, 1))


def to_others(all_distances):
    return all_distances + np.diag(np.full(len(all_distances), np.inf))


@pytest.mark.parametrize(("metric", "n_columns"), SPACES)
def test_neighbours_are_those_of_brute_force(metric, n_columns):
    X, queries = np.split(rows_for(metric, n_columns, 900), [700])
    model = du.NearestNeighbors(7, metric=metric).fit(X)
    for given_rows, expected in [
        (None, to_others(distances(metric, X, X))),
        (queries, distances(metric, queries, X)),
    ]:
        found, rows = model.kneighbors(given_rows)
        np.testing.assert_allclose(found, np.sort(expected)[:, :7], rtol=1e-7, atol=1e-9)
        np.testing.assert_allclose(np.take_along_axis(expected, rows, 1), found, 1e-7, 1e-9)
    between = Space(**model._space_).between(queries, X)
    np.testing.assert_allclose(between, expected, rtol=1e-7, atol=1e-9)


@given(
    n_rows=st.integers(2, 400),
    n_columns=st.sampled_from([1, 2, 13]),
    n_values=st.integers(1, 5),
    share=st.floats(0, 1),
)
def test_of_equally_far_rows_the_earlier_is_nearer(n_rows, n_columns, n_values, share):
    X = np.random.default_rng(n_rows).integers(n_values, size=(n_rows, n_columns))
    model = du.NearestNeighbors(1 + int(share**3 * (n_rows - 2))).fit(X)
    assert_nearest(model.kneighbors(), to_others(cdist(X, X)))
    assert_nearest(model.kneighbors(X[::3] + 0.5), cdist(X[::3] + 0.5, X))


@pytest.mark.parametrize("scale", [1e-120, 1, 1e120])
def test_products_lose_no_neighbour_in_tight_clusters_far_apart(scale):
    random = np.random.default_rng(0)
    X = (random.normal(size=(500, 30)) + 1e4 * random.integers(3, size=(500, 1)) + 1e9) * scale
    assert_nearest(du.NearestNeighbors().fit(X).kneighbors(), to_others(cdist(X, X)))


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_tanimoto_of_bits_is_jaccard(layout):
    bits = np.random.default_rng(0).random((300, 40)) < 0.1
    bits[:3] = False
    found = du.NearestNeighbors(metric="tanimoto").fit(layout(bits)).kneighbors()
    assert_nearest(found, to_others(cdist(bits, bits, "jaccard")))


def test_copies_of_a_row_are_not_quadratic():
    X = np.repeat([[0.0, 0.0], [1.0, 1.0]], 150_000, axis=0)
    du.NearestNeighbors(2).fit(X[:100]).kneighbors()
    with settings.override(block_size="32MB"):
        model, start = du.NearestNeighbors(2).fit(X), time.process_time()
        assert model.kneighbors()[1][-1].tolist() == [150_000, 150_001]
        assert model.kneighbors(X + 5)[1][0].tolist() == [150_000, 150_001]
    assert time.process_time() - start < 10  # It takes a fiftieth of that, and all pairs minutes.


def test_a_zero_vector_is_at_cosine_distance_one_from_every_direction():
    X = [[0, 0], [1, 0], [0, 0], [-3, 0]]
    found, rows = du.NearestNeighbors(3, metric="cosine").fit(X).kneighbors()
    assert found[:2].tolist() == [[0, 1, 1], [1, 1, 2]]
    assert rows[0].tolist() == [2, 1, 3]


def test_mahalanobis_ignores_directions_that_do_not_vary():
    X = blobs(200, 3)
    expected = du.NearestNeighbors(metric="mahalanobis").fit(X).kneighbors()[0]
    padded = np.c_[X, X[:, 0] - X[:, 1], np.full(200, 0.1)]
    covariance = np.cov(padded.T)
    covariance[4] = covariance[:, 4] = 0
    for parameters in None, {"V": covariance}, {"VI": np.linalg.pinv(covariance, 1e-10)}:
        model = du.NearestNeighbors(metric="mahalanobis", metric_params=parameters).fit(padded)
        np.testing.assert_allclose(model.kneighbors()[0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"metric": "haversine"}, [[0, 0], [48.9, 2.3]], "row 1, column 0: 48.9 .*haversine-km"),
        ({"metric": "haversine-km"}, [[0, 0], [139.7, 35.7]], "latitude and then longitude"),
        ({"metric": "haversine"}, np.zeros((2, 3)), "two columns"),
        ({"metric_params": {"p": 3}}, np.eye(2), 'is for "mahalanobis"'),
        ({"metric": "mahalanobis", "metric_params": {"V": np.eye(3)}}, np.eye(2), "2 x 2"),
        ({"metric": "mahalanobis", "metric_params": {"V": -np.eye(2)}}, np.eye(2), "negative"),
        ({}, 1e200 * np.eye(2), "too large"),
        ({}, 1e-200 * np.eye(2), "too small"),
        ({}, scipy.sparse.eye_array(20_000), "Reduce them first"),
        ({"n_neighbors": 2}, np.eye(2), "only 1 others"),
    ],
)
def test_bad_input_is_refused_with_the_cause(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        du.NearestNeighbors(**{"n_neighbors": 1} | parameters).fit(X).kneighbors()


@pytest.mark.filterwarnings("error")
def test_work_of_hours_is_announced_before_a_read():
    rows = Dataset.from_loaders(
        [pytest.fail] * 10**4,
        Schema((768,), np.dtype("float32")),
        lengths=[10**4] * 10**4,
        block_rows=10**4,
        block_bytes=4 * 768 * 10**4,
    )
    with pytest.raises(UserWarning, match=r"768 columns may take [\d,]+ hours"):
        du.DBSCAN().fit(rows)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_the_graph_is_scikit_learns(mode):
    X = blobs()
    ours, theirs = (
        kind(n_neighbors=4).fit(rows)
        for kind, rows in [
            (du.NearestNeighbors, in_blocks(X, 3, known=False)),
            (sklearn.neighbors.NearestNeighbors, X),
        ]
    )
    for queries in None, X[:50] + 0.1:
        graphs = [model.kneighbors_graph(queries, mode=mode).toarray() for model in (ours, theirs)]
        np.testing.assert_allclose(*graphs)


def test_own_neighbours_of_a_lazy_input_outlast_the_cluster(on_cluster):
    X = blobs()
    with on_cluster():
        found = du.NearestNeighbors().fit(da.from_array(X, chunks=(100, -1))).kneighbors()
    assert_nearest([half.compute() for half in found], to_others(cdist(X, X)))


def test_the_command_line_names_neighbours_by_their_ids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    towns = {"town": ["Paris", "Lyon", "Tokyo"], "lat": [48.86, 45.76, 35.68]}
    pd.DataFrame(towns | {"lon": [2.35, 4.84, 139.69]}).to_csv("towns.csv", index=False)
    pd.DataFrame({"town": ["Osaka"], "lat": 34.69, "lon": 135.5}).to_csv("new.csv", index=False)
    fit = "fit neighbors towns.csv --ids town --metric haversine-km --n-neighbors 2"
    for line in f"{fit} --write own.csv", f"{fit} -o m.zarr", "apply m.zarr new.csv -o near.csv":
        assert main(line.split()) == 0
    own, near = pd.read_csv("own.csv"), pd.read_csv("near.csv")
    assert list(own) == ["town", "neighbor_0", "neighbor_1", "distance_0", "distance_1"]
    assert own.neighbor_0.tolist() == ["Lyon", "Paris", "Paris"]
    assert own.distance_0[0] == pytest.approx(392, abs=1)
    assert near.iloc[0, :3].tolist() == ["Osaka", "Tokyo", "Paris"]


@pytest.mark.parametrize("files", [["all.csv"], ["a.csv", "b.csv"]])
def test_neighbours_keep_their_places_in_the_input_when_rows_are_dropped(
    files, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(
        {"x": np.arange(6000.0) ** 2, "y": np.where(np.arange(6000) % 2, 1, np.nan)}
    )
    for name, part in zip(files, np.split(np.arange(6000), len(files)), strict=True):
        table.iloc[part].to_csv(name, index=False)
    options = ["--missing", "drop", "--n-neighbors", "1", "--write", "own.parquet"]
    assert main(["fit", "neighbors", *files, *options]) == 0
    own = pd.read_parquet("own.parquet")
    if len(files) > 1:
        assert own.row.tolist() == 2 * list(range(3000))
        own["neighbor_0"] = own.neighbor_0_row + 3000 * (own.neighbor_0_file == "b.csv")
    assert own.neighbor_0[::2].isna().all()
    assert own.neighbor_0[3::2].tolist() == list(range(1, 5998, 2))
