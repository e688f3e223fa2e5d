"""State that is too large for the driver, and stays with the workers between passes.

It is the output of tasks and is never changed in place, so Dask can redo what a lost worker held.
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise, product
from typing import Any

from dask.optimization import cull
from dask.task_spec import List, Task, TaskRef

from dunsup.engine import progress
from dunsup.engine.block import Block
from dunsup.engine.cluster import Cluster
from dunsup.engine.dataset import Dataset
from dunsup.engine.job import Graph, Job, unique
from dunsup.engine.ledger import LEDGER, Worth
from dunsup.engine.merging import merge_tasks
from dunsup.engine.passes import hold_and_merge, limited
from dunsup.engine.placement import divided
from dunsup.engine.schedulers import Scheduler, current_scheduler
from dunsup.engine.sources import Plan
from dunsup.engine.spill import Kept
from dunsup.numerics.arrays import Array, read_only
from dunsup.storage.locations import Location, make_folder
from dunsup.storage.patience import patiently

FORMAT_VERSION = 1
"""Of a checkpoint, and so of the held values within it."""
# The tasks that a cluster's scheduler has to remember before the user is told.
_LONG_HISTORY = 100_000
_TASK_BYTES = 4000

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
        job = Job(graph | merges, [last], leaves, task_bytes, True, None)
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
        scheduler = current_scheduler()
        runs, starts = _runs_and_starts(scheduler, len(self), len(shards), task_bytes)
        ours: list[Any] = [List(*(self.handles[index] for index in run)) for run in runs]
        theirs = list(shards.handles)
        graph: Graph = {}
        homes: dict[Hashable, float] = {}

        def add(key: Hashable, place: int, *call: Any) -> TaskRef:
            graph[key], homes[key] = Task(key, *call), runs[place][0] / len(self)
            return TaskRef(key)

        for step, shard in product(range(len(runs)), range(len(theirs))):
            place = (starts[shard] + step) % len(runs)
            through = partial(_visit_each, work, runs[place], shard)
            both = add((name, place, shard), place, through, ours[place], theirs[shard])
            ours[place], theirs[shard] = (
                add((f"{part}-{name}", place, shard), place, operator.getitem, both, side)
                for side, part in enumerate(["blocks", "shard"])
            )
        values = [
            add((f"block-{name}", index), place, operator.getitem, ours[place], index - run[0])
            for place, run in enumerate(runs)
            for index in run
        ]
        history = self._history_after(len(graph))
        wanted = [reference.key for reference in values + theirs]
        handles = scheduler.hold(Job(graph, wanted, [], task_bytes, False, None, homes))
        return Held(handles[: len(self)], history), Held(handles[len(self) :], history)

    def through(
        self,
        data: Dataset,
        kernel: Callable[..., tuple[Piece, Any]],
        *args: Any,
        finish: Callable[[Any], Any],
        scratch: int,
        statistic_bytes: int,
    ) -> tuple[Held, Any]:
        """As `data.sum`, with a piece for each block, and return the new pieces too.

        The kernel is `kernel(block, piece, *args) -> (piece, statistic)`.
        """

        def attempt(plan: Plan) -> tuple[Sequence[Any], Any]:
            parts = [
                part._replace(load=partial(_beside, part.load), needs=(handle, *part.needs))
                for part, handle in zip(plan.parts, self.handles, strict=True)
            ]
            nbytes = max(plan.task_bytes, plan.block_bytes + scratch)
            plan, work = (
                plan._replace(parts=parts, task_bytes=nbytes),
                partial(_carry, kernel, args),
            )
            return hold_and_merge(plan, work, kernel.__name__, statistic_bytes, finish)

        # The scheduler remembers each pass's model too, which is about as large as its statistic.
        history = self._history_after(len(self) + statistic_bytes // _TASK_BYTES)
        handles, statistic = data.with_plan(attempt)
        return Held(handles, history), statistic

    def _history_after(self, n_tasks: int) -> int:
        history = self._history + n_tasks
        if isinstance(current_scheduler(), Cluster) and self._history <= _LONG_HISTORY < history:
            warnings.warn(
                "This long fit has made no checkpoint, so the scheduler remembers all its tasks "
                "and a lost worker would redo them. Set dunsup.checkpoint-directory "
                "(--checkpoint).",
                stacklevel=3,
            )
        return history


def _beside(load: Callable[..., Block], pieces: Pieces, *needs: Any) -> Block:
    return load(*needs)._replace(beside=pieces[0])


def _carry(
    kernel: Callable[..., Any], args: tuple[Any, ...], load: Callable[[], Block], _: Any
) -> tuple[list[Pieces], Any]:
    block = load()
    piece, statistic = kernel(block, block.beside, *args) if block.n_rows else ((), None)
    return [Pieces([piece], Worth.HINT)], statistic


def _runs_and_starts(
    scheduler: Scheduler, n_values: int, n_shards: int, task_bytes: int
) -> tuple[list[list[int]], list[int]]:
    """The runs of values that a shard visits in one task, and the one at which each starts."""
    firsts = [shard * n_values // n_shards for shard in range(n_shards)]
    least, longest = -(-scheduler.n_processes() // n_shards), scheduler.longest_run(task_bytes)
    runs = [
        run
        for start, stop in pairwise([*firsts, n_values])
        for run in divided(range(start, stop), max(least, -(-(stop - start) // longest)))
    ]
    places = {run[0]: place for place, run in enumerate(runs)}
    return runs, [places[first] for first in firsts]


def _visit_each(
    visit: Callable[..., Any], run: Sequence[int], shard_index: int, values: Any, shard: Pieces
) -> tuple[list[Pieces], Pieces]:
    visited = []
    for index, value in zip(run, values, strict=True):
        value, shard = visit(value, shard, index, shard_index)
        visited.append(value)
    return visited, shard


def _keep(piece: Piece, worth: Worth) -> Kept:
    return Kept(tuple(map(read_only, piece)), worth, LEDGER.limit, droppable=False)


def _arrived(pieces: Sequence[Piece], limit: int) -> Pieces:
    LEDGER.limit = LEDGER.limit or limit
    LEDGER.expect()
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
