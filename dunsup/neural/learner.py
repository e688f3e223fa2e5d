"""What a step of training changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dunsup.neural.network import Weights


class Learner(NamedTuple):
    """Weights, with Adam's running means of their gradients and of the squares of those."""

    weights: Weights
    slopes: Weights
    squares: Weights

    @classmethod
    def at(cls, weights: Weights) -> Learner:
        zeros = {name: np.zeros_like(array) for name, array in weights.items()}
        return cls(weights, zeros, zeros)

    @classmethod
    def average(cls, learners: Sequence[Learner]) -> Learner:
        return cls(*map(_average, zip(*learners, strict=True))) if learners[1:] else learners[0]

    def ahead(self, previous: Weights, momentum: float) -> Learner:
        """With weights that have gone on by this share of their way from the previous ones."""
        if not momentum:
            return self
        weights = {name: w + momentum * (w - previous[name]) for name, w in self.weights.items()}
        return self._replace(weights=weights)


def _average(copies: Sequence[Weights]) -> Weights:
    first, *others = copies
    return {name: sum((w[name] for w in others), first[name]) / len(copies) for name in first}
