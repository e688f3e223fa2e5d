"""Networks here have at most 16 columns and units, and so share their compiled code."""

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
import sklearn.decomposition
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import dunsup as du
from dunsup.engine import settings
from dunsup.neural import preparing
from tests.rows import after_iterations, assert_same_bits, blobs, in_blocks, interrupt

RANDOM = np.random.default_rng(0)
FLAT = (
    RANDOM.normal(size=(3000, 8)) * 0.7 ** np.arange(8) @ scipy.stats.ortho_group.rvs(8, 1, 0) + 9
)
TURNS = RANDOM.uniform(0, 4, 3000)
HELIX = np.c_[np.cos(TURNS), np.sin(TURNS), TURNS / 4]
PCA = sklearn.decomposition.PCA(3).fit(FLAT)


def linear(kind=du.Autoencoder, **parameters):
    usual = {"hidden_layer_sizes": 0, "max_iter": 80, "early_stopping": False, "random_state": 0}
    return kind(3, **usual | parameters)


def small(kind=du.Autoencoder, n_components=1, **parameters):
    return kind(n_components, **{"hidden_layer_sizes": 16, "random_state": 0} | parameters)


def pca_error(rows, n_components):
    return np.linalg.eigvalsh(np.cov(rows.T, bias=True))[:-n_components].sum()


@pytest.fixture(scope="module")
def curved():
    return small().fit(HELIX)


@pytest.mark.parametrize(
    "parameters", [{}, {"tied_weights": True}, {"n_shards": 4, "max_iter": 200}]
)
def test_a_linear_autoencoder_reaches_pcas_error(parameters):
    errors = linear(**parameters).fit(FLAT).reconstruction_error(FLAT)
    assert errors.mean() == pytest.approx(pca_error(FLAT, 3), rel=2e-3)


def test_tied_weights_are_one_matrix_that_spans_the_principal_components():
    model = linear(tied_weights=True).fit(FLAT)
    assert set(model.weights_) == {"encoder_0", "encoder_0_bias", "decoder_0_bias"}
    matrix = model.weights_["encoder_0"]
    np.testing.assert_allclose(matrix @ matrix.T, PCA.components_.T @ PCA.components_, atol=0.02)
    np.testing.assert_allclose(model.components_, model.scale_ * matrix.T, rtol=1e-6)


def test_weight_decay_shrinks_each_principal_component_as_in_closed_form():
    model = linear(weight_decay=0.5).fit(FLAT)
    gains = np.linalg.svd(model.weights_["encoder_0"] @ model.weights_["decoder_0"])[1][:3]
    np.testing.assert_allclose(
        gains, 1 - 0.5 * model.scale_**2 / PCA.explained_variance_, atol=0.01
    )


@pytest.mark.parametrize("kind", [du.Autoencoder, du.StackedAutoencoder, du.VariationalAutoencoder])
def test_hidden_layers_follow_a_curve_that_pca_cannot(kind):
    errors = small(kind).fit(HELIX).reconstruction_error(HELIX)
    assert errors.mean() < 0.05 * pca_error(HELIX, 1)


def test_layers_that_were_trained_alone_rebuild_the_rows_before_any_tuning():
    def error(epochs):
        model = small(du.StackedAutoencoder, 3, pretrain_iter=epochs, early_stopping=False)
        return model.set_params(max_iter=1).fit(FLAT).reconstruction_error(FLAT).mean()

    assert error(20) < 1.3 * pca_error(FLAT, 3) < error(0) / 2


@pytest.mark.parametrize("target", [0.05, 0.2])
def test_overcomplete_sparse_codes_reach_their_target_and_are_sparse(target):
    rows = blobs(3000, n_blobs=20)
    model = du.SparseAutoencoder(16, target_activation=target, random_state=0).fit(rows)
    codes = model.transform(rows)
    np.testing.assert_allclose(codes.mean(axis=0), target, rtol=0.2)
    assert codes.mean() == pytest.approx(target, rel=0.1)
    assert np.median(codes) < 0.7 * target
    assert model.unexplained_variance_ < 0.15


