"""Rows with the number of each one's cluster, whatever kinds of input the two came in."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dunsup.cluster.tallies import Tally, tally
from dunsup.engine import Block, Dataset, Schema, collections
from dunsup.engine.inputs import as_dataset, as_documents, is_lazy, weighted
from dunsup.estimator.results import table_of
from dunsup.numerics.arrays import Matrix, Vector, require_finite


class Labelled(NamedTuple):
    """Rows in clusters that are numbered from 0."""

    rows: Dataset
    """Each row carries its cluster's number in the place of a weight. `numbers_of` reads it."""
    sizes: Vector

    @classmethod
    def of(cls, X: Any, labels: Any) -> Labelled:
        """Join rows and labels, which are checked to be something that can be scored."""
        data = table_of(X)
        if data.schema.weighted:
            raise ValueError("A score counts every row once. Read the rows without their weights.")
        numbers, sizes = _numbered(labels)
        if (n_labels := sizes.sum()) != data.n_rows:
            raise ValueError(f"There are {n_labels:,} labels for {data.n_rows:,} rows.")
        if not 1 < len(sizes) < n_labels:
            raise ValueError(
                f"A score needs at least 2 clusters, and fewer clusters than rows. The "
                f"{n_labels:,} rows have {len(sizes):,} distinct label{'s' * (len(sizes) != 1)}."
            )
        return cls(weighted(data, numbers), sizes)

    def means(self) -> Matrix:
        """Each cluster's mean in float64, from one pass."""
        shape = len(self.sizes), self.rows.n_features
        nbytes = 8 * shape[0] * shape[1]
        sums = self.rows.floats().sum(_sums, shape, scratch=nbytes, statistic_bytes=nbytes)
        return sums.added_to(np.zeros(shape), self.sizes)


def numbers_of(block: Block) -> Vector:
    """The cluster of each row in a block of `Labelled.rows`."""
    return block.weights_or_ones().astype(np.int32)


def _sums(block: Block, shape: tuple[int, int]) -> Tally:
    require_finite(block.values)
    return tally(Block(block.values), numbers_of(block), np.zeros(shape))


class _Counts(NamedTuple):
    labels: Vector
    counts: Vector

    def merge(self, other: _Counts) -> _Counts:
        labels, places = np.unique(np.r_[self.labels, other.labels], return_inverse=True)
        return _Counts(labels, np.bincount(places, np.r_[self.counts, other.counts]).astype(int))


def _numbered(labels: Any) -> tuple[Any, Vector]:
    """Each row's place among the distinct labels, lazily if they are lazy, and their counts."""
    if not is_lazy(labels):
        _, numbers, sizes = np.unique(_column(labels), return_inverse=True, return_counts=True)
        return numbers, sizes
    is_text = collections.is_frame(labels) and labels.ndim == 1 and labels.dtype.kind == "O"
    data = as_documents(labels) if is_text else as_dataset(labels)
    distinct, sizes = data.sum(_counted)
    return data.map(partial(_places, distinct), Schema((), np.dtype(np.intp))), sizes


def _column(labels: Any) -> Vector:
    import pandas

    column = np.asarray(labels)
    if column.ndim == 0 or column.size != len(column):
        raise ValueError(f"Expected one label for each row, not an array of shape {column.shape}.")
    if column.dtype.kind in "fO" and pandas.isna(column).any():
        raise ValueError("Some labels are missing. Leave those rows out, or give them a label.")
    return column.reshape(-1)


def _labels_of(block: Block) -> Vector:
    return _column(block.values if block.text is None else np.asarray(block.text, object))


def _counted(block: Block) -> _Counts:
    return _Counts(*np.unique(_labels_of(block), return_counts=True))


def _places(distinct: Vector, block: Block) -> Vector:
    return np.searchsorted(distinct, _labels_of(block))
