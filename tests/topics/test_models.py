"""What all topic models of counts must do."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.base import clone

import dunsup as du
from dunsup.engine import settings
from tests.rows import csr_chunks

LDA = du.LatentDirichletAllocation
MIXTURES = {
    "gibbs": LDA(5, max_iter=100, random_state=0),
    "batch": LDA(5, learning_method="batch", random_state=0),
    "online": LDA(5, learning_method="online", random_state=0),
    "plsa": du.PLSA(5, random_state=0),
}
MODELS = MIXTURES | {"lsa": du.LSA(2, random_state=0)}


def each(models, but=()):
    chosen = {name: model for name, model in models.items() if name not in but}
    return pytest.mark.parametrize("model", chosen.values(), ids=chosen)


def probabilities(model):
    return model.components_ / model.components_.sum(axis=1, keepdims=True)


def matched(model, topics):
    """The model's topic for each true one, and the largest total variation between a pair."""
    distances = cdist(topics, probabilities(model), "cityblock") / 2
    pairs = linear_sum_assignment(distances)
    return pairs[1], distances[pairs].max()


@each(MIXTURES)
def test_planted_topics_mixes_and_shares_are_recovered(model, planted):
    X, mixes, topics = planted
    model = clone(model).fit(X)
    order, distance = matched(model, topics)
    assert distance < 0.1
    likeliest = np.full(mixes.shape, 0.2)  # What the true topics would tell.
    for _ in range(100):
        likeliest *= (X / (likeliest @ topics)) @ topics.T / X.sum(axis=1)[:, None]
    error, least = (np.abs(m - mixes).mean() for m in (model.transform(X)[:, order], likeliest))
    # Here the exact optimum of pLSA is at 1.35 times that, and tomotopy with our priors at 1.9.
    assert error < 1.8 * least
    shares = X.sum(axis=1) @ mixes / X.sum()
    np.testing.assert_allclose(model.topic_shares_[order], shares, atol=0.02)


@each(MIXTURES, but=["gibbs"])
@pytest.mark.parametrize("seed", range(4))
def test_no_two_of_many_planted_topics_are_merged(model, seed):
    X, _, topics = du.make_corpus(2000, 500, n_topics=15, random_state=seed, return_topics=True)
    model = clone(model).set_params(n_components=15, random_state=seed).fit(X)
    assert matched(model, topics)[1] < 0.2  # A merged pair is at 0.4 or more.


@each(MIXTURES)
def test_a_corpus_sorted_by_topic_fits_as_well(model, planted):
    X, mixes, topics = planted
    with settings.override(block_size="50kB"):
        model = clone(model).fit(X[np.argsort(mixes.argmax(axis=1))])
    assert matched(model, topics)[1] < 0.1


def test_lsa_spans_the_planted_topics(planted):
    X, _, topics = planted
    model = du.LSA(5, random_state=0).fit(X)
    weighted = topics * model.idf_
    kept = np.linalg.norm(weighted @ model.components_.T, axis=1) / np.linalg.norm(weighted, axis=1)
    assert kept.min() > 0.99


@each(MIXTURES)
def test_empty_documents_and_unseen_words_get_finite_mixes(model, planted):
    X = np.pad(planted[0][:200].toarray(), ((3, 3), (0, 2)))
    model = clone(model).fit(X)
    new = np.zeros((4, 302))
    new[1, 301], new[2, 300:], new[3] = 5, 1, X[10]
    new[3, 300] = 1
    mixes = model.transform(new)
    np.testing.assert_allclose(mixes.sum(axis=1), 1)
    np.testing.assert_allclose(mixes[0], 0.2)
    np.testing.assert_allclose(mixes[3], model.transform(X[10:11])[0], atol=0.05)
    assert np.isfinite(model.score(new))


def test_lsa_maps_empty_documents_and_unseen_words_to_zero(planted):
    model = du.LSA(3).fit(np.pad(planted[0].toarray(), ((1, 0), (0, 1))))
    unseen, empty = model.transform(np.eye(2, 301, 300))
    assert not empty.any()
    assert np.abs(unseen).max() < model.tol


@each(MIXTURES)
def test_a_document_of_a_million_tokens(model, planted):
    X, _, topics = planted
    mix = np.array([0.5, 0.3, 0.2, 0, 0])
    long = np.random.default_rng(0).multinomial(10**6, mix @ topics)[None]
    model = clone(model).fit(X)
    np.testing.assert_allclose(model.transform(long)[0, matched(model, topics)[0]], mix, atol=0.04)
    model.set_params(max_iter=5).fit(scipy.sparse.vstack([X, scipy.sparse.csr_array(long)]))
    assert np.isfinite(model.history_).all()
    found = model.topic_shares_ @ probabilities(model)
    assert np.abs(found - long[0] / 1e6).sum() < 0.15


