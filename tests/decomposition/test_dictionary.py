import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.decomposition
from sklearn.exceptions import ConvergenceWarning

import dunsup as du
from dunsup.cli import main
from dunsup.decomposition.dictionary.atoms import Learner
from dunsup.decomposition.dictionary.coding import Rule
from dunsup.decomposition.dictionary.statistics import statistics_of
from dunsup.engine import Block, settings
from dunsup.numerics.arrays import canonical
from tests.rows import in_blocks

PENALTIES = ["l1", "l0", "log", "exp"]


def planted(n_rows=1200, n_columns=16, n_atoms=24, n_nonzero=3, seed=0):
    """Rows that are sums of a few random atoms, with a little noise, and the atoms."""
    random = np.random.default_rng(seed)
    atoms = random.standard_normal((n_atoms, n_columns))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    is_used = random.permuted(np.tile(np.arange(n_atoms) < n_nonzero, (n_rows, 1)), axis=1)
    codes = 3 * is_used * random.standard_normal(is_used.shape)
    return codes @ atoms + 0.03 * random.standard_normal((n_rows, n_columns)), atoms


X, ATOMS = planted()
NOISE = np.random.default_rng(0).standard_normal((150, 8))


def n_missed(model, atoms=ATOMS):
    return np.sum(abs(atoms @ model.components_.T).max(axis=1) < 0.99)


