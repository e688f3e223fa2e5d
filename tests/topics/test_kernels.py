import numpy as np
import pytest
import scipy.sparse
from scipy.special import digamma, gammaln, xlogy

from dunsup.engine import Block
from dunsup.engine.merging import merge
from dunsup.numerics.arrays import canonical
from dunsup.topics import inference
from dunsup.topics.counts import checked_counts
from dunsup.topics.inference import Inference, Updates
from dunsup.topics.tables import WordTable


def expected_logs(parameters):
    return digamma(parameters) - digamma(parameters.sum(axis=-1, keepdims=True))


def log_beta(parameters):
    return gammaln(parameters).sum(axis=-1) - gammaln(parameters.sum(axis=-1))


def e_step(X, weights, table, prior, variational, n_updates):
    counts = np.outer(X.sum(axis=1), np.ones(len(prior))) / len(prior)
    for _ in range(n_updates):
        mixes = np.exp(digamma(prior + counts)) if variational else prior + counts
        mixes /= mixes.sum(axis=1, keepdims=True)
        ratios = X / (mixes @ table.T)
        counts = mixes * (ratios @ table)
    scores = xlogy(X, mixes @ table.T).sum(axis=1)
    if variational:
        scores += log_beta(prior + counts) - log_beta(prior) - xlogy(counts, mixes).sum(axis=1)
    return weights @ scores, table * (ratios.T @ (weights[:, None] * mixes))


@pytest.mark.parametrize("n_topics", [1, 3, 8, 16, 17, 70])
@pytest.mark.parametrize("variational", [False, True])
@pytest.mark.parametrize("cuts", [[], [1, 2, 9], [100, 103, 200], range(10, 300, 10)])
def test_the_e_step_is_the_textbooks(n_topics, variational, cuts, monkeypatch):
    monkeypatch.setattr(inference, "_RUN_VALUES", 1000)
    random = np.random.default_rng(0)
    X = random.poisson(np.linspace(0, 1, 300)[:, None] ** 3, (300, 41)).astype(float)
    topics, weights = random.gamma(0.5, size=(41, n_topics)), random.random(300)
    prior = random.uniform(0.05, 1, n_topics)
    table = WordTable.of_means(topics)
    model = Inference(table, Updates(prior, variational, 4))
    found = None
    for rows in np.split(np.arange(300), cuts):
        counts = checked_counts(canonical(scipy.sparse.csr_array(X[rows])))
        found = merge(found, model.of_block(Block(counts, weights[rows])))
    score, counts = e_step(X, weights, topics / topics.sum(axis=0), prior, variational, 4)
    assert found.score == pytest.approx(score, rel=1e-6)
    np.testing.assert_allclose(table.expected_counts(found.sums.total()), counts, 1e-4, 1e-9)


@pytest.mark.parametrize("n_topics", [1, 5, 24])
@pytest.mark.parametrize("prior", [1e-4, 0.3, 50.0])
def test_dirichlet_tables_and_their_divergence_are_scipys(n_topics, prior):
    topics = prior + 10 ** np.random.default_rng(0).uniform(-6, 5, (n_topics, 30))
    table, divergence = WordTable.of_dirichlets(topics.T, prior)
    logs = expected_logs(topics)
    np.testing.assert_allclose(table.log_scales, logs.max(axis=0), atol=1e-9)
    scaled = np.exp(logs - logs.max(axis=0)).T
    np.testing.assert_allclose(table.entries[:, :n_topics], scaled, rtol=1e-6, atol=1.1e-12)
    expected = np.sum((topics - prior) * logs) - np.sum(
        log_beta(topics) - log_beta(topics * 0 + prior)
    )
    assert divergence == pytest.approx(expected, rel=1e-7)
