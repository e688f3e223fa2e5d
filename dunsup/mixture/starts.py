"""Where a mixture starts: at the clusters of k-means, or at what the user gives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from dunsup.cluster.assignment import Assignment
from dunsup.cluster.lloyd import lloyd, relative_tolerance
from dunsup.cluster.seeding import Seeding
from dunsup.engine import Dataset
from dunsup.mixture.covariances import Form, checked_array, factors_of, inverses
from dunsup.mixture.m_step import RELATIVE_FLOOR, Mixture, MStep, typical_variances
from dunsup.mixture.statistics import Statistics, nearest_statistics
from dunsup.numerics.arrays import Array, Matrix, Vector
from dunsup.numerics.moments import Moments
from dunsup.numerics.streams import branch

InitParams: TypeAlias = Literal["kmeans", "k-means++", "random", "random_from_data"]

_SEEDINGS = {"kmeans": "k-means||", "random_from_data": "random"}
# Overlapping components need better centres than k-means does, since EM moves them far more slowly.
# So the sample has up to this share of the rows, this many for each component, and this size.
_SAMPLE_SHARE, _SAMPLE_ROWS, _SAMPLE_BYTES = 1 / 32, 1024, 2**24
# Lloyd's algorithm stops at this shift, as a share of the mean variance. EM does the fine work.
_LLOYD_TOLERANCE = 1e-2


class Given(NamedTuple):
    """The parts of a start that the user has given."""

    weights: Vector | None
    means: Matrix | None
    covariances: Array | None

    @classmethod
    def checked(
        cls, form: Form, shape: tuple[int, int], weights: Any, means: Any, precisions: Any
    ) -> Given:
        """From the parameters, for means of this shape."""
        covariances = None
        if weights is not None:
            weights = checked_array(weights, "weights_init", shape[:1])
            if weights.min() < 0 or abs(weights.sum() - 1) > 1e-5:
                raise ValueError("weights_init must not be negative, and must add up to 1.")
        if means is not None:
            means = checked_array(means, "means_init", shape)
        if precisions is not None:
            covariances = inverses(factors_of(form.checked(precisions, "precisions_init", *shape)))
        return cls(weights, means, covariances)


@dataclass
class Starts:
    """The starts of one fit. No pass is made until its result is needed."""

    data: Dataset
    moments: Moments
    form: Form
    n_components: int
    init_params: str
    given: Given
    seed: int
    lloyd_iterations: int
    """The most iterations of k-means on all rows."""
    _seeded: Statistics | None = None

    @property
    def seeded(self) -> Statistics:
        """The clusters of k-means, which set the scale of the defaults whatever the start."""
        # Python 3.11's cached_property has one lock for all fits, which may be sharing a pass.
        if self._seeded is None:
            self._seeded = self._clusters_by("kmeans", 0)
        return self._seeded

    def n_groups(self) -> int:
        """How many clusters k-means could fill, if it was run."""
        was_run = self._seeded is not None
        return int(np.count_nonzero(self.seeded.weights)) if was_run else self.n_components

    def regularisation(self, reg_covar: float | str) -> Vector:
        """What is added to each column's variance."""
        if reg_covar == "auto":
            return RELATIVE_FLOOR * typical_variances(self.seeded)
        return np.full(self.data.n_features, float(reg_covar))

    def clusters(self, index: int) -> Statistics:
        """The hard clusters of start number `index`."""
        if self.given.means is not None:
            return nearest_statistics(self.data, self.given.means, self.form)
        if (self.init_params, index) == ("kmeans", 0):
            return self.seeded
        return self._clusters_by(self.init_params, index)

    def mixture(self, index: int, m_step: MStep) -> tuple[Mixture, bool]:
        """The mixture of start number `index`, and whether it needed a repair."""
        parts, repaired = list(self.given), False
        if any(part is None for part in parts):
            clusters = self.clusters(index)
            found, repaired = m_step.mixture(clusters)
            if parts[1] is not None and not clusters.weights.all():
                parts[1] = np.where(clusters.weights[:, None] > 0, parts[1], found.means)
            parts = [
                ours if part is None else part for part, ours in zip(parts, found, strict=False)
            ]
        weights, means, covariances = map(np.asarray, parts)
        return Mixture(weights, means, covariances, factors_of(covariances)), repaired

    def _clusters_by(self, init_params: str, index: int) -> Statistics:
        if self.n_components == 1:
            return nearest_statistics(self.data, self.moments.mean[None], self.form)
        # Where the means are given, k-means is asked only for a scale.
        thorough = init_params == "kmeans" and self.given.means is None
        init, size = (
            _SEEDINGS.get(init_params, init_params),
            self._sample_rows() if thorough else None,
        )
        seeding = Seeding(init, self.n_components, False, size)
        centres = lloyd(
            Assignment(self.data, self.n_components),
            lambda: seeding.centres(self.data, self.moments, branch(self.seed, "start", index)),
            spherical=False,
            max_iter=self.lloyd_iterations if thorough else 0,
            tolerance=partial(relative_tolerance, _LLOYD_TOLERANCE, self.moments),
        ).state.centres
        return nearest_statistics(self.data, centres, self.form)

    def _sample_rows(self) -> int | None:
        """The size of the sample that is seeded on, if there are rows enough for a large one."""
        fitting = int(_SAMPLE_BYTES / self.data.layout.row_bytes)
        size = min(int(_SAMPLE_SHARE * self.data.n_rows), _SAMPLE_ROWS * self.n_components, fitting)
        return size if size > max(2048, 64 * self.n_components) else None
