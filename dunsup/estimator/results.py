"""Results with a value for each row, in the kind of container that the rows came in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from dunsup.engine import Block, Dataset, Schema, aside, collections
from dunsup.engine.inputs import as_dataset, is_cube, is_lazy, sorted_row_lengths
from dunsup.numerics.arrays import (
    Array,
    Rows,
    canonical,
    entries_of,
    float_type,
    require_finite,
    with_entries,
)
from dunsup.numerics.moments import require_weight


class RowFunction(NamedTuple):
    """A fitted model's result for each row, which depends on that row's content alone."""

    function: Callable[[Rows], Rows]
    """Picklable. It makes new rows of canonical, finite ones of the float type it was made for."""
    schema: Schema
    """What it returns."""
    scratch_row_bytes: int = 0
    """The memory that it needs for each row, beside the row and its result."""

    @classmethod
    def filling(
        cls, fill: Callable[[Any, Array], None], schema: Schema, *, checks_values: bool = False
    ) -> RowFunction:
        """The function that `fill(rows, out)` writes, which saves a copy of a result in memory.

        If the result is sparse, it has entries where the rows have, and `out` is for their values.
        One that `checks_values` is given NaN and infinity too, and refuses what it cannot take.
        """
        form = schema.row_shape, schema.dtype, schema.sparse
        return cls(_Filling(fill, checks_values, *form), schema)

    def on(self, data: Dataset) -> Dataset:
        """The results for a data set, lazily."""
        scratch = self.scratch_row_bytes * data.layout.block_rows
        return data.floats().map(self.kernel, self.schema, scratch=scratch)

    def mean(self, data: Dataset) -> float:
        """The weighted mean of a result that is one number for each row. One pass."""
        total, weight = self.on(data).sum(_weighted_total)
        require_weight(weight)
        return total / weight

    def computed(self, data: Dataset) -> Rows:
        """The results for a data set, made in this process."""
        with aside():  # Sending rows to a cluster and back would take longer than the work.
            function, schema = self.function, self.schema
            if isinstance(function, _Filling) and (result := _room(data, schema)) is not None:
                data.floats().sum(function.write, result, allow_empty=True)
                return result
            return self.on(data).compute()

    @property
    def kernel(self) -> Callable[[Block], Rows]:
        """What gives the results for a block. It goes to tasks without the schema's names."""
        return partial(_results_of, self.function)


@dataclass(frozen=True)
class _Filling:
    """A function of rows that can also write the results of all blocks into one array."""

    fill: Callable[[Any, Array], None]
    checks_values: bool
    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    sparse: bool

    def __call__(self, values: Any) -> Rows:
        shape = values.nnz if self.sparse else (values.shape[0], *self.row_shape)
        self.fill(values, out := np.empty(shape, self.dtype))
        return with_entries(values, out) if self.sparse else out

    def write(self, block: Block, result: Any) -> None:
        """Write a block's results to their place among those of all rows."""
        values: Any = _checked(self, block)
        start, stop = block.start, block.start + block.n_rows
        if self.sparse:
            start, stop = result.indptr[[start, stop]]
            result.indices[start:stop] = values.indices
        self.fill(values, entries_of(result)[start:stop])


def _checked(function: Callable[[Rows], Rows], block: Block) -> Rows:
    """A block's rows as the function takes them."""
    values = block.values
    if values.dtype != float_type(values.dtype):
        values = canonical(values.astype(float_type(values.dtype)))
    if not (isinstance(function, _Filling) and function.checks_values):
        require_finite(values)
    return values


def _results_of(function: Callable[[Rows], Rows], block: Block) -> Rows:
    return function(_checked(function, block))


def _room(data: Dataset, schema: Schema) -> Rows | None:
    """Results that are not yet written, if it is known where each row's will be."""
    shape = data.n_rows, *schema.row_shape
    if not schema.sparse:
        return np.empty(shape, schema.dtype)
    if (lengths := sorted_row_lengths(data)) is None:
        return None
    n_entries = lengths.sum()
    index_type = scipy.sparse.get_index_dtype(maxval=max(n_entries, *shape))
    entries = np.empty(n_entries, schema.dtype), np.empty(n_entries, index_type)
    return scipy.sparse.csr_array((*entries, np.r_[0, lengths].cumsum(dtype=index_type)), shape)


