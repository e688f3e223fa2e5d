import numpy as np
import pytest
import sklearn.decomposition
from sklearn.utils.estimator_checks import check_estimator

import dunsup as du
from dunsup.engine import settings
from dunsup.numerics.arrays import dense
from dunsup.sampling import batches
from dunsup.topics import lda

LDA = du.LatentDirichletAllocation


def peer_with(model, X, **parameters):
    """scikit-learn's estimator with the topics of ours."""
    peer = sklearn.decomposition.LatentDirichletAllocation(len(model.components_), **parameters)
    peer.partial_fit(X[:1].astype(float))
    peer.components_ = model.components_.copy()
    peer.exp_dirichlet_component_ = model.exp_dirichlet_component_
    return peer


@pytest.mark.parametrize("n_topics", [1, 5, 37])
@pytest.mark.parametrize("n_updates", [10, 100])
def test_the_bound_and_the_mixes_are_scikit_learns(n_topics, n_updates, planted):
    X = planted[0][:150].astype(float)
    model = LDA(n_topics, learning_method="batch", max_doc_update_iter=n_updates, random_state=0)
    peer = peer_with(model.fit(X), X, max_doc_update_iter=n_updates)
    # Ours is the bound halfway through the last update, which shows only if that is cut short.
    assert model.score(X) == pytest.approx(peer.score(X), rel=1e-5 if n_updates == 100 else 1e-3)
    assert model.bound_ >= peer.perplexity(X) * (1 - 1e-5)
    if n_updates == 10:  # With more, the fit's own inference stops earlier than these.
        assert model.bound_ == pytest.approx(np.exp(-model.score(X) / X.sum()))
    for normalize in True, False:
        found, expected = (m.transform(X, normalize=normalize) for m in (model, peer))
        assert np.abs(found - expected).mean() < 1e-4 * expected.mean()


@pytest.mark.parametrize("n_topics", [3, 20])
@pytest.mark.parametrize("prior", [None, 0.001, 2.0])
def test_the_batch_bound_never_falls(n_topics, prior, planted):
    priors = {"doc_topic_prior": prior, "topic_word_prior": prior}
    model = LDA(n_topics, learning_method="batch", max_iter=60, perp_tol=0, random_state=0)
    model.set_params(**priors).fit(planted[0][:300])
    assert len(model.history_) == model.n_iter_ >= 5
    assert (np.diff(model.history_) >= 0).all()


def test_an_online_update_is_scikit_learns(planted):
    X = planted[0].astype(float)
    options = {"total_samples": 5000, "learning_offset": 3.0, "learning_decay": 0.6}
    model = LDA(5, learning_method="batch", max_iter=10, random_state=0, **options).fit(X[:300])
    peer = peer_with(model, X, **options)
    peer.n_batch_iter_ = model.n_batch_iter_
    for first in 300, 400, 500:
        model.partial_fit(X[first : first + 100])
        peer.partial_fit(X[first : first + 100])
    assert np.abs(model.components_ - peer.components_).sum() < 2e-3 * peer.components_.sum()
    assert (model.n_batch_iter_, model.n_rows_) == (peer.n_batch_iter_, 600)
    assert not hasattr(model, "bound_")


def test_a_stream_is_learned_and_goes_on_after_saving(planted, tmp_path):
    X = planted[0]
    model = LDA(5, total_samples=800, random_state=0)
    for first in list(range(0, 800, 200)) * 8:
        model.partial_fit(X[first : first + 200])
    whole = LDA(5, learning_method="batch", random_state=0).fit(X[:800])
    assert model.perplexity(X[800:]) < 1.02 * whole.perplexity(X[800:])
    du.save(model, tmp_path / "model.zarr")
    loaded = du.load(tmp_path / "model.zarr").partial_fit(X[:300])
    np.testing.assert_array_equal(loaded.components_, model.partial_fit(X[:300]).components_)
    assert np.isfinite(model.partial_fit(X[:5] * 0).components_).all()


def test_a_sorted_corpus_larger_than_a_round_fits_as_a_shuffled_one(planted, monkeypatch):
    X, mixes, _ = planted
    monkeypatch.setattr(batches, "_MOST_BATCHES", 3)
    model = LDA(5, learning_method="online", batch_size=64, max_iter=6, random_state=0)
    expected = model.fit(X).perplexity(X)
    with settings.override(block_size="50kB"):
        model.fit(X[np.argsort(mixes.argmax(axis=1))])
    assert model.perplexity(X) == pytest.approx(expected, rel=0.01)
    assert model.n_iter_ == 6
    assert model.components_.sum() == pytest.approx(X.sum(), rel=0.1)


@pytest.mark.parametrize("method", ["gibbs", "batch", "online"])
@pytest.mark.parametrize(("every", "n_entries"), [(2, 4), (7, 1), (-1, 1)])
def test_the_history_has_an_entry_as_often_as_asked(method, every, n_entries, planted):
    model = LDA(5, learning_method=method, max_iter=7, evaluate_every=every, random_state=0)
    model.fit(planted[0])
    assert (model.n_iter_, len(model.history_)) == (7, n_entries)
    assert model.bound_ == pytest.approx(np.exp(-model.history_[-1]))


@pytest.mark.parametrize("method", ["batch", "online"])
def test_a_fit_stops_when_the_perplexity_is_level(method, planted):
    model = LDA(5, learning_method=method, max_iter=99, evaluate_every=1, perp_tol=0.5)
    changes = np.abs(np.diff(np.exp(-model.set_params(random_state=0).fit(planted[0]).history_)))
    assert changes[-1] < 0.5 <= changes[:-1].min()


def test_learned_priors_are_recorded_and_used(planted):
    model = LDA(5, doc_topic_prior=1.0, optimize_priors=True, max_iter=150, n_shards=2)
    model.set_params(random_state=0).fit(planted[0])
    assert model.n_shards_ == 2
    np.testing.assert_allclose(model.doc_topic_prior_, np.full(5, 0.1), atol=0.04)
    empty = model.transform(np.zeros((1, 300)), normalize=False)
    np.testing.assert_allclose(empty[0], model.doc_topic_prior_)
    assert model.components_.sum() == pytest.approx(
        planted[0].sum() + 1500 * model.topic_word_prior_
    )


@pytest.mark.parametrize("option", [{"n_shards": 2}, {"optimize_priors": True}])
def test_options_of_another_method_are_refused(option, planted):
    for fit in LDA(learning_method="batch", **option).fit, LDA(**option).partial_fit:
        with pytest.raises(ValueError, match="is an option of the Gibbs sampler"):
            fit(planted[0])
    with pytest.raises(ValueError, match="perp_tol stops a variational fit"):
        LDA(perp_tol=1).fit(planted[0])


@pytest.mark.filterwarnings("ignore")
def test_gibbs_passes_scikit_learns_checks_on_rounded_counts(monkeypatch):
    sample = lda.collapsed_gibbs

    def on_rounded(data, **options):
        dense_schema = data.schema._replace(sparse=False)
        return sample(data.map(lambda block: np.ceil(dense(block.values)), dense_schema), **options)

    monkeypatch.setattr(lda, "collapsed_gibbs", on_rounded)
    reason = "A seed draws other topics for repeated rows."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    check_estimator(
        LDA(max_iter=5), expected_failed_checks=dict.fromkeys(names, reason), on_skip=None
    )
