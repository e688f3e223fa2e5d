from contextlib import suppress

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import sklearn.decomposition
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import estimator_checks_generator

import dunsup as du
from dunsup.decomposition.dictionary import coding
from tests.rows import computed, in_blocks


def unit_rows(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


ATOMS = unit_rows(np.random.default_rng(0).standard_normal((70, 24)))
X = 2 * np.random.default_rng(1).standard_normal((40, 24))
X[X < -1] = 0
X[7] = 0
PENALTIES = {
    "l1": np.abs,
    "l0": np.zeros_like,
    "log": lambda z: np.log(1 + z**2),
    "exp": lambda z: 1 - np.exp(-(z**2)),
}
RULES = [*({"penalty": name} for name in PENALTIES), {"transform_algorithm": "threshold"}]


def assert_optimal(rows, atoms, alpha, positive=False, tolerance=1e-9):
    coder = du.SparseCoder(atoms, penalty="l1", transform_alpha=alpha, positive_code=positive)
    codes = coder.transform(rows)
    pulls, slack = (rows - codes @ atoms) @ atoms.T, tolerance * abs(rows).max()
    assert (pulls if positive else abs(pulls)).max() <= alpha + slack
    assert abs(pulls - alpha * np.sign(codes))[codes != 0].max(initial=0) <= slack
    assert not positive or codes.min() >= 0


@given(
    n_atoms=st.integers(1, 90),
    n_columns=st.integers(1, 40),
    alpha=st.sampled_from([0, 1e-6, 0.05, 1, 50]),
    positive=st.booleans(),
    scale=st.sampled_from([1e-30, 1, 1e30]),
)
def test_l1_codes_meet_the_optimality_conditions(n_atoms, n_columns, alpha, positive, scale):
    random = np.random.default_rng(n_atoms)
    atoms = random.standard_normal((n_atoms, n_columns)) * random.uniform(0.1, 2, (n_atoms, 1))
    assert_optimal(scale * random.standard_normal((20, n_columns)), atoms, scale * alpha, positive)


@pytest.mark.parametrize("alpha", [1e-3, 0.5])
@pytest.mark.parametrize(
    "atoms",
    [
        np.r_[ATOMS, ATOMS, -ATOMS, 0 * ATOMS[:3]],
        np.r_[ATOMS, unit_rows(ATOMS + 1e-7 * ATOMS[::-1])],
        unit_rows(ATOMS + 30),
        unit_rows(ATOMS[:, :3] @ ATOMS[:3]),
        np.sign(np.random.default_rng(0).integers(-1, 2, (70, 24))),
    ],
    ids=["copies and zeros", "near copies", "nearly parallel", "low rank", "ties"],
)
def test_l1_codes_are_optimal_in_degenerate_dictionaries(atoms, alpha):
    assert_optimal(X.round(), atoms.astype(float), alpha, tolerance=1e-6)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"transform_n_nonzero_coefs": 12, "split_sign": True},
        {"transform_algorithm": "lasso_lars"},
        {"transform_algorithm": "lasso_cd", "transform_alpha": 2, "positive_code": True},
        {"transform_algorithm": "lars", "transform_n_nonzero_coefs": 4},
        {"transform_algorithm": "threshold", "transform_alpha": 1.5},
        {"transform_algorithm": "threshold", "positive_code": True},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Orthogonal matching pursuit ended")
def test_scikit_learns_parameters_give_its_codes(parameters):
    peer = sklearn.decomposition.SparseCoder(ATOMS, **parameters)
    coder, expected = du.SparseCoder(ATOMS, **parameters), peer.transform(X)
    np.testing.assert_allclose(coder.transform(X), expected, atol=1e-5)
    np.testing.assert_allclose(coder.inverse_transform(expected), peer.inverse_transform(expected))


def test_l0_codes_stop_when_nothing_is_left():
    codes = du.SparseCoder(ATOMS, transform_n_nonzero_coefs=100).transform(
        [3 * ATOMS[5] - ATOMS[9], X[0]]
    )
    assert np.flatnonzero(codes[0]).tolist() == [5, 9]
    assert np.count_nonzero(codes[1]) == 24
    np.testing.assert_allclose(codes[1] @ ATOMS, X[0], atol=1e-9)


def test_positive_l0_codes_are_the_best_on_their_atoms():
    codes = du.SparseCoder(ATOMS, transform_n_nonzero_coefs=15, positive_code=True).transform(X[:7])
    for row, code in zip(X, codes, strict=False):
        assert np.count_nonzero(code) == 15
        np.testing.assert_allclose(code[code != 0], scipy.optimize.nnls(ATOMS[code != 0].T, row)[0])


