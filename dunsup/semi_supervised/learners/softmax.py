"""Probabilities from scores, where each row's result has the same bits whatever comes with it."""

import numpy as np

from dunsup.numerics.arrays import Matrix, read_only
from dunsup.numerics.compiling import kernel
from dunsup.numerics.elementary import exp, reciprocal
from dunsup.numerics.simd import lane_count, load, splat, store, where_less
from dunsup.numerics.tiles import fill_tile, new_tile


def softmax(scores: Matrix) -> Matrix:
    """Turn each row of scores into probabilities, in place."""
    _softmax(read_only(scores), scores)
    return scores


@kernel
def _softmax(scores: Matrix, probabilities: Matrix) -> None:
    (n_rows, n_classes), lanes = scores.shape, lane_count(scores)
    tile, rows = new_tile(scores, n_classes), np.arange(n_rows).astype(np.int32)
    for first in range(0, n_rows, lanes):
        fill_tile(tile, scores, rows, first)
        best, total = splat(tile, -np.inf), splat(tile, 0)
        for k in range(n_classes):
            score = load(tile, k * lanes)
            best = where_less(best, score, score, best)
        for k in range(n_classes):
            odds = exp(load(tile, k * lanes) - best)
            store(tile, k * lanes, odds)
            total = total + odds
        scale = reciprocal(total)
        for k in range(n_classes):
            store(tile, k * lanes, load(tile, k * lanes) * scale)
        for k in range(n_classes):
            for lane in range(min(lanes, n_rows - first)):
                probabilities[np.uint64(first + lane), k] = tile[k, lane]
