import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from scipy.cluster.hierarchy import fcluster, is_valid_linkage, linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import dunsup as du
from dunsup.cli import main
from dunsup.cluster.hierarchy import estimator
from dunsup.engine import settings
from dunsup.engine.inputs import as_dataset
from tests.neighbours.distances import SPACES, distances, rows_for
from tests.rows import assert_same_bits, blobs, computed, in_blocks

LINKAGES = ["ward", "single", "complete", "average", "centroid"]
Model = du.AgglomerativeClustering


def tree(X, kind, **parameters):
    return Model(1, linkage=kind, **parameters).fit(X).linkage_matrix_


SHAPES = {
    "two rows": blobs(2),
    "one column": blobs(300, 1),
    "few columns": blobs(1700, 3),
    "many columns": blobs(900, 30),
    "ever wider gaps": np.cumsum(1.01 ** np.arange(700))[:, None],
    "far from zero": blobs(300, 2) + 1e7,
    "huge": blobs(100) * 1e140,
    "tiny": blobs(100) * 1e-120,
}


@pytest.mark.parametrize("kind", LINKAGES)
@pytest.mark.parametrize("X", SHAPES.values(), ids=SHAPES)
def test_the_tree_is_scipys(X, kind):
    np.testing.assert_allclose(tree(X, kind), linkage(X, kind), rtol=1e-9)


@pytest.mark.parametrize("kind", ["single", "complete", "average"])
@pytest.mark.parametrize(("metric", "n_columns"), SPACES[2:])
def test_every_metric_gives_scipys_heights(metric, n_columns, kind):
    X = rows_for(metric, n_columns, 300)
    expected = linkage(squareform(distances(metric, X, X).clip(0), checks=False), kind)[:, 2]
    found = tree(X, kind, metric=metric)[:, 2]
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9 * expected[-1])


def test_rows_of_zeros_are_one_cluster_at_a_right_angle_to_all_others():
    model = Model(linkage="average", metric="cosine").fit([[0, 0], [1, 2], [0, 0], [2, 4]])
    assert model.labels_.tolist() == [0, 1, 0, 1]
    np.testing.assert_allclose(model.distances_, [0, 0, 1], atol=1e-15)


def between(kind, a, b):
    gap = np.linalg.norm(a.mean(axis=0) - b.mean(axis=0))
    if kind in ("ward", "centroid"):
        return gap * (np.sqrt(2 / (1 / len(a) + 1 / len(b))) if kind == "ward" else 1)
    return {"single": np.min, "complete": np.max, "average": np.mean}[kind](cdist(a, b))


@pytest.mark.parametrize("kind", LINKAGES)
def test_among_ties_and_copies_each_merge_is_of_a_nearest_pair(kind):
    X = np.random.default_rng(0).integers(7, size=(110, 2)).astype(float)
    found, clusters = tree(X, kind), dict(enumerate(X[:, None]))
    assert is_valid_linkage(found)
    for step, (a, b, height, size) in enumerate(found):
        if height:
            least = min(
                between(kind, clusters[i], clusters[j]) for i in clusters for j in clusters if i < j
            )
            assert height == pytest.approx(least)
        assert height == pytest.approx(between(kind, clusters[a], clusters[b]))
        clusters[len(X) + step] = np.r_[clusters.pop(a), clusters.pop(b)]
        assert size == len(clusters[len(X) + step])


@pytest.mark.parametrize("kind", LINKAGES)
@pytest.mark.parametrize("n_columns", [3, 20])
def test_weights_give_the_heights_of_repeated_rows(kind, n_columns):
    X, weights = blobs(400, n_columns), np.arange(400) % 5
    model = Model(4, linkage=kind).fit(X, sample_weight=weights)
    expected = linkage(np.repeat(X, weights, axis=0), kind)[:, 2]
    np.testing.assert_allclose(model.distances_, expected[-319:], rtol=1e-7)
    np.testing.assert_array_equal(model.labels_, model.predict(X))
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_, weights))


@pytest.mark.parametrize("kind", LINKAGES)
def test_cuts_are_scipys_and_need_no_new_fit(kind):
    X = blobs()
    model = Model(linkage=kind).fit(X)
    height = model.distances_[-30:-28].mean()
    by_height = model.cut(distance_threshold=height)
    expected = fcluster(linkage(X, kind), height, "distance")
    assert adjusted_rand_score(by_height.labels_, expected) == 1
    assert (by_height.n_clusters_, model.n_clusters_) == (expected.max(), 2)
    assert_same_bits(by_height.cut(9), Model(9, linkage=kind).fit(X))


