"""Where k-means starts."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from dunsup.cluster.assignment import Assignment
from dunsup.cluster.cells import Cells
from dunsup.cluster.groups import MANY
from dunsup.cluster.moves import Fit, refine, refine_in_cells
from dunsup.cluster.tallies import tally
from dunsup.engine import Block, Dataset, aside, require_memory
from dunsup.numerics.arrays import Matrix, Vector, canonical, dense
from dunsup.numerics.moments import Moments
from dunsup.numerics.streams import branch
from dunsup.preprocessing.normalizer import normalized
from dunsup.sampling.draws import Sample, draw, sample_by_weight
from dunsup.sampling.spread import spread_rows, spread_within, without_empty_columns

_ROWS_FOR_EACH_CLUSTER = 64
_LEAST_ROWS_FOR_EACH_CLUSTER = 4
_LEAST_ROWS = 2048
_MOST_BYTES = 2**25
# For many clusters a sample may grow to this many times that, to have so many rows for each.
_GROWTH_FOR_MANY, _ROWS_FOR_EACH_OF_MANY = 8, 16
_MOST_ROUNDS = 5
# The moves see so many columns of sparse rows. Words that few rows have tell little of clusters.
_COLUMNS, _COLUMNS_FOR_EACH_CLUSTER = 2048, 64
# A few centres can share out a few more groups in many ways, which no single move connects. They
# get several tries on the sample, if the input has so many times its rows that those cost little.
_MOST_TRIES, _CENTRES_OF_ALL_TRIES, _LARGE_INPUT = 4, 30, 100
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
        wanted = data, self.n_clusters, self.sample_rows
        require_memory(seeding_bytes(*wanted), "Seeding", "Ask for fewer clusters")
        size, random = _sample_size(*wanted), np.random.default_rng(branch(seed, "choices"))
        if callable(self.init) or self.init == "random":
            sample = sample_by_weight(data, size, moments.weight, branch(seed, "sample"))
            return self._plain(sample, random)
        if self.n_clusters > MANY:
            return self._in_cells(data, moments, size, seed, random)
        sample, centres, expected = self._spread(data, moments, size, seed, random)
        if self.init == "k-means++":
            return centres
        tolerance = _SAMPLE_TOLERANCE * expected / moments.weight
        narrow, used = without_empty_columns(sample, self._most_columns)
        starts = [centres[:, used]]
        if data.n_rows > _LARGE_INPUT * size:
            n_tries = min(_MOST_TRIES, _CENTRES_OF_ALL_TRIES // self.n_clusters)
            starts += [spread_rows(narrow, self.n_clusters, random)[0] for _ in range(n_tries - 1)]
        with aside():
            tries = [
                refine(narrow, start, random, spherical=self.spherical, tolerance=tolerance)
                for start in starts
            ]
        return _widened(min(tries, key=lambda fit: fit.inertia), sample, centres)

    @property
    def _most_columns(self) -> int:
        return _COLUMNS + _COLUMNS_FOR_EACH_CLUSTER * self.n_clusters

    def _plain(self, sample: Block, random: np.random.Generator) -> Matrix:
        if callable(self.init):
            legacy = np.random.RandomState(random.bit_generator)
            return self.init(sample.values, self.n_clusters, random_state=legacy)
        keys = random.exponential(size=sample.n_rows) / sample.weights_or_ones()
        return dense(sample.values[np.resize(np.argsort(keys, kind="stable"), self.n_clusters)])

    def _spread(
        self, data: Dataset, moments: Moments, size: int, seed: int, random: np.random.Generator
    ) -> tuple[Block, Matrix, float]:
        """A sample, well-spread rows of it, and the inertia that those seem to have."""
        # The first rows only guide the next draw, if there is one.
        guides = data.n_rows > 2 * size
        first_size = max(size // 4, min(size, _LEAST_ROWS)) if guides else size
        sample = sample_by_weight(data, first_size, moments.weight, branch(seed, "sample"))
        centres, expected = spread_rows(sample, self.n_clusters, random)
        for round_ in range(_MOST_ROUNDS if guides else 0):
            drawn, inertia = _sample_by_cost(data, centres, size, branch(seed, "round", round_))
            if inertia == 0:
                break
            # Small far clusters that made most of the inertia may have hidden others.
            sample, surprising = drawn, inertia > 2 * expected
            centres, expected = spread_rows(sample, self.n_clusters, random)
            if not surprising:
                break
        return sample, centres, expected

    def _in_cells(
        self, data: Dataset, moments: Moments, size: int, seed: int, random: np.random.Generator
    ) -> Matrix:
        """The same steps within a few coarse clusters, so the time does not go as clusters²."""
        coarse = Seeding("k-means||", min(MANY, 2 * math.isqrt(self.n_clusters)), self.spherical)
        guides = coarse.centres(data, moments, branch(seed, "cells"))
        if data.n_rows > 2 * size:
            sample, _ = _sample_by_cost(data, guides, size, branch(seed, "sample"))
        else:
            sample = sample_by_weight(data, size, moments.weight, branch(seed, "sample"))
        cells = Cells.of(sample.values, guides)
        centres = spread_within(sample, cells.rows, self.n_clusters, random)
        if self.init == "k-means++":
            return centres
        narrow, used = without_empty_columns(sample, self._most_columns)
        cells, start = cells._replace(guides=guides[:, used]), centres[:, used]
        fit = refine_in_cells(narrow, cells, start, random, spherical=self.spherical)
        return _widened(fit, sample, centres)


def _widened(fit: Fit, sample: Block, spares: Matrix) -> Matrix:
    """The centres of a fit to some of the sample's columns, as its clusters' means in all."""
    if fit.centres.shape == spares.shape:
        return fit.centres
    joined = tally(sample, fit.labels, spares)
    return joined.added_to(spares, joined.weights)


def seeding_bytes(data: Dataset, n_clusters: int, sample_rows: int | None = None) -> int:
    """The memory that the sample takes, with its copies."""
    size = _sample_size(data, n_clusters, sample_rows)
    return int(3 * (size if data.n_rows > 2 * size else data.n_rows) * data.layout.row_bytes)


def _sample_size(data: Dataset, n_clusters: int, sample_rows: int | None) -> int:
    wanted = max(_LEAST_ROWS, _ROWS_FOR_EACH_CLUSTER * n_clusters)
    most = int(_MOST_BYTES / data.layout.row_bytes)
    if n_clusters > MANY:
        most = max(most, min(_ROWS_FOR_EACH_OF_MANY * n_clusters, _GROWTH_FOR_MANY * most))
    return max(sample_rows or min(wanted, most), _LEAST_ROWS_FOR_EACH_CLUSTER * n_clusters, 64)


def _sample_by_cost(data: Dataset, centres: Matrix, size: int, seed: int) -> tuple[Block, float]:
    """A sample that favours the rows which the centres serve badly, and the centres' inertia.

    As in k-means||, that finds small far clusters.
    """
    rows = Assignment(data, len(centres))
    inertia, sizes, _ = rows.costs(centres)
    # Half the draws go by cost, and half are shared evenly, which keeps small clusters.
    per_weight = size / 2 / len(centres) / np.where(sizes > 0, sizes, np.inf)
    per_cost = size / 2 / inertia if inertia else 0.0
    return rows.sum(_draw_by_cost, centres, seed, per_weight, per_cost).block(), inertia


def _draw_by_cost(
    block: Block, labels: Vector, squares: Vector, seed: int, per_weight: Vector, per_cost: float
) -> Sample:
    return draw(block, seed, block.weights_or_ones() * (per_weight[labels] + per_cost * squares))
