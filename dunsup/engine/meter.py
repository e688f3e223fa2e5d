"""Running totals of where this process's time and bytes have gone."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias

Account: TypeAlias = Literal["working", "loading", "waiting", "waiting for cluster", "spilled"]
"""The seconds of tasks, those within them that got blocks, those for which a driver waited on its
threads or on a cluster, and the bytes that went to disk."""

_lock, _running = threading.Lock(), threading.local()
_totals: dict[Account, float] = defaultdict(float)


def add(account: Account, amount: float) -> None:
    """Add to a total."""
    with _lock:
        _totals[account] += amount


@contextmanager
def timing(account: Account) -> Iterator[None]:
    """Add the body's seconds to a total, unless an outer body already does."""
    is_outermost, start = not getattr(_running, account, False), time.perf_counter()
    setattr(_running, account, True)
    try:
        yield
    finally:
        if is_outermost:
            setattr(_running, account, False)
            add(account, time.perf_counter() - start)


def totals() -> dict[Account, float]:
    """All totals since the process began."""
    with _lock:
        return dict(_totals)
