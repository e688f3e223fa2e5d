"""Each kind of input as a `Dataset`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from operator import length_hint
from typing import Any

import numpy as np
import scipy.sparse

from dunsup.engine import collections, cutting
from dunsup.engine.block import Block, RowNumbers, Schema
from dunsup.engine.dataset import Dataset
from dunsup.engine.sources import Origin, Part, Plan, Weighted
from dunsup.numerics.arrays import Rows, Vector, row_span, size_of

TEXT_GROWTH = 4
"""Text counts this many times its size where blocks are cut, since its tokens need the room."""


def is_lazy(X: Any) -> bool:
    """Whether `X` is a kind of input that need not be in memory."""
    return isinstance(X, Dataset) or collections.is_collection(X) or _is_zarr(X) or is_cube(X)


def is_cube(X: Any) -> bool:
    """Whether `X` is an `xarray.DataArray`."""
    return "xarray" in sys.modules and isinstance(X, sys.modules["xarray"].DataArray)


def as_dataset(X: Any) -> Dataset:
    """A data set of a lazy input, a SciPy sparse matrix or what NumPy takes for an array."""
    if isinstance(X, Dataset):
        return X
    if collections.is_collection(X):
        return collections.from_collection(X)
    if _is_zarr(X):
        return from_stored(X)
    values = scipy.sparse.csr_array(X) if scipy.sparse.issparse(X) else np.asarray(X)
    n_rows = values.shape[0] if values.ndim else 0
    blocks = cutting.cut([n_rows], size_of(values) / max(1, n_rows), split=True)
    return _from_memory(values, list(map(cutting.length_of, blocks)))


def as_documents(X: Any) -> Dataset:
    """A data set of text, from one, from a Dask Series or array, or from any iterable."""
    if isinstance(X, Dataset):
        if not X.schema.text:
            raise ValueError('The input is not text. Name the documents: read(..., text="column").')
        return X
    if isinstance(X, str | bytes) or getattr(X, "ndim", 1) != 1:
        raise ValueError(
            f"Expected a list or one column of documents, not this {type(X).__name__}."
        )
    if collections.is_collection(X):
        return collections.from_partitions(X, _partition_documents, Schema.of_text())
    documents = _listed(X)
    sizes = TEXT_GROWTH * (8 + np.fromiter(map(length_hint, documents), np.int64, len(documents)))
    ends = np.cumsum(sizes)
    numbers = (ends - sizes) // cutting.block_bytes(sizes.sum())
    lengths = np.unique_counts(numbers).counts.tolist()
    spans = _spans(lengths)
    return Dataset.from_loaders(
        [partial(Block.of_text, documents[a:b], origin=RowNumbers(a)) for a, b in spans],
        Schema.of_text(),
        lengths=lengths,
        block_rows=max(lengths, default=0),
        block_bytes=max((int(sizes[a:b].sum()) for a, b in spans), default=0),
    )


def from_stored(array: Any, name: str = "") -> Dataset:
    """A data set of a picklable array with `chunks`, in blocks that never share a chunk."""
    schema = Schema.of(array.shape, array.dtype)
    n_rows, step = array.shape[0], max(1, array.chunks[0])
    chunks = [min(step, n_rows - start) for start in range(0, n_rows, step)]
    lengths = list(map(cutting.length_of, cutting.cut(chunks, schema.row_bytes, split=False)))
    loaders = [partial(_slice_rows, array, name, *span) for span in _spans(lengths)]
    rows = max(lengths, default=0)
    return Dataset.from_loaders(
        loaders, schema, lengths=lengths, block_rows=rows, block_bytes=rows * schema.row_bytes
    )


def weighted(data: Dataset, weights: Any) -> Dataset:
    """The data set with these sample weights, which may be a number, in memory or lazy."""
    if weights is None:
        return data
    if isinstance(weights, Dataset) or _is_zarr(weights):
        weights = as_dataset(weights).to_dask()
    if collections.is_collection(weights):
        column = collections.from_collection(weights, like=data)
    else:
        values = np.asarray(weights, dtype=np.float64)
        values = np.broadcast_to(values, data.n_rows) if values.ndim == 0 else values
        if values.shape != (data.n_rows,):
            raise ValueError(f"sample_weight has shape {values.shape}, not ({data.n_rows},).")
        column = _from_memory(values, data.lengths())
    if column.n_features != 1:
        raise ValueError(f"sample_weight has {column.n_features} columns, not one.")
    return Dataset(Weighted(data.source, column.source), data.schema._replace(weighted=True))


def sorted_row_lengths(data: Dataset) -> Vector | None:
    """The entries in each row, if the rows are a canonical CSR matrix in memory. It is no pass."""
    plan = data.layout
    views = [part.needs[0] for part in plan.parts] if plan.borrowed and data.schema.sparse else []
    if not views or not all(view.has_canonical_format for view in views):
        return None
    return np.concatenate([np.diff(view.indptr) for view in views])


def _listed(documents: Any) -> list[Any]:
    return documents.tolist() if hasattr(documents, "tolist") else list(documents)


def _partition_documents(partition: Any) -> Block:
    return Block.of_text(_listed(partition), origin=RowNumbers(0, "a partition"))


def _is_zarr(X: Any) -> bool:
    return "zarr" in sys.modules and isinstance(X, sys.modules["zarr"].Array)


def _spans(lengths: Sequence[int]) -> list[tuple[int, int]]:
    return [(stop - n, stop) for n, stop in zip(lengths, accumulate(lengths), strict=True)]


def _slice_rows(array: Any, name: str, start: int, stop: int) -> Block:
    values = np.asarray(array[start:stop])
    return Block(Schema.of(values.shape, values.dtype).flat(values), origin=RowNumbers(start, name))


def _from_memory(values: Rows, lengths: Sequence[int]) -> Dataset:
    schema = Schema.of(values.shape, values.dtype, sparse=scipy.sparse.issparse(values))
    values = schema.flat(values) if schema.grid else values
    views = [(start, row_span(values, start, stop)) for start, stop in _spans(lengths)]
    parts = [Part(partial(Block, origin=RowNumbers(start)), (view,)) for start, view in views]
    nbytes = max(size_of(view) for _, view in views)
    borrowed = schema.sparse or (values.flags.c_contiguous and values.dtype.isnative)
    plan = Plan(parts, {}, lengths, max(lengths), nbytes, nbytes, reads=False, borrowed=borrowed)
    return Dataset(Origin(plan), schema)
