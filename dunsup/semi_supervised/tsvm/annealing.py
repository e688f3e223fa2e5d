"""The driver: from the supervised SVM to the transductive one, by raising the unlabelled cost.

The path only chooses among the objective's minima, so it is followed on a sample in this process.
The descent into that minimum sees all rows.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from dunsup.engine import Block, Dataset, Outcome, aside
from dunsup.engine.inputs import as_dataset, weighted
from dunsup.engine.team import holding
from dunsup.numerics.arrays import Vector, take_rows
from dunsup.numerics.moments import Moments, moments_of, refuse_underflow, require_weight
from dunsup.sampling.draws import Sample, draw
from dunsup.semi_supervised.labels import UNLABELLED, Labels
from dunsup.semi_supervised.tsvm.balance import Svm, estimated_shares
from dunsup.semi_supervised.tsvm.descent import COPIES, Descent, Search
from dunsup.semi_supervised.tsvm.objective import Objective, Scorer, codes_of

# The unlabelled rows start at a thousandth of their cost, which moves little. It then doubles.
_SHARES_OF_COST = 2.0 ** np.arange(-10, 1)
_STAGE_TOL, _STAGE_STEPS = 1e-5, 200
# Of the labelled rows, and again of the others.
_FEWEST_ROWS, _SAMPLE_ROWS, _SAMPLE_VALUES = 2**6, 2**15, 2**22
_BYTES_A_VALUE = 24


class Survey(NamedTuple):
    """What the first pass finds."""

    moments: Moments
    unlabelled_weight: float
    class_weights: Vector
    n_values: int
    """Those that are stored."""

    @classmethod
    def of(cls, data: Dataset, labels: Labels) -> Survey:
        survey = data.sum(_survey, labels, statistic_bytes=16 * data.n_features)
        require_weight(survey.moments.weight)
        refuse_underflow(survey.moments.squares, survey.moments.mean)
        if np.count_nonzero(survey.class_weights) < 2:
            raise ValueError("The labelled rows of all but one class have no weight.")
        return survey


class Fit(NamedTuple):
    """A minimum of the objective for each boundary, and the classes' shares that it keeps."""

    outcome: Outcome[Search]
    priors: Vector


def fit_boundaries(
    objective: Objective, survey: Survey, seed: int, *, estimate: bool, max_iter: int, tol: float
) -> Fit:
    """Minimize the objective, if `estimate` holds with better priors than the labels' shares."""
    data, n_labels = objective.data, len(objective.labels.rows)
    row_values = max(1.0, survey.n_values / data.n_rows)
    size = np.clip(_SAMPLE_VALUES / row_values, _FEWEST_ROWS, _SAMPLE_ROWS)
    counts = np.array([n_labels, data.n_rows - n_labels])
    nbytes = 8 * COPIES * math.prod(objective.shape)
    nbytes += int(_BYTES_A_VALUE * row_values * counts.clip(max=size).sum())
    work = "An SVM of {:,} x {:,} coefficients".format(*objective.shape)
    with holding(nbytes, work, "Use fewer columns or classes"):
        rows, codes = data.sum(_drawn, objective.labels, seed, size / counts.clip(min=1))
        sample, known = rows.block(), _labels_of(codes.block().values, objective.labels.classes)
        if estimate and objective.cost:
            svm_without = partial(_svm_without, objective, survey, sample, known)
            priors = estimated_shares(sample, known, svm_without)
            objective = objective._replace(priors=priors)
        descent = _descent(objective, survey, tol)

        def start() -> Search:
            search = _annealed(_on_rows(objective, sample, known), survey)
            return descent.start(search.points, search)

        return Fit(descent.run(start, max_iter), objective.priors)


@aside()
def _annealed(objective: Objective, survey: Survey) -> Search:
    """From the supervised SVM, through ever higher costs, to the objective's own."""
    points, search = np.zeros(objective.shape), None
    for cost in np.unique([0, *objective.cost * _SHARES_OF_COST]):
        stage = _descent(objective._replace(cost=cost), survey, _STAGE_TOL)
        search = stage.run(partial(stage.start, points, search), _STAGE_STEPS).state
        points = search.points
    assert search is not None
    return search


def _descent(objective: Objective, survey: Survey, tol: float) -> Descent:
    weight = survey.class_weights.sum() + objective.cost * survey.unlabelled_weight
    bend = 2 * objective.C * weight
    return Descent(objective.at, np.append(1 + bend * objective.moments.variance, bend), tol)


def _svm_without(
    objective: Objective, survey: Survey, sample: Block, labels: Labels, hidden: Vector
) -> Svm:
    """The supervised SVM of all the sample's labels but those of these rows."""
    is_shown = ~np.isin(labels.rows, hidden)
    rows = labels.rows[is_shown]
    shown = Block(take_rows(sample.values, rows), sample.weights_or_ones()[rows])
    known = _labels_of(labels.codes[is_shown], labels.classes)
    points = _annealed(_on_rows(objective._replace(cost=0.0), shown, known), survey).points
    scorer = Scorer.of(points[:, :-1], objective.moments.mean, objective.data.schema)
    return Svm(scorer, points[:, -1])


def _survey(block: Block, labels: Labels) -> Survey:
    codes = codes_of(block, labels) - UNLABELLED
    weights = np.bincount(codes, block.weights_or_ones(), len(labels.classes) + 1)
    moments = moments_of(block.values, block.weights)
    return Survey(moments, weights[0], weights[1:], block.values.size)


def _drawn(block: Block, labels: Labels, seed: int, chances: Vector) -> tuple[Sample, Sample]:
    """Some rows and their codes. `chances` are of a labelled row and of another."""
    codes = codes_of(block, labels)
    each = np.where(codes == UNLABELLED, chances[1], chances[0])
    return draw(block, seed, each), draw(block._replace(values=codes), seed, each)


def _labels_of(codes: Vector, classes: Vector) -> Labels:
    rows = np.flatnonzero(codes != UNLABELLED)
    return Labels(rows, codes[rows], classes)


def _on_rows(objective: Objective, rows: Block, labels: Labels) -> Objective:
    with aside():
        data = weighted(as_dataset(rows.values), rows.weights).cache()
    return objective._replace(data=data, labels=labels)
