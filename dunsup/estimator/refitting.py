"""Fitting anew from an earlier model, so that cluster, component or topic i stays i."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from dunsup.numerics.arrays import Matrix, Vector


class Moves(NamedTuple):
    """How far each part of a model lies from where it was."""

    part: str
    """What moved, such as "cluster"."""
    measure: str
    """What a distance is, as the heading of a column."""
    distances: Vector

    @classmethod
    def of_centres(cls, before: Matrix, after: Matrix) -> Moves:
        gaps = np.subtract(after, before, dtype=np.float64)
        rounding = 4 * np.finfo(after.dtype).eps * np.linalg.norm(after, axis=1)
        distances = np.linalg.norm(gaps, axis=1)
        return cls("cluster", "distance moved", distances * (distances > rounding))

    @classmethod
    def of_directions(cls, part: str, before: Matrix, after: Matrix) -> Moves:
        """For parts of length 1."""
        half_chords = np.linalg.norm(after - before, axis=1) / 2
        return cls(part, "degrees turned", np.degrees(2 * np.arcsin(half_chords.clip(max=1))))


@runtime_checkable
class Refittable(Protocol):
    """An estimator that can start from another's fit."""

    def fit_from(self, earlier: Any, X: Any) -> Moves:
        """Fit to `X` from a fitted model of this class, with these columns and as many parts."""
