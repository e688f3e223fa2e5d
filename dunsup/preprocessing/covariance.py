"""The passes that sum up how columns vary, alone and together."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dunsup.engine import Block, Dataset, require_memory
from dunsup.numerics.factor import Factor, factor_of, factor_scratch
from dunsup.numerics.moments import Moments, moments_of, refuse_underflow, require_weight
from dunsup.numerics.scatter import Scatter, Wanted, scatter_bytes, scatter_of, scatter_scratch

# A decomposition holds about this many matrices of the size of its input, LAPACK's work included.
_EIGH_COPIES, _SVD_COPIES = 5, 8


def column_moments(data: Dataset) -> tuple[Moments, float]:
    """The weight, mean and spread of each column, and a typical row's weight. One pass."""
    moments, typical_weight = _summed(data, moments_of, statistic_bytes=16 * data.n_features)
    refuse_underflow(moments.squares, moments.mean)
    return moments, typical_weight


def column_scatter(data: Dataset, wanted: Wanted, advice: str) -> tuple[Scatter, float]:
    """As `column_moments`, for the scatter matrix. `advice` is for when that is too large."""
    n_columns = data.n_features
    require_memory(
        _EIGH_COPIES * 8 * n_columns**2, f"The covariance of {n_columns:,} columns", advice
    )
    scratch = scatter_scratch(data.layout.block_rows, n_columns)
    return _summed(
        data, scatter_of, wanted, scratch=scratch, statistic_bytes=scatter_bytes(n_columns)
    )


def column_factor(data: Dataset, advice: str) -> tuple[Factor, float]:
    """As `column_scatter`, for the scatter matrix's factor by tall-skinny QR."""
    n_columns, plan = data.n_features, data.layout
    # Each merge of two blocks adds a row, until there are as many as columns.
    n_rows = n_columns if plan.lengths is None else sum(plan.lengths) + len(plan.parts)
    size = 8 * min(n_rows, n_columns) * n_columns
    require_memory(_SVD_COPIES * size, f"An exact SVD of {n_columns:,} columns", advice)
    scratch = factor_scratch(plan.block_rows, n_columns)
    return _summed(data, factor_of, scratch=scratch, statistic_bytes=size)


class _Weights(NamedTuple):
    """The sum of some rows' weights, and the typical one: their mean, weighted by themselves."""

    total: float
    typical: float

    def merge(self, other: "_Weights") -> "_Weights":
        # No weight is squared, since that of a small one would underflow.
        total = self.total + other.total
        share = other.total / total if total else 0.0
        return _Weights(total, self.typical + (other.typical - self.typical) * share)


def _summed(data: Dataset, statistic_of: Callable[..., Any], *args: Any, **sizes: Any) -> Any:
    statistic, weights = data.floats().sum(_statistics, statistic_of, *args, **sizes)
    require_weight(statistic.weight)
    return statistic, weights.typical


def _statistics(block: Block, statistic_of: Callable[..., Any], *args: Any) -> tuple[Any, _Weights]:
    statistic, weights = statistic_of(block.values, block.weights, *args), block.weights
    typical = 1.0 if weights is None else weights @ (weights / (statistic.weight or 1.0))
    return statistic, _Weights(statistic.weight, float(typical))
