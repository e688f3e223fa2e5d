import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition

from dunsup.decomposition import PCA
from dunsup.engine import progress, settings
from dunsup.engine.inputs import as_dataset

SOLVERS = pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "tsqr", "randomized"])
ATTRIBUTES = [
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "noise_variance_",
    "n_components_",
]


@pytest.fixture(autouse=True)
def small_blocks():
    with settings.override(block_size="200kB"):
        yield


@pytest.fixture
def X(with_spectrum):
    return with_spectrum((2000, 40), 100 * 0.8 ** np.arange(40)) + np.arange(40)


def oracle(X, *args, **options):
    return decomposition.PCA(*args, svd_solver="full", **options).fit(X.astype(np.float64))


def assert_same(ours, theirs, tolerance=1e-7):
    for name in ATTRIBUTES:
        slack = tolerance if name in ("components_", "mean_") else 0
        assert_allclose(getattr(ours, name), getattr(theirs, name), tolerance, slack, err_msg=name)


@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "full", "randomized", "arpack"])
@pytest.mark.parametrize("n_components", [1, 5, 0.9, None])
def test_the_model_is_that_of_scikit_learn(X, solver, n_components):
    ours = PCA(n_components, svd_solver=solver, random_state=0).fit(X)
    assert_same(ours, oracle(X, n_components))
    assert ours.n_samples_ == len(X)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_rows_map_there_and_back_as_in_scikit_learn(X, whiten, kind):
    ours, theirs = PCA(5, whiten=whiten).fit(kind(X)), oracle(X, 5, whiten=whiten)
    reduced = theirs.transform(X)
    restored = theirs.inverse_transform(reduced)
    assert_allclose(ours.transform(kind(X)), reduced, atol=1e-9)
    assert_allclose(ours.inverse_transform(kind(reduced)), restored, atol=1e-9)
    assert_allclose(ours.reconstruction_error(kind(X)), np.square(X - restored).sum(axis=1))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("n_components", [5, 40])
@pytest.mark.parametrize("whiten", [False, True])
def test_the_density_is_that_of_probabilistic_pca(X, n_components, whiten):
    ours, theirs = PCA(n_components, whiten=whiten).fit(X), oracle(X, n_components)
    covariance = theirs.get_covariance()
    density = scipy.stats.multivariate_normal(theirs.mean_, covariance).logpdf(X)
    assert_allclose(ours.get_covariance(), covariance, atol=1e-12)
    assert_allclose(ours.get_precision() @ covariance, np.eye(40), atol=1e-6)
    assert_allclose(ours.score_samples(X), density, atol=1e-5)
    assert_allclose(ours.score(da.from_array(X, 300)), density.mean())
    weights = np.arange(len(X))
    assert_allclose(ours.score(X, sample_weight=weights), np.average(density, weights=weights))


def test_small_reconstruction_errors_keep_their_digits(with_spectrum):
    X = with_spectrum((500, 20), [1, 1, 1e-9])
    expected = np.square(oracle(X, 3).transform(X)[:, 2])
    assert_allclose(PCA(2).fit(X).reconstruction_error(X), expected, rtol=1e-3)


def test_lazy_results_have_named_columns(X):
    data, results = PCA(2).fit(X).row_results(as_dataset(X))
    names = [rows.on(data).feature_names for rows in results.values()]
    assert names == [["component_0", "component_1"], ["reconstruction_error"], ["log_density"]]


@pytest.mark.parametrize("rank", [1, 4, 11])
@pytest.mark.parametrize("noise", [0.01, 0.3, 0.8])
def test_mle_finds_the_rank_that_scikit_learn_finds(with_spectrum, rank, noise):
    X = with_spectrum((200, 15), np.linspace(20, 3, rank))
    X += noise * np.random.default_rng(1).standard_normal(X.shape)
    assert_same(PCA("mle").fit(X), oracle(X, "mle"))


@SOLVERS
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_weights_count_as_repeated_rows(X, solver, kind):
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weights[:700] = 0
    ours = PCA(4, svd_solver=solver, random_state=0).fit(kind(X), sample_weight=weights)
    assert_same(ours, oracle(X.repeat(weights, axis=0), 4))