@pytest.mark.parametrize("penalty", ["log", "exp"])
@pytest.mark.parametrize("n_atoms", [5, 70])
def test_smooth_codes_are_local_minima(penalty, n_atoms):
    def objective(code, row):
        return ((row - code @ atoms) ** 2).sum() / 2 + 0.7 * PENALTIES[penalty](code).sum()

    atoms = ATOMS[:n_atoms]
    codes = du.SparseCoder(atoms, penalty=penalty, transform_alpha=0.7).transform(X)
    for row, code in zip(X[4:12], codes[4:12], strict=True):
        assert abs(scipy.optimize.approx_fprime(code, objective, 1e-7, row)).max() < 1e-5
        nudged = code + 1e-2 * np.cos(np.arange(n_atoms))
        found = scipy.optimize.minimize(objective, nudged, (row,), "L-BFGS-B")
        assert objective(code, row) <= found.fun + 1e-8


@pytest.mark.parametrize("penalty", ["l1", "log"])
def test_transform_max_iter_cuts_the_work_short(penalty):
    scores = [
        du.SparseCoder(ATOMS, penalty=penalty, transform_max_iter=limit).score(X)
        for limit in (1, 3, None)
    ]
    assert scores[0] < scores[1] < scores[2]


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_a_rows_code_is_the_same_whatever_rows_come_with_it(rule, layout, monkeypatch):
    monkeypatch.setattr(coding, "_TILE_VALUES", 1)
    coder, rows = du.SparseCoder(ATOMS, **rule), np.tile(X, (3, 1))
    for result in coder.transform, coder.reconstruction_error:
        alone = np.concatenate([result(layout(row[None])) for row in X[:12]])
        together = result(layout(rows)).reshape(3, 40, -1)[:, :12]
        assert (together == alone.reshape(12, -1)).all()


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_errors_scores_and_shares_are_those_of_the_codes(penalty, layout):
    coder, weights = du.SparseCoder(ATOMS, penalty=penalty), np.arange(40) % 3
    codes = coder.transform(X)
    errors = ((X - codes @ ATOMS) ** 2).sum(axis=1)
    objectives = errors / 2 + PENALTIES[penalty](codes).sum(axis=1)
    np.testing.assert_allclose(coder.reconstruction_error(layout(X)), errors)
    expected = -np.average(objectives, weights=weights)
    assert coder.score(layout(X), sample_weight=weights) == pytest.approx(expected)
    assert coder.nonzero_share(layout(X)) == pytest.approx(np.mean(codes != 0))


def test_a_small_error_of_a_large_row_keeps_its_digits():
    coder = du.SparseCoder(np.eye(3)[:2], transform_n_nonzero_coefs=2)
    assert coder.reconstruction_error([[1e9, -1e9, 0.25]]) == 0.0625


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("split_sign", [False, True])
def test_codes_can_be_had_as_csr(rule, split_sign):
    rows, coder = X.astype(np.float32), du.SparseCoder(ATOMS, split_sign=split_sign, **rule)
    expected = coder.transform(rows)
    codes = coder.set_params(sparse_output=True).transform(rows)
    assert (codes.format, codes.dtype) == ("csr", np.float32)
    assert codes.has_canonical_format
    assert codes.nnz == np.count_nonzero(expected)
    np.testing.assert_array_equal(codes.toarray(), expected)
    lazy = coder.transform(in_blocks(rows, [3, 0, 37]))
    np.testing.assert_array_equal(computed(lazy.to_dask()), expected)
    restored = coder.inverse_transform(expected)
    np.testing.assert_allclose(computed(coder.inverse_transform(lazy)), restored, atol=1e-5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"dictionary": ATOMS[:, :5]}, "X has 24 features, .* 5"),
        ({"dictionary": ATOMS * np.nan}, "dictionary contains NaN"),
        ({"dictionary": ATOMS * 1e200}, "too large"),
        ({"penalty": "l2"}, "penalty must be"),
        ({"transform_n_nonzero_coefs": 0}, "at least 1"),
        ({"penalty": "l1", "transform_algorithm": "omp"}, "Leave one of them out"),
        ({"penalty": "log", "positive_code": True}, "positive_code does not go with"),
        ({"penalty": "exp", "transform_alpha": 0}, "above 0"),
    ],
)
def test_what_cannot_work_is_refused_with_or_without_a_fit(parameters, message):
    coder = du.SparseCoder(ATOMS).set_params(**parameters)
    for call in coder.transform, coder.score, coder.fit:
        with pytest.raises(ValueError, match=message):
            call(X)


@pytest.mark.filterwarnings("ignore")
def test_each_of_scikit_learns_checks_passes_with_atoms_of_its_width():
    def passes(check):
        for width in 3, 2, 5, 4, 10, 1, 20, 30:
            with suppress(ValueError, AssertionError):
                check(du.SparseCoder(np.eye(width)))
                return True
        return False

    checks = [check for _, check in estimator_checks_generator(du.SparseCoder(ATOMS))]
    ran = [check for check in checks if "array_api" not in check.func.__name__]
    # That one wants no `n_features_in_` before a fit, and the dictionary gives it.
    assert [check.func.__name__ for check in ran if not passes(check)] == ["check_n_features_in"]


def test_a_parameter_with_no_effect_is_pointed_out():
    with pytest.raises(ValueError, match='transform_alpha has no effect on "l0"'):
        du.SparseCoder(ATOMS, transform_alpha=0.1).transform(X)
