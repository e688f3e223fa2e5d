import numpy as np
import pandas as pd
import pytest
import sklearn.mixture

import dunsup as du
from tests.mixture.mixtures import (
    assert_same_attributes,
    correlated,
    no_warnings,
    start_at,
    unconverged,
)
from tests.rows import computed, in_blocks

X, LABELS, MEANS = correlated()
FITTED = "weights_ means_ covariances_ precisions_ precisions_cholesky_ lower_bounds_ lower_bound_"


@no_warnings
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 2e-5)])
@pytest.mark.parametrize("reg_covar", [0, 0.1])
def test_equals_scikit_learn_from_the_same_start(covariance_type, dtype, tolerance, reg_covar):
    rows, settings = X.astype(dtype), start_at(X[:4], covariance_type) | {"reg_covar": reg_covar}
    model = du.GaussianMixture(**settings).fit(in_blocks(rows, 3))
    peer = sklearn.mixture.GaussianMixture(**settings).fit(wide := rows.astype(float))
    assert_same_attributes(model, peer, f"{FITTED} n_iter_ converged_", tolerance)
    np.testing.assert_array_equal(model.predict(rows), peer.predict(wide))
    np.testing.assert_allclose(model.predict_proba(rows), peer.predict_proba(wide), 0, tolerance)
    for name in "score_samples", "score", "bic", "aic":
        np.testing.assert_allclose(getattr(model, name)(rows), getattr(peer, name)(wide), tolerance)


@unconverged
@pytest.mark.parametrize(("dtype", "rounding"), [(np.float64, 1e-12), (np.float32, 1e-6)])
def test_the_bound_never_falls(covariance_type, dtype, rounding):
    model = du.GaussianMixture(
        7, covariance_type=covariance_type, init_params="random", tol=0, reg_covar=0, random_state=0
    ).fit(X.astype(dtype))
    assert len(model.lower_bounds_) == model.n_iter_ == 100
    assert len(model.repairs_) == 0
    assert np.diff(model.lower_bounds_).min() > -rounding


@no_warnings
def test_old_faithful_has_its_two_known_components(shared_data):
    rows = pd.read_csv(shared_data / "numeric" / "old_faithful.csv")
    one, two = (du.GaussianMixture(k, tol=1e-7, random_state=0).fit(rows) for k in (1, 2))
    order = two.means_[:, 0].argsort()
    np.testing.assert_allclose(two.weights_[order], [0.356, 0.644], atol=1e-3)
    np.testing.assert_allclose(two.means_[order], [[2.036, 54.48], [4.290, 79.97]], rtol=1e-3)
    assert two.score(rows) * len(rows) == pytest.approx(-1130.26, abs=0.01)
    assert two.bic(rows) < one.bic(rows)


def test_weights_equal_repeated_rows(covariance_type):
    weights = np.arange(len(X)) % 4
    repeated, settings = np.repeat(X, weights, axis=0), {"means_init": MEANS, "reg_covar": 1e-6}
    model, other = (
        du.GaussianMixture(4, covariance_type=covariance_type, **settings).fit(*arguments)
        for arguments in [(X, None, weights), (repeated,)]
    )
    assert_same_attributes(model, other, f"{FITTED} cluster_sizes_", 1e-10)
    assert model.bic(X, sample_weight=weights) == pytest.approx(other.bic(repeated))
    assert model.score(X, sample_weight=weights) == pytest.approx(other.score(repeated))


@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_seeding_finds_the_components_with_restarts(init_params):
    model = du.GaussianMixture(4, init_params=init_params, n_init=6, tol=1e-5, random_state=0)
    best = sklearn.mixture.GaussianMixture(**start_at(MEANS, "full"), tol=1e-5).fit(X)
    assert model.fit(X).score(X) == pytest.approx(best.score(X), abs=1e-4)