@SOLVERS
def test_weights_on_wide_rows_give_the_empty_components_of_repeated_rows(solver):
    X, weights = np.random.default_rng(0).random((12, 30)), np.arange(12) % 4
    ours = PCA(svd_solver=solver, random_state=0).fit(X, sample_weight=weights)
    repeated = PCA().fit(X.repeat(weights, axis=0))
    assert ours.n_components_ == 18
    assert_allclose(ours.transform(X), repeated.transform(X), atol=1e-9)


def test_weights_that_sum_to_one_give_the_same_variances(X):
    variances = PCA(4).fit(X, sample_weight=1 / len(X)).explained_variance_
    assert_allclose(variances, oracle(X, 4).explained_variance_)


@SOLVERS
@pytest.mark.parametrize(
    "chunks", [((10, 0, 20, 0), -1), (1, -1), (-1, 50), (7, 50)], ids=lambda chunks: str(chunks)
)
def test_the_cut_of_wide_rows_does_not_matter(with_spectrum, solver, chunks):
    X = with_spectrum((30, 120), 0.7 ** np.arange(29))
    with settings.override(block_size=1):
        ours = PCA(3, svd_solver=solver, random_state=0).fit(da.from_array(X, chunks))
    assert_same(ours, oracle(X, 3))


@SOLVERS
def test_rows_of_unknown_number_are_fitted(X, solver):
    lazy = da.from_array(X, (300, -1))
    ours = PCA(3, svd_solver=solver, random_state=0).fit(lazy[lazy[:, 0] > 0])
    assert_same(ours, oracle(X[X[:, 0] > 0], 3))


@SOLVERS
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e9)])
def test_rows_far_from_zero_lose_nothing(X, solver, kind, dtype, offset):
    far = (X + offset).astype(dtype)
    near = far.astype(np.float64) - offset
    ours, theirs = PCA(3, svd_solver=solver, random_state=0).fit(kind(far)), oracle(near, 3)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-5)
    assert_allclose(ours.transform(kind(far)), theirs.transform(near), atol=1e-4)


@SOLVERS
@pytest.mark.parametrize("scale", [1e-30, 1e-4, 1e4, 1e30])
def test_float32_in_any_unit_gives_the_same_components(X, solver, scale):
    scaled = (X * scale).astype(np.float32)
    ours, theirs = PCA(3, svd_solver=solver, random_state=0).fit(scaled), oracle(scaled, 3)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-5)
    assert_allclose(ours.components_, theirs.components_, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int32])
def test_other_types_give_the_result_for_their_values(X, dtype):
    X = np.abs(4 * X).astype(dtype)
    assert_same(PCA(3).fit(X), oracle(X, 3), 1e-4)


@pytest.mark.parametrize("solver", ["auto", "tsqr", "randomized"])
@pytest.mark.parametrize(("dtype", "condition"), [(np.float32, 1e5), (np.float64, 1e10)])
@pytest.mark.parametrize("shape", [(3000, 40), (60, 900)])
def test_ill_conditioned_rows_keep_their_small_components(
    with_spectrum, solver, dtype, condition, shape
):
    X = with_spectrum(shape, condition ** -(np.arange(16) / 9)).astype(dtype)
    ours = PCA(10, svd_solver=solver, whiten=True, random_state=0).fit(X)
    theirs = oracle(X, 10)
    assert_allclose(ours.singular_values_, theirs.singular_values_, rtol=1e-4)
    assert_allclose(ours.components_, theirs.components_, atol=1e-3)
    assert_allclose(np.cov(ours.transform(X).T), np.eye(10), atol=1e-3)


def test_columns_in_wildly_different_units_need_one_pass(counted):
    X = np.random.default_rng(0).standard_normal((5000, 8)) * np.logspace(5, -5, 8)
    lazy, reads = counted(X, 500)
    assert_allclose(PCA().fit(lazy).singular_values_, oracle(X).singular_values_, rtol=1e-6)
    assert len(reads) == 10


def test_float32_changes_to_float64_within_its_one_pass(with_spectrum, counted):
    X = with_spectrum((5000, 30), [1, 1, *[1e-5] * 28]).astype(np.float32)
    lazy, reads = counted(X, 500)
    assert_allclose(PCA(2).fit(lazy).noise_variance_, oracle(X, 2).noise_variance_, rtol=1e-3)
    assert len(reads) == 10


