"""The transductive SVM and label spreading: their speed, and their errors on public sets."""

import warnings
from functools import partial

import numpy as np
import sklearn.semi_supervised
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import dunsup as du
from benchmarks.few_labels import error_table, supervised, transductive
from benchmarks.harness import Contest, case, report
from dunsup.numerics.arrays import dense

N_LABELS = 1000


def overlapping(n_rows, n_columns, n_classes, spread):
    """Unit-variance blobs whose centres have this deviation, their classes, and a few labels."""
    random = np.random.default_rng(0)
    centres = spread * random.standard_normal((n_classes, n_columns), np.float32)
    truth = random.integers(n_classes, size=n_rows)
    X = random.standard_normal((n_rows, n_columns), np.float32) + centres[truth]
    return X, truth, np.where(np.arange(n_rows) < N_LABELS, truth, -1)


def against_all_labels(n_classes, spread):
    """The loss is the error. The peer sees a thousand times the labels, so it may be a bit less."""
    X, truth, y = overlapping(1_000_000, 32, n_classes, spread)
    contenders = {
        "dunsup, 1,000 labels": lambda: du.TransductiveSVM(random_state=0).fit(X, y),
        "LinearSVC, all labels": lambda: LinearSVC().fit(X, truth),
    }
    return Contest(contenders, lambda model: 1 - model.score(X, truth), tolerance=0.1)


def spreading(spread):
    """The loss is the error on the unlabelled rows."""
    X, truth, y = overlapping(100_000, 16, 10, spread)
    contenders = {
        "dunsup": du.LabelSpreading(),
        "scikit-learn": sklearn.semi_supervised.LabelSpreading("knn", n_jobs=-1),
    }
    return Contest(
        {who: partial(model.fit, X, y) for who, model in contenders.items()},
        lambda model: np.mean(model.transduction_[N_LABELS:] != truth[N_LABELS:]),
    )


def quietly(methods):
    with warnings.catch_warnings(action="ignore"):
        yield from error_table(methods)


def on_dense_rows(method):
    """Neighbours are not searched among sparse rows that are as wide as those of text."""
    return lambda split: method(split._replace(X=dense(split.X)))


SVMS = {
    "LinearSVC": supervised(LinearSVC(random_state=0)),
    "ours, labels alone": transductive(du.TransductiveSVM(unlabelled_weight=0)),
    "TransductiveSVM": transductive(du.TransductiveSVM()),
}
GRAPHS = {
    "1-NN": supervised(KNeighborsClassifier(1)),
    "LabelSpreading": on_dense_rows(transductive(du.LabelSpreading())),
}

case("tsvm-1Mx32", partial(against_all_labels, 2, 0.4))
case("label-spreading-100kx16", partial(spreading, 1.0))
report("tsvm-errors", partial(quietly, SVMS))
report("label-spreading-errors", partial(quietly, GRAPHS))
