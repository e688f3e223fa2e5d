import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition

from dunsup.decomposition import TruncatedSVD
from dunsup.engine import settings

ALGORITHMS = ["auto", "covariance_eigh", "tsqr", "randomized", "arpack"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("shape", [(900, 40), (40, 300)])
def test_the_model_is_that_of_scikit_learn(with_spectrum, algorithm, kind, shape):
    X = with_spectrum(shape, 100 * 0.7 ** np.arange(30)) + 0.3
    with settings.override(block_size="30kB"):
        ours = TruncatedSVD(4, algorithm=algorithm, random_state=0).fit(kind(X))
    theirs = decomposition.TruncatedSVD(4, algorithm="arpack", random_state=0).fit(X)
    for name in ["components_", "singular_values_", "explained_variance_ratio_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, atol=1e-7)
    reduced = ours.transform(kind(X))
    assert_allclose(reduced, theirs.transform(X), atol=1e-6)
    assert_allclose(ours.inverse_transform(reduced), theirs.inverse_transform(reduced), atol=1e-6)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e3), (np.float64, 1e7)])
def test_rows_far_from_zero_keep_their_later_components(with_spectrum, algorithm, dtype, offset):
    X = (with_spectrum((900, 40), 100 * 0.7 ** np.arange(30)) + offset).astype(dtype)
    model, exact = TruncatedSVD(4, algorithm=algorithm, random_state=0).fit(X), X.astype(float)
    _, values, components = np.linalg.svd(exact, full_matrices=False)
    assert_allclose(model.singular_values_, values[:4], rtol=1e-5)
    assert_allclose(model.explained_variance_, np.var(exact @ components[:4].T, axis=0), rtol=1e-4)
    reduced = np.abs(model.transform(X))[:, 1:]
    assert_allclose(reduced, np.abs(exact @ model.components_.T)[:, 1:], atol=1e-4)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_weights_count_as_repeated_rows(with_spectrum, algorithm):
    X, weights = with_spectrum((90, 30), 0.7 ** np.arange(30)) + 0.01, np.arange(90) % 3
    ours = TruncatedSVD(3, algorithm=algorithm, random_state=0).fit(X, sample_weight=weights)
    theirs = decomposition.TruncatedSVD(3, algorithm="arpack").fit(X.repeat(weights, axis=0))
    assert_allclose(ours.singular_values_, theirs.singular_values_)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_counts_of_words_give_the_singular_values_of_arpack(dtype):
    random = np.random.default_rng(0)
    words = random.zipf(1.2, 60_000) % 5000
    X = scipy.sparse.csr_array(
        (np.ones(60_000, dtype), (random.integers(3000, size=60_000), words))
    )
    model = TruncatedSVD(30, random_state=0).fit(X)
    assert model.solver_ == "randomized"
    expected = scipy.sparse.linalg.svds(X.astype(float), 30, return_singular_vectors=False, rng=0)
    assert_allclose(model.singular_values_, np.sort(expected)[::-1], rtol=1e-3)


def test_large_integers_do_not_wrap():
    model = TruncatedSVD(1).fit(np.full((3, 2), 2**30, np.int32))
    assert_allclose(model.singular_values_, [np.sqrt(6) * 2**30])
