import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from dunsup.decomposition import svd
from dunsup.engine import Dataset, settings
from dunsup.engine.inputs import as_dataset, weighted

EPSILON = np.finfo(np.float64).eps


def assert_as_good_as_lapack(X, U, s, Vt, epsilon=EPSILON):
    U, s, Vt = (np.asarray(part, np.float64) for part in (U, s, Vt))
    expected = np.linalg.svd(X.astype(np.float64), compute_uv=False)
    assert_allclose(s, expected, rtol=0, atol=50 * epsilon * expected[0])
    assert_allclose(U.T @ U, np.eye(len(s)), rtol=0, atol=200 * epsilon)
    assert_allclose(Vt @ Vt.T, np.eye(len(s)), rtol=0, atol=50 * epsilon)
    assert np.linalg.norm(U * s @ Vt - X, 2) <= 50 * epsilon * expected[0]


@pytest.mark.parametrize("condition", [1, 7, 90, 1e4, 1e10, 1e15, 1e20])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(6000, 30), (31, 30), (30, 120)])
def test_any_condition_number_gets_the_accuracy_of_lapack(with_spectrum, condition, dtype, shape):
    count = min(shape[0] - 1, shape[1])
    X = with_spectrum(shape, condition ** -np.linspace(0, 1, count)).astype(dtype)
    U, s, Vt = svd(X)
    assert U.dtype == s.dtype == Vt.dtype == dtype
    assert_as_good_as_lapack(X, U, s, Vt, np.finfo(dtype).eps)


def low_rank_cases():
    random = np.random.default_rng(0)
    normal = random.standard_normal((500, 4))
    return {
        "zeros": np.zeros((50, 4)),
        "all the same": np.full((500, 6), 0.1),
        "three distinct rows": np.tile(random.random((3, 12)), (30_000, 1)),
        "repeated columns": np.hstack([normal, normal, np.zeros((500, 1))]),
        "square of rank one": np.outer(normal[:60, 0], normal[:60, 1]),
        "one row": normal[:1],
        "far from zero": normal + 1e9,
        "tiny": normal * 1e-200,
    }


@pytest.mark.parametrize("name", low_rank_cases())
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_u_is_orthonormal_at_any_rank(name, kind):
    X = low_rank_cases()[name]
    assert_as_good_as_lapack(X, *svd(kind(X)), epsilon=EPSILON * max(1, np.sqrt(len(X)) / 30))


@pytest.mark.parametrize("chunks", [((25, 0, 35, 0), -1), (1, -1), (-1, 2), (7, 2)], ids=str)
def test_any_cut_gives_the_same_lazy_result(with_spectrum, chunks):
    X = with_spectrum((60, 5), [1, 1e-3, 1e-10]) + 1e-3
    with settings.override(block_size=1):
        U, s, Vt = svd(da.from_array(X, chunks))
    assert isinstance(U, da.Array)
    assert_as_good_as_lapack(X, U, s, Vt)


def test_rows_of_unknown_number_are_decomposed(with_spectrum):
    X = with_spectrum((600, 5), [1, 1e-3, 1e-10])
    lazy = da.from_array(X, (70, -1))
    assert_as_good_as_lapack(X[X[:, 0] > 0], *svd(lazy[lazy[:, 0] > 0]))


def test_the_weights_of_a_data_set_play_no_part(with_spectrum):
    X = with_spectrum((600, 5), [1, 1e-3, 1e-10])
    U, s, Vt = svd(weighted(as_dataset(X), np.arange(600)))
    assert isinstance(U, Dataset)
    assert_as_good_as_lapack(X, U, s, Vt)


def test_a_few_components_are_the_leading_ones_from_one_read(with_spectrum, counted):
    X = with_spectrum((600, 20), 0.5 ** np.arange(20))
    lazy, reads = counted(X, 60)
    U, s, Vt = svd(lazy, 3)
    assert len(reads) == 10
    left, values, right = np.linalg.svd(X, full_matrices=False)
    assert_allclose(U.compute() * s @ Vt, left[:, :3] * values[:3] @ right[:3], atol=1e-14)
    assert (Vt.max(axis=1) == np.abs(Vt).max(axis=1)).all()


def test_without_u_ill_conditioned_rows_are_read_once(with_spectrum, counted):
    lazy, reads = counted(with_spectrum((600, 3), [1, 1e-5, 1e-10]), 60)
    U, s, _ = svd(lazy, compute_u=False)
    assert U is None
    assert len(reads) == 10
    assert_allclose(s, [1, 1e-5, 1e-10], rtol=1e-5)


def test_memory_does_not_follow_the_rows():
    def peak(n_blocks):
        X = da.random.default_rng(0).random((5000 * n_blocks, 100), chunks=(5000, 100))
        tracemalloc.start()
        try:
            assert_allclose((svd(X, 5)[0] ** 2).sum().compute(), 5)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with settings.override(block_size="4MB"):
        peak(2)
        assert peak(100) < peak(10) + 20e6  # The 90 blocks more are 360 MB.


def test_bad_input_says_why():
    for n_components, message in [(0, "n_components must be"), (4, "number of columns")]:
        with pytest.raises(ValueError, match=message):
            svd(np.eye(5, 3), n_components)
    with pytest.raises(ValueError, match=r"row 1, column 0: .*NaN"):
        svd([[1.0], [np.nan]])
