"""Well-spread rows of a sample, by greedy k-means++."""

import heapq
import itertools
import math
from collections.abc import Iterator

import numpy as np

from dunsup.engine import Block
from dunsup.numerics.arrays import Matrix, Vector, canonical, dense, take_rows
from dunsup.numerics.compiling import kernel
from dunsup.numerics.distances import all_distances
from dunsup.sampling.draws import pick


def spread_rows(sample: Block, count: int, random: np.random.Generator) -> tuple[Matrix, float]:
    """`count` rows in float64, and the weighted sum of squared distances to the nearest of them.

    For each row a few candidates are drawn in proportion to their share of that sum, and the one
    that lowers it most is kept. Rows repeat if there are too few distinct ones.
    """
    steps = list(itertools.islice(_greedy_steps(sample, count, random), count))
    return dense(sample.values[[row for row, _ in steps]]).astype(np.float64), steps[-1][1]


def spread_within(
    sample: Block, cells: Vector, count: int, random: np.random.Generator
) -> tuple[Matrix, float]:
    """As `spread_rows`, where a row serves only its own cell. There are at most `count` cells.

    A step then costs a cell's rows, and not all. It is taken in the cell where it gains most.
    """
    order, weights = np.argsort(cells, kind="stable"), sample.weights_or_ones()
    members = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
    parts = [Block(canonical(take_rows(sample.values, rows)), weights[rows]) for rows in members]
    steps = [_greedy_steps(part, count // len(parts), random) for part in parts]
    offers = [(-math.inf, cell, *next(steps[cell])) for cell in range(len(parts))]
    chosen, costs = [], np.zeros(len(parts))
    for _ in range(count):
        _, cell, row, costs[cell] = heapq.heappop(offers)
        chosen.append(members[cell][row])
        row, cost = next(steps[cell])
        heapq.heappush(offers, (cost - costs[cell], cell, row, cost))
    return dense(sample.values[chosen]).astype(np.float64), float(costs.sum())


def without_empty_columns(sample: Block) -> tuple[Block, Vector | slice]:
    """The sample with the columns that it has entries in, and which those are.

    A sample of documents has few of all words, and dense centres cost as much as they are wide.
    """
    values = sample.values
    if isinstance(values, np.ndarray) or not values.nnz:
        return sample, slice(None)
    used = np.flatnonzero(np.bincount(values.indices))
    return sample._replace(values=canonical(values[:, used])), used


def _greedy_steps(
    sample: Block, count: int, random: np.random.Generator
) -> Iterator[tuple[int, float]]:
    """Row after row, each with the sum that is left. About `count` of them will be taken."""
    values, weights = without_empty_columns(sample)[0].values, sample.weights_or_ones()
    n_candidates = 4 * math.ceil((2 + math.log(count)) / 4)  # Distances come four at a time.
    squares, masses = np.full(sample.n_rows, np.inf), weights.copy()
    candidates = pick(masses, 1, random)
    while True:
        to_candidates = all_distances(values, dense(take_rows(values, candidates)))
        best = _take_best(to_candidates, weights, squares, masses)
        yield candidates[best], float(masses.sum())
        candidates = pick(masses, n_candidates, random)


@kernel
def _take_best(to_candidates: Matrix, weights: Vector, squares: Vector, masses: Vector) -> int:
    """Return the candidate that leaves the least sum, and update `squares` and `masses` for it."""
    sums = np.zeros(to_candidates.shape[1])
    for row in range(len(squares)):
        for candidate in range(len(sums)):
            sums[candidate] += weights[row] * min(
                squares[row], np.float64(to_candidates[row, candidate]) ** 2
            )
    best = np.argmin(sums)
    for row in range(len(squares)):
        squares[row] = min(squares[row], np.float64(to_candidates[row, best]) ** 2)
        masses[row] = weights[row] * squares[row]
    return int(best)
