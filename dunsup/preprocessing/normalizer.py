"""Rows scaled to unit length."""

from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Block, Dataset, Schema
from dunsup.estimator import RowFunction, Transformer
from dunsup.estimator.parameters import Positive
from dunsup.numerics.arrays import Array, Rows, Vector, entries_of, require_finite, with_entries
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.moments import require_weight
from dunsup.numerics.simd import fma, lane_count, load, splat, total, where_less

Norm: TypeAlias = Literal["l1", "l2", "max"]

_L1, _L2, _MAX = range(3)
_CODES = {"l1": _L1, "l2": _L2, "max": _MAX}
# A length between these has lost nothing to underflow or overflow, even as a square in float32.
_SHORTEST, _LONGEST = 1e-12, 1e18


class Normalizer(OneToOneFeatureMixin, Transformer):
    """Scale each row to unit length, so that only its direction counts.

    It is exact for values of any size. `fit` makes one pass to check the values, and `transform`
    works without it. Rows of zeros stay zero and sparse rows stay sparse.

    Parameters
    ----------
    norm : {"l2", "l1", "max"}
        How a row is measured: its Euclidean length, the sum of its magnitudes, or the largest.
    length : float
        What that measure becomes. With "l1" and 10,000, counts become counts per 10,000.

    Attributes
    ----------
    mean_total_ : float
        With "l1", the mean of the rows' sums, to which `inverse_transform` scales.

    Examples
    --------
    >>> Normalizer().fit_transform([[3.0, 4.0], [0.0, 0.0]]).round(6)
    array([[0.6, 0.8],
           [0. , 0. ]])
    """

    method = "normalize"

    def __init__(self, norm: Norm = "l2", *, length: Positive = 1.0) -> None:
        self.norm = norm
        self.length = length

    @available_if(lambda self: self.norm == "l1")
    def inverse_transform(self, X: Any) -> Any:
        """Rows in the input's units: each with its own shares of a mean row's total."""
        check_is_fitted(self, "mean_total_")
        inverse = partial(_scaling, "l1", self.mean_total_)
        return self._apply_to_results(X, self.n_features_in_, inverse)

    def _fit(self, data: Dataset, X: Any) -> None:
        if self.norm == "l1":
            weight, total = data.floats().sum(_weight_and_total)
            require_weight(weight)
            self.mean_total_ = float(total / weight)
        else:
            require_weight(data.sum(checked_weight))

    def _transformation(self, schema: Schema) -> RowFunction:
        if self.norm not in _CODES:
            raise ValueError(f"norm must be 'l1' or 'l2' or 'max', not {self.norm!r}.")
        return _scaling(self.norm, self.length, schema)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def normalized(values: Rows, norm: Norm = "l2") -> Rows:
    """New rows of unit length, from canonical float rows. Rows of zeros stay zero.

    NaN and infinity leave a NaN in their place.
    """
    normalize_into(norm, 1.0, values, out := np.empty_like(entries_of(values)))
    return with_entries(values, out)


def normalize_into(norm: Norm, length: float, values: Rows, out: Array) -> None:
    """Write the entries of rows of this length to `out`."""
    if isinstance(values, np.ndarray):
        _normalize_dense(values.reshape(-1), values.shape[1], _CODES[norm], out.reshape(-1))
    else:
        _normalize_sparse(values.data, values.indptr, _CODES[norm], out)
    if length != 1:
        out *= length


def _scaling(norm: Norm, length: float, schema: Schema) -> RowFunction:
    result = Schema(schema.row_shape, schema.dtype, schema.names, schema.sparse, grid=schema.grid)
    return RowFunction.filling(partial(normalize_into, norm, length), result)


def _weight_and_total(block: Block) -> tuple[float, float]:
    weight, totals = checked_weight(block), abs(block.values).sum(axis=1, dtype=np.float64)
    return weight, block.weights_or_ones() @ totals


def checked_weight(block: Block) -> float:
    """The weight of a block's rows, whose values must be finite."""
    require_finite(block.values)
    return block.n_rows if block.weights is None else block.weights.sum()


@kernel
def _normalize_dense(flat: Vector, n_columns: int, norm: int, result: Vector) -> None:
    for start in range(0, len(flat), n_columns):
        _normalize_row(flat[start : start + n_columns], norm, result[start : start + n_columns])


@kernel
def _normalize_sparse(data: Vector, indptr: Vector, norm: int, result: Vector) -> None:
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        _normalize_row(data[start:stop], norm, result[start:stop])


@inlined
def _normalize_row(row: Vector, norm: int, result: Vector) -> None:
    length = _length(row, norm)
    if not _SHORTEST < length < _LONGEST:
        largest = _length(row, _MAX)
        for j in range(len(row)):
            result[j] = row[j] / largest if largest > 0 else row[j]
        length = _length(result, norm)
        for j in range(len(row) if length > 0 else 0):
            result[j] /= length
    elif norm == _MAX:
        for j in range(len(row)):
            result[j] = row[j] / row.dtype.type(length)  # A reciprocal could miss 1.
    else:
        factor = 1.0 / length
        for j in range(len(row)):
            result[j] = row[j] * factor


@inlined
def _length(row: Vector, norm: int) -> float:
    length, step = 0.0, lane_count(row)
    if norm == _MAX:
        for j in range(len(row)):
            length = max(length, abs(row[j]))
        return length
    whole = len(row) - len(row) % step
    if whole:
        sums = zero = splat(row, 0)
        for j in range(0, whole, step):
            x = load(row, j)
            sums = fma(x, x, sums) if norm == _L2 else sums + where_less(x, zero, zero - x, x)
        length += total(sums)
    rest = row[whole:]
    for j in range(len(rest)):
        length += np.float64(rest[j]) ** 2 if norm == _L2 else abs(rest[j])
    return np.sqrt(length) if norm == _L2 else length
