import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from dunsup.numerics.arrays import BadValue, canonical, read_only
from dunsup.numerics.moments import degrees_of_freedom, moments_of

pytestmark = pytest.mark.filterwarnings("error")
KINDS = pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])


@KINDS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (5001, 1), (2999, 7), (300, 64), (130, 200)])
@pytest.mark.parametrize("weighted", [False, True])
def test_moments_are_those_of_numpy_whole_or_merged(kind, dtype, shape, weighted):
    random = np.random.default_rng(0)
    X = (random.normal(5, 1, shape) * (random.random(shape) < 0.6)).astype(dtype)
    weights = random.random(len(X)) * (np.arange(len(X)) >= len(X) // 2)

    def of(rows):
        return moments_of(canonical(kind(X[rows])), read_only(weights[rows]) if weighted else None)

    each = weights if weighted else np.ones(len(X))
    mean = np.average(X.astype(float), axis=0, weights=each)
    cut = len(X) // 3
    for moments in [of(slice(None)), of(slice(cut)).merge(of(slice(cut, None)))]:
        assert_allclose(moments.weight, each.sum())
        assert_allclose(moments.mean, mean, rtol=1e-12)
        assert_allclose(moments.squares, each @ (X - mean) ** 2, rtol=1e-11, atol=1e-25)


@KINDS
@pytest.mark.parametrize("weights", [None, read_only(np.linspace(0, 3, 4000))])
def test_a_constant_column_is_exact_and_a_far_one_keeps_its_spread(kind, weights):
    near = np.tile([0, 0.25, 3, 3.25], 1000)
    moments = moments_of(
        canonical(kind(np.column_stack([np.full(4000, 0.1), 1e9 + near]))), weights
    )
    assert_array_equal([moments.mean[0], moments.squares[0]], [0.1, 0])
    assert_allclose(moments.variance[1], np.cov(near, aweights=weights, ddof=0), rtol=1e-6)


@KINDS
@pytest.mark.parametrize("weights", [None, read_only(np.zeros(9))])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_is_found_whatever_its_weight(kind, weights, bad):
    X = np.ones((9, 3))
    X[8, 1] = bad
    with pytest.raises(BadValue) as caught:
        moments_of(canonical(kind(X)), weights)
    assert (caught.value.row, caught.value.column) == (8, 1)


def test_squares_that_overflow_are_refused():
    with pytest.raises(ValueError, match="too large"):
        moments_of(canonical(np.array([[1e200], [-1e200]])), None)


def test_counts_lose_one_degree_of_freedom_and_shares_lose_one_share():
    assert degrees_of_freedom(2 + 3, 2**2 + 3**2) == 4
    assert degrees_of_freedom(1, 4 * 0.25**2) == 0.75
