"""Where k-means starts."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dunsup.cluster.assignment import Assignment
from dunsup.cluster.moves import refine
from dunsup.engine import Block, Dataset, aside, require_memory
from dunsup.numerics.arrays import Matrix, Vector, canonical, dense
from dunsup.numerics.moments import Moments
from dunsup.numerics.streams import branch
from dunsup.preprocessing.normalizer import normalized
from dunsup.sampling.draws import Sample, draw, sample_by_weight
from dunsup.sampling.spread import spread_rows

_ROWS_FOR_EACH_CLUSTER = 64
_LEAST_ROWS_FOR_EACH_CLUSTER = 4
_LEAST_ROWS = 2048
_MOST_BYTES = 2**25
_MOST_ROUNDS = 5
# The shift at which Lloyd's algorithm stops on the sample, as a share of a row's mean cost.
_SAMPLE_TOLERANCE = 1e-4


class Seeding(NamedTuple):
    """How to choose the first centres."""

    init: Any
    """"k-means||", "k-means++", "random", the centres themselves, or a function that gives them."""
    n_clusters: int
    spherical: bool
    sample_rows: int | None = None

    def centres(self, data: Dataset, moments: Moments, seed: int) -> Matrix:
        """The first centres, in float64, for cached rows with these moments."""
        if isinstance(self.init, str) or callable(self.init):
            centres = self._from_sample(data, moments, seed)
        else:
            centres = self.init
        centres = np.array(dense(centres) if hasattr(centres, "toarray") else centres, np.float64)
        if centres.shape != (shape := (self.n_clusters, data.n_features)):
            raise ValueError(f"The shape of the initial centers is {centres.shape}, not {shape}.")
        if not np.isfinite(centres).all():
            raise ValueError("The initial centers hold NaN or infinity.")
        centres = np.ascontiguousarray(centres)
        return normalized(canonical(centres)) if self.spherical else centres

    def _from_sample(self, data: Dataset, moments: Moments, seed: int) -> Matrix:
        size = self._sample_size(data)
        # These rows only guide the next draw, if there is one.
        guides = isinstance(self.init, str) and self.init != "random" and data.n_rows > 2 * size
        first_size = max(size // 4, min(size, _LEAST_ROWS)) if guides else size
        sample = sample_by_weight(data, first_size, moments.weight, branch(seed, "sample"))
        random = np.random.default_rng(branch(seed, "choices"))
        if callable(self.init):
            legacy = np.random.RandomState(random.bit_generator)
            return self.init(sample.values, self.n_clusters, random_state=legacy)
        if self.init == "random":
            keys = random.exponential(size=sample.n_rows) / sample.weights_or_ones()
            return dense(sample.values[np.resize(np.argsort(keys, kind="stable"), self.n_clusters)])

        centres, expected = spread_rows(sample, self.n_clusters, random)
        for round_ in range(_MOST_ROUNDS if guides else 0):
            # As in k-means||, rows that the centres serve badly are drawn more often. That finds
            # small far clusters. If they made most of the inertia they may have hidden others.
            rows = Assignment(data, self.n_clusters)
            inertia, sizes, _ = rows.costs(centres)
            if inertia == 0:
                break
            # Half the draws go by cost, and half are shared evenly, which keeps small clusters.
            rates = (
                size / 2 / self.n_clusters / np.where(sizes > 0, sizes, np.inf),
                size / 2 / inertia,
            )
            sample = rows.sum(_draw_by_cost, centres, branch(seed, "round", round_), *rates).block()
            surprising = inertia > 2 * expected
            centres, expected = spread_rows(sample, self.n_clusters, random)
            if not surprising:
                break
        if self.init == "k-means++":
            return centres
        with aside():
            tolerance = _SAMPLE_TOLERANCE * expected / moments.weight
            return refine(sample, centres, random, spherical=self.spherical, tolerance=tolerance)

    def _sample_size(self, data: Dataset) -> int:
        row_bytes = data.layout.row_bytes
        wanted = max(_LEAST_ROWS, _ROWS_FOR_EACH_CLUSTER * self.n_clusters)
        size = self.sample_rows or min(wanted, int(_MOST_BYTES / row_bytes))
        size = max(size, _LEAST_ROWS_FOR_EACH_CLUSTER * self.n_clusters, 64)
        require_memory(
            3 * min(2 * size, data.n_rows) * row_bytes, "Seeding", "Ask for fewer clusters"
        )
        return size


def _draw_by_cost(
    block: Block, labels: Vector, squares: Vector, seed: int, per_weight: Vector, per_cost: float
) -> Sample:
    return draw(block, seed, block.weights_or_ones() * (per_weight[labels] + per_cost * squares))
