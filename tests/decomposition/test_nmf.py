import os

import dask.array as da
import distributed
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special
import sklearn.decomposition
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import cosine_similarity

import dunsup as du
from dunsup.decomposition.nmf.crosses import sparse_cross
from dunsup.decomposition.nmf.sweeps import swept
from dunsup.engine import settings
from dunsup.engine.local import local_cluster
from dunsup.numerics.arrays import canonical
from tests.rows import after_iterations, assert_same_bits, in_blocks, interrupt

KL = "kullback-leibler"
SOLVERS = [("frobenius", "cd"), ("frobenius", "mu"), (KL, "mu")]
losses = pytest.mark.parametrize("loss", ["frobenius", KL])
pytestmark = pytest.mark.filterwarnings("ignore:Maximum number of iterations")


def planted(n_rows=300, n_columns=40, n_parts=4):
    random = np.random.default_rng(0)
    parts = random.gamma(1, size=(n_parts, n_columns)) * (random.random((n_parts, n_columns)) < 0.5)
    return random.gamma(0.5, size=(n_rows, n_parts)), parts


COUNTS = np.random.default_rng(1).poisson(2 * np.matmul(*planted())).astype(float)


def loss_of(model, X, W):
    restored = W @ model.components_
    if model.beta_loss == KL:
        return scipy.special.kl_div(X, restored.clip(1e-300)).sum()
    return np.square(X - restored).sum() / 2


def objective(model, X, W):
    """As scikit-learn's manual states it."""
    alpha_H = model.alpha_W if model.alpha_H == "same" else model.alpha_H
    factors = [(X.shape[1] * model.alpha_W, W), (len(X) * alpha_H, model.components_)]
    return loss_of(model, X, W) + sum(
        alpha * (model.l1_ratio * F.sum() + (1 - model.l1_ratio) * np.square(F).sum() / 2)
        for alpha, F in factors
    )


@pytest.mark.parametrize(("loss", "solver"), SOLVERS)
@pytest.mark.parametrize(
    "penalty",
    [
        {},
        {"alpha_W": 0.01},
        {"alpha_W": 0.01, "l1_ratio": 1},
        {"alpha_W": 0.05, "alpha_H": 0.002, "l1_ratio": 0.3},
    ],
    ids=str,
)
def test_the_objective_falls_to_scikit_learns(loss, solver, penalty):
    parameters = {"beta_loss": loss, "solver": solver, "random_state": 0, **penalty}
    model, peer = du.NMF(4, **parameters), sklearn.decomposition.NMF(4, **parameters)
    reached = objective(model, COUNTS, model.fit_transform(COUNTS))
    assert reached <= (1 + 2e-4) * objective(peer, COUNTS, peer.fit_transform(COUNTS))
    assert (np.diff(model.history_) <= 0).all()
    assert model.history_[-1] == pytest.approx(reached, rel=1e-3)
    loss = loss_of(model, COUNTS, model.transform(COUNTS))
    assert model.reconstruction_err_ == pytest.approx(np.sqrt(2 * loss), rel=1e-3)


@losses
@pytest.mark.parametrize("init", ["nndsvd", "nndsvda", "nndsvdar", "random"])
def test_planted_parts_are_found_from_every_start(loss, init):
    W, H = planted()
    found = du.NMF(4, init=init, beta_loss=loss, random_state=0, max_iter=500).fit(W @ H)
    assert np.corrcoef(H, found.components_)[:4, 4:].max(axis=1).min() > 0.999


@pytest.mark.parametrize("layout", [np.float32, scipy.sparse.csr_array])
def test_many_columns_reach_scikit_learns_objective(layout):
    X = layout(np.random.default_rng(0).poisson(np.matmul(*planted(400, 300)) / 4))
    model, peer = du.NMF(4, random_state=0).fit(X), sklearn.decomposition.NMF(4).fit(X)
    assert model.reconstruction_err_ == pytest.approx(peer.reconstruction_err_, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-30, 1e10])
def test_many_columns_may_have_a_lower_rank_than_is_asked_for(unit):
    X = np.float32(unit * np.matmul(*planted(50, 300, 2)))
    model = du.NMF(5, random_state=0).fit(X)
    assert model.reconstruction_err_ < 1e-3 * np.linalg.norm(X.astype(float))


