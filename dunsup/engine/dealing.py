"""Several tasks at once, each of which works on pieces that it is dealt from many blocks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from dask.optimization import cull
from dask.task_spec import Task, TaskRef

from dunsup.engine.block import Block
from dunsup.engine.dataset import Dataset
from dunsup.engine.job import Graph, Home, Job, unique
from dunsup.engine.ledger import LEDGER
from dunsup.engine.passes import limited
from dunsup.engine.schedulers import current_scheduler
from dunsup.engine.sources import Plan


class Hand(NamedTuple):
    """One task, and what it is dealt. The functions must be picklable."""

    blocks: Sequence[int]
    """The blocks that have something for it, of which there is at least one."""
    take: Callable[[Block], Any]
    """Gives a block's piece, and runs where the block is."""
    play: Callable[[list[Any]], Any]
    """Works on the pieces, which come in the order of their blocks."""


def deal(data: Dataset, hands: Sequence[Hand], *, hand_bytes: int, slack: int) -> Sequence[Any]:
    """What `play` returns for each hand. The hands are spread evenly over the workers.

    `hand_bytes` is the memory that one needs. Where a process's resident memory is bounded, `slack`
    more is kept free, for pieces on their way and for what `play` loads. The data set's lengths
    must be known.
    """
    hands = [
        Hand(hand.blocks, *(partial(_with_slack, slack, work) for work in hand[1:]))
        for hand in hands
    ]
    return data.with_plan(lambda plan: current_scheduler().run(_job(plan, hands, hand_bytes)))


def _job(plan: Plan, hands: Sequence[Hand], hand_bytes: int) -> Job:
    taking, playing, loaders = unique("deal"), unique("hand"), plan.loaders()
    runs = current_scheduler().runs([part.home for part in plan.parts], plan.block_bytes, 0)
    run_of = {block: run[0] for run in runs for block in run}
    graph: Graph = {}
    homes: dict[Hashable, Home] = {}
    for index, hand in enumerate(hands):
        groups = defaultdict(list)
        for block in hand.blocks:
            groups[taking, index, run_of[block]].append(block)
        for key, blocks in groups.items():
            needs = [plan.parts[block].needs for block in blocks]
            loads = [(b, loaders[b], len(own)) for b, own in zip(blocks, needs, strict=True)]
            take = limited(partial(_take, hand.take, loads), plan.task_bytes)
            graph[key] = Task(key, take, *chain(*needs))
            if home := plan.parts[blocks[0]].home:
                homes[key] = home
        play = limited(partial(_play, hand.play), hand_bytes)
        graph[playing, index] = Task((playing, index), play, *map(TaskRef, groups))
        homes[playing, index] = index / len(hands)
    keys = [(playing, index) for index in range(len(hands))]
    leaves = [key for key in graph if key not in keys]
    if plan.graph:
        graph = cull(plan.graph | graph, keys)[0]
    return Job(graph, keys, leaves, max(plan.task_bytes, hand_bytes), not plan.graph, None, homes)


def _with_slack(nbytes: int, work: Callable[[Any], Any], argument: Any) -> Any:
    LEDGER.expect(nbytes)
    return work(argument)


def _take(
    take: Callable[[Block], Any], loads: list[tuple[int, Callable[..., Block], int]], *needs: Any
) -> dict[int, Any]:
    left = iter(needs)
    return {block: take(load(*(next(left) for _ in range(n)))) for block, load, n in loads}


def _play(play: Callable[[list[Any]], Any], *groups: dict[int, Any]) -> Any:
    pieces = {block: piece for group in groups for block, piece in group.items()}
    return play([pieces[block] for block in sorted(pieces)])
