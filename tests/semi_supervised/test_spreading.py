import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn.semi_supervised
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier

import dunsup as du
from benchmarks.few_labels import splits
from tests.rows import blobs, computed, in_blocks

X = blobs(300, spread=1.0)
TRUTH = np.arange(300) % 11  # More classes than a vector has lanes.
Y = np.where(np.arange(300) < 40, TRUTH, -1)
BOTH_WAYS = pytest.mark.parametrize("nodes", [{}, {"exact": False, "n_landmarks": 100}])


@pytest.mark.parametrize(
    "graph",
    [
        {"kernel": "knn", "n_neighbors": 7, "alpha": 0.2},
        {"kernel": "knn", "n_neighbors": 12, "alpha": 0.9},
        {"kernel": "rbf", "n_neighbors": 300, "gamma": 0.5, "alpha": 0.5},
    ],
)
def test_unlabelled_rows_get_scikit_learns_distributions(graph):
    model = du.LabelSpreading(tol=1e-12, **graph).fit(X, Y)
    peer = sklearn.semi_supervised.LabelSpreading(tol=1e-14, max_iter=2000, **graph).fit(X, Y)
    np.testing.assert_allclose(
        model.label_distributions_[40:], peer.label_distributions_[40:], atol=1e-8
    )
    np.testing.assert_array_equal(model.transduction_, np.r_[Y[:40], peer.transduction_[40:]])
    peer.label_distributions_[:40] = np.eye(11)[Y[:40]]
    np.testing.assert_allclose(model.predict_proba(X + 0.1), peer.predict_proba(X + 0.1), atol=1e-8)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_default_is_the_closed_form_on_the_adaptive_graph(metric):
    distances, weights = cdist(X, X, metric), 1.0 + np.arange(300) % 3
    np.fill_diagonal(distances, np.inf)
    widths = np.sort(distances)[:, 8:9]
    graph = np.exp(-6 * (distances / widths) ** 2) * (distances <= widths)
    graph += graph.T
    graph /= np.sqrt(np.outer(graph.sum(axis=1), graph.sum(axis=1)))
    seeds = (Y[:, None] == np.arange(11)) * weights[:, None]
    masses = np.linalg.solve(np.eye(300) - 0.9 * graph, seeds)[40:]
    model = du.LabelSpreading(metric=metric).fit(X, Y, sample_weight=weights)
    expected = masses / masses.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.label_distributions_[40:], expected, atol=0.01)


@BOTH_WAYS
def test_predictions_for_the_training_rows_are_the_fitted_ones(nodes):
    model = du.LabelSpreading(**nodes, random_state=0).fit(X, Y)
    np.testing.assert_array_equal(model.predict_proba(X), model.label_distributions_)
    np.testing.assert_array_equal(model.predict(X), model.transduction_)


def test_with_every_row_labelled_it_is_the_nearest_neighbour_classifier():
    model = du.LabelSpreading("knn", n_neighbors=5).fit(X, TRUTH)
    expected = KNeighborsClassifier(5).fit(X, TRUTH).predict_proba(X + 0.3)
    np.testing.assert_allclose(model.predict_proba(X + 0.3), expected)
    np.testing.assert_array_equal(model.transduction_, TRUTH)


@BOTH_WAYS
@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1e-4, 0), (1e4, 0), (1, 1e4)])
def test_one_label_fills_each_moon_in_any_unit(nodes, factor, shift):
    moons, truth = make_moons(3000, shuffle=False, noise=0.04, random_state=0)
    moons = (moons * factor + shift).astype(np.float32)
    model = du.LabelSpreading(**nodes, random_state=0).fit(moons, {700: 0, 2200: 1})
    assert model.exact_ == (not nodes)
    assert np.mean(model.transduction_ == truth) > 0.97


def test_faint_rows_far_along_a_chain_follow_the_nearer_end():
    chain = np.arange(1000.0)[:, None]
    model = du.LabelSpreading(n_neighbors=5).fit(chain, {0: 0, 999: 1})
    assert model.n_unreached_ == 0
    np.testing.assert_array_equal(model.transduction_, chain[:, 0] >= 500)


