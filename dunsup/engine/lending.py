"""Held values that a fitted model reads in the tasks that apply it, and that may exceed memory.

Small ones travel with the model, as any of its arrays do. Large ones stay where a cluster holds
them: each task asks for them beside its block, so Dask gives every worker a copy, which spills.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from dunsup.engine import settings
from dunsup.engine.block import Block
from dunsup.engine.cluster import Cluster
from dunsup.engine.dataset import Dataset
from dunsup.engine.held import Held, Pieces
from dunsup.engine.regroup import at_home
from dunsup.engine.schedulers import current_scheduler
from dunsup.engine.sources import Derived, Plan

# A model that travels is whole in the client, in the scheduler, and twice in a worker.
_SHARE_THAT_TRAVELS = 1 / 8

_IN_TASKS: WeakValueDictionary[tuple[str, int], Pieces] = WeakValueDictionary()


class Loan:
    """The values, by their place. On a cluster, use it in tasks on the rows that `to` gives."""

    def __init__(self, held: Held, nbytes: int) -> None:
        self._name, self._nbytes, self._scheduler = uuid.uuid4().hex, nbytes, current_scheduler()
        self._values: Sequence[Pieces] | None = at_home(held).handles
        self._futures = held.handles if self._stays else ()

    def __getitem__(self, place: int) -> Pieces:
        pieces = _IN_TASKS.get((self._name, place)) if self._values is None else self._values[place]
        if pieces is None:
            raise MemoryError(
                f"The model's rows take {settings.format_size(self._nbytes)}, which is too much to "
                "send with each task. Apply it to a Dask array or to files, on the cluster that is "
                "active at the call, or raise --memory-limit."
            )
        return pieces

    @property
    def is_usable(self) -> bool:
        """Whether the current scheduler's tasks can get the values."""
        if self._futures and isinstance(current_scheduler(), Cluster):
            return current_scheduler() == self._scheduler
        return not self._stays

    def to(self, data: Dataset) -> Dataset:
        """The same rows, in tasks that can read the values."""
        return Dataset(_Borrowing(data.source, self), data.schema) if self._futures else data

    @property
    def _stays(self) -> bool:
        scheduler = current_scheduler()
        is_remote = isinstance(scheduler, Cluster)
        return is_remote and self._nbytes > _SHARE_THAT_TRAVELS * scheduler.memory_limit()

    def __getstate__(self) -> dict[str, Any]:
        values = None if self._futures else self._values
        return {"_name": self._name, "_nbytes": self._nbytes, "_values": values, "_futures": ()}


@dataclass(eq=False)
class _Borrowing(Derived):
    loan: Loan

    def plan(self, *, use_cache: bool) -> Plan:
        plan, futures = self.inner.plan(use_cache=use_cache), self.loan._futures
        if current_scheduler() != self.loan._scheduler:
            return plan
        borrow = partial(_borrow, self.loan._name, len(futures))
        parts = [
            part._replace(load=partial(borrow, part.load), needs=(*futures, *part.needs))
            for part in plan.parts
        ]
        return plan._replace(parts=parts)


def _borrow(name: str, count: int, load: Callable[..., Block], *needs: Any) -> Block:
    # The task's arguments keep the values alive until it ends.
    _IN_TASKS.update({(name, place): needs[place] for place in range(count)})
    return load(*needs[count:])
