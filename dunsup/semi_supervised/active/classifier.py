"""The active learner's default classifier, which favours no class for having more labels."""

import numpy as np

from dunsup.engine import Block
from dunsup.numerics.arrays import Vector, canonical, take_rows
from dunsup.semi_supervised.active.fingerprints import fingerprints
from dunsup.semi_supervised.intercepts import even_intercepts
from dunsup.semi_supervised.labels import Labels
from dunsup.semi_supervised.learners.linear import Linear
from dunsup.semi_supervised.learners.units import Units
from dunsup.semi_supervised.validation import stratified_folds

_N_FOLDS = 5


def even_classifier(rows: Block, codes: Vector, units: Units) -> Linear:
    """A logistic regression in which the classes count equally. Each must have weight."""
    weights = rows.weights_or_ones()
    used = np.flatnonzero(weights)
    values, codes, weights = take_rows(rows.values, used), codes[used], weights[used]

    def fitted(shown: Vector) -> Linear:
        totals = np.bincount(codes[shown], weights[shown])
        even = weights[shown] * (totals.mean() / totals)[codes[shown]]
        return Linear.fitted(Block(canonical(take_rows(values, shown)), even), codes[shown], units)

    whole = fitted(np.arange(len(codes)))
    # Copies of a row are held out together.
    keys = fingerprints(values) + codes.astype(np.uint64)
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    if len(firsts) >= np.count_nonzero(units.factors):
        return whole
    at_mean = whole.intercepts + whole.coefficients @ units.mean
    scores = values @ whole.coefficients.T + whole.intercepts
    folds = _folds(codes[firsts], scores[firsts, codes[firsts]])[copies]
    for fold in np.unique(folds[folds >= 0]):
        held = np.flatnonzero(folds == fold)
        slopes = fitted(np.flatnonzero(folds != fold)).coefficients
        scores[held] = take_rows(values, held) @ slopes.T - slopes @ units.mean + at_mean
    return whole._replace(intercepts=whole.intercepts + even_intercepts(scores, codes, weights))


def _folds(codes: Vector, scores: Vector) -> Vector:
    """The fold of each label, or -1 for the only one of its class.

    They are dealt out by score, so that neither the rows' order nor their units matter.
    """
    order = np.argsort(scores)
    labels = Labels(np.arange(len(codes)), codes[order], np.unique(codes))
    folds = stratified_folds(labels, _N_FOLDS)[np.argsort(order)]
    return np.where(labels.counts[codes] > 1, folds, -1)
