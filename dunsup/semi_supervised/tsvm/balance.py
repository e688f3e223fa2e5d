"""Each class's share of the unlabelled rows, which the fit then holds fixed.

The labels' own shares are off by chance, 5 points for 100 labels, and a boundary that has to match
them cuts into a class. So the unlabelled rows are counted by what the supervised SVM predicts, and
each prediction stands for the classes that it turns out to have in cross-validation. A perfect SVM
then gives the true shares, and one that knows nothing gives those of the labels.

That takes the labelled rows for a random draw. If they plainly are none, since each class got as
many or the doubtful ones were picked, or if they are too few to tell, the predictions are counted
as they are.

With more columns than labels, the SVM's own intercepts would follow the counts of the labels and
little else, so those that suit the held-out labels are used.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, rel_entr

from dunsup.engine import Block
from dunsup.numerics.arrays import Matrix, Rows, Vector, take_rows
from dunsup.semi_supervised.intercepts import even_intercepts
from dunsup.semi_supervised.labels import Labels
from dunsup.semi_supervised.tsvm.objective import Scorer, winners
from dunsup.semi_supervised.validation import stratified_folds

_N_FOLDS = 5
# The chance that a random draw is taken for none.
_SIGNIFICANCE = 0.01


class Svm(NamedTuple):
    """A supervised SVM. Its scores are 0 at the mean of all rows."""

    scorer: Scorer
    intercepts: Vector

    def classes(self, values: Rows) -> Vector:
        return winners(self.scorer.scores(values) + self.intercepts)


def estimated_shares(sample: Block, labels: Labels, svm_without: Callable[[Vector], Svm]) -> Vector:
    """For these rows. The function gives the SVM of all labels but those of some rows."""
    n_classes, n_labels, weights = len(labels.classes), len(labels.rows), sample.weights_or_ones()
    counts, unlabelled = weights[labels.rows] / weights[labels.rows].mean(), weights.copy()
    unlabelled[labels.rows] = 0
    shares = np.bincount(labels.codes, counts, n_classes) / n_labels
    if not unlabelled.any():
        return shares

    are_few, is_alone = n_labels < _N_FOLDS * n_classes, labels.counts[labels.codes] == 1
    is_wide = n_labels < sample.values.shape[1] and shares.all() and not is_alone.all()
    if are_few and not is_wide:
        classes = svm_without(labels.rows[:0]).classes(sample.values)
        return np.bincount(classes, unlabelled, n_classes) / unlabelled.sum()
    folds = stratified_folds(labels, _N_FOLDS)
    svms = [svm_without(labels.rows[(folds == fold) & ~is_alone]) for fold in np.unique(folds)]
    if is_wide:
        svms = _evened(svms, folds, take_rows(sample.values, labels.rows), labels.codes, counts)
    outcomes, predicted = np.zeros((n_classes, n_classes)), np.zeros(n_classes)
    for fold, svm in enumerate(svms):
        classes, is_held = svm.classes(sample.values), folds == fold
        np.add.at(outcomes, (classes[labels.rows[is_held]], labels.codes[is_held]), counts[is_held])
        predicted += np.bincount(classes, unlabelled, n_classes) / unlabelled.sum() / len(svms)
    table = np.array([outcomes.sum(axis=1), predicted * (len(weights) - n_labels)])
    if are_few or _rows_differ(table):
        return predicted
    outcomes += shares  # One more label keeps a rare prediction from being taken at its word.
    return predicted @ (outcomes / outcomes.sum(axis=1, keepdims=True))


def _evened(
    svms: list[Svm], folds: Vector, values: Rows, codes: Vector, weights: Vector
) -> list[Svm]:
    """The SVM of each fold, with the intercepts that suit the held-out labels of all."""
    scores = np.empty((len(codes), len(svms[0].intercepts)))
    for fold, svm in enumerate(svms):
        scores[folds == fold] = svm.scorer.scores(take_rows(values, np.flatnonzero(folds == fold)))
    if scores.shape[1] > 1:
        intercepts = even_intercepts(scores, codes, weights)
    else:  # Two classes have one boundary.
        intercepts = np.diff(even_intercepts(scores * [-1, 1], codes, weights)) / 2
    return [svm._replace(intercepts=intercepts) for svm in svms]


def _rows_differ(table: Matrix) -> bool:
    """Whether two rows of counts have other proportions than chance explains, by the G-test."""
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return bool(chdtrc(table.shape[1] - 1, 2 * rel_entr(table, expected).sum()) < _SIGNIFICANCE)
