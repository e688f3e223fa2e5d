"""Passes over row blocks, on threads or on a cluster. No other package knows Dask."""

from dunsup.engine.block import Block, Schema
from dunsup.engine.dataset import Dataset, Hints
from dunsup.engine.loop import Outcome, iterate
from dunsup.engine.schedulers import (
    aside,
    despite_restarts,
    is_on_cluster,
    memory_limit,
    n_threads,
    require_memory,
    room_for_hints,
)

__all__ = [
    "Block",
    "Dataset",
    "Hints",
    "Outcome",
    "Schema",
    "aside",
    "despite_restarts",
    "is_on_cluster",
    "iterate",
    "memory_limit",
    "n_threads",
    "require_memory",
    "room_for_hints",
]
