"""How well a classifier tells the labels that it was not given."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from dunsup.engine import Dataset
from dunsup.numerics.arrays import Vector
from dunsup.semi_supervised.labels import Labels

_FOLDS = 3


def stratified_folds(labels: Labels, count: int) -> Vector:
    """The fold of each label. A class's labels are dealt out in turn."""
    folds = np.empty(len(labels.rows), int)
    folds[np.argsort(labels.codes, kind="stable")] = np.arange(len(folds)) % count
    return folds


def cross_validated_accuracy(estimator: Any, data: Dataset, labels: Labels) -> float:
    """The share of a class's labels that are predicted when hidden, averaged over the classes.

    It takes three fits on all rows. A class's only label is never hidden.
    """
    folds, is_tested = stratified_folds(labels, _FOLDS), labels.counts > 1
    if not is_tested.any():
        raise ValueError("Each class has a single label, so none can be hidden to score a fit.")
    folds[~is_tested[labels.codes]] = -1
    values, hits = labels.gathered(data).values, np.zeros(len(labels.classes))
    for fold in np.unique(folds[folds >= 0]):
        is_hidden = folds == fold
        shown = replace(labels, rows=labels.rows[~is_hidden], codes=labels.codes[~is_hidden])
        guesses, codes = (
            clone(estimator).fit(data, shown).predict(values[is_hidden]),
            labels.codes[is_hidden],
        )
        hits += np.bincount(codes, guesses == labels.classes[codes], len(hits))
    return float((hits / labels.counts)[is_tested].mean())
