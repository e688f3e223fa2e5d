"""Rows to keyed parts, and results back to the rows' blocks.

Each task sorts what it has by key, as one held value. Then a task for each key joins its slices of
all those. Held values spill, so the rows go through disk when they exceed memory. On a cluster
each worker has a range of keys, and is sent only that range.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dunsup.engine.block import Block, Schema
from dunsup.engine.cluster import Cluster
from dunsup.engine.dataset import Dataset
from dunsup.engine.held import Held, Piece, Pieces
from dunsup.engine.ledger import Worth
from dunsup.engine.schedulers import Threads, current_scheduler
from dunsup.engine.sources import Derived, Plan
from dunsup.engine.spill import Kept
from dunsup.numerics.arrays import Array, Rows, Vector


def keyed(keys: Vector, n_keys: int, *arrays: Array) -> Pieces:
    """What a task hands to `regroup`: arrays with an entry for each of the `keys`."""
    order = np.argsort(keys.astype(np.min_scalar_type(n_keys), copy=False), kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(keys, minlength=n_keys)))
    return Pieces([(starts, *(array.take(order, axis=0) for array in arrays))])


def regroup(
    sorted_by_key: Held, n_keys: int, join: Callable[..., Pieces], stage: str, task_bytes: int
) -> Held:
    """`join(key, *arrays)` for each key, of that key's entries in all `keyed` values, in order."""
    n_ranges = min(n_keys, current_scheduler().n_processes())
    ranges = list(pairwise(n_keys * index // n_ranges for index in range(n_ranges + 1)))
    if n_ranges > 1:
        needs = [(handle, *keys) for handle in sorted_by_key.handles for keys in ranges]
        sorted_by_key = Held.derived(_range_of_keys, needs, "sending", task_bytes)
    slices = [
        (key, key - first, *sorted_by_key.handles[index::n_ranges])
        for index, (first, stop) in enumerate(ranges)
        for key in range(first, stop)
    ]
    return Held.derived(partial(_joined, join), slices, stage, task_bytes)


def at_home(held: Held) -> Held:
    """The values in this process, so that they outlast a cluster. All but a few go to disk."""
    room = Threads().memory_limit() // 8

    def fetched(future: Any) -> Pieces:
        return Pieces(
            [Kept(piece, Worth.BLOCK, room, droppable=False) for piece in future.result()]
        )

    return Held([each if isinstance(each, Pieces) else fetched(each) for each in held.handles])


class Stored:
    """Arrays that a fit has found, with an entry for each row, held block by block.

    Those that are `lasting` are also copied from a cluster to this process, so that a model's
    attributes can be used once the cluster is closed.
    """

    def __init__(self, held: Held, lengths: Sequence[int], *, lasting: bool) -> None:
        self._held, self._lengths, self._scheduler = held, lengths, current_scheduler()
        self._copy = at_home(held) if lasting else held

    def handles(self, use_cache: bool) -> Sequence[Any]:
        """What stands for each block's arrays in a task."""
        scheduler = current_scheduler()
        is_there = use_cache and isinstance(scheduler, Cluster) and scheduler == self._scheduler
        return (self._held if is_there else self._copy).handles

    def sum(self, kernel: Callable[..., Any], *args: Any) -> Any:
        """`kernel(arrays, *args)` for each block, merged."""
        return Held(self.handles(use_cache=True)).sum(_of_arrays, kernel, args)

    def beside(
        self,
        data: Dataset | None,
        kernel: Callable[[Block, Piece], Rows | Block],
        schema: Schema,
        *,
        lengths: Sequence[int] | None = None,
    ) -> Dataset:
        """Lazily replace each block's values with `kernel(block, its arrays)`, as `map` would.

        With no `data`, blocks have no columns and nothing is read. With `lengths`, the results
        are that many new rows, which have no ids.
        """
        if data is None:
            loaders = [partial(_no_columns, n_rows) for n_rows in self._lengths]
            sizes: dict[str, Any] = {"block_rows": max(self._lengths), "block_bytes": 0}
            data = Dataset.from_loaders(
                loaders, Schema((0,), np.dtype(bool)), lengths=self._lengths, **sizes
            )
        if lengths is None:
            schema = schema._replace(
                ids=schema.ids or data.schema.ids, weighted=data.schema.weighted
            )
        return Dataset(_Beside(data.source, self, kernel, schema, lengths), schema)


@dataclass(eq=False)
class _Beside(Derived):
    stored: Stored
    kernel: Callable[[Block, Piece], Rows | Block]
    after: Schema
    lengths: Sequence[int] | None

    def record(self, lengths: Sequence[int]) -> None:
        if self.lengths is None:
            self.inner.record(lengths)

    def plan(self, *, use_cache: bool) -> Plan:
        plan = self.inner.plan(use_cache=use_cache)
        step = partial(_beside, self.kernel, self.lengths is None)
        parts = [
            part._replace(load=partial(step, load), needs=(handle, *part.needs))
            for part, load, handle in zip(
                plan.parts, plan.loaders(), self.stored.handles(use_cache), strict=True
            )
        ]
        nbytes = plan.block_rows * self.after.row_bytes
        if self.lengths is not None:
            plan = plan._replace(lengths=self.lengths, guessed_rows=None)
        task_bytes = max(plan.task_bytes, plan.block_bytes + 3 * nbytes)
        return plan._replace(parts=parts, block_bytes=nbytes, task_bytes=task_bytes, borrowed=False)


def _beside(
    kernel: Callable[[Block, Piece], Rows | Block],
    same_rows: bool,
    load: Callable[..., Block],
    pieces: Pieces,
    *needs: Any,
) -> Block:
    block, arrays = load(*needs), pieces[0]
    if block.n_rows != len(arrays[0]):
        raise ValueError("The input's rows are not those that the model was fitted to.")
    result = kernel(block, arrays)
    if isinstance(result, Block):
        return result
    return block._replace(values=result) if same_rows else Block(result)


def _no_columns(n_rows: int) -> Block:
    return Block(np.empty((n_rows, 0), bool))


def _of_arrays(pieces: Pieces, index: int, kernel: Callable[..., Any], args: Any) -> Any:
    return kernel(pieces[0], *args)


def _entries(pieces: Pieces, first: int, stop: int) -> Piece:
    """A copy of a range of keys, so that no more of a spilled value stays in memory."""
    starts, *arrays = pieces[0]
    entries = slice(starts[first], starts[stop])
    return starts[first : stop + 1] - starts[first], *(array[entries].copy() for array in arrays)


def _range_of_keys(pieces: Pieces, first: int, stop: int) -> Pieces:
    return Pieces([_entries(pieces, first, stop)])


def _joined(join: Callable[..., Pieces], key: int, place: int, *values: Pieces) -> Pieces:
    slices = zip(*(_entries(pieces, place, place + 1)[1:] for pieces in values), strict=True)
    return join(key, *list(map(np.concatenate, slices)))
