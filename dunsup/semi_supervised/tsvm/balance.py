"""Each class's share of the unlabelled rows, which the fit then holds fixed.

The labels' own shares are off by chance, 5 points for 100 labels, and a boundary that has to match
them cuts into a class. So the unlabelled rows are counted by what the supervised SVM predicts, and
each prediction stands for the classes that it turns out to have in cross-validation. A perfect SVM
then gives the true shares, and one that knows nothing gives those of the labels.

That takes the labelled rows for a random draw. If they plainly are none, since each class got as
many or the doubtful ones were picked, or if they are too few to tell, the predictions are counted
as they are.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import chdtrc, rel_entr

from dunsup.numerics.arrays import Matrix, Vector
from dunsup.semi_supervised.labels import Labels
from dunsup.semi_supervised.validation import stratified_folds

_N_FOLDS = 5
# The chance that a random draw is taken for none.
_SIGNIFICANCE = 0.01


def estimated_shares(
    labels: Labels, weights: Vector, predict_without: Callable[[Vector], Vector]
) -> Vector:
    """For rows of these weights. The function gives their classes by an SVM of the other labels."""
    n_classes, n_labels = len(labels.classes), len(labels.rows)
    counts, unlabelled = weights[labels.rows] / weights[labels.rows].mean(), weights.copy()
    unlabelled[labels.rows] = 0
    shares = np.bincount(labels.codes, counts, n_classes) / n_labels
    if not unlabelled.any():
        return shares
    if n_labels < _N_FOLDS * n_classes:
        classes = predict_without(labels.rows[:0])
        return np.bincount(classes, unlabelled, n_classes) / unlabelled.sum()
    folds, is_alone = stratified_folds(labels, _N_FOLDS), labels.counts[labels.codes] == 1
    outcomes, predicted = np.zeros((n_classes, n_classes)), np.zeros(n_classes)
    for fold in range(_N_FOLDS):
        is_held = folds == fold
        classes = predict_without(labels.rows[is_held & ~is_alone])
        np.add.at(outcomes, (classes[labels.rows[is_held]], labels.codes[is_held]), counts[is_held])
        predicted += np.bincount(classes, unlabelled, n_classes) / unlabelled.sum() / _N_FOLDS
    table = np.array([outcomes.sum(axis=1), predicted * (len(weights) - n_labels)])
    if _rows_differ(table):
        return predicted
    outcomes += shares  # One more label keeps a rare prediction from being taken at its word.
    return predicted @ (outcomes / outcomes.sum(axis=1, keepdims=True))


def _rows_differ(table: Matrix) -> bool:
    """Whether two rows of counts have other proportions than chance explains, by the G-test."""
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return bool(chdtrc(table.shape[1] - 1, 2 * rel_entr(table, expected).sum()) < _SIGNIFICANCE)