def test_the_attributes_are_scikit_learns():
    X, options = blobs(), {"n_clusters": None, "distance_threshold": 20}
    ours, theirs = (
        Model(**options).fit(X),
        sklearn.cluster.AgglomerativeClustering(**options).fit(X),
    )
    for name in "children_", "distances_", "n_leaves_", "n_clusters_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize(
    "lazy", [da.from_array, as_dataset, lambda X: dd.from_pandas(pd.DataFrame(X), npartitions=3)]
)
def test_a_lazy_input_has_lazy_labels_also_after_a_cut_and_a_loaded_model_is_cut(lazy, tmp_path):
    X, expected = blobs(), Model(5).fit(blobs()).labels_
    model = Model().fit(lazy(X))
    labels = model.cut(5).labels_
    assert not isinstance(labels, np.ndarray)
    np.testing.assert_array_equal(computed(labels), expected)
    du.save(model, tmp_path / "model.zarr")
    np.testing.assert_array_equal(du.load(tmp_path / "model.zarr").cut(5).predict(X), expected)


@pytest.mark.parametrize("kind", ["ward", "single", "centroid"])
def test_memory_is_linear(kind):
    X = blobs(20_000, 2)
    tree(X[:2000], kind)
    tracemalloc.start()
    try:
        tree(X, kind)
        assert tracemalloc.get_traced_memory()[1] < 300 * len(X)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", LINKAGES)
def test_summaries_find_the_blobs_of_sorted_rows_that_exceed_memory(kind):
    X = blobs(60_000, 4, n_blobs=4, spread=20)
    X = X[X[:, 0].argsort()]
    with settings.override(memory_limit="1.5MB"):
        model = Model(4, linkage=kind, exact=False, n_summaries=100).fit(in_blocks(X, 60))
        labels = computed(model.labels_)
    assert (model.exact_, model.n_leaves_) == (False, 100)
    means = du.KMeans(4, random_state=0).fit(X)
    assert adjusted_rand_score(labels, means.labels_) == 1
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(labels))
    if kind == "ward":
        explained = X.var(axis=0).sum() * len(X) - means.inertia_
        assert np.square(model.distances_[-3:]).sum() / 2 == pytest.approx(explained)


def test_too_many_rows_are_summarised_with_a_warning_unless_the_user_insists(tmp_path):
    X = blobs(31_000, 2)
    with pytest.warns(UserWarning, match="not exact: 31,000 rows .* 200 weighted summaries"):
        assert not Model(linkage="average", n_summaries=200).fit(X).exact_
    with settings.override(memory_limit="50MB"), pytest.raises(MemoryError, match="exact=False"):
        Model(linkage="average", exact=True).fit(X)


def test_hours_of_exact_work_are_announced_before_a_read():
    def unread(block):
        raise InterruptedError

    rows = da.zeros((10**7, 50), chunks=(10**5, 50)).map_blocks(unread, meta=np.empty((0, 0)))
    with (
        settings.override(memory_limit="1TB"),
        pytest.warns(UserWarning, match="10,000,000 rows may take .* hours"),
        pytest.raises(InterruptedError),
    ):
        Model(exact=True).fit(rows)


@pytest.mark.parametrize("kind", LINKAGES)
def test_copies_stay_together(kind):
    X = np.tile(blobs(3) + 0.1, (700, 1))
    with settings.override(memory_limit="8MB"), pytest.warns(ConvergenceWarning, match="Only 3 d"):
        model = Model(5, linkage=kind).fit(X)
    assert model.labels_.tolist() == [0, 1, 2] * 700


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_clusters": 3, "distance_threshold": 1}, "not both"),
        ({"metric": "cosine"}, '"ward" linkage needs means'),
        ({"n_clusters": 601}, "more clusters than rows"),
        ({"n_clusters": 20, "exact": False, "n_summaries": 10}, "n_summaries=10"),
        ({"linkage": "single", "metric": "haversine"}, "two columns"),
    ],
)
def test_what_cannot_work_is_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        Model(**parameters).fit(blobs())


def test_a_sweep_builds_one_tree_for_each_linkage(monkeypatch):
    built, merges_of = [], estimator.merges_of
    monkeypatch.setattr(estimator, "merges_of", lambda *a: built.append(a[0]) or merges_of(*a))
    found = du.sweep(Model(), blobs(), {"n_clusters": [2, 3, 6], "linkage": ["ward", "average"]})
    assert built == ["ward", "average"]
    for model in found.models:
        alone = Model(**model.get_params()).fit(blobs())
        np.testing.assert_array_equal(computed(model.labels_), alone.labels_)


def test_the_dendrogram_has_the_last_heights_and_each_cluster_in_one_run():
    model = Model(4).fit(blobs())
    (plot,) = model.pictures(None, None)
    line, cut, dots = plot.layers
    np.testing.assert_array_equal(np.sort(line.y[1::5]), model.distances_[-47:])
    assert model.distances_[-4] < cut.y < model.distances_[-3]
    assert np.count_nonzero(np.diff(dots.labels)) == 3


def test_the_command_line_writes_labels_and_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", blobs())
    fit = "fit agglomerative rows.npy --distance-threshold 40 --exact false --n-summaries 50"
    assert main(f"{fit} --write labels.csv --report report.html".split()) == 0
    expected = Model(distance_threshold=40, exact=False, n_summaries=50).fit(blobs()).labels_
    np.testing.assert_array_equal(pd.read_csv("labels.csv").label, expected)
    assert "Dendrogram" in (tmp_path / "report.html").read_text()
