import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import dunsup as du
from dunsup.cluster.moves import refine
from dunsup.engine import Block, settings
from dunsup.engine.slot import Slot
from dunsup.numerics.arrays import canonical
from tests.rows import assert_same_bits, blobs, in_blocks

both = pytest.mark.parametrize("kind", [du.KMeans, du.MiniBatchKMeans])


def finds_all(centres, true_centres):
    distances = cdist(centres, true_centres)
    return len(set(distances.argmin(0))) == len(set(distances.argmin(1))) == len(true_centres)


@pytest.mark.parametrize(("n_columns", "k"), [(1, 4), (3, 7), (20, 30), (130, 40)])
@pytest.mark.parametrize("layout", [np.asarray, np.float32, scipy.sparse.csr_array])
@pytest.mark.parametrize("stop", [{"tol": 0}, {"tol": 1e-2}, {"max_iter": 3}], ids=str)
def test_every_step_is_scikit_learns(n_columns, k, layout, stop):
    X = blobs(3000, n_columns, 10, spread=1).astype(np.float32).astype(np.float64)
    expected = sklearn.cluster.KMeans(k, init=X[:k], n_init=1, **stop).fit(X)
    with settings.override(block_size=X.nbytes // 4):
        model = du.KMeans(k, init=X[:k], **stop).fit(layout(X))
    assert model.n_iter_ == expected.n_iter_
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(expected.labels_))
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-6)
    rounding = max(1e-9, float(np.finfo(model.cluster_centers_.dtype).eps))
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=rounding)
    assert model.score(layout(X)) == pytest.approx(-expected.inertia_, rel=rounding)
    np.testing.assert_allclose(
        model.transform(layout(X)), cdist(X, expected.cluster_centers_), atol=1e-5
    )


@pytest.mark.parametrize("n_columns", [4, 100])
def test_lost_hints_change_no_bit(n_columns, monkeypatch):
    rows = in_blocks(blobs(4000, n_columns, spread=1).astype(np.float32), 5)
    expected = du.KMeans(12, init="random", n_init=2, random_state=0).fit(rows)
    take, random = Slot.take_hint, np.random.default_rng(0)
    monkeypatch.setattr(
        Slot, "take_hint", lambda *args: take(*args) if random.random() < 0.5 else None
    )
    assert_same_bits(du.KMeans(**expected.get_params()).fit(rows), expected)


def test_an_empty_cluster_takes_the_farthest_row_as_in_scikit_learn():
    X = blobs(500, 2)
    start = np.r_[X[:3], [[1e3, 1e3]]]
    for max_iter in 1, 300:
        expected = sklearn.cluster.KMeans(4, init=start, n_init=1, max_iter=max_iter).fit(X)
        model = du.KMeans(4, init=start, max_iter=max_iter).fit(in_blocks(X, 3))
        np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_)


def test_a_mean_keeps_its_digits_when_a_heavy_row_leaves():
    # The heavy rows at -4 and 4 both start in the middle cluster, and both leave it.
    X, weights = np.array([[-4.5], [-4], [0.1], [0.2], [4], [4.5]]), [1e17, 1e17, 1, 1, 1e17, 1e17]
    model = du.KMeans(3, init=[[-8.5], [0], [8.5]], tol=0).fit(X, sample_weight=weights)
    np.testing.assert_allclose(model.cluster_centers_, [[-4.25], [0.15], [4.25]])


@both
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2e4), (np.float64, 1e9)])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_pairs_far_from_zero_are_found(kind, dtype, offset, layout):
    X = (offset + np.array([[0], [0.25], [3], [3.25]])).astype(dtype)
    assert kind(2, random_state=0).fit(layout(X)).inertia_ == pytest.approx(0.0625)


@pytest.mark.parametrize("scale", [1e-30, 1e-4, 1e4, 1e25])
def test_the_unit_does_not_matter(scale):
    X = blobs(3000, 4, 6).astype(np.float32)
    labels = [du.KMeans(6, random_state=0).fit(rows).labels_ for rows in (X, X * np.float32(scale))]
    assert adjusted_rand_score(*labels) > 0.99


@both
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_three_distinct_rows_give_three_clusters_and_a_warning(kind, layout):
    X = np.repeat([[0.1, 0.7], [1.3, 0.0], [5.0, 0.3]], 50, axis=0)
    with pytest.warns(ConvergenceWarning, match="Only 3 distinct"):
        model = kind(5, random_state=0).fit(layout(X))
    assert np.isfinite(model.cluster_centers_).all()
    assert model.inertia_ < 1e-20
    assert model.n_iter_ < 30


@both
def test_more_clusters_than_rows_are_refused(kind):
    with pytest.raises(ValueError, match="more clusters than rows"):
        kind(8).fit(in_blocks(blobs(7), 2, known=False))


@both
def test_a_few_far_rows_among_many_get_their_own_clusters(kind):
    X = np.r_[blobs(200_000, 2, spread=10), [[1e9, 0]] * 2, [[0, 1e4]] * 3]
    model = kind(5, random_state=0).fit(in_blocks(X, 10))
    assert sorted(model.cluster_sizes_)[:2] == [2, 3]


