import numpy as np
import pytest
import scipy.sparse
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import GaussianNB

import dunsup as du
from benchmarks import few_labels
from benchmarks.data import SHARED
from tests.rows import in_blocks

Mixture = du.SemiSupervisedGaussianMixture
PLAIN = {"shrinkage": 0, "reg_covar": 0}
TYPES = ["tied", "full", "diag", "spherical"]

random = np.random.default_rng(0)
TRUTH = random.choice(3, 9000, p=[0.5, 0.3, 0.2])
X = (2 * np.eye(3, 4)[TRUTH] + random.standard_normal((9000, 4))) @ (np.eye(4) + 0.2)
X.flags.writeable = False
Y = np.where(random.random(9000) < 0.03, TRUTH, -1)


def scores(model):
    parts = model.weights_, model.means_, model.covariances_
    return np.column_stack(
        [np.log(w) + multivariate_normal(m, c).logpdf(X) for w, m, c in zip(*parts, strict=True)]
    )


@pytest.mark.parametrize(
    ("covariance_type", "peer"),
    [("tied", LinearDiscriminantAnalysis(solver="lsqr")), ("diag", GaussianNB(var_smoothing=0))],
)
def test_with_every_row_labelled_it_is_the_supervised_classifier(covariance_type, peer):
    expected = peer.fit(X, TRUTH).predict_proba(X)
    plain = Mixture(covariance_type=covariance_type, **PLAIN).fit(X, TRUTH)
    np.testing.assert_allclose(plain.predict_proba(X), expected, atol=1e-9)
    default = Mixture(covariance_type=covariance_type).fit(X, TRUTH)
    np.testing.assert_allclose(default.predict_proba(X), expected, atol=0.01)


def test_with_no_weight_on_unlabelled_rows_each_class_has_its_labelled_rows_gaussian():
    model = Mixture(covariance_type="full", unlabelled_weight=0, shrinkage=0.25, reg_covar=0.5)
    for code, covariance in enumerate(model.fit(X, Y).covariances_):
        own = np.cov(X[code == Y].T, bias=True)
        np.testing.assert_allclose(model.means_[code], X[code == Y].mean(axis=0))
        np.testing.assert_allclose(covariance, np.where(np.eye(4), own + 0.5, 0.75 * own))


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-9), (np.float32, 1e-4)])
def test_an_iteration_is_textbook_em(dtype, error):
    weights, settings = 1 + np.arange(9000) % 3, {"covariance_type": "full", "random_state": 0}
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        before, after = (
            Mixture(2, unlabelled_weight=0.2, max_iter=n, **settings, **PLAIN).fit(
                in_blocks(X.astype(dtype), [5000, 1, 3999]), Y, sample_weight=weights
            )
            for n in (1, 2)
        )
    joint = np.where((Y[:, None] < 0) | (Y[:, None] == np.arange(6) // 2), scores(before), -np.inf)
    weights = np.where(Y < 0, 0.2, 1) * weights
    masses = weights[:, None] * softmax(joint, axis=1)
    bound = np.average(logsumexp(joint, axis=1), weights=weights)
    np.testing.assert_allclose(after.lower_bound_, bound, atol=error)
    np.testing.assert_allclose(after.weights_, masses.sum(axis=0) / masses.sum(), atol=error)
    for mass, mean, covariance in zip(masses.T, after.means_, after.covariances_, strict=True):
        np.testing.assert_allclose(mean, np.average(X, 0, mass), atol=error)
        np.testing.assert_allclose(covariance, np.cov(X.T, aweights=mass, bias=True), atol=error)
    by_class = softmax(scores(after), axis=1).reshape(-1, 3, 2).sum(axis=2)
    np.testing.assert_allclose(after.predict_proba(X), by_class, atol=1e-9)
    np.testing.assert_array_equal(after.predict(X), by_class.argmax(axis=1))
    np.testing.assert_allclose(after.score_samples(X), logsumexp(scores(after), axis=1))
    np.testing.assert_array_equal(np.asarray(after.transduction_)[Y >= 0], Y[Y >= 0])


def test_labels_keep_their_rows_where_float32_is_widened_in_pieces():
    y = np.arange(40_000) % 7 % 2
    rows = (1e-12 * (np.random.default_rng(0).random((40_000, 8)) + y[:, None])).astype(np.float32)
    model = Mixture().fit(in_blocks(rows, 1), y)
    np.testing.assert_allclose(model.means_[1], rows[y == 1].mean(axis=0, dtype=float))


@pytest.mark.parametrize("covariance_type", TYPES)
@pytest.mark.parametrize("n_labels", [2, 20])
def test_fewer_labels_than_columns_are_enough(covariance_type, n_labels):
    truth = np.arange(600) % 2
    rows = 1.2 * truth[:, None] + np.random.default_rng(0).standard_normal((600, 50))
    rows[:, 0], rows[:100, 1] = 7, 0  # Constant everywhere, and among the labelled rows.
    model = Mixture(covariance_type=covariance_type).fit(rows, dict(enumerate(truth[:n_labels])))
    assert (model.transduction_ == truth).mean() > 0.99


def test_the_units_of_columns_and_of_weights_change_nothing():
    rows, expected = X * [1e-5, 1, 1e6, 1] + [0, 1e4, 0, 0], Mixture().fit(X, Y).predict_proba(X)
    model = Mixture().fit(rows, Y, sample_weight=np.full(9000, 1 / 9000))
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-6)


def test_a_class_may_be_several_blobs():
    corners = np.array([[0, 0], [9, 9], [0, 9], [9, 0]])[np.arange(2000) % 4]
    rows, truth = (
        corners + np.random.default_rng(0).normal(size=(2000, 2)),
        np.arange(2000) % 4 // 2,
    )
    model = Mixture(2, random_state=0).fit(rows, dict(enumerate(truth[:8])))
    np.testing.assert_array_equal(model.transduction_, truth)


def test_a_class_with_one_label_is_split_within_itself():
    truth = np.arange(600) % 2
    rows = X[:600] + 30 * truth[:, None]
    model = Mixture(3, random_state=0).fit(rows, {0: 0, 1: 1})
    assert len(np.unique(model.means_.round(3), axis=0)) == 6
    assert (model.means_[:, 0] > 15).tolist() == [False] * 3 + [True] * 3


def test_unlabelled_rows_weigh_three_times_the_labelled_at_most():
    assert Mixture().fit(X, Y).unlabelled_weight_ == pytest.approx(3 * sum(Y >= 0) / sum(Y < 0))
    assert Mixture().fit(X, dict(enumerate(TRUTH[:3000]))).unlabelled_weight_ == 1


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public data")
def test_it_beats_its_labelled_only_fit_on_g241c():
    split = few_labels.splits("g241c")[0]
    alone, ours = (
        split.error(Mixture(unlabelled_weight=weight).fit_predict(split.X, split.y))
        for weight in (0, "auto")
    )
    assert ours < alone - 3


def test_mistakes_are_named():
    for y, message in (0 * Y - 1, "No row has a label"), (0 * Y, "one class"):
        with pytest.raises(ValueError, match=message):
            Mixture().fit(X, y)
    with pytest.raises(ValueError, match="needs dense rows"):
        Mixture().fit(scipy.sparse.csr_array(X), Y)
    with pytest.raises(ValueError, match='class "0" all have the weight zero'):
        Mixture().fit(X, Y, sample_weight=TRUTH)
