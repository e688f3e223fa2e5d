"""Public sets with most of their labels hidden, and the table of each method's errors on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import clone
from sklearn.preprocessing import scale

from benchmarks.data import SHARED

PUBLISHED = ("g241c", "text", "digit1", "usps")
"""Those with the splits of Chapelle, Schölkopf and Zien, Semi-Supervised Learning, 2006."""
SETS = (*PUBLISHED, "mfeat", "shuttle")
MFEAT_VIEWS = ("fou", "fac", "kar", "pix", "zer", "mor")
N_SPLITS, N_LABELS = 12, 100


class Split(NamedTuple):
    """A set, and the rows whose labels a method may see."""

    X: Any
    truth: np.ndarray
    """Classes count from 0."""
    labelled: np.ndarray
    seed: int

    @property
    def y(self) -> np.ndarray:
        """The labels, with -1 for those that are hidden."""
        y = np.full(len(self.truth), -1)
        y[self.labelled] = self.truth[self.labelled]
        return y

    def error(self, predicted: np.ndarray) -> float:
        """The percentage of the unlabelled rows that are predicted wrongly."""
        return 100 * np.delete(predicted != self.truth, self.labelled).mean()


Method = Callable[[Split], np.ndarray]
"""Gives a class for every row."""


@cache
def load(name: str, views: tuple[str, ...] = MFEAT_VIEWS) -> tuple[Any, np.ndarray]:
    """Rows and classes. Columns of mfeat's `views` and of shuttle are standardized."""
    if name == "shuttle":
        table = pd.read_csv(SHARED / "numeric" / "shuttle.csv.gz")
        y, X = table.pop("Class"), scale(table.to_numpy(float))
    else:
        stored = np.load(path := SHARED / "ssl" / f"{name}.npz")
        y = stored["y"]
        if name == "mfeat":
            X = scale(np.hstack([stored[view] for view in views]).astype(float))
        else:
            X = scipy.sparse.load_npz(path).tocsr() if name == "text" else stored["X"]
    return X, np.unique(np.ravel(y), return_inverse=True)[1]


def splits(
    name: str, *, per_class: int | None = None, views: tuple[str, ...] = MFEAT_VIEWS
) -> list[Split]:
    """The published splits with 100 labels, or else seeded draws of 100, or of `per_class`."""
    X, truth = load(name, views)
    if name in PUBLISHED and per_class is None:
        chosen = list(np.load(SHARED / "ssl" / f"{name}.npz")["labeled100"])
    else:
        chosen = [_drawn(truth, per_class, seed) for seed in range(N_SPLITS)]
    return [Split(X, truth, np.sort(rows), seed) for seed, rows in enumerate(chosen)]


def _drawn(truth: np.ndarray, per_class: int | None, seed: int) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(truth))
    if per_class is None:
        return order[:N_LABELS]
    return np.concatenate([order[truth[order] == each][:per_class] for each in np.unique(truth)])


def supervised(classifier: Any) -> Method:
    """A classifier that is fitted to the labelled rows alone."""

    def method(split: Split) -> np.ndarray:
        rows = split.labelled
        return clone(classifier).fit(split.X[rows], split.truth[rows]).predict(split.X)

    return method


def transductive(estimator: Any) -> Method:
    """An estimator that is fitted to all rows, with the split's seed if it takes one."""

    def method(split: Split) -> np.ndarray:
        model = clone(estimator)
        if "random_state" in model.get_params():
            model.set_params(random_state=split.seed)
        return model.fit(split.X, split.y).transduction_

    return method


def error_table(
    methods: Mapping[str, Method], names: Sequence[str] = SETS, **draws: Any
) -> Iterator[str]:
    """Lines for `harness.report`: the mean and deviation of each method's error over `splits`."""
    if not SHARED.exists():
        yield f"Skipped: the public data is not in {SHARED}."
        return
    width = max(14, *map(len, methods)) + 2
    yield f"{'error, %':10}" + "".join(f"{who:>{width}}" for who in methods)
    for name in names:
        all_splits = splits(name, **draws)
        errors = [[each.error(method(each)) for each in all_splits] for method in methods.values()]
        cells = [f"{np.mean(each):.2f} ± {np.std(each):.2f}" for each in errors]
        yield f"{name:10}" + "".join(f"{cell:>{width}}" for cell in cells)