def _weighted_total(block: Block) -> tuple[float, float]:
    weights = block.weights_or_ones()
    return float(weights @ block.values), float(weights.sum())


def numbered(prefix: str, count: int, dtype: Any) -> Schema:
    """The schema of the dense columns `prefix_0`, `prefix_1` and so on."""
    return Schema((count,), np.dtype(dtype), tuple(f"{prefix}_{index}" for index in range(count)))


def same_columns(names: tuple[str, ...], others: tuple[str, ...]) -> bool:
    """Whether the names are equal, or are one result's lazy names and its scikit-learn names."""
    if names == others or len(names) != len(others):
        return names == others
    prefixes = [str(given[0]).removesuffix("0") for given in (names, others)]
    are_numbered = all(
        name == f"{prefix}{index}"
        for prefix, given in zip(prefixes, (names, others), strict=True)
        for index, name in enumerate(given)
    )
    return are_numbered and sum(prefix in ("component_", "distance_") for prefix in prefixes) == 1


def single(name: str, dtype: Any) -> Schema:
    """The schema of one value for each row."""
    return Schema((), np.dtype(dtype), (name,))


def table_of(X: Any, *, for_results: bool = False, estimator: Any = None) -> Dataset:
    """Any kind of input as a data set, checked to have rows and columns of numbers."""
    if not is_lazy(X):
        if np.ma.is_masked(X):
            raise ValueError("The array has masked values. Fill them in, or leave the rows out.")
        check = partial(check_array, accept_sparse="csr", ensure_all_finite=False, allow_nd=True)
        data = as_dataset(check(X, estimator=estimator))
        names = names_of_sparse(X) or tuple(getattr(X, "columns", ()))
        if names and all(isinstance(name, str) for name in names):
            return Dataset(data.source, data.schema._replace(names=names))
        return data
    if is_cube(X):
        from dunsup.io.arrays.cubes import cube_dataset

        data = cube_dataset(X, keep_chunks=for_results)
    elif for_results and collections.is_collection(X):
        data = collections.from_collection(X, keep_chunks=True)
    else:
        data = as_dataset(X)
    if data.schema.text:
        raise ValueError("The input is text. Count its words with CountVectorizer first.")
    if not data.schema.row_shape:
        raise ValueError(
            "Expected rows and columns, and got one value for each row. "
            "Reshape your data to a single column."
        )
    if data.n_features == 0:
        raise ValueError("The input has no columns of numbers.")
    return data


def names_of_sparse(X: Any) -> tuple[str, ...] | None:
    """The names that a sparse result carries, so that a pipeline's next step knows the words."""
    names = getattr(X, "feature_names", None) if scipy.sparse.issparse(X) else None
    return tuple(names) if names is not None and len(names) == X.shape[-1] else None


def in_kind_of(X: Any, results: Dataset) -> Any:
    """Results for the rows of `X`: lazy if `X` is, and computed at once if not."""
    if isinstance(X, Dataset):
        return results
    if is_cube(X):
        from dunsup.io.arrays.cubes import cube_like

        return cube_like(X, results)
    if is_lazy(X):
        return results.to_dask()
    with aside():
        return _like(X, results.compute(), results.schema)


def _like(X: Any, values: Any, schema: Schema) -> Any:
    if schema.sparse and isinstance(X, scipy.sparse.spmatrix):
        values = scipy.sparse.csr_matrix(values)
    if schema.sparse and schema.names:
        values.feature_names = schema.names
    return values


def apply_to(X: Any, data: Dataset, rows: RowFunction) -> Any:
    """`rows` for each row of `X`, whose data set is `data`, in the kind that suits `X`."""
    if collections.is_frame(X):
        return collections.map_frame(X, rows.kernel, rows.schema)
    if collections.is_collection(X):
        return collections.to_array(rows.on(data), are_new=True)
    if is_lazy(X):
        return in_kind_of(X, rows.on(data))
    return _like(X, rows.computed(data), rows.schema)