@pytest.fixture(scope="module")
def linear_vae():
    return linear(du.VariationalAutoencoder, max_iter=200).fit(FLAT)


def test_a_linear_vae_reaches_the_likelihood_of_probabilistic_pca(linear_vae):
    assert linear_vae.score(FLAT) == pytest.approx(PCA.score(FLAT), abs=0.03)
    assert linear_vae.noise_variance_ == pytest.approx(PCA.noise_variance_, rel=0.02)
    drawn = linear_vae.sample(50_000, random_state=0)
    np.testing.assert_allclose(np.cov(drawn.T), PCA.get_covariance(), atol=0.02)
    np.testing.assert_allclose(drawn.mean(axis=0), PCA.mean_, atol=0.02)
    assert np.linalg.matrix_rank(np.cov(linear_vae.sample(99, noise=False).T), 1e-9) == 3


def test_the_bound_is_that_of_many_random_draws():
    model, rows = small(du.VariationalAutoencoder, 2).fit(HELIX), HELIX[:50]
    w = model.weights_
    hidden = np.maximum(
        (rows - model.mean_) / model.scale_ @ w["encoder_0"] + w["encoder_0_bias"], 0
    )
    posterior = scipy.stats.norm(
        hidden @ w["encoder_1"] + w["encoder_1_bias"],
        np.exp((hidden @ w["spread"] + w["spread_bias"]) / 2),
    )
    codes = posterior.rvs((2000, 50, 2), random_state=0)
    decoded = model.inverse_transform(codes.reshape(-1, 2)).reshape(2000, 50, 3)
    joint = scipy.stats.norm(decoded, model.noise_variance_**0.5).logpdf(rows).sum(axis=2)
    bounds = joint + (scipy.stats.norm.logpdf(codes) - posterior.logpdf(codes)).sum(axis=2)
    np.testing.assert_allclose(model.score_samples(rows), bounds.mean(axis=0), atol=0.2)
    np.testing.assert_array_equal(model.score_samples(rows[7:8]), model.score_samples(rows)[7:8])


def test_a_higher_beta_leaves_the_weakest_component_unused():
    codes = linear(du.VariationalAutoencoder, beta=2.5).fit(FLAT).transform(FLAT)
    assert np.sort(codes.std(axis=0))[0] < 0.1 < np.sort(codes.std(axis=0))[2]


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_the_error_is_the_distance_from_the_reconstruction(curved, layout):
    rows = np.r_[np.tile(HELIX, (3, 1)), [[0, 0, 2]]]
    errors = curved.reconstruction_error(layout(rows))
    rebuilt = curved.inverse_transform(curved.transform(layout(rows)))
    np.testing.assert_allclose(errors, ((rows - rebuilt) ** 2).sum(axis=1), atol=1e-12)
    assert errors.argmax() == len(rows) - 1
    assert curved.score(rows) == pytest.approx(-errors.mean())
    np.testing.assert_array_equal(errors[:3000], errors[6000:9000])


@pytest.mark.parametrize(("scale", "shift"), [(1e-20, 0), (1e10, 0), (1, 1e4)])
def test_the_units_of_float32_rows_do_not_matter(scale, shift):
    rows = (FLAT * scale + shift).astype(np.float32)
    model = linear().fit(rows)
    gaps = (model.inverse_transform(model.transform(rows)) - rows).astype(float) / scale
    assert (gaps**2).sum(axis=1).mean() == pytest.approx(pca_error(FLAT, 3), rel=2e-3)


def test_sorted_rows_on_several_shards_fit_as_well_as_shuffled_ones():
    rows = in_blocks(HELIX[np.argsort(TURNS)], 8)
    errors = small(n_shards=4).fit(rows).reconstruction_error(HELIX)
    assert errors.mean() < 0.05 * pca_error(HELIX, 1)


