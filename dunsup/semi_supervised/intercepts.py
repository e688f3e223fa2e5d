"""Intercepts for a linear classifier that has more columns than labels.

Such a classifier fits each label by that row's own columns, so other rows get far smaller scores.
Intercepts that suit the labelled rows then drown those scores, and send nearly every row to the
class with the most labels. The scores of held-out labels have the size of other rows' scores.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from dunsup.numerics.arrays import Matrix, Vector

_TOLERANCE = 1e-9


def even_intercepts(scores: Matrix, codes: Vector, weights: Vector) -> Vector:
    """What to add to held-out scores for their softmax to fit best, if classes count equally."""
    truth = codes[:, None] == np.arange(scores.shape[1])
    shares = weights / (weights @ truth)[codes] / scores.shape[1]

    def loss(intercepts: Vector) -> tuple[float, Vector]:
        logs = log_softmax(scores + intercepts, axis=1)
        return -shares @ logs[truth], shares @ (np.exp(logs) - truth)

    return minimize(loss, np.zeros(scores.shape[1]), jac=True, tol=_TOLERANCE).x
