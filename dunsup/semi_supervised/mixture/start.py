"""Where the mixture starts: at its fit to the labelled rows alone."""

from __future__ import annotations

import numpy as np

from dunsup.engine import Block, Dataset
from dunsup.mixture.covariances import Form, factors_of, plus_variances
from dunsup.mixture.em import Fit
from dunsup.mixture.m_step import Mixture, MStep
from dunsup.mixture.statistics import Guidance, Statistics, expected_statistics
from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.moments import Moments
from dunsup.numerics.streams import branch
from dunsup.sampling.spread import spread_rows
from dunsup.semi_supervised.class_weights import class_weights
from dunsup.semi_supervised.labels import Labels

# More labelled rows than this would not make a better start, and need not fit in memory.
_ROWS_FOR_EACH_COMPONENT = 256
# Gaussians with this share of the columns' spread give each row to the nearest of them.
_NARROW = 1e-3


def labelled_statistics(
    data: Dataset, labels: Labels, moments: Moments, form: Form, per_class: int, seed: int
) -> Statistics:
    """Those of the labelled rows, shared out among well-spread rows of their class. One pass."""
    labels = _thinned(labels, per_class)
    rows = labels.gathered(data)._replace(start=0)
    class_weights(labels, rows.weights_or_ones())
    spreads, random = np.sqrt(moments.variance), np.random.default_rng(branch(seed, "start"))
    spreads[spreads == 0] = 1
    seeds = [
        _seeds(rows, np.flatnonzero(labels.codes == code), spreads, per_class, random)
        for code in range(len(labels.classes))
    ]
    means, weights = map(np.concatenate, zip(*seeds, strict=True))
    narrow = plus_variances(np.zeros(form.shape(*means.shape)), np.square(_NARROW * spreads))
    density = Mixture(weights, means, narrow, factors_of(narrow)).density()
    in_order = Labels(np.arange(rows.n_rows), labels.codes, labels.classes)
    guidance = Guidance(in_order.within, per_class, 0.0)
    return expected_statistics(rows, density, lambda found: found.covariances, guidance)


def first_fit(labelled: Statistics, m_step: MStep) -> Fit:
    """The mixture of those statistics. A class with too few labels has its components split."""
    # They are split along the shrunk covariances, since those of single rows have no direction.
    shrunk = labelled._replace(covariances=m_step.covariances(labelled))
    mixture, _ = MStep(m_step.form, 0 * m_step.added, m_step.per_class).mixture(shrunk)
    return Fit.at(mixture, repaired=False)


def _thinned(labels: Labels, per_class: int) -> Labels:
    """Enough labels of each class, evenly spaced among its rows."""
    counts, order = labels.counts, np.argsort(labels.codes, kind="stable")
    steps = -(-counts // (_ROWS_FOR_EACH_COMPONENT * per_class))
    members = np.split(order, np.cumsum(counts)[:-1])
    kept = np.sort(np.concatenate([own[::step] for own, step in zip(members, steps, strict=True)]))
    return Labels(labels.rows[kept], labels.codes[kept], labels.classes)


def _seeds(
    rows: Block, members: Vector, spreads: Vector, count: int, random: np.random.Generator
) -> tuple[Matrix, Vector]:
    """Some of these rows, and weights that are 0 for those which repeat another."""
    scaled = Block(read_only(rows.values[members] / spreads), rows.weights_or_ones()[members])
    seeds, _ = spread_rows(scaled, count, random)
    firsts = np.unique(seeds, axis=0, return_index=True)[1]
    return seeds * spreads, np.bincount(firsts, minlength=count).astype(float)