def test_weights_give_the_error_of_repeated_rows():
    counts = np.where(PCA.transform(FLAT)[:, 2] ** 2 > 0.5, 0, 1) * (1 + 4 * (FLAT[:, 0] > 9.5))
    repeated = np.repeat(FLAT, counts, axis=0)
    errors = linear().fit(FLAT, sample_weight=counts).reconstruction_error(repeated)
    assert errors.mean() == pytest.approx(pca_error(repeated, 3), rel=3e-3)


def test_training_ends_early_with_the_weights_that_were_best_on_held_out_rows(curved):
    assert curved.n_iter_ < curved.max_iter / 4
    assert curved.unexplained_variance_ == pytest.approx(curved.history_.min(), rel=1e-3)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        assert small(max_iter=3).fit(HELIX).n_iter_ == 3


def test_held_out_rows_are_never_trained_on(monkeypatch):
    def spy(*args):
        rows, numbers = preparing.watched_rows(*args)
        held_out.append(numbers)
        return rows, numbers

    held_out = []
    monkeypatch.setattr("dunsup.neural.base.watched_rows", spy)
    model = linear(early_stopping=True, tol=1.0)
    expected, swapped = clone(model).fit(FLAT), FLAT.copy()
    swapped[held_out[0]] = FLAT[held_out[0][::-1]]
    assert len(held_out[0]) == 300
    np.testing.assert_allclose(
        model.fit(swapped).transform(FLAT), expected.transform(FLAT), atol=1e-5
    )


@pytest.mark.parametrize("kind", [du.Autoencoder, du.StackedAutoencoder, du.VariationalAutoencoder])
@pytest.mark.parametrize("rate", [10.0, 1e30])
@pytest.mark.filterwarnings("error")
def test_training_that_diverges_stops_with_a_message_and_no_model(kind, rate):
    model = small(kind, learning_rate=rate, n_shards=2)
    with pytest.raises(ValueError, match=r"diverged.*Lower learning_rate"):
        model.fit(HELIX)
    assert not hasattr(model, "weights_")


def test_a_fit_from_a_model_keeps_its_codes_and_cannot_change_its_network(curved):
    model = small(random_state=1)
    moves = model.fit_from(curved, HELIX[:2000] + 0.01)
    assert np.corrcoef(model.transform(HELIX).T, curved.transform(HELIX).T)[0, 1] > 0.99
    assert 0 < moves.distances[0] < np.linalg.norm(curved.components_) / 2
    with pytest.raises(ValueError, match="cannot change"):
        small(hidden_layer_sizes=8).fit_from(curved, HELIX)


def test_a_resumed_fit_keeps_the_shards_that_its_threads_gave(tmp_path):
    rows, model = np.tile(FLAT, (17, 1)), linear(max_iter=3)
    with settings.on_threads(2):
        expected = clone(model).fit(rows)
    with settings.override(checkpoint_directory=tmp_path, checkpoint_interval="0s"):
        with (
            settings.on_threads(2),
            pytest.raises(KeyboardInterrupt),
            after_iterations(1, interrupt),
        ):
            model.fit(rows)
        with settings.on_threads(1):
            assert_same_bits(model.fit(rows), expected)
    assert model.n_shards_ == 2


@pytest.mark.parametrize("sizes", [(8, 0), [2.5], "wide"])
def test_bad_layers_are_refused(sizes):
    with pytest.raises(ValueError, match="hidden_layer_sizes must be"):
        du.Autoencoder(hidden_layer_sizes=sizes).fit(FLAT)


def test_a_network_that_is_too_large_is_refused():
    with pytest.raises(MemoryError, match=r"network of 2,000,0.* weights"):
        du.Autoencoder(hidden_layer_sizes=(10**6, 10**6)).fit(FLAT)
