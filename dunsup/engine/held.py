"""State that is too large for the driver, and stays with the workers between passes.

It is the output of tasks and is never changed in place, so Dask can redo what a lost worker held.
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from dask.optimization import cull
from dask.task_spec import Task, TaskRef

from dunsup.engine import progress
from dunsup.engine.block import Block
from dunsup.engine.cluster import Cluster
from dunsup.engine.dataset import Dataset
from dunsup.engine.job import Graph, Job, unique
from dunsup.engine.ledger import LEDGER, Worth
from dunsup.engine.merging import merge_tasks
from dunsup.engine.passes import limited
from dunsup.engine.schedulers import current_scheduler
from dunsup.engine.sources import Plan
from dunsup.engine.spill import Kept
from dunsup.numerics.arrays import Array, read_only
from dunsup.storage.locations import Location, make_folder
from dunsup.storage.patience import patiently

FORMAT_VERSION = 1
"""Of a checkpoint, and so of the held values within it."""
# The tasks that a cluster's scheduler has to remember before the user is told.
_LONG_HISTORY = 100_000
# Dask moves values in messages of 50 MB, and a worker may be sending one and receiving another.
_ARRIVING_BYTES = 150_000_000

Piece = tuple[Array, ...]


class Pieces:
    """One held value: tuples of arrays, each of which spills and is opened on its own.

    Make it in a task. The arrays come back read-only, in plain tuples.
    """

    def __init__(self, pieces: Sequence[Piece | Kept], worth: Worth = Worth.BLOCK) -> None:
        self._kept = [piece if isinstance(piece, Kept) else _keep(piece, worth) for piece in pieces]

    def __getitem__(self, index: int) -> Piece:
        return self._kept[index].open()

    def replaced(self, changes: Mapping[int, Piece]) -> Pieces:
        """A new value with these pieces, which shares the others."""
        # A piece that changes would be written anew each time, so it is the last to spill.
        return Pieces([changes.get(i, kept) for i, kept in enumerate(self._kept)], Worth.HINT)

    def __sizeof__(self) -> int:
        # Spilled pieces count too, or Dask would move all such values in one message.
        return sum(kept.nbytes for kept in self._kept)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, ([kept.open() for kept in self._kept], LEDGER.limit)


class Held:
    """A row of `Pieces`, as a field of a loop's state. Checkpoints store it."""

    def __init__(self, handles: Sequence[Any], history: int = 0) -> None:
        self.handles, self._history = handles, history

    def __len__(self) -> int:
        return len(self.handles)

    @classmethod
    def made(cls, make: Callable[[int], Pieces], length: int, *, task_bytes: int) -> Held:
        """`make(index)` for each index."""
        work = limited(make, task_bytes)
        return cls(_hold([(work, index) for index in range(length)], make, task_bytes))

    @classmethod
    def from_blocks(
        cls,
        data: Dataset,
        groups: Sequence[range],
        make: Callable[[int, Iterator[Block]], Pieces],
        *,
        task_bytes: int,
    ) -> Held:
        """`make(index, blocks)` for each group of blocks, which it gets one at a time."""

        def attempt(plan: Plan) -> Sequence[Any]:
            parts = plan.grouped(groups, [partial(make, index) for index in range(len(groups))])
            nbytes = task_bytes + plan.task_bytes
            calls = [(limited(part.load, nbytes), *part.needs) for part in parts]
            return _hold(calls, make, nbytes, plan.graph)

        return cls(data.with_plan(attempt))

    @classmethod
    def derived(
        cls, make: Callable[..., Pieces], needs: Sequence[Sequence[Any]], stage: str, nbytes: int
    ) -> Held:
        """`make(*needs[index])` for each index. Among the needs, `handles` stand for values."""
        calls = [(limited(make, nbytes), *each) for each in needs]
        with progress.stage(stage, "blocks", len(calls)) as advance:
            return cls(_hold(calls, make, nbytes, advance=advance))

    @classmethod
    def restored(cls, folder: Location, length: int) -> Held:
        """What `store` has written."""
        return cls.made(partial(_read, folder), length, task_bytes=1)

    def sum(self, kernel: Callable[..., Any], *args: Any, task_bytes: int = 1) -> Any:
        """`kernel(pieces, index, *args)` for each value, merged as `Dataset.sum` merges."""
        work, name = limited(partial(_call, kernel, args), task_bytes), _name(kernel)
        graph: Graph = {(name, i): Task((name, i), work, h, i) for i, h in enumerate(self.handles)}
        leaves = list(graph)
        merges, last = merge_tasks(unique("merge"), leaves, fan_in=32)
        job = Job(graph | merges, [last], leaves, task_bytes, True, None, _homes(leaves))
        return current_scheduler().run(job)[0]

    def store(self, folder: Location) -> None:
        """Have the workers write the values into a new folder."""
        make_folder(folder)
        self.sum(_write, folder)

    def cut_history(self, folder: Location) -> None:
        """Make the stored values the ones to go back to if a worker is lost."""
        if isinstance(current_scheduler(), Cluster):
            self.handles, self._history = Held.restored(folder, len(self)).handles, 0

    def rotate(
        self, shards: Held, visit: Callable[..., tuple[Pieces, Pieces]], *args: Any, task_bytes: int
    ) -> tuple[Held, Held]:
        """Let every shard visit every value, in a fixed order, and return both as they end.

        `visit(pieces, shard, index, shard's index, *args)` returns the new two. The values stay on
        their workers, and the shards go round from evenly spaced starts, all at the same time.
        """
        name, work = _name(visit), limited(partial(_call, visit, args), task_bytes)
        ours, theirs = list(self.handles), list(shards.handles)
        graph: Graph = {}
        homes: dict[Hashable, float] = {}
        for step in range(len(ours)):
            for shard in range(len(theirs)):
                index = (shard * len(ours) // len(theirs) + step) % len(ours)
                both = (name, index, shard)
                graph[both] = Task(both, work, ours[index], theirs[shard], index, shard)
                keys = [(f"{part}-{name}", index, shard) for part in ("block", "shard")]
                for part, key in enumerate(keys):
                    graph[key] = Task(key, operator.getitem, TaskRef(both), part)
                ours[index], theirs[shard] = map(TaskRef, keys)
                homes |= dict.fromkeys([both, *keys], index / len(ours))
        scheduler, history = current_scheduler(), self._history + len(graph)
        if isinstance(scheduler, Cluster) and self._history <= _LONG_HISTORY < history:
            warnings.warn(
                "This long fit has made no checkpoint, so the scheduler remembers all its tasks "
                "and a lost worker would redo them. Set dunsup.checkpoint-directory "
                "(--checkpoint).",
                stacklevel=2,
            )
        wanted = [reference.key for reference in ours + theirs]
        handles = scheduler.hold(Job(graph, wanted, [], task_bytes, False, None, homes))
        return Held(handles[: len(ours)], history), Held(handles[len(ours) :], history)


def _keep(piece: Piece, worth: Worth) -> Kept:
    return Kept(tuple(map(read_only, piece)), worth, LEDGER.limit, droppable=False)


def _arrived(pieces: Sequence[Piece], limit: int) -> Pieces:
    LEDGER.limit = LEDGER.limit or limit
    LEDGER.expect(_ARRIVING_BYTES)
    return Pieces(pieces, Worth.HINT)


def _name(function: Any) -> str:
    return unique(getattr(function, "func", function).__name__)


def _homes(keys: Sequence[Hashable]) -> dict[Hashable, float]:
    return {key: index / len(keys) for index, key in enumerate(keys)}


def _hold(
    calls: Sequence[tuple[Any, ...]],
    named: Any,
    task_bytes: int,
    below: Graph | None = None,
    advance: Callable[[], None] | None = None,
) -> Sequence[Any]:
    name = _name(named)
    graph: Graph = {(name, i): Task((name, i), *call) for i, call in enumerate(calls)}
    keys = list(graph)
    if below:
        graph = cull(below | graph, keys)[0]
    return current_scheduler().hold(
        Job(graph, keys, keys, task_bytes, not below, advance, _homes(keys))
    )


def _call(function: Callable[..., Any], args: tuple[Any, ...], *first: Any) -> Any:
    return function(*first, *args)


def _write(pieces: Pieces, index: int, folder: Location) -> None:
    from dunsup.storage.records import write_packed

    record = {"pieces": [kept.open() for kept in pieces._kept]}
    write_packed(folder / f"{index}.npz", record, kind="checkpoint", version=FORMAT_VERSION)


def _read(folder: Location, index: int) -> Pieces:
    from dunsup.storage.records import read_packed

    read = partial(read_packed, folder / f"{index}.npz", kind="checkpoint", version=FORMAT_VERSION)
    return Pieces(patiently(read)["pieces"])