@both
def test_rows_sorted_by_cluster_fit_as_well_as_shuffled_ones(kind):
    X = blobs(50_000, 4, 20, spread=8)
    shuffled = kind(20, random_state=0).fit(X)
    ordered = kind(20, random_state=0).fit(in_blocks(X[np.argsort(shuffled.labels_)], 20))
    assert ordered.inertia_ == pytest.approx(shuffled.inertia_, rel=0.01)


@both
def test_lazy_labels_are_those_of_predict_and_give_the_inertia(kind):
    X = blobs(100).astype(np.float32)
    model = kind(4, max_iter=2, random_state=0).fit(in_blocks(X, [10, 55, 35]))
    labels = np.asarray(model.labels_)
    np.testing.assert_array_equal(labels, model.predict(X))
    squares = np.square(X.astype(float) - model.cluster_centers_[labels]).sum()
    assert model.inertia_ == pytest.approx(squares, rel=1e-12)


def test_more_starts_keep_the_best():
    X = blobs(2000, 2, 40, spread=30)
    fits = [du.KMeans(40, init="random", n_init=n, random_state=0).fit(X) for n in (1, 3, 20)]
    assert fits[0].inertia_ >= fits[1].inertia_ >= fits[2].inertia_ < fits[0].inertia_


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_cosine_is_spherical_k_means(layout):
    X = blobs(1000, 6, spread=1) * np.geomspace(1e-3, 1e3, 1000)[:, None]
    directions = X / np.linalg.norm(X, axis=1, keepdims=True)
    centres = directions[:5]
    for _ in range(4):
        labels = (directions @ centres.T).argmax(axis=1)
        sums = np.array([directions[labels == k].sum(axis=0) for k in range(5)])
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    with_zeros = layout(np.r_[X, np.zeros((3, 6))])
    model = du.KMeans(5, init=X[:5], max_iter=4, tol=0, metric="cosine").fit(with_zeros)
    np.testing.assert_allclose(model.cluster_centers_, centres, atol=1e-12)
    costs = cdist(X, centres, "cosine")
    np.testing.assert_allclose(
        model.transform(with_zeros), np.r_[costs, np.ones((3, 5))], atol=1e-12
    )
    np.testing.assert_array_equal(model.labels_, model.predict(with_zeros))
    assert model.inertia_ == pytest.approx(costs.min(axis=1).sum())


@pytest.mark.parametrize("name", ["s1", "s2", "s3", "s4", "a3", "d31", "unbalance", "birch1"])
def test_the_defaults_find_every_true_cluster(name, shared_data):
    stored = np.load(shared_data / "shapes" / f"{name}.npz")
    X, truth = stored["X"].astype(float), stored["labels0"]
    true_centres = [X[truth == label].mean(axis=0) for label in np.unique(truth)]
    fits = [du.KMeans(len(true_centres), random_state=seed).fit(X) for seed in range(10)]
    assert sum(finds_all(fit.cluster_centers_, true_centres) for fit in fits) >= 9


def test_partial_fit_takes_scikit_learns_steps(tmp_path):
    X, weights = blobs(2000), np.arange(2000) % 3 + 0.5
    expected = sklearn.cluster.MiniBatchKMeans(6, init=X[:6], n_init=1, reassignment_ratio=0)
    model = du.MiniBatchKMeans(6, init=X[:6])
    for rows, w in zip(np.split(X, 8), np.split(weights, 8), strict=True):
        expected.partial_fit(rows, sample_weight=w)
        du.save(
            model.partial_fit(in_blocks(rows, 2), sample_weight=w),
            tmp_path / "m.zarr",
            overwrite=True,
        )
        model = du.load(tmp_path / "m.zarr")
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_)
    assert model.inertia_ == pytest.approx(expected.inertia_)
    assert (model.n_steps_, model.n_rows_) == (8, 2000)


def test_a_bad_batch_leaves_a_streamed_model_as_it_was():
    X = blobs()
    model, expected = (du.MiniBatchKMeans(3, random_state=0).partial_fit(X) for _ in range(2))
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(np.full((2, 5), np.nan))
    assert_same_bits(model, expected)


@pytest.mark.parametrize("fit", ["fit", "partial_fit"])
def test_a_starved_centre_is_reassigned_when_asked(fit):
    X = blobs(3000)
    start = np.r_[X[:3], np.full((1, 5), 1e3)]
    model = du.MiniBatchKMeans(4, init=start, reassignment_ratio=0.01, random_state=0)
    assert getattr(model, fit)(X).cluster_sizes_.min() > 0


