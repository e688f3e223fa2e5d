"""The account of the memory that the library holds in this process."""

import ctypes
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Protocol

import psutil

# Dask moves values in messages of 50 MB, and a worker may be sending one and receiving another.
_ARRIVING_BYTES = 150_000_000


class Worth(IntEnum):
    """What gives way to what. A hint saves more time for each byte than a block in memory."""

    BLOCK = 0
    HINT = 1
    WORK = 2


class Evictable(Protocol):
    def evict(self) -> None:
        """Let go of the memory."""


class Ledger:
    """Keeps running tasks, hints and cached blocks under a limit, together.

    Nobody has to foresee how much is left for the cache: it fills what is free, and gives way.
    """

    def __init__(self) -> None:
        # Re-entrant, since the garbage collector may release a holder at any moment.
        self._changed = threading.Condition(threading.RLock())
        self._holders: tuple[dict[weakref.ref[Evictable], int], ...] = ({}, {})
        self._n_tasks = 0
        self.used = 0
        self.limit = 0
        """That of the task that started last."""
        self.ceiling: int | None = None
        """What the whole process may have resident, where the library is all that it runs."""

    @contextmanager
    def working(self, nbytes: int, limit: int) -> Iterator[None]:
        """Set memory aside for a task. It waits for other tasks if evicting is not enough."""
        with self._changed:
            while not self._make_room(nbytes, Worth.WORK, limit) and self._n_tasks:
                self._changed.wait()
            self.used += nbytes
            self._n_tasks += 1
            self._stay_under_ceiling(nbytes * self._n_tasks)
            self.limit = limit
        try:
            yield
        finally:
            with self._changed:
                self.used -= nbytes
                self._n_tasks -= 1
                self._changed.notify_all()

    @contextmanager
    def set_aside(self, nbytes: int, limit: int) -> Iterator[None]:
        """Count what a driver holds while its tasks run. Nobody waits for that."""
        with self._changed:
            self._make_room(nbytes, Worth.WORK, limit)
            self.used += nbytes
        try:
            yield
        finally:
            with self._changed:
                self.used -= nbytes

    def admit(self, holder: Evictable, nbytes: int, worth: Worth, limit: int) -> None:
        """Count `holder` for as long as it lives, or evict it at once if there is no room."""
        with self._changed:
            if self._make_room(nbytes, worth, limit):
                self._holders[worth][weakref.ref(holder, self._release)] = nbytes
                self.used += nbytes
                return
        holder.evict()

    def expect(self, nbytes: int = _ARRIVING_BYTES) -> None:
        """Make room for what may come from other workers while no task starts."""
        with self._changed:
            self._stay_under_ceiling(nbytes)

    def _stay_under_ceiling(self, growth: int) -> None:
        """Make up for what the account misses: the allocator's slack, and low estimates."""
        if self.ceiling and _resident() + growth > self.ceiling:
            _trim_heap()
            if (excess := _resident() + growth - self.ceiling) > 0:
                self._make_room(0, Worth.WORK, self.used - excess)
                _trim_heap()

    def _make_room(self, nbytes: int, worth: Worth, limit: int) -> bool:
        for lesser in self._holders[:worth]:
            while lesser and self.used + nbytes > limit:
                reference, freed = lesser.popitem()
                self.used -= freed
                if (holder := reference()) is not None:
                    holder.evict()
        return self.used + nbytes <= limit

    def _release(self, reference: weakref.ref[Evictable]) -> None:
        with self._changed:
            self.used -= sum(holders.pop(reference, 0) for holders in self._holders)


def _resident() -> int:
    return psutil.Process().memory_info().rss


def _trim_heap() -> None:
    """Have glibc give freed memory back to the system."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


LEDGER = Ledger()