@pytest.mark.parametrize("graph", [{}, {"kernel": "knn"}, {"kernel": "rbf", "gamma": 1.0}])
def test_an_island_is_reported_and_far_rows_get_finite_probabilities(graph):
    island = np.random.default_rng(0).normal(0, 0.3, (50, 2))
    rows = np.r_[island, island + 100, island + 150]
    with pytest.warns(UserWarning, match="No label reaches 50 of the 150 distinct rows") as caught:
        model = du.LabelSpreading(**graph).fit(rows, {0: "a", 50: "b"})
    assert caught[0].filename == __file__
    assert model.n_unreached_ == 50
    assert model.transduction_.tolist() == ["a"] * 50 + ["b"] * 100
    np.testing.assert_allclose(model.predict_proba([[-1e5, -1e5], [1e5, 1e5]]), np.eye(2))


def test_copies_and_the_order_of_the_rows_change_nothing():
    order = np.random.default_rng(0).permutation(np.r_[0:300, np.repeat(np.arange(40, 60), 30)])
    expected = du.LabelSpreading().fit(X, Y).label_distributions_[order]
    found = du.LabelSpreading().fit(X[order], Y[order]).label_distributions_
    np.testing.assert_array_equal(found, expected)


@BOTH_WAYS
def test_copies_with_different_labels_keep_their_own(nodes):
    rows, y = np.r_[X, X[:1], X[:1]], np.r_[Y, 5, -1]
    model = du.LabelSpreading(**nodes, random_state=0).fit(rows, y)
    assert model.transduction_[[0, 300]].tolist() == [0, 5]
    assert model.label_distributions_[301, 0] == pytest.approx(
        model.label_distributions_[301, 5], abs=0.1
    )


@BOTH_WAYS
def test_results_for_lazy_rows_are_lazy_and_the_same(nodes):
    model = du.LabelSpreading(**nodes, random_state=0)
    labels, distributions = model.fit(X, Y).transduction_, model.label_distributions_
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcde")), npartitions=3)
    for rows in in_blocks(X, [100, 0, 200], known=False), frame:
        model.fit(rows, Y)
        assert not isinstance(model.label_distributions_, np.ndarray)
        np.testing.assert_array_equal(computed(model.transduction_), labels)
        np.testing.assert_array_equal(computed(model.label_distributions_), distributions)


def test_more_labels_than_landmarks_all_count_and_a_rare_class_is_kept():
    rows = np.random.default_rng(0).uniform(size=(5000, 2))
    truth = (rows[:, 0] > 0.5).astype(int)
    rows[17], truth[17] = [1.3, 0.5], 2
    model = du.LabelSpreading(exact=False, n_landmarks=200, random_state=0).fit(rows, truth)
    assert len(model._rows_) <= 400
    assert model.score(rows, truth) > 0.98
    assert model.predict([[1.3, 0.5]]) == 2


def test_landmarks_that_were_not_asked_for_are_announced(monkeypatch):
    monkeypatch.setattr("dunsup.neighbours.affinity.PRACTICAL_BYTES", 1000)
    with pytest.warns(UserWarning, match="not exact: 300 rows .* 50 landmarks"):
        assert not du.LabelSpreading(n_landmarks=50).fit(X, Y).exact_


@pytest.mark.parametrize("graph", [{"gamma": 20}, {"kernel": "rbf"}])
def test_gamma_is_neither_ignored_nor_guessed(graph):
    with pytest.raises(ValueError, match="go together"):
        du.LabelSpreading(**graph).fit(X, Y)


def test_a_fit_that_is_cut_short_says_so():
    with pytest.warns(ConvergenceWarning, match="not converged with max_iter=2"):
        assert not du.LabelSpreading(max_iter=2).fit(X, Y).converged_


@pytest.mark.usefixtures("shared_data")
def test_it_beats_the_nearest_label_on_published_splits():
    for split in splits("digit1")[:3]:
        peer = KNeighborsClassifier(1).fit(split.X[split.labelled], split.truth[split.labelled])
        found = du.LabelSpreading().fit_predict(split.X, split.y)
        assert split.error(found) < split.error(peer.predict(split.X))
