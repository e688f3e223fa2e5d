"""Each block against every block of another data set.

A pass first sets the other blocks aside, in memory while they fit and on disk beyond that. Then a
task for each block walks through them in their order, with one of them open at a time. On a
cluster every worker gets its own copy of them, which spills in the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dask.task_spec import Task, TaskRef

from dunsup.engine import settings
from dunsup.engine.block import Block, Schema
from dunsup.engine.dataset import Dataset
from dunsup.engine.job import Graph, unique
from dunsup.engine.ledger import Worth
from dunsup.engine.passes import limited
from dunsup.engine.schedulers import process_limit
from dunsup.engine.sources import Derived, Part, Plan, Source
from dunsup.engine.spill import Kept
from dunsup.numerics.arrays import Rows, size_of


def pairs(
    data: Dataset,
    others: Dataset,
    kernel: Callable[[Block, Iterable[Any]], Rows | Block],
    schema: Schema,
    *,
    prepare: Callable[[Block], tuple[Any, ...]] | None = None,
    scratch: int = 0,
) -> Dataset:
    """Lazily replace each block's values with `kernel(block, other blocks)`, as `map` would.

    The kernel gets the blocks of `others` that have rows, in order, and may go through them more
    than once. Each pass over the result reads `others` once. There is one task for each block of
    `data`, so for a few rows `others.sum` keeps more cores busy.

    Parameters
    ----------
    prepare
        Turns each of the other blocks into the tuple of arrays that the kernel gets in its place,
        once for each pass. The arrays may reach the kernel read-only or not.
    scratch
        The memory that the kernel needs beside the two blocks and its result.
    """
    schema = schema._replace(ids=data.schema.ids, weighted=data.schema.weighted)
    work = partial(_against, kernel, data.schema.names, schema._replace(names=None))
    ready = partial(_prepared, prepare, others.schema.names)
    return Dataset(_Paired(data.source, others.source, work, ready, schema, scratch), schema)


@dataclass(eq=False)
class _Paired(Derived):
    others: Source
    work: Callable[..., Block]
    prepare: Callable[[Block], Any]
    after: Schema
    scratch: int

    def recover(self) -> None:
        self.inner.recover()
        self.others.recover()

    def plan(self, *, use_cache: bool) -> Plan:
        ours, theirs = (source.plan(use_cache=use_cache) for source in (self.inner, self.others))
        aside = _set_aside(theirs, self.prepare)
        graph, others = ours.graph | theirs.graph | aside, tuple(map(TaskRef, aside))
        loaders, needs = ours.loaders(), [part.needs for part in ours.parts]
        if ours.graph:
            # Dask would keep all of its chunks in memory while they wait for the other blocks.
            graph |= (waiting := _set_aside(ours, _unchanged))
            loaders, needs = [_Aside.open] * len(waiting), [(TaskRef(key),) for key in waiting]
        parts = [
            Part(partial(self.work, load, len(own)), (*own, *others))
            for load, own in zip(loaders, needs, strict=True)
        ]
        nbytes = ours.block_rows * self.after.row_bytes
        working = ours.block_bytes + 2 * theirs.block_bytes + nbytes + self.scratch
        return ours._replace(
            parts=parts,
            graph=graph,
            block_bytes=nbytes,
            task_bytes=max(ours.task_bytes, working),
            reads=True,
            borrowed=False,
        )


class _Aside:
    """A block that spills under the memory limit of whichever process has it."""

    def __init__(self, value: Any, limit: int | None) -> None:
        self._kept = Kept(value, Worth.BLOCK, process_limit(limit), droppable=False)
        self._limit, self._nbytes = limit, size_of(value)

    def open(self) -> Any:
        return self._kept.open()

    def __sizeof__(self) -> int:
        return self._nbytes  # Also once spilled, or Dask would move all such in one message.

    def __reduce__(self) -> tuple[Any, ...]:
        return _Aside, (self.open(), self._limit)


@dataclass(frozen=True)
class _Others:
    kept: Sequence[_Aside]

    def __iter__(self) -> Iterator[Any]:
        return (value for value in map(_Aside.open, self.kept) if value is not None)


def _set_aside(plan: Plan, prepare: Callable[[Block], Any]) -> Graph:
    name, nbytes = unique("aside"), plan.task_bytes + 2 * plan.block_bytes
    keep = limited(partial(_keep, prepare, settings.memory_limit()), nbytes)
    return {
        (name, index): Task((name, index), partial(keep, load), *part.needs)
        for index, (part, load) in enumerate(zip(plan.parts, plan.loaders(), strict=True))
    }


def _keep(
    prepare: Callable[[Block], Any], limit: int | None, load: Callable[..., Block], *needs: Any
) -> _Aside:
    return _Aside(prepare(load(*needs)), limit)


def _unchanged(block: Block) -> Block:
    return block


def _prepared(prepare: Any, names: Sequence[str] | None, block: Block) -> Any:
    return block.call(names, prepare or _unchanged, block) if block.n_rows else None


def _against(
    kernel: Callable[[Block, Iterable[Any]], Rows | Block],
    names: Sequence[str] | None,
    schema: Schema,
    load: Callable[..., Block],
    n_needs: int,
    *needs: Any,
) -> Block:
    block, others = load(*needs[:n_needs]), _Others(needs[n_needs:])
    result = block.call(names, kernel, block, others) if block.n_rows else schema.no_rows()
    return result if isinstance(result, Block) else block._replace(values=result)
