import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing

from dunsup.preprocessing import StandardScaler


@pytest.fixture
def X():
    random = np.random.default_rng(0)
    return random.standard_normal((700, 7)) * np.logspace(-4, 4, 7) + np.arange(7)


@pytest.fixture
def counts():
    return scipy.sparse.random_array((2000, 300), density=0.01, format="csr", rng=0)


@pytest.mark.parametrize("with_mean", [True, False])
@pytest.mark.parametrize("with_std", [True, False])
@pytest.mark.parametrize("weights", [None, np.arange(700) % 3 / 7])
def test_results_are_those_of_scikit_learn(X, with_mean, with_std, weights):
    options = {"with_mean": with_mean, "with_std": with_std}
    ours = StandardScaler(**options).fit(da.from_array(X, (99, 3)), sample_weight=weights)
    theirs = preprocessing.StandardScaler(**options).fit(X, sample_weight=weights)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-10)
    assert_allclose(ours.inverse_transform(ours.transform(X)), X, atol=1e-11)


def test_partial_fits_add_up_to_one_fit(X):
    ours, theirs = StandardScaler(), preprocessing.StandardScaler().fit(X)
    for part in np.split(X, [1, 300]):
        ours.partial_fit(part)
    assert ours.n_samples_seen_ == ours.n_rows_ == 700
    for name in ["mean_", "var_", "scale_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-11)


def test_a_failed_partial_fit_loses_nothing(X):
    model = StandardScaler().fit(X)
    before = model.transform(X)
    with pytest.raises(ValueError, match=r"row 0, column 0: .*NaN"):
        model.partial_fit(X * np.nan)
    assert_array_equal(model.transform(X), before)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weights", [None, np.linspace(0, 1, 700)])
def test_a_constant_column_scales_to_zero(X, dtype, weights):
    X[:, 2] = 0.1
    X = X.astype(dtype)
    model = StandardScaler().fit(da.from_array(X, 33), sample_weight=weights)
    assert model.scale_[2] == 1
    assert_array_equal(model.transform(X)[:, 2], 0)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2e4), (np.float64, 1e9)])
def test_columns_far_from_zero_keep_their_spread(dtype, offset):
    near = np.tile([0, 0.25, 3, 3.25], 999)[:, None]
    result = StandardScaler().fit_transform((near + offset).astype(dtype))
    assert result.dtype == dtype
    assert_allclose(result, preprocessing.scale(near), atol=1e-6)


def test_sparse_rows_are_scaled_without_centring_however_they_come(counts):
    model = StandardScaler().fit(counts)
    expected = preprocessing.StandardScaler(with_mean=False).fit_transform(counts.toarray())
    result = model.transform(counts)
    assert result.nnz == counts.nnz
    assert_allclose(result.toarray(), expected)
    assert_array_equal(model.transform(counts.toarray()), result.toarray())
    assert_allclose(model.inverse_transform(result).toarray(), counts.toarray())


def test_a_model_that_centres_does_so_for_sparse_rows_too(counts):
    model = StandardScaler().fit(counts.toarray())
    assert_array_equal(model.transform(counts), model.transform(counts.toarray()))


def test_columns_keep_their_names(X):
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    model = StandardScaler().set_output(transform="pandas").fit(frame)
    assert list(model.transform(frame).columns) == list("abcdefg")


@pytest.mark.filterwarnings("error")
def test_the_inverse_takes_the_unnamed_result_of_named_columns(X):
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    model = StandardScaler().fit(frame)
    assert_allclose(model.inverse_transform(model.transform(frame)), X, atol=1e-11)
