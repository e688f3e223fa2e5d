"""What all three mixtures must do with rows that are hard for floats, or degenerate."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import sklearn.mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import dunsup as du
from dunsup.engine import settings
from tests.mixture.mixtures import (
    assert_same_attributes,
    correlated,
    no_warnings,
    start_at,
    unconverged,
    variances_of,
)
from tests.rows import blobs, csr_chunks, in_blocks, reads

BY_EM = [du.GaussianMixture, du.MiniBatchGaussianMixture]
every_kind = pytest.mark.parametrize("kind", [*BY_EM, du.BayesianGaussianMixture])
by_em = pytest.mark.parametrize("kind", BY_EM)

X = blobs(3000)
NOISE, HALVES = np.random.default_rng(0).standard_normal((20_000, 3)), np.arange(20_000) % 2


def assert_finite(model, rows):
    for values in model.weights_, model.means_, model.precisions_, model.lower_bounds_:
        assert np.isfinite(values).all()
    assert np.isfinite(model.score_samples(rows)).all()
    np.testing.assert_allclose(model.predict_proba(rows).sum(axis=1), 1, rtol=1e-5)


@no_warnings
@every_kind
@pytest.mark.parametrize(
    ("origin", "gap", "deviation", "dtype"),
    [(1e4, 10, 0.1, np.float32), (0, 1e6, 1, np.float32), (1e9, 1e3, 1e-3, np.float64)],
    ids=["far from zero", "far apart", "both"],
)
def test_tight_components_keep_their_variance(kind, covariance_type, origin, gap, deviation, dtype):
    rows = (origin + gap * HALVES[:, None] + deviation * NOISE).astype(dtype)
    model = kind(2, covariance_type=covariance_type, random_state=0).fit(in_blocks(rows, 3))
    assert adjusted_rand_score(model.predict(rows), HALVES) == 1
    # The Bayesian prior adds to the variance of components that are 100 deviations apart.
    slack = 0.6 if kind is du.BayesianGaussianMixture and gap == 10 else 0.05
    np.testing.assert_allclose(variances_of(model), deviation**2, rtol=slack)


def test_float32_far_from_zero_has_the_densities_of_float64(covariance_type):
    rows = (1e4 + 0.2 * HALVES[:, None] + 0.05 * NOISE).astype(np.float32)
    model, wide = (
        du.GaussianMixture(2, covariance_type=covariance_type, random_state=0).fit(values)
        for values in (rows, rows.astype(float))
    )
    np.testing.assert_allclose(model.score_samples(rows), wide.score_samples(rows + 0.0), 0, 1e-4)


@unconverged
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_start_far_from_the_rows_loses_no_digits(covariance_type, dtype):
    rows = NOISE.astype(dtype)
    start = start_at(np.full((1, 3), 1e7), covariance_type) | {"reg_covar": 0, "max_iter": 1}
    model, peer = du.GaussianMixture(**start), sklearn.mixture.GaussianMixture(**start)
    assert_same_attributes(model.fit(rows), peer.fit(rows.astype(float)), "covariances_", 1e-6)


@unconverged
@pytest.mark.parametrize("covariance_type", ["full", "tied"])
def test_nearly_repeated_columns_in_float32_give_the_float64_fit(covariance_type):
    rows, _, means = correlated()
    rows = np.c_[rows, rows[:, 0] + 1e-4 * NOISE[:3000, 0]].astype(np.float32)
    start = start_at(np.c_[means, means[:, 0]], covariance_type)
    start |= {"reg_covar": 1e-9, "max_iter": 5, "tol": 0}
    model, peer = du.GaussianMixture(**start), sklearn.mixture.GaussianMixture(**start)
    model, peer = model.fit(rows), peer.fit(rows.astype(float))
    assert_same_attributes(model, peer, "precisions_ lower_bounds_", 1e-5)


@no_warnings
@every_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("unit", [1e-30, 1e-4, 1e4, 1e30])
def test_the_unit_changes_nothing(kind, dtype, unit):
    rows = np.c_[X, np.full(len(X), 0.1)]
    model, scaled = (
        kind(3, random_state=0).fit(values.astype(dtype)) for values in (rows, rows * unit)
    )
    scaled_rows = (rows * unit).astype(dtype)
    assert adjusted_rand_score(scaled.predict(scaled_rows), model.predict(rows.astype(dtype))) == 1
    found, expected = (np.sort(variances_of(m), axis=0) for m in (scaled, model))
    np.testing.assert_allclose(found, expected * unit**2, rtol=1e-4)
    expected = model.score(rows.astype(dtype)) - 6 * np.log(unit)
    assert scaled.score(scaled_rows) == pytest.approx(expected, abs=1e-3)


def test_the_default_regularisation_follows_each_column_within_the_clusters():
    rows = 1e6 * HALVES[:, None] + NOISE * [1e-5, 1, 1e3]
    model = du.GaussianMixture(2, random_state=0).fit(rows)
    np.testing.assert_allclose(model.reg_covar_, [1e-16, 1e-6, 1], rtol=0.05)


@every_kind
def test_a_number_for_the_regularisation_is_absolute(kind):
    model = kind(1, covariance_type="diag", reg_covar=0.5).fit(1e-2 * NOISE)
    np.testing.assert_allclose(model.covariances_, 0.5 + 1e-4, rtol=1e-3)


@no_warnings
@every_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("extra", [np.zeros(3000), np.full(3000, 1e9 + 0.1), X[:, 0]])
def test_constant_and_repeated_columns_work(kind, covariance_type, dtype, extra):
    rows = np.c_[X, extra].astype(dtype)
    model = kind(3, covariance_type=covariance_type, random_state=0).fit(rows)
    assert_finite(model, rows)
    plain = kind(3, covariance_type=covariance_type, random_state=0).fit_predict(X)
    assert adjusted_rand_score(model.predict(rows), plain) > 0.98


@unconverged
@every_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("reg_covar", ["auto", 0])
@pytest.mark.parametrize("n_distinct", [1, 3])
def test_too_few_distinct_rows_are_reported(kind, covariance_type, dtype, reg_covar, n_distinct):
    rows = np.repeat(X[:n_distinct], 50, axis=0).astype(dtype)
    model = kind(5, covariance_type=covariance_type, reg_covar=reg_covar, random_state=0)
    with pytest.warns(ConvergenceWarning, match=f"Only {n_distinct} distinct groups"):
        labels = model.fit_predict(rows)
    assert_finite(model, rows)
    if kind in BY_EM:
        assert model.converged_
        assert adjusted_rand_score(labels, np.arange(len(rows)) // 50) == 1


@by_em
@pytest.mark.parametrize("covariance_type", ["full", "diag", "spherical"])
@pytest.mark.parametrize(
    ("reg_covar", "message"), [("auto", "collapsed onto repeated rows"), (0, "were repaired")]
)
def test_a_collapse_onto_repeated_rows_is_held_and_reported(
    kind, covariance_type, reg_covar, message
):
    rows = np.r_[NOISE[:1000], np.full((200, 3), 2.1)]
    model = kind(2, covariance_type=covariance_type, reg_covar=reg_covar, random_state=0)
    with pytest.warns(ConvergenceWarning, match=message):
        model.fit(rows)
    assert_finite(model, rows)
    assert model.converged_
    np.testing.assert_allclose(sorted(model.cluster_sizes_), [200, 1000], atol=0.1)
    assert 1e-7 < variances_of(model).min() < 1e-5


@by_em
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("only_means", [False, True])
def test_a_component_that_loses_its_weight_is_put_to_use(kind, covariance_type, dtype, only_means):
    rows = (NOISE + 8 * HALVES[:, None]).astype(dtype)
    start = start_at([[4.0] * 3, [1e4] * 3], covariance_type)
    start |= {"weights_init": None, "precisions_init": None} if only_means else {}
    with pytest.warns(ConvergenceWarning, match="were repaired in 1 iterations"):
        model = kind(**start, tol=1e-5, random_state=0).fit(rows)
    assert model.repairs_.tolist() == [0 if only_means else 1]
    assert adjusted_rand_score(model.predict(rows), HALVES) == 1


@every_kind
def test_a_fit_that_did_not_converge_says_so(kind):
    with pytest.warns(ConvergenceWarning, match="did not converge within max_iter=2") as caught:
        model = kind(6, max_iter=2, tol=1e-9, random_state=0).fit(X)
    assert not model.converged_
    assert caught[0].filename == __file__


@unconverged
@every_kind
def test_fewer_rows_than_columns_work(kind, covariance_type):
    rows = np.random.default_rng(0).standard_normal((12, 40), np.float32)
    assert_finite(kind(3, covariance_type=covariance_type, random_state=0).fit(rows), rows)


@every_kind
def test_full_covariances_too_wide_for_the_limit_are_refused(kind, tmp_path):
    rows = in_blocks(np.random.default_rng(0).standard_normal((60, 3000)), 2, log=tmp_path)
    with settings.override(memory_limit="1GB"):
        with pytest.raises(MemoryError, match=r'needs about [\d.]+ GB.*covariance_type="diag"'):
            kind(2).fit(rows)
        assert reads(tmp_path) == []
        assert kind(2, covariance_type="diag", random_state=0).fit(rows).converged_


def peak_bytes(work):
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@unconverged
def test_a_fit_holds_no_table_of_rows_by_components():
    rows = np.random.default_rng(0).standard_normal((200_000, 2))
    model = du.GaussianMixture(**start_at(rows[:200], "full"), reg_covar=1e-6, max_iter=1)
    assert peak_bytes(lambda: model.fit(in_blocks(rows, 1))) < 200_000 * 200 * 8 / 10


@every_kind
@pytest.mark.parametrize("rows", [scipy.sparse.csr_array(X), csr_chunks(X, (500, 5))])
def test_sparse_rows_are_refused_with_the_way_out(kind, rows):
    for work in kind().fit, kind().fit(X).predict, kind().fit(X).score:
        with pytest.raises(ValueError, match=r"needs dense rows.*PCA"):
            work(rows)
