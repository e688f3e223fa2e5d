"""The histogram estimator."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from dunsup.density.base import LOG_DENSITY, Density, counted_rows
from dunsup.density.bins import Bins, look_up, tally
from dunsup.engine import Block, Dataset, Schema, require_memory
from dunsup.estimator import RowFunction
from dunsup.estimator.parameters import Count
from dunsup.numerics.arrays import Matrix, Vector, dense, require_finite
from dunsup.numerics.moments import require_weight
from dunsup.preprocessing.covariance import column_moments
from dunsup.sampling.draws import sample_by_weight

_VALUES_DRAWN, _FEWEST_DRAWN = 50_000, 100
# Beyond this many, float64 no longer tells a column's edges apart well.
_MOST_BINS = 2**40
# The quartiles of a normal distribution are this many standard deviations apart.
_QUARTILES_APART = 1.349
_BYTES_A_VALUE, _BYTES_A_ROW = 32, 80


class _Extent(NamedTuple):
    """Of each column, among the rows that have weight."""

    low: Vector
    high: Vector
    is_whole: Vector

    def merge(self, other: _Extent) -> _Extent:
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _Extent(low, high, self.is_whole & other.is_whole)


class HistogramDensity(Density):
    """Estimate the density by counting the rows in even bins, of one column or several.

    Exact: the counts are those of `numpy.histogramdd`. It reads the input once, and makes two
    to four passes. Memory grows with the bins that hold rows, and no others are stored. The log
    density is minus infinity in an empty bin and outside the bins.

    Parameters
    ----------
    bins : int, "auto" or a sequence of int
        The number of bins along every column, or along each. "auto" takes their widths from the
        spread and the number of the rows, and keeps whole numbers whole.
    range : array of shape (n_features, 2), optional
        The outer edges along each column. Rows beyond them are left out. The default holds all.

    Attributes
    ----------
    n_bins_ : array of shape (n_features,)
    range_ : array of shape (n_features, 2)
    bin_edges_ : list of arrays
        The edges along each column.
    bins_ : array of shape (n_occupied_, n_features)
        The place of each occupied bin along each column, in ascending order.
    counts_ : array of shape (n_occupied_,)
        The weight of the rows in each.
    n_occupied_ : int

    Examples
    --------
    >>> model = HistogramDensity(bins=4).fit([[0.0], [0.5], [3.5], [4.0]])
    >>> model.bins_.tolist(), np.exp(model.score_samples([[0.2], [2.0]])).tolist()
    ([[0], [3]], [0.5, 0.0])
    """

    method = "histogram"

    def __init__(
        self,
        bins: Count | Literal["auto"] | tuple[int, ...] | np.ndarray = "auto",
        *,
        range: np.ndarray | None = None,
    ) -> None:
        self.bins = bins
        self.range = range

    @property
    def bin_edges_(self) -> list[Vector]:
        require_memory(8 * self.n_bins_.sum(), "A list of all edges", "Use range_ and n_bins_")
        return [np.linspace(low, high, n + 1) for low, high, n in zip(*self._bins, strict=True)]

    def squared_error(self, X: Any) -> float:
        """From held-out rows, the integrated squared error of the density, less a constant.

        It compares numbers of bins where `score` cannot, since one row in an empty bin makes that
        minus infinity. The lower the better.
        """
        data, results = self.row_results(X)
        total, weight = results["log_density"].on(data).sum(_sum_of_densities)
        shares = self.counts_ / self.counts_.sum()
        return float(shares @ shares / self._bins.widths.prod() - 2 * total / weight)

    @property
    def _bins(self) -> Bins:
        return Bins(self.range_[:, 0], self.range_[:, 1], self.n_bins_)

    def _fit(self, data: Dataset, X: Any) -> None:
        counts, edges = self._given(data.n_features)
        with data.cached_floats() as rows:
            scratch = rows.layout.block_rows * _row_bytes(rows.n_features)
            extent, weight = rows.sum(_extent, scratch=scratch)
            require_weight(weight)
            low, high = (extent.low, extent.high) if edges is None else edges.T
            if counts is None:
                bins = _automatic(low, high, _widths(rows), extent.is_whole & (edges is None))
            else:
                bins = Bins(*_widened(low, high), counts)
            found = rows.sum(tally, bins, scratch=scratch)
        if not len(found.weights):
            raise ValueError("No row lies within the range.")
        self.n_bins_, self.range_ = bins.counts, np.column_stack([bins.low, bins.high])
        self.bins_, self.counts_ = np.ascontiguousarray(found.places.T), found.weights
        self.n_occupied_ = len(found.weights)

    def _given(self, n_columns: int) -> tuple[Vector | None, Matrix | None]:
        """The numbers of bins and the outer edges, checked, where they are given."""
        counts = edges = None
        if not isinstance(self.bins, str):
            counts = np.array([self.bins] * n_columns if np.isscalar(self.bins) else self.bins)
            is_count = counts.dtype.kind in "iu" and ((counts >= 1) & (counts <= _MOST_BINS)).all()
            if counts.shape != (n_columns,) or not is_count:
                raise ValueError(
                    f"bins must be one whole number from 1 to {_MOST_BINS:,}, or one for each of "
                    f"the {n_columns} columns, not {self.bins!r}."
                )
        if self.range is not None:
            edges = np.atleast_2d(np.asarray(self.range, np.float64))
            if edges.shape != (n_columns, 2) or not np.all(
                np.isfinite(edges) & (np.diff(edges) > 0)
            ):
                raise ValueError(
                    f"range must have a lower and a higher edge for each of the {n_columns} "
                    f"columns, not {self.range!r}."
                )
        return counts if counts is None else counts.astype(np.int64), edges

    def _log_density(self, schema: Schema) -> RowFunction:
        bins = self._bins
        logs = np.log(self.counts_ / self.counts_.sum()) - np.log(bins.widths).sum()
        function = partial(look_up, bins, bins.keys(self.bins_.T), logs)
        return RowFunction(function, LOG_DENSITY, _row_bytes(self.n_features_in_))


def _row_bytes(n_columns: int) -> int:
    return _BYTES_A_VALUE * n_columns + _BYTES_A_ROW


def _sum_of_densities(block: Block) -> tuple[Any, Any]:
    weights = block.weights_or_ones()
    return weights @ np.exp(block.values), weights.sum()


def _extent(block: Block) -> tuple[_Extent | None, float]:
    require_finite(block.values)
    values, weights = dense(block.values), block.weights_or_ones()
    columns = (values if weights.all() else values[weights > 0]).T.astype(np.float64, "C")
    if not columns.size:
        return None, 0.0
    is_whole = (columns == np.floor(columns)).all(axis=1)
    return _Extent(columns.min(axis=1), columns.max(axis=1), is_whole), weights.sum()


def _widths(rows: Dataset) -> Vector:
    """Scott's rule, with the spread from the quartiles where outliers have inflated it."""
    moments, typical_weight = column_moments(rows)
    size = max(_FEWEST_DRAWN, _VALUES_DRAWN // rows.n_features)
    sample, spreads = sample_by_weight(rows, size, moments.weight, 0), np.sqrt(moments.variance)
    options: dict[str, Any] = {"weights": sample.weights, "method": "inverted_cdf", "axis": 0}
    lower, upper = np.quantile(dense(sample.values).astype(np.float64), [0.25, 0.75], **options)
    robust = np.minimum(spreads, (upper - lower) / _QUARTILES_APART)
    n_rows = counted_rows(moments.weight, typical_weight)
    return 3.5 * np.where(robust > 0, robust, spreads) * n_rows ** (-1 / (rows.n_features + 2))


def _automatic(low: Vector, high: Vector, widths: Vector, is_whole: Vector) -> Bins:
    low, high = _widened(low - is_whole / 2, high + is_whole / 2)
    # Bins that held now one whole number and now two would show a pattern that is not there.
    widths = np.where(is_whole, widths.round().clip(1), np.where(widths > 0, widths, high - low))
    counts = np.ceil((high - low) / widths).clip(1, _MOST_BINS)
    high = np.where(is_whole, np.maximum(high, low + counts * widths), high)
    return Bins(low, high, counts.astype(np.int64))


def _widened(low: Vector, high: Vector) -> tuple[Vector, Vector]:
    """A column that has one value gets a range of 1 around it, as in NumPy."""
    margin = np.where(low == high, np.maximum(0.5, np.spacing(abs(low))), 0)
    return low - margin, high + margin
