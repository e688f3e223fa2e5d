import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import normalize

from dunsup.numerics.arrays import canonical, dense
from dunsup.preprocessing import Normalizer
from dunsup.preprocessing.normalizer import normalized

KINDS = pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
NORMS = pytest.mark.parametrize("norm", ["l1", "l2", "max"])


def rows(n_columns, dtype):
    random = np.random.default_rng(0)
    X = random.standard_normal((50, n_columns)) * (random.random((50, n_columns)) < 0.7)
    X[7] = 0
    return X.astype(dtype)


@KINDS
@NORMS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_columns", [1, 5, 32, 101])
def test_rows_are_those_of_scikit_learn(kind, norm, dtype, n_columns):
    X = rows(n_columns, dtype)
    result = Normalizer(norm).fit_transform(kind(X))
    assert result.dtype == dtype
    assert type(result) is type(kind(X))
    expected = normalize(X.astype(float), norm)
    assert_allclose(dense(result), expected, rtol=8 * np.finfo(dtype).eps)


@KINDS
@NORMS
@pytest.mark.parametrize(
    ("dtype", "power"), [(np.float32, 125), (np.float32, -100), (float, 1021), (float, -1000)]
)
def test_huge_and_tiny_rows_keep_their_direction(kind, norm, dtype, power):
    X = rows(70, dtype)
    result = normalized(canonical(kind(np.ldexp(X, power))), norm)
    assert_allclose(dense(result), normalize(X.astype(float), norm), rtol=8 * np.finfo(dtype).eps)


def test_a_row_of_the_least_float_gets_unit_length():
    assert_array_equal(normalized(canonical(np.array([[0, -5e-324]]))), [[0, -1]])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_stays_visible_in_its_place(bad):
    assert np.isnan(normalized(canonical(np.array([[1.0, bad, 0.0]]))))[0].tolist() == [0, 1, 0]


def test_transform_needs_no_fit():
    assert_allclose(Normalizer("l1").transform([[1, 3]]), [[0.25, 0.75]])
    with pytest.raises(ValueError, match="norm must be"):
        Normalizer("l3").transform([[1, 3]])
