"""The scatter matrix and its factor, and through them the kernels of `gram` and `panels`."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from dunsup.numerics.arrays import canonical, read_only
from dunsup.numerics.factor import factor_of
from dunsup.numerics.scatter import Wanted, scatter_of

pytestmark = pytest.mark.filterwarnings("error")
in_float32 = partial(scatter_of, wanted=Wanted(1))


def matrix_of(statistic):
    return statistic.rows.T @ statistic.rows if hasattr(statistic, "rows") else statistic.matrix()


def by_numpy(X, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    centred = X - np.average(X.astype(float), axis=0, weights=weights)
    return centred.T * weights @ centred


@pytest.mark.parametrize("statistic_of", [scatter_of, in_float32, factor_of])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_shape_gives_numpy_s_products_whole_or_merged(statistic_of, kind, dtype, weighted):
    random = np.random.default_rng(0)
    tolerance = 1e-5 if statistic_of is in_float32 and dtype == np.float32 else 1e-12
    for shape in [(2, 1), (700, 3), (257, 24), (256, 48), (1100, 49), (600, 131), (20, 100)]:
        X = (random.normal(3, 1, shape) * (random.random(shape) < 0.8)).astype(dtype)
        X[:, 1:2] = 100 + X[:, :1]
        weights, cut = random.random(len(X)) if weighted else np.ones(len(X)), len(X) // 2
        whole, first, second = (
            statistic_of(canonical(kind(X[rows])), read_only(weights[rows]) if weighted else None)
            for rows in [slice(None), slice(cut), slice(cut, None)]
        )
        for statistic in [whole, first.merge(second)]:
            mean = np.average(X.astype(float), axis=0, weights=weights)
            assert_allclose(statistic.mean, mean, rtol=tolerance)
            assert_allclose(matrix_of(statistic), by_numpy(X, weights), 0, tolerance * len(X))


@pytest.mark.parametrize("statistic_of", [scatter_of, in_float32, factor_of])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_a_constant_column_has_no_spread_at_all(statistic_of, kind):
    X = np.random.default_rng(0).random((999, 3), np.float32)
    X[:, 1] = 0.1
    statistic = statistic_of(canonical(kind(X)), None)
    assert statistic.mean[1] == np.float32(0.1)
    assert_array_equal(matrix_of(statistic)[1], 0)


@pytest.mark.parametrize(
    ("noise", "wanted", "needs_float64"),
    [
        (1, Wanted(20), False),
        (1e-3, Wanted(3), False),
        (1e-3, Wanted(4), True),
        (1e-3, Wanted(20, 0.9), False),
        (1e-3, Wanted(20, 1 - 1e-9), True),
    ],
)
def test_products_are_float64_only_where_the_wanted_values_need_it(noise, wanted, needs_float64):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 3)) @ random.normal(size=(3, 20))
    X = canonical((X + noise * random.normal(size=X.shape)).astype(np.float32))
    error = np.abs(scatter_of(X, None, wanted).matrix() - by_numpy(X)).max() / len(X)
    assert error < 1e-12 if needs_float64 else 1e-12 < error < 1e-5


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_one_column_beyond_the_range_of_float32_squares_is_kept(scale):
    X = canonical((np.random.default_rng(0).normal(size=(500, 2)) * [1, scale]).astype(np.float32))
    assert_allclose(scatter_of(X, None, Wanted(2)).matrix(), by_numpy(X), rtol=1e-9)