@SOLVERS
def test_the_source_is_read_once(X, counted, solver):
    lazy, reads = counted(X, 200)
    PCA(3, svd_solver=solver).fit(lazy)
    assert len(reads) == 10


@pytest.mark.parametrize("solver", ["auto", "randomized"])
@pytest.mark.parametrize("decay", [0.5, 0.05])
def test_a_slowly_falling_spectrum_is_found_by_default(with_spectrum, solver, decay):
    values = np.arange(1, 201) ** -decay
    X = with_spectrum((2000, 200), values)
    model = PCA(5, svd_solver=solver, random_state=0)
    reduced = model.fit_transform(X)
    assert_allclose(model.singular_values_, values[:5], rtol=2e-3)
    assert_allclose(np.linalg.norm(reduced, axis=0), model.singular_values_)
    assert_array_equal(reduced, model.transform(X))


def test_more_effort_gives_more_digits(with_spectrum):
    values = np.arange(1, 301) ** -0.1
    X = with_spectrum((600, 300), values)

    def error(**options):
        model = PCA(5, **{"svd_solver": "randomized", "random_state": 0} | options).fit(X)
        return np.abs(model.singular_values_ - values[:5]).max()

    assert error(iterated_power=0) > error(iterated_power=3) > error(iterated_power=9)
    assert error(iterated_power=1, n_oversamples=1) > error(iterated_power=1, n_oversamples=60)
    assert error(tol=0.1) > 1e-6 > error(tol=1e-5)
    assert error(svd_solver="arpack") < 1e-13


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("tail", [np.zeros(200), np.full(200, 0.5), 0.5 * 0.9 ** np.arange(200)])
@pytest.mark.parametrize("spread", [0, 1e-5, 1e-2])
def test_a_singular_value_is_found_as_often_as_it_is_repeated(with_spectrum, kind, tail, spread):
    values = np.concatenate([[2], np.linspace(1 + spread, 1, 90), tail])
    model = PCA(80, svd_solver="randomized", random_state=0)
    assert_allclose(
        model.fit(kind(with_spectrum((400, 350), values))).singular_values_, values[:80], rtol=5e-3
    )


def test_the_randomized_solver_grows_to_a_share_of_the_variance(with_spectrum):
    X = with_spectrum((400, 300), 0.98 ** np.arange(300))
    ours, theirs = PCA(0.95, svd_solver="randomized", random_state=0).fit(X), oracle(X, 0.95)
    assert ours.n_components_ == theirs.n_components_ > 64
    assert_allclose(ours.singular_values_, theirs.singular_values_, rtol=1e-4)


@SOLVERS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_blocks_give_the_dense_result(solver, dtype):
    X = scipy.sparse.random_array((2000, 300), density=0.01, format="csr", dtype=dtype, rng=0)
    X = scipy.sparse.csr_array(X * (1 + 30 * 0.6 ** np.arange(300, dtype=dtype)))
    blocks = da.from_array(scipy.sparse.csr_matrix(X), (500, -1), asarray=False)
    ours, theirs = PCA(4, svd_solver=solver, random_state=0).fit(blocks), oracle(X.toarray(), 4)
    assert_same(ours, theirs, 1e-4)
    assert_allclose(ours.transform(blocks), theirs.transform(X.toarray()), atol=1e-3)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_sparse_rows_are_never_made_dense():
    X = scipy.sparse.random_array((20_000, 5000), density=0.001, format="csr", rng=0)
    model = PCA(3, iterated_power=1).fit(X[:3000])
    assert peak_bytes(lambda: model.fit_transform(X)) < 20_000 * 5000 * 8 / 20


def test_very_wide_rows_in_small_blocks_need_no_square_matrix():
    random = np.random.default_rng(0)
    X = random.standard_normal((200, 3)) * [3, 2, 1] @ random.standard_normal((3, 100_000))
    X += random.random(X.shape)
    with settings.override(memory_limit="600MB", block_size="8MB"):
        model = PCA(3, random_state=0).fit(da.from_array(X, (10, -1)))
    X -= X.mean(axis=0)
    assert_allclose(model.singular_values_**2, np.linalg.eigvalsh(X @ X.T)[:-4:-1])


