import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist, pdist
from scipy.stats import entropy
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import dunsup as du
from dunsup.semi_supervised.active.fingerprints import fingerprints
from tests.rows import in_blocks, reads

CENTRES = np.array([[0, 0, 0], [4, 0, 0], [0, 4, 0], [0, 0, 4.0]])
TRUTH = np.arange(6000) % 4
X = CENTRES[TRUTH] + np.random.default_rng(0).standard_normal((6000, 3))
X.flags.writeable = False
GIVEN = {row: TRUTH[row] for row in range(24)}


def learner(rows=X, labels=GIVEN, **parameters):
    return du.ActiveLearner(random_state=0, **parameters).fit(rows, labels)


def doubts_of(probabilities, strategy="margin"):
    if strategy == "entropy":
        return entropy(probabilities, axis=1, base=probabilities.shape[1])
    return 1 - np.diff(np.sort(probabilities)[:, -2:])[:, 0]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_with_every_row_labelled_it_is_a_logistic_regression(n_classes):
    rows, y = X[:500] * [1, 1e4, 1e-3] + 50, np.minimum(TRUTH[:500], n_classes - 1)
    scaled = (rows - rows.mean(axis=0)) / rows.std(axis=0) / np.sqrt(3)
    peer = LogisticRegression(C=100, class_weight="balanced", tol=1e-10, max_iter=1000)
    expected = peer.fit(scaled, y).predict_proba(scaled)
    np.testing.assert_allclose(learner(rows, y).predict_proba(rows), expected, atol=1e-5)


def test_the_units_of_columns_change_nothing():
    rows = X * [1e-6, 1, 1e5] + [0, 1e6, 0]
    np.testing.assert_array_equal(learner(rows).query(rows, 20), learner().query(X, 20))