def test_a_round_is_four_sweeps_of_coordinate_descent():
    random = np.random.default_rng(0)
    parts, codes, targets = random.random((5, 9)), random.random((150, 5)), random.random((150, 5))
    gram, expected = parts @ parts.T, codes.copy()
    for j in list(range(5)) * 4:
        slope = expected @ gram[j] - targets[:, j] + 0.1
        expected[:, j] = np.maximum(0, expected[:, j] - slope / gram[j, j])
    np.testing.assert_allclose(swept(codes, targets, gram, 0.1, 1), expected, atol=1e-12)


@pytest.mark.parametrize(("size", "unit"), [(3, None), (37, 1e60)])
def test_float32_sums_of_many_sparse_rows_keep_their_digits(size, unit):
    random, n_rows = np.random.default_rng(0), 100_000
    is_there = random.random((n_rows, 7)) < [1, 0.9, 0.9, 0.5, 0.1, 0.001, 0]
    X = canonical(scipy.sparse.csr_array(np.float32(0.1) * is_there))
    codes = np.tile(random.random(size, np.float32), (n_rows, 1))  # Equal terms round alike.
    weights = unit and unit * random.random(n_rows)
    expected = X.T @ (codes * (weights[:, None] if unit else np.ones(1)))
    np.testing.assert_allclose(sparse_cross(X, weights, codes), expected, rtol=3e-6)


def test_wide_sparse_float32_rows_in_uneven_blocks_fit_as_dense_float64_ones_do():
    X = np.random.default_rng(0).poisson(np.matmul(*planted(120, 13_000)) / 2).astype(float)
    model, start = du.NMF(init="custom", max_iter=3, tol=0), {"H": X[:8] + 0.1}
    rows = da.from_array(np.float32(X), ((110, 10), -1)).map_blocks(scipy.sparse.csr_array)
    found, expected = clone(model).fit(rows, **start), model.fit(X, **start)
    np.testing.assert_allclose(found.components_, expected.components_, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(found.history_, expected.history_, rtol=1e-5)
    assert objective(found, X, found.transform(X)) == pytest.approx(found.history_[-1], rel=0.02)


def test_codes_are_the_non_negative_least_squares_solution():
    model = du.NMF(8).fit(COUNTS)
    expected = [scipy.optimize.nnls(model.components_.T, row)[0] for row in COUNTS]
    np.testing.assert_allclose(model.transform(COUNTS), expected, atol=1e-6)


@losses
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_the_way_back_and_its_error(loss, layout):
    model = du.NMF(4, beta_loss=loss).fit(COUNTS)
    restored = model.inverse_transform(codes := model.transform(layout(COUNTS)))
    np.testing.assert_allclose(restored, codes @ model.components_)
    errors = np.square(COUNTS - restored).sum(axis=1)
    np.testing.assert_allclose(model.reconstruction_error(layout(COUNTS)), errors, atol=1e-9)
    masses = codes.sum(axis=0) * model.components_.sum(axis=1)
    np.testing.assert_allclose(model.component_shares_, masses / masses.sum(), atol=1e-3)


@losses
@pytest.mark.parametrize(("dtype", "unit"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e-100)])
def test_the_unit_does_not_matter(loss, dtype, unit):
    X = (COUNTS * unit).astype(dtype)
    model, usual = du.NMF(4, beta_loss=loss).fit(X), du.NMF(4, beta_loss=loss).fit(COUNTS)
    np.testing.assert_allclose(model.transform(X) / unit**0.5, usual.transform(COUNTS), atol=1e-2)


def test_a_close_fit_of_float32_rows_reports_its_true_error():
    X = (np.matmul(*planted()) + 1e-3 * COUNTS).astype(np.float32)
    model = du.NMF(4).fit(X)
    true = np.sqrt(model.reconstruction_error(X).sum())
    assert true < 2e-3 * np.linalg.norm(X)
    assert model.reconstruction_err_ == pytest.approx(true, rel=1e-3)


@pytest.mark.parametrize(("loss", "solver"), SOLVERS)
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_rows_and_columns_of_zeros_get_zeros(loss, solver, layout):
    X = np.pad(COUNTS, ((2, 1), (1, 0)))
    model = du.NMF(4, beta_loss=loss, solver=solver)
    assert not model.fit_transform(layout(X))[[0, 1, -1]].any()
    assert not model.components_[:, 0].any()
    new = X[2:9] + np.eye(41)[0]
    np.testing.assert_allclose(model.transform(layout(new)), model.transform(X[2:9]), atol=1e-4)
    assert not model.fit_transform(layout(0 * X)).any()
    assert model.reconstruction_err_ == 0


