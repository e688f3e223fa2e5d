"""Co-training beside each view's own classifier."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

import dunsup as du
from benchmarks.data import SHARED
from benchmarks.few_labels import SETS, error_table, load, supervised, transductive
from benchmarks.harness import report

MFEAT_PAIRS = [("fou", "kar"), ("fou", "fac"), ("pix", "zer"), ("kar", "mor")]


def on_columns(columns, split):
    return supervised(LogisticRegression(max_iter=1000))(split._replace(X=split.X[:, columns]))


def methods(first, n_columns):
    """`first` has the numbers of the first view's columns."""
    return {
        "first view": partial(on_columns, first),
        "second view": partial(on_columns, np.setdiff1d(np.arange(n_columns), first)),
        "both, no rounds": transductive(du.CoTraining(views=[first], n_rounds=0)),
        "co-training": transductive(du.CoTraining(views=[first])),
    }


def two_views():
    """Real views of handwritten digits, with 2 labels a class."""
    for pair in MFEAT_PAIRS if SHARED.exists() else ():
        first, both = (load("mfeat", views)[0].shape[1] for views in (pair[:1], pair))
        yield " and ".join(pair)
        yield from error_table(methods(np.arange(first), both), ["mfeat"], per_class=2, views=pair)


def halves(name):
    """The default views, which are no real ones in these sets, with 100 labels."""
    return error_table(
        {
            "logistic": partial(on_columns, slice(None)),
            "no rounds": transductive(du.CoTraining(n_rounds=0)),
            "co-training": transductive(du.CoTraining()),
        },
        [name],
    )


report("quality-co-training-two-views", two_views)
for name in SETS:
    report(f"quality-co-training-{name}", partial(halves, name))
