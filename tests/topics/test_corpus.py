import numpy as np
import pytest
import scipy.stats

import dunsup as du
from dunsup.engine import settings
from dunsup.numerics.arrays import size_of


def test_a_document_depends_on_the_seed_and_its_number_alone():
    X, mixes = du.make_corpus(3000, 400, random_state=1)
    with settings.override(block_size="20kB"):
        fewer, their_mixes = du.make_corpus(1700, 400, random_state=1)
    assert len(fewer.lengths()) > 20
    assert (fewer.compute() != X.compute()[:1700]).nnz == 0
    np.testing.assert_array_equal(their_mixes.compute(), mixes.compute()[:1700])
    assert (du.make_corpus(3000, 400, random_state=2)[0].compute() != X.compute()).nnz


@pytest.mark.parametrize("exponent", [0, 0.5, 1, 2])
def test_words_are_drawn_from_the_topics_in_the_mixes_shares(exponent):
    X, mixes, topics = du.make_corpus(
        5000, 60, n_topics=3, zipf_exponent=exponent, random_state=0, return_topics=True
    )
    X, mixes = X.compute().toarray().astype(float), mixes.compute().astype(float)
    np.testing.assert_allclose(topics.sum(axis=1), 1)
    for topic in range(3):
        rows = mixes[:, topic] > 0.9
        found, expected = X[rows].sum(axis=0), X[rows].sum(axis=1) @ mixes[rows] @ topics
        assert scipy.stats.chisquare(found, expected * found.sum() / expected.sum()).pvalue > 1e-3


def test_lengths_and_mixes_have_the_moments_asked_for():
    X, mixes = du.make_corpus(
        20_000, 50, n_topics=4, document_length=30, doc_topic_prior=0.5, random_state=0
    )
    lengths, mixes = X.compute().sum(axis=1), mixes.compute()
    assert lengths.min() >= 1
    assert lengths.mean() == pytest.approx(30, rel=0.02)
    variance = np.mean(3 / 16 * (lengths + 2) / (3 * lengths))  # Of a Dirichlet-multinomial.
    np.testing.assert_allclose(mixes.mean(axis=0), 0.25, atol=0.01)
    np.testing.assert_allclose(mixes.var(axis=0), variance, rtol=0.05)


@pytest.mark.parametrize(("n_words", "length"), [(1, 1), (50, 1000), (200_000, 200)])
def test_blocks_are_about_as_large_as_they_say(n_words, length):
    X, _ = du.make_corpus(4000, n_words, document_length=length, random_state=0)
    largest = max(X.sum(lambda block: [size_of(block.values)]))
    assert 0.5 * X.layout.block_bytes < largest < 1.1 * X.layout.block_bytes


def test_a_huge_corpus_costs_nothing_until_it_is_read():
    X, _ = du.make_corpus(10**8, 1000)
    assert (X.n_rows, X.feature_names[1], X.schema.sparse) == (10**8, "word1", True)
    with pytest.raises(ValueError, match="document_length must be"):
        du.make_corpus(document_length=0)
