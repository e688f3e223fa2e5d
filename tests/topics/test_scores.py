from itertools import combinations

import numpy as np
import pytest
import scipy.sparse
from sklearn.pipeline import make_pipeline

import dunsup as du
from dunsup.numerics.arrays import canonical
from dunsup.topics.completion import halves, held_out_perplexity
from dunsup.topics.counts import checked_counts
from tests.rows import in_blocks, reads


def halves_of(X):
    return [half.toarray() for half in halves(checked_counts(canonical(X)))]


def test_perplexity_is_that_of_the_held_out_half(planted):
    X, _, topics = planted
    observed, held = halves_of(X)
    np.testing.assert_array_equal(observed + held, X.toarray())
    prior, mixes = np.linspace(0.05, 0.5, 5), np.full((1000, 5), 0.2)
    for _ in range(300):
        mixes = prior + mixes * ((observed / (mixes @ topics)) @ topics.T)
        mixes /= mixes.sum(axis=1, keepdims=True)
    expected = np.exp(-np.sum(held * np.log(mixes @ topics)) / held.sum())
    assert held_out_perplexity(7 * topics, prior, X) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("count", [1, 2, 33, 100, 10**6])
def test_each_token_is_held_out_by_a_fair_coin_of_its_own(count):
    _, held = halves_of(np.c_[np.full(4000, count), np.arange(4000)])
    assert held[:, 0].mean() == pytest.approx(count / 2, abs=4 * np.sqrt(count / 4 / 4000))
    assert held[:, 0].astype(float).var() == pytest.approx(count / 4, rel=0.1)


@pytest.mark.parametrize("method", ["gibbs", "batch", "online"])
def test_perplexity_depends_on_the_documents_content_alone(method, planted):
    model = du.LatentDirichletAllocation(5, learning_method=method, max_iter=10, random_state=0)
    ten = planted[0][:10].toarray()
    expected = model.fit(planted[0][10:]).perplexity(ten)
    for same in np.tile(ten, (20, 1)), ten[::-1].astype(int), in_blocks(ten, [3, 0, 7]):
        assert model.perplexity(same) == pytest.approx(expected, rel=1e-12)
    weights = np.arange(10)
    assert model.perplexity(ten, weights) == pytest.approx(model.perplexity(ten.repeat(weights, 0)))


def test_the_true_topics_beat_many_more_that_were_fitted_to_noise(planted):
    X, _, topics = planted
    overfit = du.LatentDirichletAllocation(100, learning_method="batch", max_iter=10)
    overfit.set_params(random_state=0).fit(X[:200])
    assert held_out_perplexity(topics, 0.1, X[200:]) < overfit.perplexity(X[200:])


@pytest.mark.parametrize(
    ("topics", "prior", "X", "message"),
    [
        (np.ones((2, 4)), 0.1, np.ones((2, 3)), "shape"),
        (-np.ones((2, 3)), 0.1, np.ones((2, 3)), "not negative"),
        (np.ones((2, 3)), [1, 2, 3], np.ones((2, 3)), "one for each topic"),
        (np.ones((2, 3)), 0.1, np.zeros((2, 3)), "too short"),
    ],
)
def test_perplexity_refuses_what_has_none(topics, prior, X, message):
    with pytest.raises(ValueError, match=message):
        held_out_perplexity(topics, prior, X)


def brute_force_npmi(topic, X, n_words):
    def pair(a, b):
        both = np.mean((a > 0) & (b > 0))
        if both in (0, 1):
            return 2 * both - 1
        return np.log(both / np.mean(a > 0) / np.mean(b > 0)) / -np.log(both)

    leading = np.argsort(-topic, kind="stable")[:n_words]
    return np.mean([pair(X[:, a], X[:, b]) for a, b in combinations(leading, 2)])


@pytest.mark.parametrize("n_words", [2, 7, 100])
def test_coherence_is_the_brute_force_npmi_in_one_pass(n_words, tmp_path):
    random = np.random.default_rng(0)
    X = random.poisson(np.r_[0, 50, 50, np.geomspace(0.01, 2, 17)], (200, 20))
    topics = random.integers(6, size=(9, 20))
    expected = [brute_force_npmi(topic, X, n_words) for topic in topics]
    found = du.topic_coherence(topics, in_blocks(X, 4, log=tmp_path), n_words, average=False)
    np.testing.assert_allclose(found, expected, atol=1e-12)
    assert reads(tmp_path) == [0, 1, 2, 3]
    sparse = scipy.sparse.csr_array(X)
    assert du.topic_coherence(topics, sparse, n_words) == pytest.approx(np.mean(expected))
    weights = np.arange(200) % 3
    repeated = du.topic_coherence(topics, X.repeat(weights, 0), n_words)
    assert du.topic_coherence(topics, X, n_words, sample_weight=weights) == pytest.approx(repeated)


def test_coherence_takes_models_and_pipelines_and_prefers_true_topics(planted):
    X, _, topics = planted
    pipeline = make_pipeline(du.TfidfTransformer(), du.PLSA(5, random_state=0)).fit(X)
    expected = du.topic_coherence(pipeline[-1].components_, X)
    assert du.topic_coherence(pipeline, X) == du.topic_coherence(pipeline[-1], X) == expected
    shuffled = np.random.default_rng(0).permutation(topics, axis=1)
    assert du.topic_coherence(topics, X) > du.topic_coherence(shuffled, X) + 0.1
    with pytest.raises(ValueError, match="at least 2"):
        du.topic_coherence(topics, X, 1)