@pytest.mark.parametrize("batch_size", [None, 128])
@pytest.mark.parametrize("rule", [{"alpha": 0.5}, {"penalty": "l0", "n_nonzero_coefs": 3}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_a_planted_dictionary_is_recovered(rule, batch_size, seed):
    rows, atoms = planted(seed=seed)
    model = du.DictionaryLearning(24, batch_size=batch_size, random_state=0, **rule).fit(rows)
    assert n_missed(model, atoms) == 0


@pytest.mark.parametrize("penalty", ["log", "exp"])
def test_smooth_penalties_recover_a_planted_basis(penalty):
    rows, atoms = planted(600, 12, 8, 2)
    model = du.DictionaryLearning(8, penalty=penalty, alpha=0.3, random_state=0).fit(rows)
    assert n_missed(model, atoms) == 0


def test_batches_are_as_good_on_sorted_rows():
    rows = X[np.argsort(abs(X @ ATOMS.T).argmax(axis=1))]
    model = du.DictionaryLearning(24, alpha=0.5, batch_size=64, random_state=0)
    assert n_missed(model.fit(in_blocks(rows, 12))) == 0


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_l1_reaches_scikit_learns_objective(positive):
    rows = planted(150, 8, 10, 2)[0]
    given = {"random_state": 0, "positive_code": positive, "positive_dict": positive}
    peer = sklearn.decomposition.DictionaryLearning(10, fit_algorithm="cd", **given).fit(rows)
    model = du.DictionaryLearning(10, **given).fit(rows)
    assert model.error_[-1] <= peer.error_[-1] * (1 + 1e-3)
    assert not positive or min(model.components_.min(), model.transform(rows).min()) >= 0


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_objective_never_rises_and_is_that_of_transform(penalty):
    model = du.DictionaryLearning(
        penalty=penalty, dict_init=NOISE[:12], max_iter=25, tol=0, random_state=0
    )
    model.set_params(n_nonzero_coefs=3 if penalty == "l0" else None)
    codes = model.fit_transform(NOISE)
    assert len(model.error_) == model.n_iter_ > 5
    assert (np.diff(model.error_) <= 0).all()
    assert model.error_[-1] < 0.98 * model.error_[0]
    assert model.error_[-1] == pytest.approx(-150 * model.score(NOISE))
    np.testing.assert_array_equal(codes, model.transform(NOISE))
    np.testing.assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
    assert model.nonzero_share_ == pytest.approx(np.mean(codes != 0))
    left = NOISE - model.inverse_transform(codes)
    assert model.residual_share_ == pytest.approx((left**2).sum() / (NOISE**2).sum())
    np.testing.assert_allclose(model.component_shares_, (codes**2).sum(axis=0) / (codes**2).sum())


@pytest.mark.parametrize("penalty", ["l1", "log"])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_a_step_equals_its_numpy_form(penalty, layout):
    rule, weights = Rule(penalty, 1.0, None, False, None), np.arange(len(X)) % 3.0
    codes = du.SparseCoder(ATOMS, penalty=penalty).transform(X)
    _, *products = statistics_of(Block(canonical(layout(X)), weights), ATOMS, rule)
    expected = ATOMS.copy()
    for atom, own in enumerate(codes.T):
        best = (weights * own) @ (X - codes @ expected + np.outer(own, expected[atom]))
        expected[atom] = best / np.linalg.norm(best)
    np.testing.assert_allclose(Learner(rule, False).moved(ATOMS, *products), expected, atol=1e-9)


def test_a_batch_that_is_shared_among_threads_has_the_same_sums():
    atoms, rule = X[:128] / 5, Rule("l0", 0.0, 3, False, None)
    rows = Block(canonical(X), np.arange(len(X)) % 3.0)
    codes = du.SparseCoder(atoms, transform_n_nonzero_coefs=3).transform(X)
    with settings.on_threads(1):
        alone = statistics_of(rows, atoms, rule)
    with settings.on_threads(3):
        np.testing.assert_equal(statistics_of(rows, atoms, rule), alone)
    np.testing.assert_allclose(alone.row_products, (codes.T * rows.weights) @ X, atol=1e-9)


def test_weights_equal_repeated_rows_from_one_start():
    weights = np.arange(150) % 3
    model = du.DictionaryLearning(dict_init=NOISE[:5], max_iter=6)
    expected = model.fit(NOISE.repeat(weights, axis=0)).components_
    np.testing.assert_allclose(model.fit(NOISE, sample_weight=weights).components_, expected)


@pytest.mark.parametrize("batch_size", [None, 128])
def test_dead_atoms_are_replaced(batch_size):
    rows, start = np.c_[X, np.zeros(len(X))], np.c_[ATOMS, np.zeros(24)]
    start[:6] = np.eye(17)[-1]  # No row has anything in this direction.
    model = du.DictionaryLearning(dict_init=start, alpha=0.5, batch_size=batch_size, max_iter=1)
    assert model.fit_transform(rows).any(axis=0).all()
    assert n_missed(model.set_params(max_iter=100).fit(rows), np.c_[ATOMS, np.zeros(24)]) == 0


def test_partial_fit_learns_from_a_stream_and_survives_saving(tmp_path):
    model = du.DictionaryLearning(24, alpha=0.5, random_state=0)
    for batch in np.array_split(np.tile(X, (10, 1)), 80):
        model.partial_fit(batch)
    assert model.score(X) > 1.05 * du.SparseCoder(ATOMS, penalty="l1", transform_alpha=0.5).score(X)
    assert model.n_rows_ == 12_000
    du.save(model, tmp_path / "model.zarr")
    loaded = du.load(tmp_path / "model.zarr").partial_fit(X[:50])
    np.testing.assert_array_equal(loaded.components_, model.partial_fit(X[:50]).components_)


def test_a_small_batch_does_not_undo_a_fit():
    model = du.DictionaryLearning(dict_init=ATOMS, alpha=0.5, max_iter=2).fit(X)
    assert n_missed(model.partial_fit(X[:3])) == 0


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("batch_size", [None, 16])
def test_zero_rows_and_columns_and_more_atoms_than_rows_work(penalty, batch_size):
    rows = np.pad(3 * NOISE[:5], [(2, 1), (1, 0)])
    model = du.DictionaryLearning(12, penalty=penalty, batch_size=batch_size, max_iter=3)
    codes = model.set_params(random_state=0).fit_transform(rows)
    assert codes.any(axis=1).tolist() == rows.any(axis=1).tolist()
    np.testing.assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
    assert not model.fit_transform(0 * rows).any()
    assert np.isfinite(model.components_).all()


@pytest.mark.parametrize("scale", [2.0**-60, 2.0**60])
def test_the_units_do_not_matter(scale):
    atoms = [
        du.DictionaryLearning(10, alpha=unit, max_iter=3, random_state=0)
        .fit((NOISE * unit).astype(np.float32))
        .components_
        for unit in (1, scale)
    ]
    np.testing.assert_allclose(*atoms)


def test_transform_may_code_otherwise_than_the_fit():
    model = du.DictionaryLearning(dict_init=ATOMS, max_iter=1, transform_n_nonzero_coefs=2).fit(X)
    assert (np.count_nonzero(model.transform(X), axis=1) == 2).all()
    assert model.nonzero_share_ == pytest.approx(2 / 24)
    model.set_params(transform_n_nonzero_coefs=None, transform_alpha=3)
    expected = sklearn.decomposition.sparse_encode(X[:20], model.components_, alpha=3)
    np.testing.assert_allclose(model.transform(X[:20]), expected, atol=1e-9)


def test_an_alpha_that_leaves_no_code_is_pointed_out():
    with pytest.warns(ConvergenceWarning, match="All codes are zero"):
        du.DictionaryLearning(4, alpha=100).fit(NOISE)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_nonzero_coefs": 2}, 'for the penalty "l0"'),
        ({"n_components": 3, "dict_init": NOISE[:4]}, r"must have shape \(3, 8\)"),
        ({"dict_init": abs(NOISE[:4]) * np.inf}, "dict_init contains infinity"),
        ({"transform_algorithm": "lars", "positive_code": True}, "positive_code"),
    ],
)
def test_parameters_that_cannot_work_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        du.DictionaryLearning(**parameters).fit(NOISE)


