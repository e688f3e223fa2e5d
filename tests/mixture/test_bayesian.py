import numpy as np
import pytest
import sklearn.mixture
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

import dunsup as du
from tests.mixture.mixtures import (
    assert_same_attributes,
    correlated,
    no_warnings,
    unconverged,
    variances_of,
)
from tests.rows import blobs, in_blocks

X, _, MEANS = correlated()
FITTED = """weights_ means_ covariances_ precisions_ precisions_cholesky_ lower_bounds_ n_iter_
weight_concentration_ mean_precision_ degrees_of_freedom_ weight_concentration_prior_ mean_prior_
mean_precision_prior_ degrees_of_freedom_prior_ covariance_prior_"""

both_priors = pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])


def peer_from(centres, rows, settings):
    """scikit-learn's fit from the rows nearest to the centres, for which it has no parameter."""

    class Started(sklearn.mixture.BayesianGaussianMixture):
        def _initialize_parameters(self, X, *_, **__):
            self._initialize(X, np.eye(len(centres))[pairwise_distances_argmin(X, centres)])

    peer = Started(**settings).fit(rows.astype(float))
    peer.lower_bounds_ = np.ravel(peer.lower_bounds_)  # With tied covariances each is an array.
    return peer


@unconverged
@both_priors
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-4)])
@pytest.mark.parametrize("own_priors", [False, True])
def test_equals_scikit_learn_from_the_same_start(
    covariance_type, prior, dtype, tolerance, own_priors
):
    rows = X.astype(dtype)
    settings = {"n_components": 6, "covariance_type": covariance_type, "reg_covar": 0.01}
    settings |= {"weight_concentration_prior_type": prior, "max_iter": 25, "tol": 0}
    if own_priors:
        covariance = {"diag": np.arange(1.0, 6), "spherical": 2.0}.get(
            covariance_type, np.eye(5) + 1
        )
        settings |= {
            "weight_concentration_prior": 3.0,
            "mean_precision_prior": 0.2,
            "mean_prior": np.ones(5),
            "degrees_of_freedom_prior": 9.5,
            "covariance_prior": covariance,
        }
    model = du.BayesianGaussianMixture(**settings, means_init=X[:6], merge_components=False)
    model, peer = model.fit(in_blocks(rows, 3)), peer_from(X[:6], rows, settings)
    assert_same_attributes(model, peer, FITTED, tolerance)
    np.testing.assert_allclose(model.predict_proba(rows), peer.predict_proba(rows), 0, tolerance)
    np.testing.assert_allclose(model.score_samples(rows), peer.score_samples(rows), tolerance)


@no_warnings
@both_priors
def test_with_no_component_to_spare_the_defaults_end_as_scikit_learn_does(prior):
    settings = {"n_components": 4, "weight_concentration_prior_type": prior}
    model = du.BayesianGaussianMixture(**settings, means_init=MEANS).fit(X)
    assert_same_attributes(model, peer_from(MEANS, X, settings), FITTED, 1e-5)


@no_warnings
@both_priors
@pytest.mark.parametrize("n_rows", [600, 100_000])
def test_spare_components_are_switched_off(covariance_type, prior, n_rows):
    rows, truth = map(np.asarray, du.make_blobs(n_rows, 4, centers=3, random_state=0))
    model = du.BayesianGaussianMixture(
        10, covariance_type=covariance_type, weight_concentration_prior_type=prior, random_state=0
    ).fit(rows.astype(np.float32))
    assert (model.cluster_sizes_ > 2).sum() == 3
    assert adjusted_rand_score(model.predict(rows), truth) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_components_that_overlap_but_differ_are_kept(seed):
    rows = correlated(30_000, 4, 5, spread=1, seed=seed)[0]
    model = du.BayesianGaussianMixture(10, tol=0.01, max_iter=300, random_state=0).fit(rows)
    assert (model.weights_ > 0.001).sum() == 5
    assert np.diff(model.lower_bounds_).min() > -1e-4


@unconverged
def test_merging_raises_the_bound():
    plain, merging = (
        du.BayesianGaussianMixture(8, merge_components=merge, random_state=0).fit(blobs(30_000))
        for merge in (False, True)
    )
    assert merging.lower_bound_ > plain.lower_bound_
    assert (plain.weights_ > 0.001).sum() > 3


def test_weights_equal_repeated_rows(covariance_type):
    weights = np.arange(len(X)) % 4
    settings = {"covariance_type": covariance_type, "means_init": MEANS, "reg_covar": 1e-6}
    model, other = (
        du.BayesianGaussianMixture(4, tol=0.1, **settings).fit(*arguments)
        for arguments in [(X, None, weights), (np.repeat(X, weights, axis=0),)]
    )
    assert_same_attributes(model, other, FITTED, 1e-9)


def test_a_component_that_is_off_is_not_the_narrowest_in_a_constant_column():
    model = du.BayesianGaussianMixture(8, random_state=0).fit(np.c_[blobs(), np.ones(600)])
    assert (model.cluster_sizes_ > 2).sum() == 3
    np.testing.assert_allclose(variances_of(model)[:, -1], model.reg_covar_[-1])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"degrees_of_freedom_prior": 4}, "degrees_of_freedom_prior must be above 4"),
        ({"mean_prior": [0, 1]}, r"mean_prior must have the shape \(5,\)"),
        ({"covariance_prior": 1.0}, r"covariance_prior must have the shape \(5, 5\)"),
        ({"covariance_prior": -np.eye(5)}, "covariance_prior must be positive definite"),
        ({"weight_concentration_prior": 0}, "must be a number above 0"),
    ],
)
def test_bad_priors_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        du.BayesianGaussianMixture(2, **parameters).fit(X)
