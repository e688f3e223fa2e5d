"""The silhouette (Rousseeuw, 1987): how much nearer a row is to its own cluster than to the next.

With `a` a row's mean distance to the other rows of its cluster, and `b` the least of its mean
distances to another cluster, it is `(b - a) / max(a, b)`, and 0 for a row that is alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from dunsup.engine import Block, Dataset, Schema, aside
from dunsup.engine.inputs import as_dataset, is_lazy, weighted
from dunsup.engine.pairs import pairs
from dunsup.estimator.parameters import Count, Seed, check_parameters, draw_seed
from dunsup.estimator.results import in_kind_of, single
from dunsup.metrics.labels import Labelled, numbers_of
from dunsup.metrics.sums import Cells
from dunsup.numerics.arrays import (
    Matrix,
    Rows,
    Vector,
    canonical,
    require_finite,
    stack,
    take_rows,
)
from dunsup.numerics.moments import Moments, moments_of
from dunsup.numerics.streams import uniforms
from dunsup.preprocessing.normalizer import normalized

Metric: TypeAlias = Literal["euclidean", "cosine"]

_SILHOUETTE = single("silhouette", np.float64)
_ROWS_AT_ONCE = 512
_SCRATCH_BYTES = 2**24
# A sample is measured against a larger one, whose own noise then adds little to the error.
_OTHERS_FOR_EACH_ROW = 8
_LEAST_OTHERS_OF_A_CLUSTER = 256
# A mean of 1 - cosine that is below this is rounding.
_COSINE_ROUNDING = 1e-13


class Estimate(NamedTuple):
    """A mean over a sample, and its standard error."""

    mean: float
    standard_error: float


def silhouette_samples(X: Any, labels: Any, *, metric: Metric = "euclidean") -> Any:
    """Each row's silhouette, from -1 for a row in the wrong cluster to 1 for one well inside.

    Exact, and lazy if `X` is. Euclidean distances take time that grows with the square of the
    rows, and cosine ones two passes. Memory grows with the clusters, and not with the rows.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame, Dask collection, Zarr array or Dataset
    labels : array, Series, Dask collection or Dataset
        Each row's cluster, as a number or a name.
    metric : str
        "euclidean" or "cosine".

    Examples
    --------
    >>> silhouette_samples([[0], [2], [8]], [0, 0, 1]).round(3)
    array([0.75 , 0.667, 0.   ])
    """
    check_parameters(silhouette_samples, {"metric": metric})
    labelled = Labelled.of(X, labels)
    found = _against(labelled.rows, labelled, metric)
    return in_kind_of(X, found) if is_lazy(X) else found.compute()


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Metric = "euclidean",
    sample_size: Count | None = None,
    random_state: Seed = None,
    return_error: bool = False,
) -> Any:
    """The mean silhouette of the rows, from -1 to 1. Higher is better.

    Exact by default, at the cost of `silhouette_samples`. With `sample_size` it makes one pass,
    and time and memory then follow the sample.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame, Dask collection, Zarr array or Dataset
    labels : array, Series, Dask collection or Dataset
        Each row's cluster, as a number or a name.
    metric : str
        "euclidean" or "cosine".
    sample_size : int, optional
        Score only this many rows, drawn across all blocks. They are measured against eight times
        as many, among which every cluster has its share however small it is.
    random_state : int, optional
        The seed of the sample.
    return_error : bool
        Whether to return `(mean, standard_error)`. The error of an exact score is 0.

    Examples
    --------
    >>> round(silhouette_score([[0], [2], [10], [12]], [0, 0, 1, 1]), 3)
    0.798
    """
    options = {"metric": metric, "sample_size": sample_size, "random_state": random_state}
    check_parameters(silhouette_score, options | {"return_error": return_error})
    others = Labelled.of(X, labels)
    rows, n_rows = others.rows, others.rows.n_rows
    if sample_size is not None and sample_size < n_rows:
        rows, others = _sampled(others, sample_size, draw_seed(random_state))
    moments = _against(rows, others, metric).sum(_moments)
    estimate = _estimate(moments.weight, moments.mean[0], moments.variance[0], n_rows)
    return estimate if return_error else estimate.mean


def silhouettes(
    values: Rows, labelings: Sequence[Vector], metric: Metric = "euclidean"
) -> list[Estimate]:
    """The mean silhouette of each labeling of a sample in memory, from one set of distances.

    Rows with a negative label are noise, and are left out. Fewer than two clusters score NaN.
    The errors take the rows' silhouettes as independent, which makes them somewhat too small.
    """
    numbered = [np.unique(np.maximum(labels, -1), return_inverse=True) for labels in labelings]
    sizes = [np.bincount(numbers) * (labels >= 0) for labels, numbers in numbered]
    numbers = np.column_stack([numbers for _, numbers in numbered])
    data = as_dataset(values)
    with aside():
        if metric == "cosine":
            columns = [
                _by_cosine(rows := weighted(data, own), Labelled(rows, counts)).compute()
                for own, counts in zip(numbers.T, sizes, strict=True)
            ]
        else:
            clusters, cells = np.unique(numbers, axis=0, return_inverse=True)
            rows, schema = weighted(data, cells), Schema((len(sizes),), np.dtype(np.float64))
            columns = list(_by_distance(rows, rows, clusters, sizes, schema).compute().T)
    kept = [np.asarray(x)[np.asarray(y) >= 0] for x, y in zip(columns, labelings, strict=True)]
    return [
        _estimate(len(scores), scores.mean(), scores.var(), math.inf)
        if np.count_nonzero(counts) > 1
        else Estimate(math.nan, math.nan)
        for scores, counts in zip(kept, sizes, strict=True)
    ]


def _estimate(count: float, mean: float, variance: float, n_rows: float) -> Estimate:
    """For the mean and variance of `count` values that were drawn from `n_rows`."""
    error = math.sqrt(variance * (1 - count / n_rows) / (count - 1)) if count > 1 else math.nan
    return Estimate(float(mean), error)


def _moments(block: Block) -> Moments:
    return moments_of(block.values.reshape(-1, 1), None)


def _sampled(labelled: Labelled, size: int, seed: int) -> tuple[Dataset, Labelled]:
    """`size` rows, and a larger sample that holds them and some of every cluster."""
    share = _OTHERS_FOR_EACH_ROW * size / labelled.rows.n_rows
    chances = np.maximum(share, _LEAST_OTHERS_OF_A_CLUSTER / labelled.sizes)
    pieces, *columns = labelled.rows.floats().sum(_draw, seed, chances)
    values, (numbers, draws) = stack(pieces), map(np.concatenate, columns)
    scored = np.sort(np.argsort(draws, kind="stable")[:size])
    others = Labelled(weighted(as_dataset(values), numbers), np.bincount(numbers))
    return weighted(as_dataset(take_rows(values, scored)), numbers[scored]), others


def _draw(block: Block, seed: int, chances: Vector) -> tuple[list[Any], ...]:
    require_finite(block.values)
    numbers, draws = numbers_of(block), uniforms(seed, block.start, block.n_rows)
    rows = np.flatnonzero(draws < chances[numbers])
    return [take_rows(block.values, rows)], [numbers[rows]], [draws[rows]]


def _against(rows: Dataset, others: Labelled, metric: Metric) -> Dataset:
    """The silhouettes of rows that are among the others, lazily."""
    if metric == "cosine":
        return _by_cosine(rows, others)
    clusters = np.arange(len(others.sizes))[:, None]
    return _by_distance(rows, others.rows, clusters, [others.sizes], _SILHOUETTE)


def _by_distance(
    rows: Dataset, others: Dataset, clusters: Matrix, sizes: list[Vector], schema: Schema
) -> Dataset:
    """For rows that are numbered by cells, and each cell's cluster in each labeling."""
    rows, others = rows.floats(), others.floats()
    firsts = np.cumsum([0, *map(len, sizes)])
    cells = Cells((clusters + firsts[:-1]).astype(np.int32), int(firsts[-1]), _scale_for(others))
    width = 4 * cells.n_clusters + (0 if rows.schema.sparse else 2 * rows.n_features)
    score = partial(_from_distances, cells, clusters, sizes, width, schema.row_shape)
    found = pairs(rows, others, score, schema, prepare=cells.prepared, scratch=2 * _SCRATCH_BYTES)
    return _unnumbered(found)


