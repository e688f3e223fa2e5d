import numpy as np
import sklearn.decomposition

import dunsup as du
from tests.cases import Case, X, word_counts

PEERS = {"frobenius": "cd", "kullback-leibler": "mu"}


def has_scikit_learns_codes(loss):
    """A factorization is not unique, but the best codes for its components are."""

    def check(codes):
        rows = word_counts()
        components = nmf(loss).fit(rows).components_
        expected, *_ = sklearn.decomposition.non_negative_factorization(
            rows, H=components, update_H=False, beta_loss=loss, solver=PEERS[loss], tol=1e-9
        )
        np.testing.assert_allclose(codes, expected, atol=2e-3 * expected.max())

    return check


def nmf(loss):
    return du.NMF(2, beta_loss=loss, random_state=0)


exact = sklearn.decomposition.KernelPCA(2, kernel="rbf", gamma=1 / X.var(axis=0).sum())


def is_nearly_exact(rows):
    expected = exact.fit_transform(X)
    np.testing.assert_allclose(rows * np.sign(rows[0] * expected[0]), expected, atol=0.02)


CASES = {
    "nmf": Case(
        nmf("frobenius"), has_scikit_learns_codes("frobenius"), True, make_rows=word_counts
    ),
    "nmf-divergence": Case(
        nmf("kullback-leibler"),
        has_scikit_learns_codes("kullback-leibler"),
        True,
        make_rows=word_counts,
    ),
    "kernel-pca": Case(
        du.KernelPCA(2, n_landmarks=600, exact=False, random_state=0), exact, memory_limit="60MB"
    ),
    "kernel-pca-landmarks": Case(
        du.KernelPCA(2, exact=False, n_landmarks=50, random_state=0),
        is_nearly_exact,
        draws_rows=True,
        memory_limit="3MB",
    ),
}