def test_totals_over_32_bits_do_not_wrap():
    X = scipy.sparse.csr_array(np.full((3, 2), 2**30, np.int32))
    model = LDA(2, learning_method="batch", random_state=0).fit(X)
    assert model.components_.sum() == pytest.approx(6_442_450_944, rel=1e-6)
    assert model.transform(X, normalize=False).sum() == pytest.approx(6_442_450_944, rel=1e-6)
    assert model.perplexity(X) == pytest.approx(2, rel=1e-3)
    online = LDA(2, learning_method="online", learning_decay=0, random_state=0).fit(X)
    assert online.components_.sum() == pytest.approx(6_442_450_944, rel=1e-6)
    assert du.PLSA(2).fit(X).score(X) == pytest.approx(-6_442_450_944 * np.log(2), rel=1e-6)
    np.testing.assert_allclose(du.LSA(1).fit(X).singular_values_, np.sqrt(3))


@each(MODELS)
@pytest.mark.parametrize("layout", [np.asarray, lambda rows: csr_chunks(rows, (20, -1))])
def test_a_negative_count_is_named_with_its_place_and_cure(model, layout, planted):
    X = planted[0][:200].toarray()
    fitted = clone(model).fit(X)
    X[191, 7] = -2
    for work in clone(model).fit, lambda rows: np.asarray(fitted.transform(rows)):
        message = "row 191, column 7: it is -2. Negative .* without centring"
        with settings.override(block_size="24kB"), pytest.raises(ValueError, match=message):
            work(layout(X))


def test_gibbs_names_a_fraction_and_the_other_methods_take_it(planted):
    X = planted[0][:50].toarray()
    X[31, 4] = 0.25
    with pytest.raises(ValueError, match=r"row 31, column 4: .*TF-IDF"):
        LDA().fit(X)
    model = LDA(learning_method="batch").fit(X)
    assert model.components_.sum() == pytest.approx(X.sum() + 300, rel=1e-6)


@each(MODELS)
def test_a_corpus_with_no_words_is_refused_with_the_cure(model):
    with pytest.raises(ValueError, match=r"Every document is empty.*min_df"):
        clone(model).fit(scipy.sparse.csr_array((5, 10)))
    with pytest.raises(ValueError, match="0 feature"):
        clone(model).fit(scipy.sparse.csr_array((5, 0)))


@each(MODELS, but=["gibbs"])
@pytest.mark.parametrize("scale", [1e-6, 1e12])
def test_tiny_and_huge_counts_give_finite_results(model, scale, planted):
    X = planted[0][:100] * scale
    model = clone(model).fit(X)
    assert np.isfinite(model.components_).all()
    assert np.isfinite(model.transform(X)).all()
    assert model.topic_shares_.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match=r"row 0, .*Scale the counts down"):
        model.transform(np.full((1, 300), 1e300))


@each(MIXTURES)
def test_more_topics_than_documents_or_words(model):
    X = np.tile([[3, 0, 1], [0, 2, 0]], (5, 1))
    model = clone(model).set_params(n_components=40).fit(X)
    np.testing.assert_allclose(model.transform(X).sum(axis=1), 1)
    assert np.isfinite(model.components_).all()


@each(MODELS)
def test_stored_zeros_change_no_bit(model, planted):
    X = planted[0][:100].copy()
    X.data[::7] = 0
    model = clone(model).fit(X)
    stored = X.nnz
    mixes = model.transform(X)
    assert X.nnz == stored
    X.eliminate_zeros()
    np.testing.assert_array_equal(model.transform(X), mixes)


@each(MIXTURES)
def test_too_many_topics_for_the_memory_are_refused(model, planted):
    with settings.override(memory_limit="20MB"), pytest.raises(MemoryError, match="fewer topics"):
        clone(model).set_params(n_components=20_000).fit(planted[0])


@each(MODELS)
def test_top_words_come_from_the_columns_or_a_vocabulary(model, planted):
    words = [f"w{column}" for column in range(300)]
    X = planted[0][:100].toarray()
    named, bare = clone(model).fit(pd.DataFrame(X, columns=words)), clone(model).fit(X)
    order = np.argsort(-bare.components_, axis=1, kind="stable")[:, :4]
    expected = np.array(words)[order].tolist()
    assert named.top_words(4) == bare.top_words(4, words) == expected
    assert bare.top_words(4, {word: words.index(word) for word in sorted(words)}) == expected
    assert bare.top_words(1)[0] == [f"x{order[0, 0]}"]
    assert len(bare.top_words(1000)[0]) == 300
    with pytest.raises(ValueError, match="has 2 words, and the model 300"):
        bare.top_words(3, ["a", "b"])
    with pytest.raises(ValueError, match="n must be"):
        bare.top_words(0)
    lazy = bare.transform(du.make_corpus(10, 300)[0])
    assert lazy.feature_names[:2] == ["topic_0", "topic_1"]
    assert lazy.feature_names == list(bare.get_feature_names_out())
