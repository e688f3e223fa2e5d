"""The kernel density estimator."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dunsup.density.bandwidth import by_likelihood, by_rule
from dunsup.density.base import LOG_DENSITY, Density, counted_rows
from dunsup.density.draws import draw_rows, stepped
from dunsup.density.kernels import Kernel, bell_of, deviation, draw_lengths, log_volume
from dunsup.density.sums import KernelSum
from dunsup.engine import Block, Dataset, Schema
from dunsup.estimator import RowFunction
from dunsup.estimator.parameters import (
    Count,
    NonNegative,
    Seed,
    check_parameters,
    draw_seed,
)
from dunsup.neighbours.bells import TERMS_A_SECOND, Width
from dunsup.neighbours.index import announce_hours
from dunsup.neighbours.metrics import Space
from dunsup.neighbours.model import RowModel
from dunsup.numerics.arrays import Matrix, dense
from dunsup.numerics.moments import Moments
from dunsup.preprocessing.covariance import column_moments

# A term of this many columns takes about twice as long as one of a single column.
_COLUMNS_A_TERM = 20


class KernelDensity(Density, RowModel):
    """Estimate the density as the mean of a kernel around each row.

    A density is too low by at most `atol + max(rtol, 1e-13) * density`, and its log does not
    underflow far from the rows. The model is the rows themselves, and both they and the queries
    may exceed memory. Time grows as the queries times the rows that their kernels reach.

    Parameters
    ----------
    bandwidth : float or str
        The kernel's width in the metric's units, or how to take it from the rows. The rules
        "scott" and "silverman" suit one round cluster. "likelihood" finds the width that makes
        held-out rows likeliest, and is better for anything else.
    kernel : str
        The shape. All but "gaussian" and "exponential" end at the bandwidth.
    metric : str
        The distance. "haversine" takes latitude and longitude in radians, and "haversine-km"
        takes them in degrees and measures in kilometres.
    metric_params : dict, optional
        For "mahalanobis", the covariance `V` or its inverse `VI`. The default is that of the rows.
    atol : float
        The absolute error that is allowed in a density. Far rows are then left out sooner.
    rtol : float
        The relative error that is allowed.

    Attributes
    ----------
    bandwidth_ : float

    Examples
    --------
    >>> model = KernelDensity(bandwidth=1, kernel="tophat").fit([[0.0], [1.0]])
    >>> np.exp(model.score_samples([[0.5], [1.5], [9.0]])).round(9).tolist()
    [0.5, 0.25, 0.0]
    """

    method = "kde"

    def __init__(
        self,
        *,
        bandwidth: Width | Literal["scott", "silverman", "likelihood"] = "scott",
        kernel: Kernel = "gaussian",
        metric: Literal[
            "euclidean", "manhattan", "mahalanobis", "haversine", "haversine-km"
        ] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        atol: NonNegative = 0.0,
        rtol: NonNegative = 0.0,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.metric = metric
        self.metric_params = metric_params
        self.atol = atol
        self.rtol = rtol

    def sample(self, n_samples: Count = 1, random_state: Seed = None) -> Matrix:
        """Rows drawn from the density, in memory. It makes two passes over the model's rows."""
        check_is_fitted(self)
        check_parameters(type(self).sample, {"n_samples": n_samples, "random_state": random_state})
        random = np.random.default_rng(draw_seed(random_state))
        lengths = draw_lengths(self.kernel, self.n_features_in_, n_samples, random)
        rows = draw_rows(self._searched(), n_samples, random)
        return stepped(rows, self.bandwidth_ * lengths, self._space, random)

    def _fit(self, data: Dataset, X: Any) -> None:
        data = data.cache()
        space = self._learn_space(data)
        schema = Schema((space.width(data.n_features),), np.dtype(np.float64))
        moments, typical_weight = column_moments(data.floats().map(partial(_points, space), schema))
        self._log_stretch()  # It may refuse.
        self.bandwidth_ = self._bandwidth(
            data, moments, counted_rows(moments.weight, typical_weight)
        )
        if data.schema.weighted:
            data = data.map(_with_weights, Schema((data.n_features + 1,), np.dtype(np.float64)))
        self._keep(data, X)

    def _bandwidth(self, data: Dataset, moments: Moments, n_rows: float) -> float:
        if not isinstance(self.bandwidth, str):
            return float(self.bandwidth)
        space, n_columns = self._space, data.n_features
        spread = math.sqrt(moments.variance.sum() / n_columns)
        if spread == 0:
            raise ValueError(
                "The rows are all the same, as those of 1 sample are, so they suggest no "
                "bandwidth. Give it as a number."
            )
        of_kernel = partial(deviation, n_columns=n_columns, manhattan=space.metric == "manhattan")
        spread *= space.radius if space.is_on_sphere else 1
        gaussian = by_rule(self.bandwidth, spread, n_rows, n_columns) / of_kernel("gaussian")
        if self.bandwidth == "likelihood":
            gaussian = by_likelihood(data, space, gaussian)
        # Kernels that have one variance smooth about equally.
        return gaussian * of_kernel("gaussian") / of_kernel(self.kernel)

    def _log_stretch(self) -> float:
        """The log of the factor by which the metric enlarges volumes."""
        if (whitening := self._space.whitening) is None:
            return 0.0
        unitless = whitening / abs(whitening).max(axis=1, keepdims=True).clip(1e-300)
        if np.linalg.matrix_rank(unitless, 1e-12) < len(whitening):
            raise ValueError(
                "The covariance is singular, so the rows have no density under Mahalanobis. Leave "
                "out the columns that are always the same or follow from others, or use --pca."
            )
        return np.linalg.slogdet(whitening).logabsdet

    def _bounds(self) -> tuple[Any, Any]:
        if not self._space.is_on_sphere:
            return super()._bounds()
        most = np.array([1, 4]) * (math.pi / 2 if self._space.metric == "haversine" else 90)
        return -most, most

    def _announce_search(self, n_queries: int, n_rows: int) -> None:
        seconds = n_queries * n_rows * (1 + self.n_features_in_ / _COLUMNS_A_TERM) / TERMS_A_SECOND
        advice = "A narrow kernel takes less. So do a fit on fewer rows, and a histogram"
        announce_hours(seconds, f"The density of {n_rows:,} rows at {n_queries:,} others", advice)

    def _log_density(self, schema: Schema) -> RowFunction:
        n_columns, index = self.n_features_in_, self._index()
        volume = log_volume(self.kernel, n_columns, manhattan=self._space.metric == "manhattan")
        log_factor = self._log_stretch() - volume - n_columns * math.log(self.bandwidth_)
        bell = bell_of(self.kernel, self.bandwidth_)
        kernels = KernelSum(index, bell, log_factor, self.rtol, self.atol)
        return RowFunction(kernels.logs, LOG_DENSITY, index.query_bytes())


def _points(space: Space, block: Block) -> Matrix:
    space.check(block.values)
    return space.points(block.values)


def _with_weights(block: Block) -> Block:
    return Block(np.column_stack([dense(block.values), block.weights_or_ones()]))
