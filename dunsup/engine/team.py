"""Work on arrays that one process holds, such as a dendrogram's, shared among its threads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from dask.task_spec import Task

from dunsup.engine.job import Graph, Job, unique
from dunsup.engine.ledger import LEDGER
from dunsup.engine.schedulers import Threads, require_memory

Result = TypeVar("Result")


@contextmanager
def holding(nbytes: int, work: str, advice: str) -> Iterator[None]:
    """As `require_memory`, and have this process's cached blocks make way during the body."""
    require_memory(nbytes, work, advice)
    with LEDGER.set_aside(nbytes, Threads().memory_limit()):
        yield


def in_parts(work: Callable[[int], Result], n_parts: int) -> Sequence[Result]:
    """`work(part)` for each part, on this process's threads even if a cluster is active."""
    name = unique("part")
    graph: Graph = {(name, part): Task((name, part), work, part) for part in range(n_parts)}
    return Threads().run(Job(graph, list(graph), list(graph), 1, True, None))
