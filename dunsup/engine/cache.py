"""Decode once: a source that keeps another's blocks in slots."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dunsup.engine import settings
from dunsup.engine.block import Block
from dunsup.engine.cluster import Cluster
from dunsup.engine.passes import hold_each, run_merged
from dunsup.engine.schedulers import Scheduler, Threads, current_scheduler, process_limit
from dunsup.engine.slot import BlockLost, Slot
from dunsup.engine.sources import Derived, Part, Plan
from dunsup.numerics.arrays import size_of

# Workers come and go, and to ask where the blocks are costs two round trips.
_SECONDS_BETWEEN_LOOKS = 2.0


@dataclass(eq=False)
class Cache(Derived):
    """Fills its slots when it is first used. Blocks that found no room are loaded anew."""

    _scheduler: Scheduler | None = None
    _slots: list[Any] = field(default_factory=list)
    _homes: Sequence[str | None] = ()
    _looked_at: float = 0
    _plan: Plan | None = None
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def plan(self, *, use_cache: bool) -> Plan:
        if not use_cache:
            return self.inner.plan(use_cache=False)
        with self._lock:
            if (scheduler := current_scheduler()) != self._scheduler:
                self._fill(scheduler)
            try:
                if isinstance(scheduler, Cluster):
                    self._follow_workers(scheduler)
                self._plan = self._plan or self._survey()
            except BlockLost:  # A lost worker's slot could not be made again from the cache below.
                self.release()
                raise
            return self._plan

    def recover(self) -> None:
        self._plan = None
        self.inner.recover()

    def release(self) -> None:
        """Free the blocks now."""
        with self._lock:
            if isinstance(self._scheduler, Threads):
                for slot in self._slots:
                    slot.clear()
            self._scheduler, self._slots, self._plan = None, [], None

    def _fill(self, scheduler: Scheduler) -> None:
        plan = self.inner.plan(use_cache=True)
        borrowed = plan.borrowed and isinstance(scheduler, Threads)
        self._slots = list(hold_each(plan, partial(_keep, settings.memory_limit(), borrowed)))
        self._homes = [None] * len(self._slots)
        self._scheduler, self._plan = scheduler, None

    def _follow_workers(self, cluster: Cluster) -> None:
        """Give each worker its share of the blocks, also one that has just joined."""
        if self._plan and time.monotonic() - self._looked_at < _SECONDS_BETWEEN_LOOKS:
            return
        before = self._homes, list(self._slots)
        self._homes = cluster.spread(self._slots, self.inner.plan(use_cache=False).block_bytes)
        self._looked_at = time.monotonic()
        if (self._homes, self._slots) != before:
            self._plan = None

    def _survey(self) -> Plan:
        held = [
            Part(Slot.open, (slot,), slot, home)
            for slot, home in zip(self._slots, self._homes, strict=True)
        ]
        if isinstance(self._scheduler, Threads):
            found = [_describe(None, slot)[0] for slot in self._slots]
        else:
            nbytes = self.inner.plan(use_cache=False).block_bytes
            found = run_merged(
                Plan(held, {}, None, 0, nbytes, 1, False), _describe, "survey", 0, None
            )
        lengths, sizes, kept = zip(*found, strict=True)
        self.record(lengths)
        plan = self.inner.plan(use_cache=True)
        parts = [
            ours if is_kept else part._replace(slot=ours.slot, home=ours.home)
            for part, ours, is_kept in zip(plan.parts, held, kept, strict=True)
        ]
        if not all(kept):
            return plan._replace(parts=parts)
        nbytes = max(sizes)
        return plan._replace(
            parts=parts, graph={}, block_bytes=nbytes, task_bytes=nbytes, reads=False
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self.inner,)


def _keep(limit: int | None, borrowed: bool, load: Callable[[], Block], _: Slot | None) -> Slot:
    block = load()
    uncharged = size_of(block.values) if borrowed else 0
    return Slot(block, block.n_rows, process_limit(limit), uncharged)


def _describe(_: Any, slot: Any) -> list[tuple[int, int, bool]]:
    return [(slot.n_rows, slot.nbytes, slot.kept)]
