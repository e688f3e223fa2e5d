"""Which components may really be one, and their statistics if they are.

Two components that share one Gaussian drift together by a few rows an iteration, so variational
updates alone would never switch one off among millions of rows.
"""

from __future__ import annotations

import numpy as np

from dunsup.mixture.covariances import factors_of, log_determinants, whitened
from dunsup.mixture.posterior import Posterior
from dunsup.mixture.statistics import Statistics
from dunsup.numerics.arrays import Matrix, Vector

# The Bhattacharyya distance between the two halves of a Gaussian is 0.9.
_MOST_DISTANCE = 1.2
# That distance is found for this many pairs for each component: those with the closest means.
_PAIRS_MEASURED = 3
# A component with less weight than this is already off.
_LEAST_WEIGHT = 0.5


def candidates(posterior: Posterior, counts: Vector) -> list[Vector]:
    """Groups to try merging: the closest pairs, and then the chains that pairs link up.

    Chains are for many components that tile one Gaussian, where merging any two leaves a dent.
    """
    pairs, groups, chains = _overlapping_pairs(posterior, counts), np.arange(len(counts)), []
    for first, second in pairs:
        if groups[first] != groups[second]:
            groups[groups == groups[second]] = groups[first]
            chains.append(np.flatnonzero(groups == groups[first]))
    return [*pairs[: len(counts)], *(chain for chain in chains if len(chain) > 2)]


def _overlapping_pairs(posterior: Posterior, counts: Vector) -> Matrix:
    """The pairs of components that overlap most, the closest first."""
    live = np.flatnonzero(counts > _LEAST_WEIGHT)
    own, means = live % len(posterior.factors), posterior.means[live]
    if len(live) < 2:
        return np.empty((0, 2), int)
    covariances, factors = posterior.covariances[own], posterior.factors[own]
    reach = np.stack([np.linalg.norm(whitened(mean - means, factors), axis=1) for mean in means])
    pairs = np.column_stack(np.triu_indices(len(live), 1))
    closest = np.minimum(reach, reach.T)[*pairs.T].argsort(kind="stable")
    pairs = pairs[closest[: _PAIRS_MEASURED * len(live)]]

    def bhattacharyya(pair: Vector) -> float:
        between = factors_of(covariances[pair].mean(axis=0, keepdims=True))
        shift = np.square(whitened(np.diff(means[pair], axis=0), between)).sum()
        return shift / 8 + log_determinants(factors[pair]).mean() - log_determinants(between)[0]

    distances = np.array([bhattacharyya(pair) for pair in pairs])
    order = distances.argsort(kind="stable")
    return live[pairs[order[distances[order] < _MOST_DISTANCE]]]


def merged(statistics: Statistics, group: Vector) -> Statistics:
    """The statistics with the rows of a group of components in its first."""
    components = np.arange(len(statistics.weights))
    result = statistics.scaled(~np.isin(components, group[1:]))
    for absorbed in group[1:]:
        moved = _reordered(statistics, np.full_like(components, absorbed))
        result = result.merge(moved.scaled(components == group[0]))
    return result


def live_first(statistics: Statistics) -> Statistics:
    """With the components that are off at the end, where they take least from a stick."""
    return _reordered(statistics, np.argsort(statistics.weights <= _LEAST_WEIGHT, kind="stable"))


def _reordered(statistics: Statistics, order: Vector) -> Statistics:
    weights, means, covariances = statistics[:3]
    covariances = covariances[order] if len(covariances) > 1 else covariances
    return Statistics(weights[order], means[order], covariances)