def test_too_many_atoms_are_refused():
    with pytest.raises(MemoryError, match="Lower n_components"):
        du.DictionaryLearning(10**7).fit(NOISE)


def test_the_command_line_fits_reports_refits_and_sweeps(tmp_path, monkeypatch, capsys):
    def run(line):
        assert main(line.split()) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    np.save("images.npy", X.reshape(-1, 4, 4))
    fit = "fit dictionary images.npy --penalty l0 --n-nonzero-coefs 3 --n-components 24"
    assert "nonzero_share 0.125" in run(f"{fit} --sparse-output -o a.zarr --write codes.zarr")
    model = du.load("a.zarr")
    assert (du.read("codes.zarr").compute() != model.transform(X)).nnz == 0
    run("apply a.zarr images.npy --with reconstruction_error -o codes.csv")
    errors = pd.read_csv("codes.csv").reconstruction_error
    np.testing.assert_allclose(errors, model.reconstruction_error(X))
    run("report a.zarr images.npy -o report.html")
    page = (tmp_path / "report.html").read_text()
    assert "12.5% of the codes" in page
    assert page.count("data:image/png") >= 24
    assert "each atom has kept its number" in run(f"{fit} --start-from a.zarr -o b.zarr")
    assert (np.sum(du.load("b.zarr").components_ * model.components_, axis=1) > 0.999).all()
    run("sweep dictionary images.npy --vary alpha=0.5,1,3 --batch-size 600 --max-iter 2 -o s.csv")
    table = pd.read_csv("s.csv")
    assert table.residual_share.is_monotonic_increasing
    assert table.nonzero_share.is_monotonic_decreasing


def test_a_saved_coder_is_applied_and_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", X)
    du.save(coder := du.SparseCoder(ATOMS, penalty="l1"), "coder.zarr")
    for line in "apply coder.zarr rows.npy -o codes.npy", "show coder.zarr":
        assert main(line.split()) == 0
    np.testing.assert_array_equal(np.load("codes.npy"), coder.transform(X))


def test_a_fit_that_is_cut_short_or_given_an_idle_alpha_says_so():
    X = np.random.default_rng(0).standard_normal((200, 6))
    with pytest.warns(ConvergenceWarning, match="not converged with max_iter=1"):
        du.DictionaryLearning(8, alpha=0.1, max_iter=1, random_state=0).fit(X)
    with pytest.raises(ValueError, match='alpha has no effect with the penalty "l0"'):
        du.DictionaryLearning(8, penalty="l0", alpha=0.1).fit(X)
