from itertools import combinations

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import dunsup as du
from benchmarks.few_labels import splits
from dunsup.engine.inputs import as_dataset
from dunsup.numerics.moments import moments_of
from dunsup.semi_supervised.labels import Labels
from dunsup.semi_supervised.tsvm import annealing, objective
from tests.rows import in_blocks

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])


def classes(n_rows=400, n_classes=2, n_columns=6, gap=1.0, n_labels=20):
    """Overlapping blobs of one size, their classes, and the labels of the first rows."""
    random, truth = np.random.default_rng(1), np.arange(n_rows) % n_classes
    centres = gap * random.standard_normal((n_classes, n_columns))
    X = centres[truth] + random.standard_normal((n_rows, n_columns))
    return X, truth, np.where(np.arange(n_rows) < n_labels, truth, -1)


def liblinear(C):
    """With so large a constant column, the intercept is as good as free."""
    return LinearSVC(C=C, dual=False, intercept_scaling=300, tol=1e-12, max_iter=10_000)


def assert_same_boundaries(model, peer, X, tolerance=2e-3):
    np.testing.assert_allclose(
        model.decision_function(X), peer.decision_function(X), atol=tolerance
    )


@LAYOUTS
@pytest.mark.parametrize(("n_classes", "C"), [(2, 0.01), (2, 100.0), (4, 1.0)])
def test_with_every_row_labelled_it_is_the_linear_svm(layout, n_classes, C):
    X, truth, _ = classes(n_classes=n_classes)
    X, weights = X * [1, 1, 30, 0.1, 1, 0] + 1, np.arange(len(X)) % 3
    model = du.TransductiveSVM(C, tol=1e-12).fit(layout(X), truth, sample_weight=weights)
    peer = liblinear(C).fit(X, truth, sample_weight=weights)
    assert_same_boundaries(model, peer, X)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-3)
    np.testing.assert_allclose(model.intercept_, peer.intercept_, atol=2e-3)
    np.testing.assert_array_equal(model.transduction_, truth)


def test_the_default_tolerance_suffices_for_correlated_columns_and_a_hard_margin():
    X, truth, _ = classes(n_columns=30)
    X = X @ (np.eye(30) + 1)
    model, peer = du.TransductiveSVM(1.0).fit(X, truth), liblinear(1.0).fit(X, truth)
    assert np.linalg.norm(model.coef_ - peer.coef_) < 0.02 * np.linalg.norm(peer.coef_)


def test_with_no_weight_on_the_unlabelled_rows_it_is_the_svm_of_the_others():
    X, truth, y = classes(n_classes=3)
    model = du.TransductiveSVM(0.5, unlabelled_weight=0, tol=1e-12).fit(X, y)
    assert_same_boundaries(model, liblinear(0.5).fit(X[:20], truth[:20]), X)


@LAYOUTS
def test_the_objective_is_the_least_over_all_balanced_labels(layout):
    X, truth, y = classes(14, n_labels=4)
    boundary, C, cost = np.random.default_rng(0).standard_normal((1, 7)), 0.7, 0.3
    moments = moments_of(as_dataset(X).compute(), None)

    def by_brute_force(boundary):
        decisions, values = (X - moments.mean) @ boundary[:-1] + boundary[-1], []
        for positives in combinations(range(4, 14), 3):
            signs = np.r_[2 * truth[:4] - 1, -np.ones(10)]
            signs[list(positives)] = 1
            losses = np.maximum(0, 1 - signs * decisions) ** 2
            values.append(losses[:4].sum() + cost * losses[4:].sum())
        return boundary[:-1] @ boundary[:-1] / 2 + C * min(values)

    given = as_dataset(layout(X)), Labels.of(y), moments, C, cost, np.array([0.7, 0.3])
    (value,), (gradient,) = objective.Objective(*given).at(boundary)
    assert value == pytest.approx(by_brute_force(boundary[0]))
    slopes = [(by_brute_force(boundary[0] + step) - value) / 1e-6 for step in 1e-6 * np.eye(7)]
    np.testing.assert_allclose(gradient, slopes, atol=1e-4)


@LAYOUTS
@pytest.mark.parametrize("priors", [[0.5, 0.5], [0.7, 0.3], [0.2, 0.3, 0.5]])
def test_no_switch_of_labels_and_no_other_boundary_does_better(layout, priors, monkeypatch):
    monkeypatch.setattr(annealing, "_SAMPLE_ROWS", 100)  # All rows count, and not just those.
    monkeypatch.setattr(objective, "_SLAB_SCORES", 128)
    X, truth, y = classes(420, len(priors))
    model = du.TransductiveSVM(0.2, unlabelled_weight=2, priors=priors, tol=1e-12, random_state=0)
    decisions = model.fit(layout(X), y).decision_function(X).reshape(len(X), -1)
    for k, column in enumerate(decisions.T, len(model.classes_) == 2):
        is_positive = truth == k
        is_positive[20:] = column[20:] > np.quantile(column[20:], 1 - priors[k])
        peer = liblinear(0.2).fit(X, is_positive, np.where(y < 0, 2 * 20 / 400, 1))
        np.testing.assert_allclose(column, peer.decision_function(X), atol=2e-3)


def test_unlabelled_rows_help_even_if_they_are_sorted_by_class(monkeypatch):
    monkeypatch.setattr(annealing, "_SAMPLE_ROWS", 1000)
    X, truth, y = classes(4000, n_columns=50, gap=0.5, n_labels=6)
    X, truth, y = (each[np.argsort(truth, kind="stable")] for each in (X, truth, y))
    alone = du.TransductiveSVM(unlabelled_weight=0).fit(X, y).score(X, truth)
    model = du.TransductiveSVM(random_state=0).fit(in_blocks(X, 8), y)
    gap = LinearSVC().fit(X, truth).score(X, truth) - alone
    assert model.score(X, truth) - alone > 0.75 * gap > 0.05