def test_mini_batches_come_close_to_the_full_fit_and_stop_early():
    X = blobs(100_000, 8, 12, spread=1.5)
    model = du.MiniBatchKMeans(12, random_state=0).fit(X)
    assert (
        model.inertia_
        < 1.005 * sklearn.cluster.KMeans(12, n_init=3, random_state=0).fit(X).inertia_
    )
    assert model.n_iter_ < 10
    estimated = du.MiniBatchKMeans(12, compute_labels=False, random_state=0).fit(X)
    assert not hasattr(estimated, "labels_")
    assert estimated.inertia_ == pytest.approx(model.inertia_, rel=0.05)
    assert du.MiniBatchKMeans(12, tol=0.1, random_state=0).fit(X).n_steps_ < model.n_steps_
    assert du.MiniBatchKMeans(12, max_iter=2, max_no_improvement=None).fit(X).n_steps_ == 195


def test_one_far_row_does_not_end_the_iterations_early():
    X = np.random.default_rng(0).standard_normal((5000, 4))
    expected = du.KMeans(10, init=X[:10]).fit(X)
    X = np.r_[[[1e12, 0, 0, 0]], X]
    assert du.KMeans(11, init=X[:11]).fit(X).inertia_ == pytest.approx(expected.inertia_, rel=1e-3)


def test_a_start_that_is_far_off_costs_no_digits():
    X = blobs(100, 2)
    model = du.KMeans(1, init=[[1e17, 0]]).fit(X)
    np.testing.assert_allclose(model.cluster_centers_[0], X.mean(axis=0))


@pytest.mark.parametrize("scale", [1e-30, 1e20])
def test_seeding_and_distances_hold_where_float32_squares_do_not(scale):
    X = blobs(3000, 4, 30, spread=20).astype(np.float32)
    model = du.KMeans(30, random_state=0).fit(X * np.float32(scale))
    assert model.inertia_ / scale**2 < 1.01 * du.KMeans(30, random_state=0).fit(X).inertia_
    distances = model.transform(X * np.float32(scale))
    np.testing.assert_allclose(
        distances, cdist(X, model.cluster_centers_ / scale) * scale, rtol=1e-3
    )


def test_centres_that_are_set_by_hand_must_have_the_rows_width():
    model = du.KMeans(2)
    model.cluster_centers_ = np.eye(2)
    assert model.predict([[0, 3], [3, 0]]).tolist() == [1, 0]
    with pytest.raises(ValueError, match="the rows have 5 columns"):
        model.predict(blobs())


def test_sizes_add_up_over_the_batches_of_a_stream():
    model = du.MiniBatchKMeans(3, random_state=0).partial_fit(blobs(300)).partial_fit(blobs(10))
    assert (model.cluster_sizes_.sum(), model.n_rows_, len(model.labels_)) == (310, 310, 10)


def test_a_cluster_that_every_lone_row_would_join_is_split():
    # Seeding starts so when it takes an empty document, which is the nearest row to most others.
    rows = Block(canonical(np.array([[-3.0, 0]] * 100 + [[3, 0]] * 100 + [[0, 5], [0, -5]])))
    start = np.array([[0.0, 0], [0, 5], [0, -5]])
    centres, *_ = refine(rows, start, np.random.default_rng(0), spherical=False, tolerance=0)
    assert cdist([[-3, 0], [3, 0]], centres).min(axis=1).max() < 0.1


def test_few_centres_share_out_more_groups_about_as_well_as_ten_starts_would():
    groups = 2 * np.random.default_rng(0).standard_normal((12, 32))
    X = np.tile(groups.astype(np.float32), (17_500, 1))
    found, best = (
        sum(
            kind(k, n_init=n_init, random_state=0).fit(rows).inertia_ / len(rows)
            for k in range(2, 9)
        )
        for kind, n_init, rows in [(du.KMeans, 1, X), (sklearn.cluster.KMeans, 10, groups)]
    )
    assert found < 1.01 * best


@pytest.mark.parametrize(
    ("metric", "offset"), [("euclidean", 0), ("euclidean", 1e9), ("cosine", 0)]
)
def test_sparse_batches_take_the_steps_of_dense_ones(metric, offset):
    X = np.maximum(blobs(3000, 12, 5, spread=1), 0) + offset * (np.arange(12) == 0)
    parameters = {"init": X[:8], "batch_size": 100, "metric": metric, "random_state": 0}
    weights = np.arange(3000) % 3 / 7
    model, expected = (
        du.MiniBatchKMeans(8, **parameters).fit(rows, sample_weight=weights)
        for rows in (scipy.sparse.csr_array(X), X)
    )
    assert model.n_steps_ == expected.n_steps_ > 30
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, 1e-12, 1e-12)


@both
def test_wide_sparse_rows_keep_their_topics_and_a_far_row_with_a_column_of_its_own(kind):
    random, truth = np.random.default_rng(0), np.arange(3000) % 4
    words = np.c_[
        30 * truth[:, None] + random.integers(30, size=(3000, 15)),
        random.integers(120, 20_000, size=(3000, 10)),
    ]
    X = scipy.sparse.csr_array((np.ones(words.size), words.ravel(), 25 * np.arange(3001)))
    X = scipy.sparse.block_diag([X, [[1000]]], format="csr")
    labels = kind(5, random_state=0).fit(X).labels_
    assert adjusted_rand_score(labels, np.r_[truth, 4]) == 1
