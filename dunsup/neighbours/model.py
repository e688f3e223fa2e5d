"""What estimators share whose model is made of rows, among which new rows look for neighbours."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dunsup.engine import Block, Dataset, Schema, aside, collections, memory_limit, n_threads
from dunsup.engine.block import RowNumbers
from dunsup.engine.held import Held, Piece, Pieces
from dunsup.engine.inputs import as_dataset, is_lazy
from dunsup.engine.regroup import Stored
from dunsup.estimator import Clusterer, Estimator, RowFunction
from dunsup.estimator.base import Result
from dunsup.estimator.results import apply_to, in_kind_of, single
from dunsup.neighbours.index import Index, Lookup, announce_long_work
from dunsup.neighbours.metrics import Space
from dunsup.neighbours.search import nearest_weighted
from dunsup.numerics.arrays import (
    Matrix,
    Rows,
    Vector,
    dense,
    float_type,
    read_only,
    size_of,
    take_rows,
)

NOISE = -1

_PIECES_A_CORE, _FEWEST_ROWS = 4, 500

# An index is made again from a model's rows, so it is no attribute that would be saved or copied.
_INDEXES: WeakKeyDictionary[RowModel, Lookup] = WeakKeyDictionary()


class RowModel(Estimator):
    """A model that keeps rows: as an array, or as a `Dataset` if the input was lazy or sparse."""

    model_rows = ("_rows_",)

    metric: Any
    metric_params: dict[str, Any] | None
    _rows_: Any
    _space_: dict[str, Any]

    @property
    def _space(self) -> Space:
        return Space(**self._space_)

    @property
    def is_of_places(self) -> bool:
        """Whether the columns are latitude and longitude, which a map draws the other way round."""
        return Space(self.metric).is_on_sphere

    def straightened(self, values: Rows) -> Rows:
        """Rows as points whose straight distances follow the metric, where there are such.

        Places become points on a sphere, and under Mahalanobis the rows are whitened.
        """
        has_points = self.is_of_places or self._space.whitening is not None
        return self._space.points(values) if has_points else values

    def _learn_space(self, data: Dataset) -> Space:
        self._space_ = Space.of(self.metric, data, self.metric_params)._asdict()
        return self._space

    def _keep(self, rows: Dataset, X: Any) -> None:
        if rows.schema.sparse:
            rows = rows if is_lazy(X) else as_dataset(rows.compute())
            rows = rows.map(_dense, rows.schema._replace(sparse=False))
        is_in_memory = not is_lazy(X) and not hasattr(X, "tocsr")
        # A copy is safe from the caller's later changes, and that of a large array can spill.
        plan, room = rows.layout, memory_limit(here=True) / 4
        is_too_large = plan.borrowed and plan.nominal_rows * rows.schema.row_bytes > room
        if is_in_memory:
            self._rows_ = _spilling_copy(rows) if is_too_large else rows.compute()
        else:
            self._rows_ = rows

    def _searched(self) -> Dataset:
        """The kept rows with the model's columns. A column beyond those holds their weights."""
        rows = as_dataset(self._rows_)
        if rows.n_features == self.n_features_in_:
            return rows
        split = rows.map(self._weighing, Schema((self.n_features_in_,), rows.dtype))
        return Dataset(split.source, split.schema._replace(weighted=True))

    @staticmethod
    def _weighing(block: Block) -> Block:
        return Block(block.values[:, :-1], read_only(block.values[:, -1].astype(np.float64)))

    def row_results(self, data: Dataset) -> tuple[Dataset, dict[str, RowFunction]]:
        return super().row_results(self._queries(self._matched(data)))

    def _apply(self, X: Any, result: Result) -> Any:
        data = self._matched(X, for_results=True)
        if not is_lazy(X):  # A search is much work for a row, so even a few are cut for all cores.
            data = _in_pieces(data, _PIECES_A_CORE * n_threads(here=True))
        return apply_to(X, self._queries(data), result(data.floats().schema))

    def _queries(self, data: Dataset) -> Dataset:
        """New rows, in tasks that can read the model's."""
        n_kept = as_dataset(self._rows_).n_rows
        self._announce_search(data.layout.nominal_rows, n_kept)
        return self._index().loan.to(data) if n_kept else data

    def _index(self) -> Lookup:
        """The kept rows, ready for new ones. It is made when it is first needed."""
        if self not in _INDEXES or not _INDEXES[self].loan.is_usable:
            _INDEXES[self] = Index.of(self._searched(), self._space).for_queries()
        return _INDEXES[self]

    def _announce_search(self, n_queries: int, n_rows: int) -> None:
        announce_long_work(self._space, n_queries * n_rows, self.n_features_in_)

    def _forget(self) -> None:
        super()._forget()
        _INDEXES.pop(self, None)


