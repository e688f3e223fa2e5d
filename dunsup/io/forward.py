"""Pieces of a stream that can only be decoded forwards, for tasks that come in any order."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from dunsup.engine import Block
from dunsup.engine.spill import Spilled

# A cursor that is part way holds its decoder's buffers, so few are kept.
_CURSORS_KEPT = 2
# What a stream gives once it has ended too soon. The caller, who knows the lengths, reports that.
_NO_TABLE = pa.table({})


def set_aside(table: pa.Table) -> Callable[[], pa.Table]:
    """Put a table on disk, and give the function that brings it back."""
    spilled = Spilled(Block(np.empty(0), ids=table))
    return lambda: spilled.open().ids


class _Cursor:
    """Decodes each table once. One that is passed on the way waits on disk for its task."""

    def __init__(self, start: Callable[[], Iterator[pa.Table]], count: int) -> None:
        self._start, self._count = start, count
        self._tables: Iterator[pa.Table] | None = None
        self._next = 0
        self._passed: dict[int, Callable[[], pa.Table]] = {}
        self._lock = threading.Lock()

    def take(self, index: int) -> pa.Table:
        with self._lock:
            if passed := self._passed.pop(index, None):
                return passed()
            # Should decoding fail, the next task starts anew and meets the same fault.
            tables, self._tables = self._tables, None
            if tables is None or index < self._next:
                tables, self._next = self._start(), 0
            for skipped in range(self._next, index):
                table = next(tables, _NO_TABLE)
                if skipped not in self._passed:
                    with suppress(OSError):  # With a full disk it is decoded again.
                        self._passed[skipped] = set_aside(table)
            table, self._next = next(tables, _NO_TABLE), index + 1
            self._tables = tables if self._next < self._count else None
            return table


_lock = threading.Lock()
_cursors: OrderedDict[Hashable, _Cursor] = OrderedDict()


def take(
    key: Hashable, start: Callable[[], Iterator[pa.Table]], count: int, index: int
) -> pa.Table:
    """Table number `index` of the `count` that `start()` gives, in the stream that `key` names."""
    with _lock:
        cursor = _cursors.setdefault(key, _Cursor(start, count))
        _cursors.move_to_end(key)
        while len(_cursors) > _CURSORS_KEPT:
            _cursors.popitem(last=False)
    return cursor.take(index)