def _scale_for(data: Dataset) -> float:
    """A power of two that brings the values to where float32 holds the squares of their gaps."""
    largest = max(data.sum(_largest))
    return 1.0 if 2**-10 < largest < 2**50 else 2.0 ** min(120, 40 - math.frexp(largest)[1])


def _largest(block: Block) -> list[float]:
    require_finite(block.values)
    return [max(float(block.values.max()), -float(block.values.min()))]


def _from_distances(
    cells: Cells,
    clusters: Matrix,
    sizes: list[Vector],
    width: int,
    row_shape: tuple[int, ...],
    block: Block,
    others: Iterable[tuple[Any, ...]],
) -> Block:
    def score(values: Rows, numbers: Vector) -> Matrix:
        sums = np.split(cells.distance_sums(values, others), np.cumsum(list(map(len, sizes))), 1)
        scores = list(map(_silhouettes, sums, clusters[numbers].T, sizes))
        return np.column_stack(scores).reshape(-1, *row_shape)

    return _in_pieces(score, block, width)


def _by_cosine(rows: Dataset, others: Labelled) -> Dataset:
    """The mean of 1 - cosine over a cluster follows from the mean of its rows' directions."""
    schema = others.rows.schema._replace(dtype=np.dtype(np.float64), column_dtypes=None)
    means = others._replace(rows=others.rows.map(_directions, schema)).means()
    score = partial(_from_directions, means.T, others.sizes)
    kernel = partial(_in_pieces, score, width=4 * len(means))
    return _unnumbered(rows.map(_directions, schema).map(kernel, _SILHOUETTE))


