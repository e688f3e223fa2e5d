"""A radius for DBSCAN, from how far rows have to look for enough neighbours."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from dunsup.engine import require_memory
from dunsup.engine.held import Pieces
from dunsup.engine.inputs import weighted
from dunsup.estimator.parameters import Count, check_parameters
from dunsup.estimator.results import table_of
from dunsup.neighbours.closest import NOBODY, Closest
from dunsup.neighbours.index import Index, Region
from dunsup.neighbours.metrics import Metric, Space
from dunsup.neighbours.search import BYTES_A_NEIGHBOUR, visit_weighted
from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.kdtree import LEAF, Tree

SHARES = np.linspace(0, 0.995, 200)
"""Where the curve is taken. The last rows are left out, or a few outliers would set its bend."""

NO_RADIUS = float(np.finfo(np.float32).tiny)
"""What is suggested if nearly every row has enough weight, or enough copies of itself."""

_MOST_QUERIES, _MOST_NEIGHBOURS = 4096, 2**18
# Rows that weigh less than this on average are taken to weigh this much.
_LIGHTEST = 0.01


class _Neighbours(NamedTuple):
    """The reduced distances and the weights of each query's nearest rows, nearest first."""

    distances: Matrix
    weights: Matrix

    def merge(self, other: _Neighbours) -> _Neighbours:
        distances, weights = map(np.hstack, zip(self, other, strict=True))
        nearest = distances.argsort(axis=1, kind="stable")[:, : self.distances.shape[1]]
        return _Neighbours(*(np.take_along_axis(each, nearest, 1) for each in (distances, weights)))


def suggest_eps(
    X: Any,
    min_samples: Count = 5,
    *,
    metric: Metric = "euclidean",
    metric_params: dict[str, Any] | None = None,
    sample_weight: Any = None,
) -> float:
    """A radius for `DBSCAN`: where the sorted distances to the `min_samples`-th row bend upward.

    Rows before the bend lie in clusters, and those after it are sparse. The distances are exact,
    from about 2,000 rows to all rows. It is a start to vary from: no one radius suits clusters of
    very different densities. The parameters are those of `DBSCAN`.

    Examples
    --------
    >>> line = np.arange(100.0)[:, None]
    >>> suggest_eps(np.r_[line, 500 + 50 * line[:5]], min_samples=2)
    1.0
    """
    check_parameters(suggest_eps, {"min_samples": min_samples, "metric": metric})
    with weighted(table_of(X), sample_weight).cached_floats() as data:
        index = Index.of(data, Space.of(metric, data, metric_params))
    return bend_of(k_distances(index, min_samples))


def k_distances(index: Index, min_samples: int) -> Vector:
    """For each of `SHARES`, the radius with which that share of the rows are core rows."""
    count = min_samples
    if index.weighted:
        count = 2 * math.ceil(count / np.clip(index.weight / index.sizes.sum(), _LIGHTEST, 1))
    count = min(count, int(index.sizes.sum()))
    sample = index.few_rows(int(np.clip(_MOST_NEIGHBOURS // count, LEAF, _MOST_QUERIES)))
    queries, order = Tree.of(index.space.points(sample.values))
    nbytes = BYTES_A_NEIGHBOUR * count * len(order)
    require_memory(nbytes, f"Finding a radius for {min_samples:,} rows", "Give eps as a number")
    found = index.held.sum(_neighbours, queries, count, index.space.kind, task_bytes=nbytes)
    last = np.count_nonzero(found.weights.cumsum(axis=1) < min_samples, axis=1)
    last = np.minimum(last, np.count_nonzero(found.weights, axis=1) - 1)  # There may be too few.
    distances = index.space.distances(found.distances[np.arange(queries.size), last])
    weights = sample.weights_or_ones()[order[: queries.size]]
    return np.quantile(distances, SHARES, weights=weights, method="inverted_cdf")


def bend_of(curve: Vector) -> float:
    """The value of a rising curve where it lies farthest below the chord of its upper half."""
    curve = curve[(curve > 0) & (SHARES >= 0.5)]
    if not len(curve):
        return NO_RADIUS
    return float(curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)])


def _neighbours(pieces: Pieces, place: int, queries: Any, count: int, kind: int) -> _Neighbours:
    region, queries = Region(place, 0.0, pieces), Tree(*map(read_only, queries))
    meeting, found = region.meeting(queries, kind), Closest.blank(queries, count)
    visit_weighted(found, meeting, region.weights())
    distances, numbers = (each[: queries.size] for each in found.sorted())
    weights = np.where(numbers == NOBODY, 0.0, 1.0)
    if (theirs := region.weights()) is not None:
        order = meeting.references.numbers.argsort()
        places = meeting.references.numbers.searchsorted(numbers, sorter=order)
        weights *= theirs[order.take(places, mode="clip")]
    return _Neighbours(distances, weights)