def test_float32_far_from_zero_keeps_its_digits():
    rows = (X + 10_000).astype(np.float32)
    expected = learner(rows.astype(float)).predict_proba(rows.astype(float))
    np.testing.assert_allclose(learner(rows).predict_proba(rows), expected, atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_sparse_column_far_from_zero_gives_the_dense_result():
    rows = X + np.array([0, 1e6, 0])
    sparse = scipy.sparse.csr_array(rows)
    model, expected = learner(sparse, standardize=True), learner(rows)
    np.testing.assert_allclose(model.predict_proba(sparse), expected.predict_proba(rows), atol=1e-6)
    np.testing.assert_array_equal(model.query(sparse, 10), expected.query(rows, 10))


def test_sparse_words_are_not_drowned_by_a_column_in_large_units():
    random = np.random.default_rng(0)
    words = random.random((600, 400)) < 0.01 + 0.1 * (np.arange(400) % 4 == TRUTH[:600, None])
    rows = scipy.sparse.csr_array(np.c_[words, 1e6 * random.random(600)])
    model = learner(rows, {row: TRUTH[row] for row in range(80)})
    assert (model.transduction_ == TRUTH[:600]).mean() > 0.9
    assert model.query(rows, 10).min() >= 80


@pytest.mark.parametrize("strategy", ["margin", "entropy"])
@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_picks_are_doubtful_and_come_with_guess_and_doubt(strategy, estimator):
    model = learner(estimator=estimator, strategy=strategy, exploration=0)
    rows, guesses, doubts = model.suggestions(X, 20)
    expected = doubts_of(model.predict_proba(X), strategy)
    np.testing.assert_allclose(doubts, expected[rows], atol=1e-12)
    np.testing.assert_array_equal(guesses, model.predict(X[rows]))
    assert np.median(doubts) > np.quantile(expected, 0.98)
    assert doubts.min() > np.quantile(expected, 0.85)


@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_a_batch_is_not_copies_of_one_doubt(jitter):
    model = learner(exploration=0)
    doubt = X[doubts_of(model.predict_proba(X)).argmax()]
    pool = np.r_[X, doubt + jitter * np.random.default_rng(1).standard_normal((5000, 3))]
    picked = pool[model.query(pool, 20)]
    assert (cdist(picked, [doubt]) < 0.1).sum() == 1
    assert pdist(picked).min() > 0.1


@pytest.mark.parametrize("layout", [np.asarray, np.float32, scipy.sparse.csr_array])
def test_labelled_rows_and_copies_are_never_picked(layout):
    pool = layout(np.r_[np.tile(X[:25], (400, 1)), X[25:30]])
    with pytest.warns(UserWarning, match="Only 6 distinct rows have no label, and 10 were"):
        rows = learner().query(pool, 10)
    assert sorted(rows)[1:] == list(range(10_000, 10_005))
    assert rows.min() % 25 == 24


def test_a_pool_that_is_all_labelled_gives_no_rows():
    with pytest.warns(UserWarning, match="Only 0 distinct"):
        assert learner().query(X[:24], 3).tolist() == []


def test_with_no_labels_the_picks_are_typical_rows():
    pool = np.r_[3 * CENTRES[TRUTH] + X, [[90, 90, 90]]]
    model = du.ActiveLearner(random_state=0).fit(pool)
    rows, guesses, doubts = model.suggestions(pool, 4)
    assert sorted(TRUTH[rows]) == [0, 1, 2, 3]
    assert np.linalg.norm(X[rows] - CENTRES[TRUTH[rows]], axis=1).mean() < 1.2
    assert guesses.tolist() == [None] * 4
    assert np.isnan(doubts).all()
    with pytest.raises(ValueError, match="more than one class, and there are none"):
        model.predict(pool)


def test_with_one_class_the_picks_lie_elsewhere():
    pool = 3 * CENTRES[TRUTH] + X
    model = learner(pool, {0: "cat", 4: "cat"})
    assert sorted(TRUTH[model.query(pool, 3)]) == [1, 2, 3]
    with pytest.raises(ValueError, match='all are "cat"'):
        model.predict(pool)


def test_exploring_finds_a_small_class_of_which_the_model_has_no_doubt():
    pool = np.r_[X, X[:10] + np.array([40, 0, 0])]
    assert learner(pool).query(pool, 8).max() >= len(X)
    assert learner(pool, exploration=0).query(pool, 8).max() < len(X)


@pytest.mark.parametrize("known", [True, False])
def test_a_query_reads_each_block_once_and_does_not_depend_on_the_blocks(known, tmp_path):
    model = learner()
    rows = model.query(in_blocks(X, [1, 2500, 0, 3499], known=known, log=tmp_path), 30)
    assert reads(tmp_path) == [0, 1, 2, 3]
    np.testing.assert_array_equal(rows, model.query(X, 30))


def test_workers_and_a_stored_model_pick_the_same_rows(on_cluster, tmp_path):
    rows = scipy.sparse.csr_array(X)
    du.save(model := learner(rows), tmp_path / "model.zarr")
    expected = model.query(rows, 10)
    with on_cluster():
        np.testing.assert_array_equal(du.load(tmp_path / "model.zarr").query(rows, 10), expected)


def test_rows_of_no_weight_are_not_picked():
    assert set(TRUTH[learner().query(X, 20, sample_weight=TRUTH == 2)]) == {2}
    with pytest.raises(ValueError, match="all zero"):
        learner().query(X, 20, sample_weight=0 * TRUTH)


def test_a_given_classifier_is_cloned_seeded_and_not_saved(tmp_path):
    forest = RandomForestClassifier(5)
    words = {row: "abcd"[code] for row, code in GIVEN.items()}
    first, second = (learner(X[:500], words, estimator=forest) for _ in range(2))
    assert not hasattr(forest, "classes_")
    np.testing.assert_array_equal(first.predict(X), second.estimator_.predict(X))
    with pytest.raises(ValueError, match="its estimator is a RandomForestClassifier"):
        du.save(first, tmp_path / "model.zarr")


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="LinearSVC has none"):
        learner(estimator=LinearSVC())
    with pytest.raises(ValueError, match="KNeighborsClassifier takes none"):
        du.ActiveLearner(KNeighborsClassifier()).fit(X, GIVEN, sample_weight=TRUTH + 1)
    with pytest.raises(ValueError, match='class "0" all have the weight zero'):
        du.ActiveLearner().fit(X, GIVEN, sample_weight=TRUTH)
    with pytest.raises(ValueError, match="n must be an integer from 1 to 10,000, not 0"):
        learner().query(X, 0)
    with pytest.warns(UserWarning, match=r"-1 and \+1"):
        learner(labels=2 * (TRUTH % 2) - 1)
    with pytest.raises(ValueError, match=r"row 6,000, column 1: .*NaN"):
        learner().query(np.r_[X, [[0, np.nan, 0]]], 3)


def test_fingerprints_tell_all_small_rows_apart_in_any_layout():
    rows = np.array(list(np.ndindex(*[5] * 6))) - 2.0
    assert len(set(fingerprints(rows))) == len(rows)
    np.testing.assert_array_equal(fingerprints(scipy.sparse.csr_array(-rows)), fingerprints(-rows))
