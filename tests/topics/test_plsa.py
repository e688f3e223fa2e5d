import numpy as np
import pytest
import scipy.special
import sklearn.decomposition

import dunsup as du


def log_likelihood(X, mixes, topics):
    return scipy.special.xlogy(X, mixes @ topics).sum()


@pytest.mark.parametrize("n_topics", [2, 5, 33])
def test_the_likelihood_never_falls_and_is_the_models(n_topics, planted):
    X = planted[0][:300].toarray().astype(float)
    model = du.PLSA(n_topics, tol=0, max_iter=80, random_state=0).fit(X)
    assert len(model.history_) == model.n_iter_ > 15
    assert (np.diff(model.history_) >= 0).all()
    np.testing.assert_allclose(model.components_.sum(axis=1), 1)
    exact = log_likelihood(X, model.transform(X), model.components_)
    assert model.score(X) == pytest.approx(exact, rel=1e-5)
    assert model.history_[-1] == pytest.approx(exact / X.sum(), rel=1e-3)


def test_folding_in_finds_the_best_mix(planted):
    X = planted[0].toarray().astype(float)
    model = du.PLSA(5, random_state=0).fit(X[:800])
    new, topics = X[800:], model.components_
    best = np.full((200, 5), 0.2)
    for _ in range(2000):
        best *= (new / (best @ topics)) @ topics.T / new.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.transform(new), best, atol=0.01)


def test_it_reaches_the_likelihood_of_kullback_leibler_nmf(planted):
    X = planted[0].toarray().astype(float)
    peer = sklearn.decomposition.NMF(5, solver="mu", beta_loss="kullback-leibler", random_state=0)
    rates = peer.fit_transform(X) @ peer.components_
    expected = scipy.special.xlogy(X, rates / rates.sum(axis=1, keepdims=True)).sum()
    model = du.PLSA(5, random_state=0).fit(X)
    assert model.converged_
    assert model.score(X) > expected * (1 + 2e-4)


def test_the_scale_of_the_counts_does_not_matter(planted):
    expected = du.PLSA(5, random_state=0).fit_transform(planted[0])
    found = du.PLSA(5, random_state=0).fit_transform(planted[0] / 2**14)
    np.testing.assert_allclose(found, expected, atol=1e-4)
