"""Scores that compare the spread within clusters to the distances between their means."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dunsup.engine import Block
from dunsup.metrics.labels import Labelled, numbers_of
from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.distances import all_distances, paired_squares
from dunsup.numerics.moments import refuse_overflow

_MEANS_AT_ONCE = 256


def calinski_harabasz_score(X: Any, labels: Any) -> float:
    """The variance between the clusters over that within them. Higher is better.

    Exact, in two passes, with memory that grows with clusters x columns.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame, Dask collection, Zarr array or Dataset
    labels : array, Series, Dask collection or Dataset
        Each row's cluster, as a number or a name.

    Examples
    --------
    >>> calinski_harabasz_score([[0], [2], [10], [12]], ["a", "a", "b", "b"])
    50.0
    """
    sizes, means, squares, _ = _Spread.of(X, labels)
    between = sizes @ np.square(means - np.average(means, 0, sizes)).sum(axis=1)
    if not squares.any():
        return 1.0
    return float(between / (len(sizes) - 1) / (squares.sum() / (sizes.sum() - len(sizes))))


def davies_bouldin_score(X: Any, labels: Any) -> float:
    """How much each cluster overlaps the one most like it, on average. Lower is better.

    Two clusters overlap by the sum of their rows' mean distances to their own mean, over the
    distance between the two means. Exact, in two passes, with memory that grows with
    clusters x columns.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame, Dask collection, Zarr array or Dataset
    labels : array, Series, Dask collection or Dataset
        Each row's cluster, as a number or a name.

    Examples
    --------
    >>> davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    sizes, means, _, distances = _Spread.of(X, labels)
    radii, worst = distances / sizes, np.empty(len(sizes))
    for first in range(0, len(sizes), _MEANS_AT_ONCE):
        some = slice(first, first + _MEANS_AT_ONCE)
        gaps = all_distances(read_only(means), means[some])
        worst[some] = ((radii[:, None] + radii[some]) / np.where(gaps > 0, gaps, np.inf)).max(0)
    return float(worst.mean())


class _Spread(NamedTuple):
    sizes: Vector
    means: Matrix
    squares: Vector
    """For each cluster, the sum of its rows' squared distances to its mean."""
    distances: Vector

    @classmethod
    def of(cls, X: Any, labels: Any) -> _Spread:
        labelled = Labelled.of(X, labels)
        means = labelled.means()
        return cls(labelled.sizes, means, *labelled.rows.floats().sum(_about_means, means))


def _about_means(block: Block, means: Matrix) -> tuple[Vector, Vector]:
    numbers = numbers_of(block)
    squares = paired_squares(block.values, means, numbers)
    refuse_overflow(squares, block.values)
    total, distances = (np.bincount(numbers, x, len(means)) for x in (squares, np.sqrt(squares)))
    return total, distances
