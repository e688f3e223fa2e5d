"""PCA and the singular value decomposition."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask_ml.decomposition
import numpy as np
import scipy.linalg
import scipy.sparse
import sklearn.decomposition
from threadpoolctl import threadpool_limits

import dunsup as du
from benchmarks import data
from benchmarks.harness import Contest, case

# Of chunks from 1,000 to 150,000 rows of 128 columns, the peers are quickest on about these.
_QR_CHUNKS, _RANDOMIZED_CHUNKS = (4000, -1), (20_000, -1)


def _on_dask(work: Callable[[], Any]) -> Callable[[], Any]:
    """Dask's own threads fill the cores, so it is quickest with one BLAS thread a task."""

    def limited() -> Any:
        with threadpool_limits(1, "blas"):
            return work()

    return limited


def variance_left(X: Any) -> Callable[[Any], float]:
    """The share of the variance that a model's components leave out, measured in float64."""
    pieces = [slice(first, first + 20_000) for first in range(0, X.shape[0], 20_000)]
    mean = np.ravel(X.mean(axis=0, dtype=np.float64))
    total = sum((X[rows].astype(np.float64) ** 2).sum() for rows in pieces)
    total -= X.shape[0] * mean @ mean

    def loss(model: Any) -> float:
        basis = np.linalg.qr(np.asarray(model.components_, np.float64).T)[0]
        return 1 - sum(np.square(X[rows] @ basis - mean @ basis).sum() for rows in pieces) / total

    return loss


def pca_tall() -> Contest:
    X = data.blobs(2_000_000, 128, 16)

    def with_dask_ml(solver: str, chunks: tuple[int, int]) -> Callable[[], Any]:
        model = dask_ml.decomposition.PCA(10, svd_solver=solver, random_state=0)
        return _on_dask(partial(model.fit, da.from_array(X, chunks, name=False)))

    contenders = {
        "dunsup": lambda: du.PCA(10).fit(X),
        "scikit-learn": lambda: sklearn.decomposition.PCA(10).fit(X),
        "dask-ml, randomized": with_dask_ml("randomized", _RANDOMIZED_CHUNKS),
        "dask-ml, tsqr": with_dask_ml("tsqr", _QR_CHUNKS),
    }
    return Contest(contenders, variance_left(X), tolerance=1e-7)


def pca_fashion() -> Contest:
    X = data.fashion_mnist()

    def bare() -> None:  # It does not centre, so it has no result to compare.
        scipy.linalg.eigh(X.T @ X, subset_by_index=(784 - 50, 783))

    contenders = {
        "dunsup": lambda: du.PCA(50).fit(X),
        "X.T @ X and eigh": bare,
        "scikit-learn": lambda: sklearn.decomposition.PCA(50).fit(X),
    }
    return Contest(contenders, variance_left(X), tolerance=1e-7)


def pca_wide() -> Contest:
    """Rows whose singular values fall slowly, as 1 / sqrt(i)."""
    X = np.random.default_rng(0).standard_normal((20_000, 10_000), np.float32)
    X /= np.sqrt(np.arange(1, 10_001, dtype=np.float32))
    contenders = {
        "dunsup": lambda: du.PCA(20, random_state=0).fit(X),
        "scikit-learn": lambda: sklearn.decomposition.PCA(20, random_state=0).fit(X),
    }
    return Contest(contenders, variance_left(X), tolerance=1e-5)


def pca_sparse() -> Contest:
    """Log counts of 200 draws a row, from one of 30 skewed distributions over the columns."""
    random, (n_rows, n_columns), n_draws = np.random.default_rng(0), (200_000, 20_000), 200
    rates = random.lognormal(0, 1.5, n_columns) * random.lognormal(0, 0.7, (30, n_columns))
    groups, columns = random.integers(30, size=n_rows), np.empty((n_rows, n_draws), np.int32)
    for group, rate in enumerate(rates):
        shape = (np.sum(groups == group), n_draws)
        columns[groups == group] = random.choice(n_columns, shape, p=rate / rate.sum())
    starts = np.arange(0, columns.size + 1, n_draws, dtype=np.int32)
    ones = np.ones(columns.size, np.float32)
    X = scipy.sparse.csr_array((ones, columns.ravel(), starts), (n_rows, n_columns))
    X.sum_duplicates()
    X = X.log1p()
    contenders = {
        "dunsup": lambda: du.PCA(50, random_state=0).fit(X),
        "scikit-learn": lambda: sklearn.decomposition.PCA(50, random_state=0).fit(X),
    }
    return Contest(contenders, variance_left(X), tolerance=1e-4)


def tall_svd(condition: float, with_u: bool) -> Contest:
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.standard_normal((128, 128)))[0]
    mixing = condition ** -np.linspace(0, 1, 128)[:, None] * rotation
    X = random.standard_normal((2_000_000, 128)) @ mixing
    lazy = da.from_array(X, _QR_CHUNKS, name=False)

    def computed(svd: Callable[[Any], Any]) -> Any:
        U, s, Vt = svd(lazy)
        return dask.compute(U if with_u else None, s, Vt)

    def loss(result: Any) -> float:
        """The worst of the errors of orthogonality and of reconstruction."""
        U, s, Vt = result
        if U is None:
            return np.abs(np.linalg.norm(X @ Vt.T, axis=0) - s).max() / s[0]
        gaps = U[:100_000] * s @ Vt - X[:100_000]
        return max(np.abs(U.T @ U - np.eye(128)).max(), np.linalg.norm(gaps) / s[0])

    contenders = {
        "dunsup": lambda: computed(partial(du.svd, compute_u=with_u)),
        "dask.array.linalg.svd": _on_dask(lambda: computed(da.linalg.svd)),
    }
    return Contest(contenders, loss, good_enough=1e-13)


case("pca-2Mx128", pca_tall)
case("pca-fashion", pca_fashion)
case("pca-wide", pca_wide)
case("pca-sparse", pca_sparse)
for name, condition in [("svd-2Mx128", 1.0), ("svd-2Mx128-ill", 1e10)]:
    case(name, partial(tall_svd, condition, with_u=False))
    case(f"{name}-with-u", partial(tall_svd, condition, with_u=True))
