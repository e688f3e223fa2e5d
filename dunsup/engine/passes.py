"""A pass: tasks for the blocks of a plan, run by the current scheduler."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial, reduce
from itertools import chain
from typing import Any, TypeAlias

from dask.callbacks import Callback
from dask.optimization import cull
from dask.task_spec import Task, TaskRef

from dunsup.engine import meter, progress, settings
from dunsup.engine.blas import one_blas_thread
from dunsup.engine.block import Block
from dunsup.engine.job import Graph, Home, Job, unique
from dunsup.engine.ledger import LEDGER
from dunsup.engine.merging import Forest, merge_tasks
from dunsup.engine.schedulers import (
    Scheduler,
    Threads,
    current_scheduler,
    process_limit,
    require_memory,
)
from dunsup.engine.slot import Slot
from dunsup.engine.sources import Plan

Work: TypeAlias = Callable[[Callable[[], Block], Slot | None], Any]
"""What a task does, given a function that loads its block, and the block's slot if it has one."""

_Runs: TypeAlias = Sequence[Sequence[int]]
_Gather: TypeAlias = Callable[[Iterator[tuple[int, Any]]], Any]

_MOST_LEVELS_IN_TASK = 5


def run_each(plan: Plan, work: Work, blocks: range | None = None) -> Sequence[Any]:
    """The result of `work` for each block, or for these."""
    with _job(plan, work, "block", _singly(blocks or range(len(plan.parts))), _alone) as job:
        return current_scheduler().run(job)


def hold_each(plan: Plan, work: Work) -> Sequence[Any]:
    """What stands in later tasks for the result of `work` for each block."""
    with _job(plan, work, "block", _singly(range(len(plan.parts))), _alone) as job:
        # Neighbours that stay on one worker can be merged there. A user's graph has its own places.
        places = {key: block / len(job.keys) for block, key in enumerate(job.keys)}
        homes = {**places, **job.homes} if job.in_order else job.homes
        return current_scheduler().hold(job._replace(homes=homes))


def run_merged(
    plan: Plan, work: Work, name: str, statistic_bytes: int, finish: Callable[[Any], Any] | None
) -> Any:
    """The merged results of `work`, passed through `finish` where they are."""
    scheduler = current_scheduler()
    if len(plan.parts) == 1 and not (plan.graph or Callback.active) and scheduler == Threads():
        return _run_inline(plan, work, plan.task_bytes + 2 * statistic_bytes, finish)
    plan, runs, fan_in = _for_merging(plan, statistic_bytes)
    with _job(plan, work, name, runs, _merged) as job:
        if scheduler.merges_in_driver(len(runs), statistic_bytes):
            return _finish(finish, partial(reduce, Forest.merge), scheduler.run(job))
        last = _add_merges(job.graph, job.keys, fan_in, finish)
        return scheduler.run(job._replace(keys=[last]))[0]


def hold_and_merge(
    plan: Plan, work: Work, name: str, statistic_bytes: int, finish: Callable[[Any], Any]
) -> tuple[Sequence[Any], Any]:
    """`hold_each` and `run_merged` in one pass, for work that returns `[value], statistic`."""
    if isinstance(scheduler := current_scheduler(), Threads):
        values, statistic = run_merged(plan, work, name, statistic_bytes, None)
        return values, finish(statistic)
    plan, runs, fan_in = _for_merging(plan, statistic_bytes)
    with _job(plan, work, name, runs, _beside_merged) as job:
        part, homes = unique("part"), dict(job.homes)

        def add(key: Hashable, block: int | None) -> Hashable:
            picked = (part, len(job.graph))
            job.graph[picked] = Task(picked, operator.getitem, TaskRef(key), block)
            homes.update({picked: homes[key]} if key in homes else {})
            return picked

        held = {
            block: add(key, block) for key, run in zip(job.keys, runs, strict=True) for block in run
        }
        last = _add_merges(job.graph, [add(key, None) for key in job.keys], fan_in, finish)
        keys = [*map(held.get, range(len(held))), last]
        *handles, total = scheduler.hold(job._replace(keys=keys, homes=homes))
        return handles, scheduler.fetch([total])[0]


def block_tasks(plan: Plan, work: Work, name: str, blocks: range) -> tuple[Graph, list[Hashable]]:
    """A graph with a task `(name, index)` for each of these blocks, and the keys of those tasks."""
    return _tasks(plan, work, name, _singly(blocks), _alone, Threads())


def limited(function: Callable[..., Any], task_bytes: int) -> Callable[..., Any]:
    """`function` for a task: run within the memory limit and with one BLAS thread."""
    return partial(_limited, function, task_bytes, settings.memory_limit())


def _run_inline(plan: Plan, work: Work, nbytes: int, finish: Callable[[Any], Any] | None) -> Any:
    """A pass over one block, with no graph. Making one would take longer than a small block."""
    _require_room(nbytes)
    (part,), (load,) = plan.parts, plan.loaders()
    with one_blas_thread(), meter.timing("waiting"):
        statistic = limited(_run, nbytes)(work, load, part.slot, *part.needs)
        return finish(statistic) if finish else statistic


def _require_room(task_bytes: int) -> None:
    advice = "Use smaller chunks or partitions and a smaller dunsup.block-size"
    require_memory(task_bytes, "Working on one block", advice)


