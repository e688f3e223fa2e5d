"""Work on arrays that one process holds, such as a dendrogram's, shared among its threads."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from dask.task_spec import Task

from dunsup.engine.job import Graph, Job, unique
from dunsup.engine.schedulers import Threads

Result = TypeVar("Result")


def in_parts(work: Callable[[int], Result], n_parts: int) -> Sequence[Result]:
    """`work(part)` for each part, on this process's threads even if a cluster is active."""
    name = unique("part")
    graph: Graph = {(name, part): Task((name, part), work, part) for part in range(n_parts)}
    return Threads().run(Job(graph, list(graph), list(graph), 1, True, None))
