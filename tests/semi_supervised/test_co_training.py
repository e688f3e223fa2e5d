import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

import dunsup as du
from benchmarks import few_labels
from benchmarks.data import SHARED
from dunsup.cli import main

TRUTH = np.arange(600) % 3
random = np.random.default_rng(0)
X = 0.5 * random.standard_normal((3, 40))[TRUTH] + random.standard_normal((600, 40))
X.flags.writeable = False
Y = np.where(np.arange(600) < 9, TRUTH, -1)
HALVES = slice(20), slice(20, 40)
FRAME = pd.DataFrame(X[:60, :5], columns=["a", "b_1", "b_2", "0", "c"])


def together(probabilities):
    return softmax(np.log(np.maximum(probabilities, 1e-6)).mean(axis=0), axis=1)


def test_with_every_row_labelled_it_is_both_views_logistic_regressions():
    rows = X[:, :6] * [1e5, 1, 1, 1, 1e-5, 1]
    peer, views = LogisticRegression(C=100, tol=1e-10), np.split(scale(rows) / np.sqrt(3), 2, 1)
    expected = together([peer.fit(view, TRUTH).predict_proba(view) for view in views])
    model = du.CoTraining().fit(rows, TRUTH)
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-5)


def test_a_round_passes_each_views_surest_rows_to_the_other():
    expected, bayes = [], GaussianNB(var_smoothing=1)  # So smooth that no opinions tie.
    for teacher, pupil in HALVES, HALVES[::-1]:
        opinions = bayes.fit(X[:9, teacher], Y[:9]).predict_proba(X[9:, teacher])
        y = np.full(591, -1)
        for code in range(3):
            rows = np.flatnonzero(opinions.argmax(axis=1) == code)
            y[rows[np.argsort(-opinions[rows, code], kind="stable")[:158]]] = code  # 80% of 591 / 3
        weights = np.r_[np.ones(9), (y >= 0) * 9 / (y >= 0).sum()]
        y, used = np.r_[Y[:9], y], weights > 0
        learnt = bayes.fit(X[used, pupil], y[used], weights[used])
        expected.append(learnt.predict_proba(X[:, pupil]))
    model = du.CoTraining(bayes, n_rounds=1).fit(X, Y)
    np.testing.assert_allclose(model.predict_proba(X), together(expected), atol=1e-9)


@pytest.mark.parametrize("estimator", [None, KNeighborsClassifier(weights="distance")])
def test_unlabelled_rows_help_where_the_views_are_independent(estimator):
    alone, taught = (
        (
            du.CoTraining(estimator, n_rounds=n, random_state=0).fit(X, Y).transduction_ != TRUTH
        ).mean()
        for n in (0, 10)
    )
    assert taught < alone / 2


def test_sparse_words_in_two_views():
    random = np.random.default_rng(0)
    words = random.random((600, 300)) < 0.02 + 0.1 * (np.arange(300) % 3 == TRUTH[:, None])
    rows = du.TfidfTransformer().fit_transform(scipy.sparse.csr_array(words))
    assert (du.CoTraining().fit(rows, Y).transduction_ == TRUTH).mean() > 0.97


def test_the_pool_is_drawn_from_all_unlabelled_rows():
    rows, y = np.c_[np.arange(600.0), np.arange(600.0)], {5: 0, 6: 0, 300: 1}
    model = du.CoTraining(KNeighborsClassifier(1), pool_size=100, n_rounds=1, random_state=0)
    learnt = model.fit(rows, y).estimators_[0]
    seen = learnt.kneighbors([[0]], learnt.n_samples_fit_)[0][0]
    assert 40 < len(set(seen)) == len(seen) <= 84
    assert {5, 6, 300} <= set(seen)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public data")
def test_it_beats_each_view_of_handwritten_digits():
    split = few_labels.splits("mfeat", per_class=2, views=("fou", "kar"))[0]
    error = split.error(du.CoTraining(views=["0:76"]).fit_predict(split.X, split.y))
    for view in np.split(split.X, [76], axis=1):
        assert error < split.error(
            few_labels.supervised(LogisticRegression())(split._replace(X=view))
        )


@pytest.mark.parametrize(
    "views",
    [
        [[1, 2], [0, 3, 4]],
        [["b_2", "b_1"], ["a", "0", "c"]],
        [["b_*"]],
        ["1:3"],
        "b_1, b_2; a,0,c",
        [["1", "2"], [":1", "3:"]],
        (range(1, 3), np.array([0, 3, 4])),
        [[slice(1, 3)]],
        [list(np.arange(1, 3))],
    ],
)
def test_views_are_numbers_names_spans_or_patterns_and_are_saved(views, tmp_path):
    model = du.CoTraining(views=views, n_rounds=0).fit(FRAME, Y[:60])
    assert [view.tolist() for view in model.views_] == [[1, 2], [0, 3, 4]]
    du.save(model, tmp_path / "model.zarr")
    again = du.load(tmp_path / "model.zarr").fit(FRAME, Y[:60])
    np.testing.assert_array_equal(again.coef_, model.coef_)


def test_columns_in_no_view_count_for_nothing():
    model = du.CoTraining(views=[["a"], ["c"]], n_rounds=1).fit(FRAME, Y[:60])
    assert model.coef_.any(axis=0).tolist() == [True, False, False, False, True]


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ([0, 1], "two lists of columns"),
        ([[0], [1], [2]], "two lists of columns"),
        ([[0], []], "at least one column"),
        ([["*"]], "at least one column"),
        ([["a", "c"], [4]], "Both views have the columns c"),
        ([["B_1"]], "Did you mean b_1"),
        ([["price"]], "It has a, b_1"),
        ([[5]], "column 5, and the columns are 0 to 4"),
        (["2:9"], "column 8, and the columns are 0 to 4"),
        ([[True, False]], "not the number or name"),
    ],
)
def test_bad_views_are_named(views, message):
    with pytest.raises(ValueError, match=message):
        du.CoTraining(views=views).fit(FRAME, Y[:60])


def test_views_are_typed_on_the_command_line(tmp_path):
    FRAME.assign(kind=Y[:60]).to_csv(table := tmp_path / "rows.csv", index=False)
    options = ["--labels", "kind", "--views", "b_*;a,c", "--standardize", "--n-rounds", "1"]
    assert main(["fit", "co-training", str(table), *options, "-o", str(tmp_path / "m.zarr")]) == 0
    views = du.load(tmp_path / "m.zarr")[-1].views_
    assert [view.tolist() for view in views] == [[1, 2], [0, 4]]


def test_other_mistakes_are_named(tmp_path):
    with pytest.raises(ValueError, match="LinearSVC has none"):
        du.CoTraining(LinearSVC()).fit(X, Y)
    with pytest.raises(ValueError, match="its estimator is a GaussianNB"):
        du.save(du.CoTraining(GaussianNB(), n_rounds=0).fit(X, Y), tmp_path / "model.zarr")
    with pytest.raises(ValueError, match=r"-1 and \+1"):
        du.CoTraining().fit(X, 2 * (TRUTH % 2) - 1)