def test_kernel_pca_in_front_gives_a_curved_boundary():
    X, truth = make_circles(600, factor=0.3, noise=0.05, random_state=0)
    y = np.where(np.arange(600) < 20, truth, -1)
    curved = make_pipeline(du.KernelPCA(20, kernel="rbf", random_state=0), du.TransductiveSVM())
    assert du.TransductiveSVM().fit(X, y).score(X, truth) < 0.75
    assert np.mean(np.asarray(curved.fit(in_blocks(X, 3), y).predict(X)) == truth) > 0.99


def test_weights_equal_repeated_rows():
    X, _, y = classes()
    weights = np.arange(len(X)) % 3
    model = du.TransductiveSVM(priors=[0.5, 0.5], tol=1e-12)
    repeated = clone(model).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_same_boundaries(model.fit(X, y, sample_weight=weights), repeated, X, 1e-5)


@pytest.mark.parametrize("by_weight", [False, True])
def test_as_many_labels_of_a_rare_class_do_not_make_it_common(by_weight):
    X, truth, y = classes(2000, gap=1.5, n_labels=40)
    weights = np.where((y < 0) & (truth == 1), np.arange(2000) % 18 == 1, 1)
    rows = slice(None) if by_weight else weights > 0
    model = du.TransductiveSVM().fit(X[rows], y[rows], sample_weight=weights[rows])
    np.testing.assert_allclose(model.priors_, [0.9, 0.1], atol=0.05)
    alone = du.TransductiveSVM(unlabelled_weight=0).fit(X, y)
    assert model.score(X, truth, weights) > alone.score(X, truth, weights) - 0.01


@pytest.mark.parametrize("n_labels", [2, 6])
@pytest.mark.parametrize("one_in", [4, 19])
def test_very_few_labels_do_not_force_their_shares_on_separate_classes(n_labels, one_in):
    X, truth, y = classes(2000, gap=5, n_labels=n_labels)
    kept = (y >= 0) | (truth == 0) | (np.arange(2000) // 2 % one_in == 0)
    assert du.TransductiveSVM().fit(X[kept], y[kept]).score(X[kept], truth[kept]) > 0.99


def test_columns_that_say_nothing_leave_the_labels_shares():
    X, _, y = classes(2000, gap=0, n_labels=400)
    y[:400] = np.arange(400) % 4 == 0
    np.testing.assert_allclose(du.TransductiveSVM().fit(X, y).priors_, [0.75, 0.25], atol=0.02)


@pytest.mark.parametrize(("factor", "shift"), [(1e-4, 0), (1e4, 0), (1, 1e4)])
def test_neither_the_unit_nor_the_origin_matters_in_float32(factor, shift):
    X, _, y = classes()
    moved = (X * factor + shift).astype(np.float32)
    decisions = du.TransductiveSVM().fit(moved, y).decision_function(moved)
    assert decisions.dtype == np.float32
    rounded = (moved.astype(float) - shift) / factor
    expected = du.TransductiveSVM().fit(rounded, y).decision_function(rounded)
    np.testing.assert_allclose(decisions, expected, atol=1e-3)


def test_copies_of_a_row_share_what_the_balance_leaves():
    X = np.repeat([[-1.0], [0.0], [1.0]], 100, axis=0)
    model = du.TransductiveSVM(priors=[0.5, 0.5], tol=1e-12).fit(X, {0: "low", 299: "high"})
    assert model.predict([[-1.0], [1.0]]).tolist() == ["low", "high"]
    assert model.decision_function([[0.0]]) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_probabilities_follow_the_decisions(n_classes):
    X, _, y = classes(n_classes=n_classes)
    model = du.TransductiveSVM().fit(X, y)
    probabilities = model.predict_proba(np.r_[X, 1e9 * X])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities[: len(X)].argmax(axis=1), model.predict(X))


@pytest.mark.parametrize("priors", [[1.0], [0.5, 0.6], [1.0, 0.0], [np.nan, 0.5]])
def test_priors_that_are_no_shares_are_refused(priors):
    X, _, y = classes()
    with pytest.raises(ValueError, match="priors must be 2 shares above 0 that sum to 1"):
        du.TransductiveSVM(priors=priors).fit(X, y)


def test_labels_without_weight_are_no_labels():
    X, _, y = classes()
    with pytest.raises(ValueError, match="all but one class have no weight"):
        du.TransductiveSVM().fit(X, y, sample_weight=y != 0)


def test_a_fit_that_is_cut_short_says_so():
    X, _, y = classes()
    with pytest.warns(ConvergenceWarning, match="not converged with max_iter=1"):
        assert not du.TransductiveSVM(max_iter=1, tol=0).fit(X, y).converged_


@pytest.mark.usefixtures("shared_data")
@pytest.mark.parametrize("name", ["g241c", "text"])
def test_it_beats_the_supervised_svm_on_published_splits(name):
    gains = []
    for split in splits(name)[:3]:
        peer = LinearSVC(random_state=0).fit(split.X[split.labelled], split.truth[split.labelled])
        found = du.TransductiveSVM().fit_predict(split.X, split.y)
        gains.append(split.error(peer.predict(split.X)) - split.error(found))
    assert np.mean(gains) > 3
