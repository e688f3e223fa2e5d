"""Well-spread rows of a sample, by greedy k-means++."""

import math

import numpy as np

from dunsup.engine import Block
from dunsup.numerics.arrays import Matrix, Vector, dense, take_rows
from dunsup.numerics.compiling import kernel
from dunsup.numerics.distances import all_distances
from dunsup.sampling.draws import pick


def spread_rows(sample: Block, count: int, random: np.random.Generator) -> tuple[Matrix, float]:
    """`count` rows in float64, and the weighted sum of squared distances to the nearest of them.

    For each row a few candidates are drawn in proportion to their share of that sum, and the one
    that lowers it most is kept. Rows repeat if there are too few distinct ones.
    """
    values, weights = sample.values, sample.weights_or_ones()
    n_candidates = 4 * math.ceil((2 + math.log(count)) / 4)  # Distances come four at a time.
    squares, masses = np.full(sample.n_rows, np.inf), weights.copy()
    chosen: list[int] = []
    for _ in range(count):
        candidates = pick(masses, n_candidates if chosen else 1, random)
        to_candidates = all_distances(values, dense(take_rows(values, candidates)))
        chosen.append(candidates[_take_best(to_candidates, weights, squares, masses)])
    return dense(values[chosen]).astype(np.float64), float(masses.sum())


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
