"""The bandwidth of a Gaussian kernel, by a rule of thumb or by held-out likelihood."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from dunsup.density.kernels import bell_of
from dunsup.density.sums import KernelSum
from dunsup.engine import Block, Dataset, aside
from dunsup.engine.inputs import as_dataset, weighted
from dunsup.neighbours.index import Index
from dunsup.neighbours.metrics import Space
from dunsup.numerics.arrays import dense
from dunsup.sampling.draws import draw_evenly

_FOLDS = 5
_MOST_ROWS, _MOST_BYTES, _MOST_HELD_OUT = 50_000, 2**25, 2000
_SEARCHED = (1 / 1000, 5)
"""The least and the greatest bandwidth that is tried, as a multiple of the first guess."""


def by_rule(rule: str, deviation: float, n_rows: float, n_columns: int) -> float:
    """What is best for normal rows with this standard deviation in every direction."""
    n_rows *= (n_columns + 2) / 4 if rule == "silverman" else 1
    return deviation * n_rows ** (-1 / (n_columns + 4))


def by_likelihood(data: Dataset, space: Space, guess: float) -> float:
    """The bandwidth that makes held-out rows likeliest, on a sample, scaled to all rows."""
    most = min(_MOST_ROWS, _MOST_BYTES // (8 * data.n_features))
    share = min(1.0, most / data.n_rows)
    sample = data.floats().sum(draw_evenly, 0, share).block()
    rows, weights = dense(sample.values), sample.weights_or_ones()
    # Copies of a row are held out together, or they would call for a bandwidth of zero.
    distinct, which = np.unique(rows, axis=0, return_inverse=True)
    if len(distinct) < _FOLDS:
        raise ValueError(
            f"To hold rows out takes {_FOLDS} distinct ones, and there are {len(distinct)}. "
            "Give the bandwidth as a number."
        )
    order = np.random.default_rng(0).permutation(len(distinct))
    rows, weights = distinct[order], np.bincount(which, weights)[order]
    with aside():
        folds = []
        for fold in range(min(_FOLDS, math.ceil(_FOLDS * _MOST_HELD_OUT / len(rows)))):
            is_out = np.arange(len(rows)) % _FOLDS == fold
            index = Index.of(weighted(as_dataset(rows[~is_out]), weights[~is_out]), space)
            folds.append(
                (index.for_queries(), Block(*(v[is_out][:_MOST_HELD_OUT] for v in (rows, weights))))
            )

    def loss(log_bandwidth: float) -> Any:
        bell, factor = (
            bell_of("gaussian", math.exp(log_bandwidth)),
            -data.n_features * log_bandwidth,
        )
        return -sum(
            out.weights @ KernelSum(index, bell, factor, 1e-4).logs(out.values)
            for index, out in folds
        )

    best = minimize_scalar(loss, bounds=np.log(guess) + np.log(_SEARCHED), options={"xatol": 0.01})
    return math.exp(best.x) * (share * (1 - 1 / _FOLDS)) ** (1 / (data.n_features + 4))
