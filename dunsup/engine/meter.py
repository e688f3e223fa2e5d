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

_lock = threading.Lock()
_totals: dict[Account, float] = defaultdict(float)


def add(account: Account, amount: float) -> None:
    """Add to a total."""
    with _lock:
        _totals[account] += amount


@contextmanager
def timing(account: Account) -> Iterator[None]:
    """Add the body's seconds to a total."""
    start = time.perf_counter()
    try:
        yield
    finally:
        add(account, time.perf_counter() - start)


def totals() -> dict[Account, float]:
    """All totals since the process began."""
    with _lock:
        return dict(_totals)