def test_restarts_keep_the_best_bound():
    rows = correlated(n_components=12, n_columns=2, spread=8)[0]
    bounds = [
        du.GaussianMixture(12, init_params="random", n_init=n, random_state=0)
        .fit(rows)
        .lower_bound_
        for n in (1, 3, 8)
    ]
    assert bounds[0] <= bounds[1] <= bounds[2] > bounds[0]


def test_parts_of_a_start_are_used_as_given(covariance_type):
    start = start_at(MEANS, covariance_type, variance=3)
    for part in "weights", "means", "precisions":
        given = {f"{part}_init": start[f"{part}_init"]}
        model = du.GaussianMixture(4, covariance_type=covariance_type, max_iter=0, **given).fit(X)
        np.testing.assert_allclose(getattr(model, f"{part}_"), start[f"{part}_init"], atol=1e-14)


@unconverged
@pytest.mark.parametrize("kind", [du.GaussianMixture, du.BayesianGaussianMixture])
def test_a_warm_start_goes_on_where_the_last_fit_stopped(kind, covariance_type):
    settings = {"covariance_type": covariance_type, "tol": 0, "random_state": 0}
    twice = kind(4, max_iter=2, warm_start=True, **settings).fit(X).fit(X)
    once = kind(4, max_iter=4, **settings).fit(X)
    assert_same_attributes(twice, once, "weights_ means_ covariances_ lower_bound_", 1e-12)
    with pytest.raises(ValueError, match="n_components or covariance_type has changed"):
        twice.set_params(n_components=3).fit(X)


def test_samples_come_from_the_mixture(covariance_type):
    model = du.GaussianMixture(4, covariance_type=covariance_type, random_state=0).fit(X)
    rows, labels = model.sample(200_000)
    np.testing.assert_allclose(np.bincount(labels) / len(rows), model.weights_, atol=0.005)
    for k in range(4):
        expected = model.covariances_ if covariance_type == "tied" else model.covariances_[k]
        expected = expected if np.ndim(expected) == 2 else np.eye(5) * expected
        np.testing.assert_allclose(rows[labels == k].mean(axis=0), model.means_[k], atol=0.03)
        np.testing.assert_allclose(np.cov(rows[labels == k].T), expected, atol=0.06)
    np.testing.assert_array_equal(model.sample(5)[0], model.sample(5)[0])
    with pytest.raises(ValueError, match="n_samples must be an integer of at least 1"):
        model.sample(0)


def test_the_results_agree_with_each_other_and_stay_lazy():
    model, rows = du.GaussianMixture(4, random_state=0), in_blocks(X, [10, 2955, 35])
    results = model.fit_predict(rows), model.predict_proba(rows), model.score_samples(rows)
    assert all(isinstance(result, du.Dataset) for result in results)
    labels, probabilities, log_densities = map(computed, results)
    np.testing.assert_array_equal(labels, probabilities.argmax(axis=1))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert model.score(rows) == pytest.approx(log_densities.mean())


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"weights_init": [0.5, 0.6]}, "must add up to 1"),
        ({"weights_init": [1.5, -0.5]}, "must not be negative"),
        (
            {"means_init": np.zeros((3, 5))},
            r"means_init must have the shape \(2, 5\), not \(3, 5\)",
        ),
        ({"means_init": np.full((2, 5), np.nan)}, "means_init holds NaN"),
        ({"precisions_init": np.ones((2, 5, 5))}, "must be positive definite"),
        ({"precisions_init": [np.tri(5), np.eye(5)]}, "must be symmetric"),
        ({"precisions_init": [1, 0], "covariance_type": "spherical"}, "must be positive definite"),
        ({"covariance_type": "diagonal"}, "covariance_type must be 'full' or"),
        ({"reg_covar": -1}, "reg_covar must be a number of at least 0 or 'auto'"),
        ({"n_components": 3001}, "more components than rows"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        du.GaussianMixture(2).set_params(**parameters).fit(X)