def _for_merging(plan: Plan, statistic_bytes: int) -> tuple[Plan, _Runs, int]:
    """The plan with room for statistics, the blocks of each task, and the fan-in of the merges."""
    scheduler, homes = current_scheduler(), [part.home for part in plan.parts]
    # A merge task holds all its inputs at once, so large statistics are merged few at a time.
    room = int(scheduler.memory_limit() // 64 // max(1, statistic_bytes))
    levels_in_task = min(max(1, room.bit_length() - 1), _MOST_LEVELS_IN_TASK)
    fan_in, n_levels = 2**levels_in_task, (len(plan.parts) - 1).bit_length()
    waiting = min(len(plan.parts) - 1, (fan_in - 1) * -(-n_levels // levels_in_task))
    plan = plan._replace(task_bytes=plan.task_bytes + (2 + waiting) * statistic_bytes)
    if plan.graph:  # A task would hold the chunks of all its blocks at once.
        return plan, _singly(range(len(homes))), fan_in
    return plan, scheduler.runs(homes, plan.block_bytes, statistic_bytes), fan_in


def _add_merges(
    graph: Graph, forests: Sequence[Hashable], fan_in: int, finish: Callable[[Any], Any] | None
) -> Hashable:
    """The key of the finished total of these tasks' forests."""
    merges, last = merge_tasks(unique("merge"), forests, fan_in)
    graph.update(merges)
    graph[last] = Task(last, partial(_finish, finish, graph[last].func), *graph[last].args)
    return last


@contextmanager
def _job(plan: Plan, work: Work, name: str, runs: _Runs, gather: _Gather) -> Iterator[Job]:
    _require_room(plan.task_bytes)
    graph, keys = _tasks(plan, work, unique(name), runs, gather, current_scheduler())
    firsts = zip(keys, (plan.parts[run[0]] for run in runs), strict=True)
    homes: dict[Hashable, Home] = {key: part.home for key, part in firsts if part.home}
    lengths, n_blocks = map(len, runs), len(plan.parts)
    shown = plan.reads and sum(map(len, runs)) == n_blocks > 1
    with (
        progress.stage("reading", "blocks", n_blocks) if shown else nullcontext() as step,
        one_blas_thread(),
    ):
        advance = (lambda: step(next(lengths))) if step else None
        nbytes, probes = max(1, plan.task_bytes), plan.probes if plan.reads else ()
        yield Job(graph, keys, keys, nbytes, not plan.graph, advance, homes, probes)


def _tasks(
    plan: Plan, work: Work, name: str, runs: _Runs, gather: _Gather, scheduler: Scheduler
) -> tuple[Graph, list[Hashable]]:
    """A graph with a task for each run of blocks, and the keys of those tasks."""
    blocks = range(min(run[0] for run in runs), max(run[-1] for run in runs) + 1)
    call, loaders = limited(partial(_run, work), plan.task_bytes), plan.loaders(blocks)
    calls = {block: partial(call, load) for block, load in zip(blocks, loaders, strict=True)}
    shared = scheduler.share(calls, len(runs))
    graph: Graph = {}
    for run in runs:
        inputs = [(plan.parts[block].slot, *plan.parts[block].needs) for block in run]
        task = partial(_work_through, gather, dict(zip(run, map(len, inputs), strict=True)))
        call_of = shared or {block: calls[block] for block in run}.get
        graph[name, run[0]] = Task((name, run[0]), task, call_of, *chain(*inputs))
    keys = list(graph)
    return (cull(plan.graph | graph, keys)[0] if plan.graph else graph), keys


def _singly(blocks: range) -> _Runs:
    return [[block] for block in blocks]


def _work_through(
    gather: _Gather, n_inputs: dict[int, int], call_of: Callable[[int], Any], *inputs: Any
) -> Any:
    left = iter(inputs)
    return gather((b, call_of(b)(*(next(left) for _ in range(n)))) for b, n in n_inputs.items())


def _alone(results: Iterator[tuple[int, Any]]) -> Any:
    return next(results)[1]


def _merged(results: Iterator[tuple[int, Any]]) -> Forest:
    forest = Forest.of(*next(results))
    for block, statistic in results:
        with one_blas_thread():
            forest = forest.merge(Forest.of(block, statistic))
    return forest


def _beside_merged(results: Iterator[tuple[int, Any]]) -> dict[int | None, Any]:
    """Each block's value by its number, and the forest of their statistics by None."""
    found: dict[int | None, Any] = {}

    def statistics() -> Iterator[tuple[int, Any]]:
        for block, ((found[block],), statistic) in results:
            yield block, statistic

    found[None] = _merged(statistics())
    return found


def _limited(function: Callable[..., Any], task_bytes: int, limit: int | None, *args: Any) -> Any:
    with (
        LEDGER.working(task_bytes, process_limit(limit)),
        one_blas_thread(),
        meter.timing("working"),
    ):
        return function(*args)


def _run(work: Work, load: Callable[..., Block], slot: Slot | None, *needs: Any) -> Any:
    return work(partial(_timed, load, *needs), slot)


def _timed(load: Callable[..., Block], *needs: Any) -> Block:
    with meter.timing("loading"):
        return load(*needs)


def _finish(finish: Callable[[Any], Any] | None, last: Callable[..., Forest], *inputs: Any) -> Any:
    forest = last(*inputs)
    with one_blas_thread():
        return finish(forest.total()) if finish else forest.total()
