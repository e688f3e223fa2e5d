"""The semi-supervised mixture: an iteration beside the unsupervised one, and its errors."""

import warnings
from functools import cache, partial
from time import perf_counter

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning

import dunsup as du
from benchmarks.cases.mixture import DISTANCES, mixture_rows
from benchmarks.few_labels import SETS, error_table, load, supervised, transductive
from benchmarks.harness import report
from dunsup.engine.progress import listening

N_CLASSES, ITERATIONS = 16, 8


def iteration_seconds(model, *inputs):
    """The median time between the ends of two iterations."""
    ends = []

    def note(event):
        if event.unit == "iterations":
            ends.append(perf_counter())

    with listening(note), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(*inputs)
    return np.median(np.diff(ends[-ITERATIONS:]))


def iterations():
    """Both start near the true means, so that they share the rows out alike."""
    for layout, distance in DISTANCES.items():
        X, means = mixture_rows([2_000_000 // N_CLASSES] * N_CLASSES, 32, distance)
        order = np.random.default_rng(0).permutation(len(X))
        X, truth = X[order], order // (len(X) // N_CLASSES)
        y = np.where(np.arange(len(X)) % 1000, -1, truth)
        for covariance_type in "tied", "diag":
            settings = {"covariance_type": covariance_type, "max_iter": ITERATIONS, "tol": 0}
            ours = iteration_seconds(du.SemiSupervisedGaussianMixture(**settings), X, y)
            plain = du.GaussianMixture(N_CLASSES, means_init=means, reg_covar=1e-6, **settings)
            unsupervised = iteration_seconds(plain, X)
            yield (
                f"{layout}, {covariance_type}: {ours:.3f} s an iteration, "
                f"{ours / unsupervised:.2f}x the {unsupervised:.3f} s of GaussianMixture"
            )


def on_dense_rows(method, split):
    """Sparse rows are reduced to 50 components first, as the estimator's message advises."""
    if not isinstance(split.X, np.ndarray):
        split = split._replace(X=components())
    return method(split)


@cache
def components():
    return du.PCA(50, random_state=0).fit_transform(load("text")[0])


def quality(name):
    methods = {
        "shrunk LDA": supervised(LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")),
        "labelled only": transductive(du.SemiSupervisedGaussianMixture(unlabelled_weight=0)),
        "mixture": transductive(du.SemiSupervisedGaussianMixture()),
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Only one sample available")
        yield from error_table(
            {who: partial(on_dense_rows, m) for who, m in methods.items()}, [name]
        )


report("semi-gmm-iteration-2Mx32", iterations)
for name in SETS:
    report(f"quality-semi-gmm-{name}", partial(quality, name))
