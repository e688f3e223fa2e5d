"""Rows with gaps: left out when they are read, and back with empty results in what is written."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse

from dunsup.engine import Block, Dataset, Schema
from dunsup.engine.cache import Cache
from dunsup.engine.sources import Derived, Plan, Source
from dunsup.io.tables import SomeRows, value_names
from dunsup.numerics.arrays import Rows, Vector, take_rows

NO_LABEL = -2
"""What stands for an empty result among integers. -1 is noise."""

_COLUMNS_SHOWN = 3

_log = logging.getLogger(__name__)


class Dropped(NamedTuple):
    """What a block remembers of its rows as they were read."""

    is_dropped: Vector
    ids: pa.Table | None
    """Those of all rows."""
    counts: Vector
    """The gaps in each column."""


@dataclass(eq=False)
class _Recut:
    """Another source's blocks, with fewer or more rows."""

    inner: Source
    change: Callable[[Block], Block]
    lengths: Sequence[int] | None = None

    def plan(self, *, use_cache: bool) -> Plan:
        plan = self.inner.plan(use_cache=use_cache)
        parts = [
            part._replace(load=partial(_changed, self.change, load))
            for part, load in zip(plan.parts, plan.loaders(), strict=True)
        ]
        plan = plan._replace(
            parts=parts,
            lengths=None,
            task_bytes=max(plan.task_bytes, 3 * plan.block_bytes),
            borrowed=False,
            guessed_rows=plan.nominal_rows,
        )
        return plan if self.lengths is None else plan.measured(self.lengths)

    def record(self, lengths: Sequence[int]) -> None:
        self.lengths = lengths

    def recover(self) -> None:
        self.inner.recover()


def complete_rows(data: Dataset) -> Dataset:
    """The rows that have no gap, lazily. Each block remembers the others."""
    return Dataset(_Recut(data.source, _without_gaps), data.schema)


def gap_positions(values: Rows) -> tuple[Vector, Vector]:
    """The row and the column of each NaN in some float rows."""
    if isinstance(values, np.ndarray):
        return np.divmod(np.flatnonzero(np.isnan(values)), max(1, math.prod(values.shape[1:])))
    entries = np.flatnonzero(np.isnan(values.data))
    return np.searchsorted(values.indptr, entries, side="right") - 1, values.indices[entries]


def drops_rows(data: Dataset) -> bool:
    """Whether these are, or were computed from, the rows of an input that have no gap."""
    root = _lineage(data.source)[-1]
    return isinstance(root, _Recut) and root.change is _without_gaps


def with_dropped_rows(results: Dataset) -> Dataset:
    """Results with one row for each of the input's. The input's own rows stay as they are."""
    are_results = not all(isinstance(source, Cache) for source in _lineage(results.source)[:-1])
    return _restored(results) if are_results and drops_rows(results) else results


def tell_dropped(data: Dataset, input: Schema) -> int:
    """Say in one pass how many rows were dropped, and for which of the input's columns.

    It returns the rows that remain.
    """
    n_rows, n_dropped, counts = _restored(data).sum(_counts)
    worst = [
        j for j in np.argsort(-np.atleast_1d(counts), kind="stable") if n_dropped and counts[j]
    ]
    names = value_names(input)
    causes = ", ".join(f"{names[j]} ({counts[j]:,})" for j in worst[:_COLUMNS_SHOWN])
    more = f" and {len(worst) - _COLUMNS_SHOWN:,} more columns" * (len(worst) > _COLUMNS_SHOWN)
    level = logging.WARNING if 2 * n_dropped > n_rows else logging.INFO
    message = f"Dropped {n_dropped:,} of {n_rows:,} rows for gaps"
    _log.log(level, "%s.", f"{message} in {causes}{more}" if worst else message)
    return n_rows - n_dropped


def _restored(data: Dataset) -> Dataset:
    return Dataset(
        _Recut(data.source, partial(_restore, data.schema._replace(names=None))), data.schema
    )


def _lineage(source: Source) -> list[Source]:
    """A source and those that it stands on, as far as they have the same rows."""
    return [source, *_lineage(source.inner)] if isinstance(source, Derived) else [source]


def _changed(change: Callable[[Block], Block], load: Callable[..., Block], *needs: Any) -> Block:
    return change(load(*needs))


def _without_gaps(block: Block) -> Block:
    values, n_rows = block.values, block.n_rows
    if values.dtype.kind != "f" or not n_rows:
        return block
    rows, columns = gap_positions(values)
    if not len(rows):
        return block
    is_dropped = np.zeros(n_rows, bool)
    is_dropped[rows] = True
    kept = np.flatnonzero(~is_dropped)
    return block._replace(
        values=take_rows(values, kept),
        weights=None if block.weights is None else block.weights[kept],
        ids=None if block.ids is None else block.ids.take(kept),
        origin=SomeRows(block.origin, kept),
        dropped=Dropped(
            is_dropped, block.ids, np.bincount(columns, minlength=math.prod(values.shape[1:]))
        ),
    )


def _restore(schema: Schema, block: Block) -> Block:
    if block.dropped is None:
        return block
    is_dropped, all_ids, _ = block.dropped
    ids = None
    if schema.ids is not None:
        rows = pa.array(np.cumsum(~is_dropped) - 1, mask=is_dropped)
        read = (
            {} if all_ids is None else dict(zip(all_ids.column_names, all_ids.columns, strict=True))
        )
        found: Any = block.ids if block.n_rows else schema.ids.empty_table()
        columns = [
            read[name] if name in read else found[name].take(rows) for name in schema.ids.names
        ]
        ids = pa.Table.from_arrays(columns, schema=schema.ids)
    return Block(_spread(block.values, is_dropped, schema), ids=ids, dropped=block.dropped)


def _spread(values: Rows, is_dropped: Vector, schema: Schema) -> Rows:
    """The values in the places of their rows, and an empty result in each other place."""
    kinds = [dtype.kind for dtype in schema.column_dtypes or [schema.dtype]]
    empty = np.array([np.nan if kind == "f" else NO_LABEL for kind in kinds]).astype(schema.dtype)
    if isinstance(values, np.ndarray):
        last = np.broadcast_to(empty, (1, *values.shape[1:]))
        padded: Rows = np.concatenate([values, last])
    else:  # One stored NaN marks a sparse row.
        last = scipy.sparse.csr_array((empty[:1], [0], [0, 1]), (1, values.shape[1]))
        padded = scipy.sparse.vstack([values, last], format="csr")
    return take_rows(padded, np.where(is_dropped, values.shape[0], np.cumsum(~is_dropped) - 1))


def _counts(block: Block) -> tuple[int, int, Any]:
    if block.dropped is None:
        return block.n_rows, 0, 0
    return block.n_rows, int(block.dropped.is_dropped.sum()), block.dropped.counts
