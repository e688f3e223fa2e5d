import numpy as np
import pytest
import scipy.sparse
import sklearn.decomposition
import sklearn.kernel_approximation

import dunsup as du
from dunsup.engine import settings
from tests.rows import blobs, in_blocks

X, NEW = np.split(blobs(700, 8, 4), [600])
KERNELS = [
    {"kernel": "rbf", "gamma": 0.01},
    {"kernel": "poly", "gamma": 0.02, "degree": 3, "coef0": 2},
    {"kernel": "cosine"},
    {"kernel": "linear"},
]
kernels = pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel["kernel"])
layouts = pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])


def through(n_landmarks, n_components=4, **parameters):
    return du.KernelPCA(
        n_components, exact=False, n_landmarks=n_landmarks, random_state=0, **parameters
    )


def error(found, expected):
    """The largest difference up to signs, as a share of a component's standard deviation."""
    signs = np.sign(np.sum(found * expected, axis=0))
    return (abs(found * signs - expected) / expected.std(axis=0)).max()


@kernels
@layouts
def test_an_exact_fit_is_scikit_learns(kernel, layout):
    model = du.KernelPCA(4, **kernel).fit(layout(X))
    peer = sklearn.decomposition.KernelPCA(4, **kernel).fit(X)
    assert model.exact_
    np.testing.assert_allclose(model.eigenvalues_, peer.eigenvalues_)
    np.testing.assert_allclose(model.eigenvectors_, peer.eigenvectors_, atol=1e-8)
    for new in NEW, scipy.sparse.csr_array(NEW):
        np.testing.assert_allclose(model.transform(new), peer.transform(NEW), atol=1e-7)


@kernels
def test_by_default_all_components_with_variance_are_kept(kernel):
    model = du.KernelPCA(**kernel).fit(X[:50])
    peer = sklearn.decomposition.KernelPCA(**kernel).fit(X[:50])
    np.testing.assert_allclose(model.transform(NEW), peer.transform(NEW), atol=1e-7)
    assert model.explained_variance_ratio_.sum() == pytest.approx(1)


@kernels
@layouts
def test_more_landmarks_come_closer_to_the_exact_result(kernel, layout):
    exact = du.KernelPCA(4, **kernel).fit(X)
    models = [through(count, **kernel).fit(layout(X)) for count in (6, 60, 590)]
    few, some, many = (error(model.transform(NEW), exact.transform(NEW)) for model in models)
    assert not models[-1].exact_
    assert few > 10 * some
    assert many < max(some / 10, 1e-9)
    assert many < 1e-3
    ratios = models[-1].explained_variance_ratio_
    np.testing.assert_allclose(ratios, exact.explained_variance_ratio_, rtol=1e-5)


def test_the_landmark_form_is_the_pca_of_all_rows_nystroem_features():
    model = through(40, gamma=0.01).fit(in_blocks(X, 3))
    features = sklearn.kernel_approximation.Nystroem(gamma=0.01, n_components=40).fit(model.X_fit_)
    pca = sklearn.decomposition.PCA(4).fit(features.transform(X))
    assert error(model.transform(NEW), pca.transform(features.transform(NEW))) < 1e-8


@pytest.mark.parametrize("n_columns", [2, 6, 12, 32])
def test_float32_rows_far_from_zero_give_the_float64_result(n_columns):
    rows = (blobs(3000, n_columns, 8, spread=2) + 1e4).astype(np.float32)
    found, expected = (through(200).fit_transform(rows.astype(kind)) for kind in ("f4", "f8"))
    assert found.dtype == np.float32
    assert error(found, expected) < 1e-4


@pytest.mark.parametrize("model", [du.KernelPCA(2), through(50, 2)], ids=["exact", "landmarks"])
@pytest.mark.parametrize("unit", [1e-20, 1e4])
def test_the_default_width_finds_far_blobs_in_many_dimensions(model, unit):
    labels = np.arange(300) % 3
    rows = np.random.default_rng(0).standard_normal((303, 1000))
    rows = (unit * (rows[3:] + 20 * rows[labels])).astype(np.float32)
    found = model.fit_transform(rows)
    assert abs(found - found[labels]).max() < 0.02 * found.std()


def test_wide_sparse_rows_are_never_made_dense(tmp_path):
    rows = scipy.sparse.random_array((900, 20_000), density=1e-3, rng=0, format="csr")
    with settings.override(memory_limit="20MB"):
        model = through(200, kernel="cosine").fit(rows)
    du.save(model, tmp_path / "model.zarr")
    assert scipy.sparse.issparse(model.X_fit_)
    np.testing.assert_array_equal(
        du.load(tmp_path / "model.zarr").transform(rows), model.transform(rows)
    )


@pytest.mark.parametrize("exact", [True, False])
def test_components_beyond_the_rank_are_zero_or_left_out(exact):
    model = du.KernelPCA(10, kernel="linear", exact=exact, n_landmarks=50)
    assert list(model.fit_transform(X).any(axis=0)) == [True] * 8 + [False] * 2
    assert model.set_params(remove_zero_eig=True).fit_transform(X).shape == (600, 8)


def test_a_row_far_from_all_is_finite():
    model = through(30).fit(X.astype(np.float32))
    far, farther = model.transform(np.float32([[1e5] * 8, [-3e38] * 8]))
    np.testing.assert_array_equal(far, farther)


def test_many_rows_are_not_exact_and_the_fit_says_so():
    with pytest.warns(UserWarning, match="4,001 rows are too many.* 20 landmarks"):
        assert not du.KernelPCA(2, n_landmarks=20).fit(blobs(4001)).exact_


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (through(3), X, "4 components cannot be found with n_landmarks=3"),
        (du.KernelPCA(), X[[0] * 9], "all rows are the same"),
        (through(5, None), X[[0] * 9], "all rows are the same"),
        (du.KernelPCA(kernel="poly", gamma=1, degree=200), X, "overflow"),
        (through(9, kernel="poly", gamma=1, degree=100), X, "overflow"),
    ],
)
def test_what_cannot_be_fitted_gets_a_reason(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.fit(rows)


def test_an_exact_fit_over_the_memory_limit_is_refused():
    with settings.override(memory_limit="2MB"), pytest.raises(MemoryError, match="exact=False"):
        du.KernelPCA(2).fit(X)