class LabelledRows(Clusterer, RowModel):
    """Gives a new row the cluster of the nearest kept row. Those have it as their last column."""

    def _keep_labelled(self, data: Dataset, X: Any, found: Stored, n_clusters: int) -> None:
        """Set `labels_`, the sizes and the rows, from each row's label and whether to keep it."""
        labels = found.beside(data, partial(_pick, 0), single("label", np.int32))
        sizes = labels.sum(_sizes, n_clusters, statistic_bytes=8 * n_clusters)
        self.labels_ = per_row(found, 0, labels.schema, data, X)
        self.cluster_sizes_ = sizes
        # float32 holds every label up to this one.
        dtype = float_type(data.dtype) if n_clusters <= 2**24 else np.dtype(np.float64)
        schema = Schema((data.n_features + 1,), dtype)
        rows = found.beside(data, partial(_labelled, dtype), schema, lengths=found.sum(n_kept))
        self._keep(rows, X)

    @staticmethod
    def _weighing(block: Block) -> Block:
        """An index carries a weight with each row. That is its label, moved to be above 0."""
        return Block(block.values[:, :-1], block.values[:, -1].astype(np.float64) - NOISE)

    def _label_within(self, distance: float) -> RowFunction:
        """The cluster of the nearest kept row, or noise if that is farther than this."""
        schema = single("label", np.int32)
        if not len(self.cluster_sizes_):
            return RowFunction(_all_noise, schema)
        index = self._index()
        label = partial(_nearest_labels, index, self._space.reduced(distance))
        return RowFunction(label, schema, index.query_bytes())


def per_row(found: Stored, place: int, schema: Schema, data: Dataset | None, X: Any) -> Any:
    """One of the stored arrays in the kind that suits `X`, whose data set is `data`."""
    has_ids = isinstance(X, Dataset)
    return fitted_in_kind(X, found.beside(data if has_ids else None, partial(_pick, place), schema))


def fitted_in_kind(X: Any, results: Dataset) -> Any:
    """What a fit has found for each row of `X`, in the kind that suits `X`."""
    if collections.is_frame(X):
        return collections.to_frame(results, X)
    return in_kind_of(X, results) if is_lazy(X) else results.compute()


def n_kept(arrays: Piece) -> list[int]:
    """For `Stored.sum`: how many rows of each block are kept."""
    return [int(np.count_nonzero(arrays[1]))]


def _in_pieces(data: Dataset, most: int) -> Dataset:
    """Rows in memory in up to this many blocks, unless they have more."""
    n_pieces = min(most, data.n_rows // _FEWEST_ROWS)
    if n_pieces <= len(data.lengths()):
        return data
    with aside():
        values = data.compute()
    spans = list(pairwise(data.n_rows * piece // n_pieces for piece in range(n_pieces + 1)))
    lengths = [stop - first for first, stop in spans]
    return Dataset.from_loaders(
        [partial(Block, values[first:stop], origin=RowNumbers(first)) for first, stop in spans],
        data.schema,
        lengths=lengths,
        block_rows=max(lengths),
        block_bytes=size_of(values) // n_pieces,
    )


@aside()
def _spilling_copy(rows: Dataset) -> Dataset:
    lengths, nbytes = rows.lengths(), 2 * rows.layout.block_bytes
    blocks = [range(block, block + 1) for block in range(len(lengths))]
    held = Held.from_blocks(rows, blocks, _copied, task_bytes=nbytes)
    return Stored(held, lengths, lasting=True).beside(None, partial(_pick, 0), rows.schema)


def _copied(_: int, blocks: Iterator[Block]) -> Pieces:
    return Pieces([(np.array(block.values),) for block in blocks])


def _dense(block: Block) -> Rows:
    return dense(block.values)


def _pick(place: int, block: Block, arrays: Piece) -> Rows:
    return arrays[place]


def _sizes(block: Block, n_clusters: int) -> Vector:
    return np.bincount(block.values - NOISE, block.weights, n_clusters + 1)[1:].astype(np.float64)


def _labelled(dtype: np.dtype[Any], block: Block, arrays: Piece) -> Matrix:
    labels, kept = arrays[0], np.flatnonzero(arrays[1])
    rows = np.empty((len(kept), block.values.shape[1] + 1), dtype)
    rows[:, :-1], rows[:, -1] = dense(take_rows(block.values, kept)), labels[kept]
    return rows


def _nearest_labels(index: Lookup, limit: float, values: Rows) -> Vector:
    labels = np.empty(values.shape[0], np.int32)
    for rows, queries, regions in index.around(values):
        _, weights = nearest_weighted(queries, regions, index.space.kind, limit)
        labels[rows] = weights[: len(rows)] + NOISE
    return labels


def _all_noise(values: Rows) -> Vector:
    return np.full(values.shape[0], NOISE, np.int32)
