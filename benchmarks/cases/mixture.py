"""Gaussian mixtures against scikit-learn, and mini-batch EM against batch EM."""

import warnings
from functools import partial

import numpy as np
import sklearn.mixture
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin

import dunsup as du
from benchmarks.cases import out_of_core
from benchmarks.commands import command
from benchmarks.harness import Contest, case, report

ITERATIONS = 20
# How far the means are apart, in standard deviations. Overlap is the worst case for our M-step.
DISTANCES = {"separated": 12.0, "overlapping": 3.0}
SHAPES = {
    "full-500kx16-k16": ("full", 500_000, 16, 16),
    "diag-1Mx32-k32": ("diag", 1_000_000, 32, 32),
    "full-100kx128-k10": ("full", 100_000, 128, 10),
}


def mixture_rows(sizes, n_columns, distance, seed=0):
    """float32 rows sorted by component, and the means. The seed changes only the noise."""
    random, noise = np.random.default_rng(0), np.random.default_rng([1, seed])
    means = distance / np.sqrt(2 * n_columns) * random.standard_normal((len(sizes), n_columns))
    skews = random.standard_normal((len(sizes), n_columns, n_columns)) / (4 * np.sqrt(n_columns))
    rows = noise.standard_normal((sum(sizes), n_columns), np.float32)
    for part, mean, skew in zip(np.split(rows, np.cumsum(sizes)[:-1]), means, skews, strict=True):
        part += part @ skew.astype(np.float32) + mean.astype(np.float32)
    return rows, means


def shuffled_rows(n_rows, n_columns, k, distance):
    rows, _ = mixture_rows([n_rows // k] * k, n_columns, distance)
    return np.random.default_rng(0).permutation(rows)


def cost(X, model):
    """Minus the mean log-likelihood, computed in float64 by neither contender."""
    parts = (np.float64(part) for part in (model.weights_, model.means_, model.covariances_))
    scores = [
        np.log(weight) + multivariate_normal(mean, covariance).logpdf(X)
        for weight, mean, covariance in zip(*parts, strict=True)
    ]
    return -logsumexp(scores, axis=0).mean()


def fit(model, X):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X)


def same_start(X, covariance_type, k):
    ones = np.ones((k, X.shape[1]), X.dtype)
    return {
        "n_components": k,
        "covariance_type": covariance_type,
        "weights_init": np.full(k, 1 / k, X.dtype),
        "means_init": X[:k],
        "precisions_init": ones
        if covariance_type == "diag"
        else np.stack(list(map(np.diag, ones))),
        "reg_covar": 1e-6,
        "tol": 0,
    }


def iterations(covariance_type, n_rows, n_columns, k, distance):
    X = shuffled_rows(n_rows, n_columns, k, distance)
    settings = same_start(X, covariance_type, k) | {"max_iter": ITERATIONS}
    contenders = {
        "dunsup": lambda: fit(du.GaussianMixture(**settings), X),
        "scikit-learn": lambda: fit(sklearn.mixture.GaussianMixture(**settings), X),
    }
    return Contest(contenders, partial(cost, X[:100_000]), tolerance=1e-5)


def defaults(covariance_type, n_rows, n_columns, k, distance):
    X = shuffled_rows(n_rows, n_columns, k, distance)
    settings = {"n_components": k, "covariance_type": covariance_type, "random_state": 0}
    contenders = {
        "dunsup": lambda: du.GaussianMixture(**settings).fit(X),
        "scikit-learn": lambda: sklearn.mixture.GaussianMixture(**settings).fit(X),
    }
    return Contest(contenders, partial(cost, X[:100_000]), tolerance=1e-4)


def variational(distance):
    X = shuffled_rows(500_000, 16, 16, distance)

    class Peer(sklearn.mixture.BayesianGaussianMixture):
        def _initialize_parameters(self, X, *_, **__):  # It has no parameter for the start.
            self._initialize(X, np.eye(16, dtype=X.dtype)[pairwise_distances_argmin(X, X[:16])])

    settings = {"n_components": 16, "reg_covar": 1e-6, "max_iter": ITERATIONS, "tol": 0}
    ours = partial(du.BayesianGaussianMixture, means_init=X[:16], merge_components=False)
    contenders = {
        "dunsup": lambda: fit(ours(**settings), X),
        "scikit-learn": lambda: fit(Peer(**settings), X),
    }
    return Contest(contenders, partial(cost, X[:100_000]), tolerance=1e-5)


def row_results(method, loss):
    X = shuffled_rows(500_000, 16, 16, DISTANCES["overlapping"])
    settings = same_start(X, "full", 16) | {"max_iter": 3}
    ours, peer = du.GaussianMixture(**settings), sklearn.mixture.GaussianMixture(**settings)
    contenders = {
        "dunsup": partial(getattr(fit(ours, X), method), X),
        "scikit-learn": partial(getattr(fit(peer, X), method), X),
    }
    return Contest(contenders, loss, tolerance=1e-5)


def mini_batch(distance):
    """Both fit with their defaults. The last of 16 components has the weight 1e-4."""
    rows = partial(mixture_rows, n_columns=16, distance=distance)
    X, _ = rows([1_333_200] * 15 + [2000])
    held_out, _ = rows([66_660] * 15 + [100], seed=1)
    contenders = {
        "dunsup, mini-batch EM": lambda: du.MiniBatchGaussianMixture(16, random_state=0).fit(X),
        "dunsup, batch EM": lambda: du.GaussianMixture(16, random_state=0).fit(X),
    }
    # Losses are about 25 nats a row, so this tolerance is under 0.001 of them.
    return Contest(contenders, partial(cost, held_out), tolerance=3.5e-5)


def peak_memory():
    """Whole commands on the 4 GB store: the time, and the largest peak of any process."""
    for method in "gmm", "minibatch-gmm", "bayesian-gmm":
        for workers in "", "--workers 2":
            options = f"--n-components {out_of_core.BLOBS} --memory-limit {out_of_core.LIMIT}"
            outputs = "-o model.zarr --write result.zarr --with log_density --overwrite --quiet"
            yield command(
                f"fit {method} blobs.zarr {options} {outputs} {workers}", out_of_core.store().parent
            )


for layout, distance in DISTANCES.items():
    for name, shape in SHAPES.items():
        case(f"gmm-20-iterations-{name}-{layout}", partial(iterations, *shape, distance))
        case(f"gmm-defaults-{name}-{layout}", partial(defaults, *shape, distance))
    case(f"gmm-variational-500kx16-k16-{layout}", partial(variational, distance))
case("gmm-score-samples", partial(row_results, "score_samples", lambda s: -s.mean(dtype=float)))
case("gmm-predict-proba", partial(row_results, "predict_proba", lambda p: p.std(dtype=float)))
case("gmm-minibatch-20Mx16-overlapping", partial(mini_batch, DISTANCES["overlapping"]))
case("gmm-minibatch-20Mx16-touching", partial(mini_batch, 6.0))
report("4GB-gmm-peak-memory", peak_memory)