def _directions(block: Block) -> Rows:
    require_finite(block.values)
    return normalized(canonical(block.values.astype(np.float64)))


def _from_directions(means: Matrix, sizes: Vector, directions: Rows, numbers: Vector) -> Vector:
    sums = (1 - directions @ means) * sizes
    # A row of zeros is at distance 1 from every row but itself.
    sums[np.arange(len(numbers)), numbers] -= abs(directions).sum(axis=1) == 0
    return _silhouettes(np.where(sums > _COSINE_ROUNDING * sizes, sums, 0), numbers, sizes)


def _in_pieces(score: Callable[[Rows, Vector], Any], block: Block, width: int) -> Block:
    """`score(rows, their numbers)`, for so few rows at a time that each may hold `width` floats."""
    step, numbers = max(1, min(_ROWS_AT_ONCE, _SCRATCH_BYTES // (8 * width))), numbers_of(block)
    pieces = (slice(first, first + step) for first in range(0, block.n_rows, step))
    scores = [score(block.values[some], numbers[some]) for some in pieces]
    return block._replace(values=np.concatenate(scores), weights=None)


def _unnumbered(scores: Dataset) -> Dataset:
    return Dataset(scores.source, scores.schema._replace(weighted=False))


def _silhouettes(sums: Matrix, own: Vector, sizes: Vector) -> Vector:
    """From each row's sum of distances to each cluster. A cluster of size 0 does not count."""
    place = np.arange(len(own)), own
    means = np.divide(sums, sizes, out=np.full(sums.shape, np.inf), where=sizes > 0)
    means[place] = np.inf
    within, between = sums[place] / np.maximum(sizes[own] - 1, 1), means.min(axis=1)
    larger = np.maximum(within, between)
    defined = (sizes[own] > 1) & (larger > 0) & (larger < np.inf)
    return np.divide(between - within, larger, out=np.zeros(len(own)), where=defined)
