"""Units in which columns can be compared, which come from all rows and not the labelled few."""

from __future__ import annotations

import copy
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset, require_memory
from dunsup.numerics.arrays import Rows, Vector, canonical, stack, take_rows
from dunsup.numerics.moments import Moments, moments_of, refuse_underflow, require_weight
from dunsup.semi_supervised.labels import Labels

Standardize: TypeAlias = bool | Literal["auto"]

# The rows as they are gathered, joined, widened, scaled and handed to a solver.
_COPIES_OF_ROWS = 7


class Units(NamedTuple):
    """In `(x - mean) * factors`, the variances of the columns add up to 1."""

    mean: Vector
    factors: Vector
    """0 for a constant column."""

    @classmethod
    def of(cls, moments: Moments, standardize: Standardize, *, sparse: bool) -> Units:
        spreads = np.sqrt(moments.variance)
        if not (varies := spreads > 0).any():
            return cls(moments.mean, spreads)
        if standardize == "auto" and sparse:
            # A rare word must not count for more than it does, nor a price beside words.
            sizes = np.maximum(spreads, _typical_entry(moments))
        else:
            sizes = spreads if standardize else spreads.max()
        factors = varies / np.where(varies, sizes, 1)
        return cls(moments.mean, factors / np.linalg.norm(spreads * factors))

    def origin(self, *, sparse: bool) -> Vector:
        """What `scaled` subtracts. A sparse column is centred only if it is far from 0."""
        return self.mean * (np.abs(self.mean * self.factors) > 1) if sparse else self.mean

    def scaled(self, values: Rows) -> Rows:
        """The rows in these units, in float64."""
        if isinstance(values, np.ndarray):
            return canonical((values - self.mean) * self.factors)
        scaled = copy.copy(values)
        scaled.data = values.data * self.factors[values.indices]
        if (shift := self.origin(sparse=True) * self.factors).any():
            ones = scipy.sparse.csr_array(np.ones((values.shape[0], 1)))
            scaled = scaled - ones @ scipy.sparse.csr_array(shift[None])
        return canonical(scaled)


def surveyed(data: Dataset, wanted: Labels, noun: str) -> tuple[Moments, Block]:
    """The moments of all rows, and the wanted rows with their weights, from one pass."""
    if data.n_rows:
        wanted.require_rows(data.n_rows)
    nbytes = _COPIES_OF_ROWS * len(wanted.rows) * data.layout.row_bytes
    require_memory(nbytes, f"Learning from {len(wanted.rows):,} {noun}", "Give fewer")
    moments, values, weights = data.sum(_survey, wanted, statistic_bytes=16 * data.n_features)
    require_weight(moments.weight)
    refuse_underflow(moments.squares, moments.mean)
    weights = np.concatenate(weights)
    # A weight counts as that many rows, unless all are too small for counts.
    return moments, Block(canonical(stack(values)), weights / min(1, weights.max(initial=0) or 1))


def _survey(block: Block, wanted: Labels) -> tuple[Any, ...]:
    places, _ = wanted.within(block)
    weights = np.ones(len(places)) if block.weights is None else block.weights[places]
    return moments_of(block.values, block.weights), [take_rows(block.values, places)], [weights]


def _typical_entry(moments: Moments) -> float:
    """The median size of the entries of a column that are not 0, if they have one sign."""
    means = np.abs(moments.mean)
    sizes = moments.variance[means > 0] / means[means > 0] + means[means > 0]
    return float(np.median(sizes)) if len(sizes) else 0.0
