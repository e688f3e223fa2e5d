"""A pass: a task for each block of a plan, run by the current scheduler."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, TypeAlias

from dask.optimization import cull
from dask.task_spec import Task, TaskRef

from dunsup.engine import progress, settings
from dunsup.engine.blas import one_blas_thread
from dunsup.engine.block import Block
from dunsup.engine.ledger import LEDGER
from dunsup.engine.merging import merge_tasks
from dunsup.engine.schedulers import (
    Graph,
    Job,
    Scheduler,
    current_scheduler,
    process_limit,
    require_memory,
)
from dunsup.engine.slot import Slot
from dunsup.engine.sources import Plan

Work: TypeAlias = Callable[[Callable[[], Block], Slot | None], Any]
"""What a task does, given a function that loads its block, and the block's slot if it has one."""

_MOST_LEVELS_IN_TASK = 5


def run_each(plan: Plan, work: Work, blocks: range | None = None) -> Sequence[Any]:
    """The result of `work` for each block, or for these."""
    with _job(plan, work, blocks=blocks) as job:
        return current_scheduler().run(job)


def hold_each(plan: Plan, work: Work) -> Sequence[Any]:
    """What stands in later tasks for the result of `work` for each block."""
    with _job(plan, work) as job:
        return current_scheduler().hold(job)


def run_merged(
    plan: Plan, work: Work, name: str, statistic_bytes: int, finish: Callable[[Any], Any] | None
) -> Any:
    """The merged results of `work`, passed through `finish` in the last task."""
    # A merge task holds all its inputs at once, so large statistics are merged few at a time.
    room = current_scheduler().memory_limit() // 64 // max(1, statistic_bytes)
    levels_in_task = min(max(1, room.bit_length() - 1), _MOST_LEVELS_IN_TASK)
    fan_in, n_levels = 2**levels_in_task, (len(plan.parts) - 1).bit_length()
    waiting = min(len(plan.parts) - 1, (fan_in - 1) * -(-n_levels // levels_in_task))
    plan = plan._replace(task_bytes=plan.task_bytes + (2 + waiting) * statistic_bytes)
    with _job(plan, work, name) as job:
        merges, last = merge_tasks(unique("merge"), job.keys, fan_in)
        if finish:
            merged, last = last, unique("finish")
            merges[last] = Task(last, partial(_finish, finish), TaskRef(merged))
        job.graph.update(merges)
        return current_scheduler().run(job._replace(keys=[last]))[0]


def block_tasks(
    plan: Plan, work: Work, name: str, blocks: range, scheduler: Scheduler | None = None
) -> tuple[Graph, list[Hashable]]:
    """A graph with a task `(name, index)` for each of these blocks, and the keys of those tasks."""
    run, loaders = limited(partial(_run, work), plan.task_bytes), plan.loaders()
    calls = {index: partial(run, loaders[index]) for index in blocks}
    shared = scheduler.share(calls) if scheduler else None
    graph: Graph = {}
    for index, call in calls.items():
        key, part = (name, index), plan.parts[index]
        first = (call,) if shared is None else (partial(_call_one, index), shared)
        graph[key] = Task(key, *first, part.slot, *part.needs)
    keys = list(graph)
    return (cull(plan.graph | graph, keys)[0] if plan.graph else graph), keys


def _call_one(index: int, call_of: Callable[[int], Any], *args: Any) -> Any:
    return call_of(index)(*args)


@contextmanager
def _job(plan: Plan, work: Work, name: str = "block", blocks: range | None = None) -> Iterator[Job]:
    advice = "Use smaller chunks or partitions and a smaller dunsup.block-size"
    require_memory(plan.task_bytes, "Working on one block", advice)
    everything = range(len(plan.parts))
    graph, keys = block_tasks(plan, work, unique(name), blocks or everything, current_scheduler())
    shown = plan.reads and not blocks and len(keys) > 1
    with (
        progress.stage("reading", "blocks", len(keys)) if shown else nullcontext() as advance,
        one_blas_thread(),
    ):
        yield Job(graph, keys, keys, max(1, plan.task_bytes), not plan.graph, advance)


def unique(name: str) -> str:
    """A name for the tasks of one job, which tells their work on a dashboard."""
    return f"{name.strip('_<>')}-{uuid.uuid4().hex}"


def limited(function: Callable[..., Any], task_bytes: int) -> Callable[..., Any]:
    """`function` for a task: run within the memory limit and with one BLAS thread."""
    return partial(_limited, function, task_bytes, settings.memory_limit())


def _limited(function: Callable[..., Any], task_bytes: int, limit: int | None, *args: Any) -> Any:
    with LEDGER.working(task_bytes, process_limit(limit)), one_blas_thread():
        return function(*args)


def _run(work: Work, load: Callable[..., Block], slot: Slot | None, *needs: Any) -> Any:
    return work(partial(load, *needs), slot)


def _finish(finish: Callable[[Any], Any], merged: Any) -> Any:
    with one_blas_thread():
        return finish(merged)
