import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from dunsup.engine import settings
from dunsup.preprocessing import Whitener


@pytest.fixture
def X():
    random = np.random.default_rng(0)
    return random.standard_normal((600, 6)) @ random.standard_normal((6, 6)) + np.arange(6)


def mahalanobis(X):
    return pdist(X[:40], "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array, da.from_array])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-10)])
@pytest.mark.parametrize("units", [1, np.logspace(-15, 15, 6)], ids=["plain", "wild"])
def test_euclidean_distance_becomes_mahalanobis_distance(X, kind, dtype, tolerance, units):
    scaled = (X * units).astype(dtype)
    with settings.override(block_size="4kB"):
        model = Whitener().fit(kind(scaled))
    white = np.asarray(model.transform(kind(scaled)))
    assert white.dtype == dtype
    assert_allclose(pdist(white[:40]), mahalanobis(scaled / np.float64(units)), rtol=tolerance)
    assert_allclose(model.inverse_transform(white) / units, X, atol=10 * tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1000])
def test_constant_and_dependent_columns_add_nothing(X, dtype, offset):
    X += offset
    more = np.column_stack([X, np.full(600, 0.1), X[:, 0], X[:, 1] + 3 * X[:, 2]]).astype(dtype)
    model = Whitener().fit(more)
    white = model.transform(more)
    assert model.rank_ == 6
    assert_array_equal(white[:, 6], 0)
    assert_allclose(pdist(white[:40]), mahalanobis(X), rtol=1e-3)
    assert_allclose(model.inverse_transform(white), more, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(("dtype", "gap"), [(np.float32, 1e-4), (np.float64, 1e-5)])
def test_nearly_equal_columns_are_told_apart(X, dtype, gap):
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    assert_allclose(np.cov(Whitener().fit_transform(X.astype(dtype)).T), np.eye(6), atol=1e-3)


def test_rows_that_are_all_the_same_become_zero():
    assert_array_equal(Whitener().fit_transform(np.full((5, 3), 0.1)), np.zeros((5, 3)))


def test_uncorrelated_columns_are_only_standardised():
    X = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    assert_allclose(Whitener().fit_transform(X * [5, 0.01] + 3), X * np.sqrt(3 / 4))


def test_weights_count_as_repeated_rows(X):
    weights = np.arange(600) % 4
    model = Whitener().fit(X, sample_weight=weights)
    assert_allclose(model.covariance_, np.cov(X.T, fweights=weights))


def test_too_many_columns_are_refused():
    with pytest.raises(MemoryError, match="Use PCA"):
        Whitener().fit(scipy.sparse.eye_array(1_000_000))