@pytest.mark.parametrize("solver", ["covariance_eigh", "tsqr", "randomized"])
def test_work_over_the_memory_limit_is_refused_before_reading(counted, solver):
    lazy, reads = counted(np.zeros((3000, 3000), np.float32), 100)
    with settings.override(memory_limit="20MB"), pytest.raises(MemoryError, match="fewer comp"):
        PCA(200, svd_solver=solver).fit(lazy)
    assert not reads


@SOLVERS
@pytest.mark.filterwarnings("ignore::RuntimeWarning:sklearn")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_distinct", [1, 3])
def test_few_distinct_rows_give_finite_results(solver, dtype, n_distinct):
    X = np.tile(np.random.default_rng(0).random((n_distinct, 30), dtype), (50, 1))
    model = PCA(5, whiten=True, svd_solver=solver, random_state=0).fit(X)
    assert_allclose(model.components_ @ model.components_.T, np.eye(5), atol=1e-12)
    assert_allclose(model.explained_variance_, oracle(X, 5).explained_variance_, atol=1e-12)
    assert_allclose(model.transform(X)[:, n_distinct - 1 :], 0, atol=1e-6)
    assert np.isfinite(model.explained_variance_ratio_).all()
    assert np.isfinite(model.score_samples(X)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("method", ["transform", "score_samples", "reconstruction_error"])
def test_a_row_gets_the_same_bits_in_any_company(X, dtype, kind, method):
    X = kind(X.astype(dtype))
    apply = getattr(PCA(7).fit(X), method)
    together = apply(X)
    assert together.dtype == dtype
    for rows in [slice(0, 1), slice(3, 54), slice(1999, None)]:
        assert_array_equal(apply(X[rows]), together[rows])


@SOLVERS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_value_is_named_with_its_place(X, solver, dtype, kind, bad, word):
    X[1990, 7] = bad
    with pytest.raises(ValueError, match=f"row 1,990, column 7: .*{word}"):
        PCA(3, svd_solver=solver).fit(kind(X.astype(dtype)))


@SOLVERS
def test_impossible_requests_say_why(X, solver):
    lazy = da.from_array(X, (300, -1))
    for rows, n_components, weights, message in [
        (X, 41, None, "number of columns"),
        (X[:4], 5, None, "number of rows"),
        (lazy[da.arange(len(X), chunks=300) < 4], 5, None, "number of rows"),
        (X[:1], 1, None, "at least 2 rows"),
        (X[:9], "mle", None, "as many rows as columns"),
        (X, 2, 0, "weights are all zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            PCA(n_components, svd_solver=solver).fit(rows, sample_weight=weights)


def test_an_interrupted_iteration_resumes_to_the_same_bits(with_spectrum, tmp_path):
    X = scipy.sparse.csr_array(with_spectrum((500, 450), np.arange(1, 451) ** -0.1))
    model, passes = PCA(40, svd_solver="randomized", tol=1e-4, random_state=0), []
    expected = model.fit(X).components_

    def interrupt(event):
        if event.unit == "iterations" and event.done == 8:
            raise KeyboardInterrupt

    with settings.override(checkpoint_directory=tmp_path, checkpoint_interval="0s"):
        with progress.listening(interrupt), pytest.raises(KeyboardInterrupt):
            model.fit(X)
        with progress.listening(passes.append):
            assert_array_equal(model.fit(X).components_, expected)
    assert next(event.done for event in passes if event.unit == "iterations") == 8


@pytest.mark.parametrize("solver", ["covariance_eigh", "tsqr", "randomized"])
def test_weights_whose_squares_underflow_count_as_any_small_ones(solver):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(200, 5)) * [5, 4, 3, 2, 1], random.random(200)
    model = PCA(2, svd_solver=solver, random_state=0).fit(X, sample_weight=1e-170 * weights)
    expected = np.linalg.eigvalsh(np.cov(X.T, aweights=weights))[::-1]
    np.testing.assert_allclose(model.explained_variance_, expected[:2])
    np.testing.assert_allclose(model.noise_variance_, expected[2:].mean())
