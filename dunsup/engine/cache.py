"""Decode once: a source that keeps another's blocks in slots."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dunsup.engine import settings
from dunsup.engine.block import Block
from dunsup.engine.passes import hold_each, run_each
from dunsup.engine.schedulers import Scheduler, Threads, current_scheduler, process_limit
from dunsup.engine.slot import BlockLost, Slot
from dunsup.engine.sources import Derived, Part, Plan
from dunsup.numerics.arrays import size_of


@dataclass(eq=False)
class Cache(Derived):
    """Fills its slots when it is first used. Blocks that found no room are loaded anew."""

    _scheduler: Scheduler | None = None
    _slots: Sequence[Any] = ()
    _plan: Plan | None = None
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def plan(self, *, use_cache: bool) -> Plan:
        if not use_cache:
            return self.inner.plan(use_cache=False)
        with self._lock:
            if (scheduler := current_scheduler()) != self._scheduler:
                self._fill(scheduler)
            if self._plan is None:
                self._plan = self._survey()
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
            self._scheduler, self._slots, self._plan = None, (), None

    def _fill(self, scheduler: Scheduler) -> None:
        plan = self.inner.plan(use_cache=True)
        borrowed = plan.borrowed and isinstance(scheduler, Threads)
        self._slots = hold_each(plan, partial(_keep, settings.memory_limit(), borrowed))
        self._scheduler, self._plan = scheduler, None

    def _survey(self) -> Plan:
        if isinstance(self._scheduler, Threads):
            found: Sequence[Any] = [_describe(None, slot) for slot in self._slots]
        else:
            parts = [Part(Slot.open, slot=slot) for slot in self._slots]
            try:
                found = run_each(Plan(parts, {}, None, 0, 0, 1, reads=False), _describe)
            except BlockLost:  # A lost worker's slot could not be made again from the cache below.
                self.release()
                raise
        lengths, sizes, kept = zip(*found, strict=True)
        self.record(lengths)
        plan = self.inner.plan(use_cache=True)
        parts = [
            Part(Slot.open, (slot,), slot) if is_kept else part._replace(slot=slot)
            for part, slot, is_kept in zip(plan.parts, self._slots, kept, strict=True)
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


def _describe(_: Any, slot: Any) -> tuple[int, int, bool]:
    return slot.n_rows, slot.nbytes, slot.kept
