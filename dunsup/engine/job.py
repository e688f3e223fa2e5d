"""What a scheduler is given to run."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

Graph: TypeAlias = dict[Hashable, Any]
Home: TypeAlias = str | float
"""A worker's address, or a place from 0 to 1 in the line of workers."""


class Probe(NamedTuple):
    """A file that tasks are going to need."""

    path: str
    name: str
    """As messages give it."""
    is_there: Callable[[], bool]
    """Picklable."""


class Job(NamedTuple):
    """A graph to run."""

    graph: Graph
    keys: Sequence[Hashable]
    """The results that are wanted."""
    block_keys: Sequence[Hashable]
    """The tasks that work on blocks."""
    task_bytes: int
    """The memory that one of those needs."""
    in_order: bool
    """Whether those should start in their order. They need nothing else from the graph."""
    advance: Callable[[], None] | None
    """Called when one of those has finished."""
    homes: Mapping[Hashable, Home] = {}
    """Where tasks should run, for as long as that worker lives."""
    probes: Sequence[Probe] = ()


def unique(name: str) -> str:
    """A name for the tasks of one job, which tells their work on a dashboard."""
    return f"{name.strip('_<>')}-{uuid.uuid4().hex}"