@losses
def test_a_penalty_may_leave_nothing(loss):
    model = du.NMF(4, beta_loss=loss, alpha_W=1e6, l1_ratio=1)
    with pytest.warns(ConvergenceWarning, match="nothing was learned"):
        assert model.inverse_transform(model.fit_transform(COUNTS)).max() < 1e-6


@losses
def test_there_may_be_more_parts_than_columns(loss):
    model = du.NMF(5, beta_loss=loss, random_state=0, tol=0, max_iter=60).fit(COUNTS[:, :3])
    assert model.reconstruction_error(COUNTS[:, :3]).mean() < 1e-2


@losses
@pytest.mark.parametrize("layout", [scipy.sparse.csr_array, lambda X: da.from_array(X, 75)])
def test_a_negative_value_is_named_with_its_place(loss, layout):
    X, model = COUNTS.copy(), du.NMF(2, beta_loss=loss)
    X[291, 7] = -2
    with pytest.raises(ValueError, match=r"row 291, column 7: it is -2.*--standardize and --pca"):
        model.fit(layout(X))
    with pytest.raises(ValueError, match="row 291, column 7: it is -2"):
        np.asarray(model.fit(COUNTS).transform(layout(X)))


@losses
def test_a_fit_goes_on_from_given_factors(loss):
    W = (done := du.NMF(4, beta_loss=loss)).fit_transform(COUNTS)
    model = du.NMF(init="custom", beta_loss=loss, max_iter=1, tol=0)
    model.fit(in_blocks(COUNTS, [100, 0, 200]), W=W, H=done.components_)
    assert model.history_[0] <= objective(done, COUNTS, W) * (1 + 1e-7)
    np.testing.assert_allclose(model.fit_transform(COUNTS, H=done.components_), W, atol=0.1)


@losses
def test_components_keep_their_numbers_in_a_new_fit(loss):
    earlier = du.NMF(4, beta_loss=loss).fit(COUNTS[:150])
    earlier.components_ = earlier.components_[::-1]
    moves = (model := du.NMF(4, beta_loss=loss)).fit_from(earlier, COUNTS[150:])
    cosines = cosine_similarity(earlier.components_, model.components_)
    assert list(cosines.argmax(axis=1)) == [0, 1, 2, 3]
    np.testing.assert_allclose(np.cos(np.radians(moves.distances)), cosines.diagonal())


@pytest.mark.parametrize(
    ("parameters", "start", "message"),
    [
        ({"beta_loss": "itakura-saito"}, {}, "beta_loss must be"),
        ({"beta_loss": KL, "solver": "cd"}, {}, "only the Frobenius loss"),
        ({"n_components": 41, "init": "nndsvd"}, {}, "more than the number of columns"),
        ({"init": "custom"}, {}, "needs a start"),
        ({}, {"H": np.ones((2, 40))}, 'pass init="custom"'),
        ({"init": "custom"}, {"H": np.ones((2, 39))}, r"\(2, 40\) is expected"),
        ({"init": "custom"}, {"H": -np.ones((2, 40))}, "not negative"),
    ],
)
def test_bad_parameters_are_refused(parameters, start, message):
    with pytest.raises(ValueError, match=message):
        du.NMF(**parameters).fit(COUNTS, **start)


def test_a_fit_that_is_cut_short_says_so():
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        assert not du.NMF(4, max_iter=3).fit(COUNTS).converged_


def test_the_codes_of_a_lost_worker_are_made_again():
    model, rows = du.NMF(4, max_iter=6, tol=0), in_blocks(COUNTS, [100, 0, 50, 150])
    with local_cluster(1) as cluster, distributed.Client(cluster) as client:
        (pid,) = client.run(os.getpid).values()
        with after_iterations(3, lambda: os.kill(pid, 9)):
            model.fit(rows)
    assert_same_bits(model, clone(model).fit(rows))


def test_a_fit_that_was_stopped_on_a_cluster_goes_on_anywhere(on_cluster, tmp_path):
    model, rows = du.NMF(4, max_iter=6, tol=0), in_blocks(COUNTS, [100, 0, 50, 150])
    with settings.override(checkpoint_directory=tmp_path, checkpoint_interval="0s"):
        with on_cluster(), pytest.raises(KeyboardInterrupt), after_iterations(3, interrupt):
            model.fit(rows)
        assert list(tmp_path.iterdir())
        model.fit(rows)
    assert_same_bits(model, clone(model).fit(rows))
