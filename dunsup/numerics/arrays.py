"""The arrays that kernels take, and what they say of a value that they cannot take."""

import copy
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Vector: TypeAlias = NDArray[Any]
Matrix: TypeAlias = NDArray[Any]
Rows: TypeAlias = NDArray[Any] | scipy.sparse.csr_array


class BadValue(ValueError):
    """A fault at a position within a block. The engine turns that into a place in the input."""

    def __init__(self, row: int, column: int | None, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        return self.problem


def float_type(dtype: DTypeLike) -> np.dtype[Any]:
    """float32 if it holds every value of the type exactly, and float64 otherwise."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def read_only(array: Array) -> Array:
    """A read-only, C-contiguous array in native byte order: a view of `array` if it can be."""
    view = np.asarray(array, array.dtype.newbyteorder("="), "C").view()
    view = view if view.flags.aligned else view.copy()
    view.flags.writeable = False
    return view


def weights_or_empty(weights: Vector | None) -> Vector:
    """Weights for a kernel, which takes an empty array for ones and so needs no second variant."""
    return _NO_WEIGHTS if weights is None else weights


_NO_WEIGHTS = read_only(np.empty(0))


def canonical(values: Any) -> Rows:
    """Rows in the one layout that kernels are compiled for, copied only if they are not in it.

    Dense rows are as `read_only` gives them. Sparse rows are CSR of such arrays, with 32-bit
    indices where those suffice, sorted within a row and none repeated.
    """
    if not scipy.sparse.issparse(values):
        return read_only(values)
    # SciPy's constructor would copy short views, and forget that the indices have been checked.
    is_csr = isinstance(values, scipy.sparse.csr_array)
    rows = copy.copy(values) if is_csr else scipy.sparse.csr_array(values)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    index_type = np.int32 if max(rows.nnz, *rows.shape) < 2**31 else np.int64
    rows.data = read_only(rows.data)
    rows.indices = read_only(rows.indices.astype(index_type, copy=False))
    rows.indptr = read_only(rows.indptr.astype(index_type, copy=False))
    return rows


def dense(values: Rows) -> Array:
    """The rows as a NumPy array."""
    return values if isinstance(values, np.ndarray) else values.toarray()


def entries_of(values: Rows) -> Array:
    """The values that are stored: all of dense rows, and the entries of sparse ones."""
    return values if isinstance(values, np.ndarray) else values.data


def with_entries(values: Rows, entries: Array) -> Rows:
    """Rows with other values stored in the same places. Sparse ones share their indices."""
    if isinstance(values, np.ndarray):
        return entries
    rows = copy.copy(values)
    rows.data = entries
    return rows


def stack(pieces: list[Rows]) -> Rows:
    """The pieces' rows one after another."""
    if len(pieces) == 1:
        return pieces[0]
    if any(map(scipy.sparse.issparse, pieces)):
        return scipy.sparse.vstack(list(map(scipy.sparse.csr_array, pieces)), format="csr")
    return np.concatenate(pieces)


def take_rows(values: Rows, rows: Vector) -> Rows:
    """`values[rows]`, by the quickest way."""
    return values.take(rows, axis=0) if isinstance(values, np.ndarray) else values[rows]


def row_span(values: Any, start: int, stop: int) -> Rows:
    """`values[start:stop]` as a view, of CSR rows too."""
    if isinstance(values, np.ndarray):
        return values[start:stop]
    # Slicing a CSR array copies it, and so does its constructor when it is given short views.
    view = scipy.sparse.csr_array((stop - start, values.shape[1]), dtype=values.dtype)
    entries = slice(values.indptr[start], values.indptr[stop])
    view.data, view.indices = values.data[entries], values.indices[entries]
    view.indptr = values.indptr[start : stop + 1] - entries.start
    view.has_canonical_format = _rises_in_rows(view.indices, view.indptr)
    return view


def _rises_in_rows(indices: Vector, indptr: Vector) -> bool:
    """SciPy would find this out an entry at a time, and again in each pass."""
    rises = np.ones(len(indices) + 1, bool)
    np.greater(indices[1:], indices[:-1], out=rises[1:-1])
    rises[indptr] = True
    return bool(rises.all())


def size_of(value: Any) -> int:
    """The bytes of the arrays in an array, a sparse matrix, a table or a tuple of them."""
    if isinstance(value, tuple):
        return sum(map(size_of, value))
    if scipy.sparse.issparse(value):
        return size_of((value.data, value.indices, value.indptr))
    return getattr(value, "nbytes", 0)


def require_finite(values: Rows) -> None:
    """Raise `BadValue` at the first NaN or infinity.

    A kernel whose statistic shows such a value need call this only when it does.
    """
    stored = entries_of(values)
    if stored.dtype.kind != "f":
        return
    flat = stored.reshape(-1)
    with np.errstate(all="ignore"):
        if np.isfinite(np.dot(flat, flat)):  # The quickest single read that NumPy has.
            return
    for position in np.flatnonzero(~np.isfinite(flat))[:1]:
        if isinstance(values, np.ndarray):
            row, column = divmod(position, flat.size // len(values))
        else:
            row = np.searchsorted(values.indptr, position, side="right") - 1
            column = values.indices[position]
        if np.isnan(flat[position]):
            what = "missing (NaN)"
            advice = (
                "Pass --missing drop or --missing mean (in Python, SimpleImputer), "
                "or leave out the column."
            )
        else:
            what, advice = "infinity", "Fill it in, or leave out the row or the column."
        raise BadValue(int(row), int(column), f"the value is {what}. {advice}")
