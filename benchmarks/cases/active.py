"""Active learning: the time of a query, and what its labels are worth beside random ones."""

from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import dunsup as du
from benchmarks.data import SHARED, blobs
from benchmarks.few_labels import N_LABELS, N_SPLITS, SETS, load
from benchmarks.harness import Contest, case, report

BATCH = 20


def query(n_classes):
    """Both have learnt from the same 100 labels, and pick 50 rows."""
    X = blobs(10_000_000, 32, n_classes)
    y = du.KMeans(n_classes, random_state=0).fit_predict(X[:10_000])[:N_LABELS]
    ours = du.ActiveLearner(random_state=0).fit(X, dict(enumerate(y)))
    peer = LogisticRegression().fit(X[:N_LABELS], y)

    def by_least_confidence():  # The cheapest doubt: a margin would take a partition of each row.
        return np.argsort(peer.predict_proba(X).max(axis=1))[:50]

    return Contest({"dunsup": partial(ours.query, X, 50), "scikit-learn": by_least_confidence})


def queried(X, truth, seed, **parameters):
    """The classes after `N_LABELS` labels, asked for in batches from none."""
    learner, labels = du.ActiveLearner(random_state=seed, **parameters), {}
    while len(labels) < N_LABELS:
        labels |= {row: truth[row] for row in learner.fit(X, labels).query(X, BATCH)}
    return learner.fit(X, labels).predict(X), list(labels)


def drawn(n_labels, estimator, X, truth, seed):
    rows = np.random.default_rng(seed).permutation(len(truth))[:n_labels]
    learner = du.ActiveLearner(estimator, random_state=seed)
    return learner.fit(X, dict(zip(rows, truth[rows], strict=True))).predict(X), rows


def quality(name):
    """The balanced accuracy on the rows that got no label, over 12 seeds."""
    if not SHARED.exists():
        yield f"Skipped: the public data is not in {SHARED}."
        return
    methods = {
        "100 by margin": queried,
        "100 by entropy": partial(queried, strategy="entropy"),
        "100 random": partial(drawn, 100, None),
        "300 random": partial(drawn, 300, None),
        "300, a forest": partial(drawn, 300, RandomForestClassifier(30)),
    }
    yield f"{'balanced accuracy, %':22}" + "".join(f"{who:>16}" for who in methods)
    X, truth = load(name)
    scores = [
        [_score(truth, *method(X, truth, seed)) for seed in range(N_SPLITS)]
        for method in methods.values()
    ]
    cells = [f"{np.mean(each):.1f} ± {np.std(each):.1f}" for each in scores]
    yield f"{name:22}" + "".join(f"{cell:>16}" for cell in cells)


def _score(truth, predicted, labelled):
    return 100 * balanced_accuracy_score(np.delete(truth, labelled), np.delete(predicted, labelled))


for n_classes in 2, 10:
    case(f"query-10Mx32-{n_classes}-classes", partial(query, n_classes))
for name in SETS:
    report(f"quality-active-{name}", partial(quality, name))
