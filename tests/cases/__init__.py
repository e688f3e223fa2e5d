"""The estimators that the shared suite tests. Each module here has a dict of them, `CASES`."""

import importlib
import pkgutil
from typing import NamedTuple

import numpy as np
import sklearn.cluster
from sklearn.base import clone

from dunsup.density.base import Density
from tests.rows import blobs

k_means = sklearn.cluster.KMeans(3, n_init=5, random_state=0)
X = blobs()
X.flags.writeable = False


class Case(NamedTuple):
    model: object
    oracle: object
    """An independent estimator with the same main result, or a function that checks that."""
    iterates: bool = False
    draws_rows: bool = False
    """Whether the fit samples rows, so that weights equal repeated rows only on average."""
    sparse_as: object = None
    """The parameters with which dense rows give the result of sparse ones, if not the same."""
    memory_limit: str = "800kB"
    """A tight limit under which 6,000 rows are fitted."""
    make_rows: object = blobs
    """Makes the input, of 600 rows by default and 5 columns."""
    guidance: object = None
    """A function of the rows that gives the labels or pairs for `fit`, by keyword."""
    parameters_to_check: object = None
    """Those with which scikit-learn's conformance checks run, if not the defaults."""
    expected_failures: object = None
    """The conformance checks that do not apply, each with the reason."""

    @property
    def rows(self):
        rows = self.make_rows()
        rows.flags.writeable = False
        return rows

    def fit(self, X, like=None, **weights):
        """A new model of `X`, which holds the rows `like`, or the case's own, in some form."""
        given = self.guidance(self.rows if like is None else like) if self.guidance else {}
        return clone(self.model).fit(X, **given, **weights)


def all_cases():
    modules = [
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    ]
    return {name: case for module in modules for name, case in module.CASES.items()}


def main_result(model, rows):
    if hasattr(model, "kneighbors"):
        return model.kneighbors(rows)[0]
    if isinstance(model, Density):
        return model.score_samples(rows)
    return model.predict(rows) if hasattr(model, "predict") else model.transform(rows)


def few_labels(rows):
    """The guidance of a classifier: every tenth row has its blob as its class."""
    blob = np.random.default_rng(0)
    blob.standard_normal((3 + len(rows), 5))  # What `blobs` draws first.
    return {"y": np.where(np.arange(len(rows)) % 10, -1, blob.integers(3, size=len(rows)))}


def word_counts(n_rows=600):
    """Documents that mix a topic of the first two words and a topic of the other three."""
    random = np.random.default_rng(0)
    topics = [[0.7, 0.3, 0, 0, 0], [0, 0, 0.5, 0.3, 0.2]]
    return random.multinomial(30, random.dirichlet([0.2, 0.2], n_rows) @ topics).astype(float)


def same_partition_as(peer):
    def check(labels):
        pairs = set(zip(labels, peer.fit_predict(X), strict=True))
        assert len(pairs) == len(set(labels)) == peer.n_clusters

    return check
