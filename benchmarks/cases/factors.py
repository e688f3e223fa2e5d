"""NMF and kernel PCA.

An NMF case is the time to one objective. scikit-learn has its quickest solver and start, and stops
while it is still gaining. dunsup gets the iterations that it needs to do at least as well.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special
import sklearn.decomposition
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

import dunsup as du
from benchmarks import corpora, data
from benchmarks.harness import Contest, case

_KL = "kullback-leibler"
_N_COMPONENTS = 20


def _posts() -> Any:
    corpus = corpora.newsgroups()
    return scipy.sparse.vstack([corpus.train, corpus.test], "csr", np.float32)


def _weighted_posts() -> Any:
    return TfidfTransformer().fit_transform(_posts())


def _objective(X: Any, loss: str, components: np.ndarray) -> float:
    """The loss of some components, with the best codes for them."""
    coder = du.NMF(_N_COMPONENTS, beta_loss=loss, max_iter=1, tol=0).fit(X[:100])
    coder.components_ = H = components.astype(np.float64)
    W, total = coder.transform(X).astype(np.float64), 0.0
    for first in range(0, len(W), 500):
        rows = scipy.sparse.coo_array(X[first : first + 500], dtype=np.float64)
        codes, x = W[first : first + 500], rows.data
        y = (codes @ H)[rows.coords]
        if loss == _KL:
            total += np.sum(x * np.log(x / y) - x) + codes.sum(axis=0) @ H.sum(axis=1)
        else:
            total += np.sum(x * (x / 2 - y)) + np.vdot(codes.T @ codes, H @ H.T) / 2
    return total


def nmf(make: Callable[[], Any], loss: str, ours: int, theirs: int, n_seeds: int = 1) -> Contest:
    """With so many iterations for each, and the mean objective of a fit for each seed."""
    X = make()
    quickest = {"solver": "mu"} if loss == _KL else {"solver": "cd", "init": "nndsvd"}

    def fits(kind: Any, **parameters: Any) -> list[np.ndarray]:
        model = partial(kind, _N_COMPONENTS, beta_loss=loss, tol=0, **parameters)
        return [model(random_state=seed).fit(X).components_ for seed in range(n_seeds)]

    contenders = {
        "dunsup": partial(fits, du.NMF, max_iter=ours),
        "scikit-learn": partial(fits, sklearn.decomposition.NMF, max_iter=theirs, **quickest),
    }
    return Contest(contenders, lambda found: np.mean([_objective(X, loss, H) for H in found]))


def kernel_pca() -> Contest:
    X, gamma = data.blobs(500_000, 32, 16), 1 / 160  # The default: 1 over the total variance.
    ours = du.KernelPCA(10, gamma=gamma, n_landmarks=1000, exact=False, random_state=0)
    theirs = make_pipeline(
        Nystroem(gamma=gamma, n_components=1000, random_state=0),
        sklearn.decomposition.PCA(10, copy=False),
    )

    def left_out(model: Any) -> float:
        """Of a row's squared length in feature space, which is 1, what the components miss."""
        return 1 - model.transform(X[::10]).var(axis=0, dtype=np.float64).sum()

    contenders = {"dunsup": partial(ours.fit, X), "Nystroem and PCA": partial(theirs.fit, X)}
    return Contest(contenders, left_out, tolerance=1e-5)


case("nmf-newsgroups", partial(nmf, _weighted_posts, "frobenius", 15, 25, n_seeds=3))
case("nmf-fashion", partial(nmf, data.fashion_mnist, "frobenius", 32, 100))
case("nmf-fashion-rough", partial(nmf, data.fashion_mnist, "frobenius", 10, 20))
case("nmf-kl-newsgroups", partial(nmf, _posts, _KL, 31, 60))
case("nmf-kl-fashion", partial(nmf, data.fashion_mnist, _KL, 17, 30))
case("kernel-pca", kernel_pca)
