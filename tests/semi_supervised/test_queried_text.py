"""A few labels on rows like TF-IDF: of unit length or empty, with far more columns than labels."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import dunsup as du
from dunsup.semi_supervised.intercepts import even_intercepts

TRUTH = np.arange(900) % 3


def documents():
    """Each has 40 of 3,000 words, about 12 of them among its class's 200. The last 6 are empty."""
    random = np.random.default_rng(0)
    own = 200 * TRUTH[:, None] + random.integers(200, size=(900, 40))
    words = np.where(random.random(own.shape) < 0.3, own, random.integers(3000, size=own.shape))
    counts = np.zeros((900, 3000))
    np.put_along_axis(counts[:-6], words[:-6], 1, axis=1)
    return scipy.sparse.csr_array(normalize(counts))


X = documents()
LOPSIDED = np.r_[0:90:3, 1:30:3, 2:30:3]


def labels_of(rows):
    return {row: TRUTH[row] for row in rows}


def accuracy(model, rows):
    return np.mean(model.fit(X, labels_of(rows)).transduction_ == TRUTH)


def test_an_empty_document_is_not_a_typical_one():
    assert du.ActiveLearner(random_state=0).fit(X).query(X[:895], 20).max() < 894


def test_the_class_with_the_most_labels_does_not_take_the_other_rows():
    assert accuracy(du.ActiveLearner(), LOPSIDED) > 0.85


def test_lopsided_labels_do_not_set_the_shares_of_the_svm():
    model = du.TransductiveSVM(random_state=0).fit(X, labels_of(LOPSIDED))
    np.testing.assert_allclose(model.priors_, 1 / 3, atol=0.1)


def test_copies_of_a_label_count_as_its_weight():
    rows, weights = np.r_[:900, LOPSIDED[:9]], np.bincount(np.r_[:900, LOPSIDED[:9]])
    y = np.where(np.isin(rows, LOPSIDED), TRUTH[rows], -1)
    repeated, weighted = du.ActiveLearner().fit(X[rows], y), du.ActiveLearner()
    weighted.fit(X, y[:900], sample_weight=weights)
    np.testing.assert_allclose(repeated.predict_proba(X), weighted.predict_proba(X), atol=1e-5)


def test_queried_labels_are_as_good_as_random_ones():
    gains = []
    for seed in range(3):
        learner, rows = du.ActiveLearner(random_state=seed), []
        for _ in range(2):
            rows += learner.fit(X, labels_of(rows)).query(X, 18).tolist()
        drawn = np.random.default_rng(seed).permutation(900)[:36]
        gains.append(accuracy(learner, rows) - accuracy(learner, drawn))
    assert np.mean(gains) > 0


def test_even_intercepts_are_those_of_a_logistic_regression():
    random = np.random.default_rng(0)
    codes, weights = 1 * (random.random(200) < 0.2), random.random(200)
    values = (codes + random.standard_normal(200))[:, None]
    even = weights / np.bincount(codes, weights)[codes]
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(values, codes, even)
    found = even_intercepts(values * peer.coef_ * [0, 1], codes, weights)
    assert found[1] - found[0] == pytest.approx(peer.intercept_[0], abs=1e-5)
