"""Runs the contenders of a case side by side, checks their results, and prints the ratios."""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import psutil

# A contender is timed until it has had this long, at least once and at most `_MOST_REPEATS` times.
_SECONDS_EACH = 4.0
_MOST_REPEATS = 7
# A run this long is its own warm-up.
_LONG_RUN = 20.0


class Contest(NamedTuple):
    """A case with its data made."""

    contenders: dict[str, Callable[[], Any]]
    """The first is dunsup. Each does the work and returns its result."""
    loss: Callable[[Any], float] | None = None
    """How bad a result is, measured the same way for all, and not timed."""
    tolerance: float = 0.0
    """By what share of a peer's loss ours may exceed it."""
    good_enough: float = 0.0
    """A loss that is as good as any lower one, for losses that are rounding errors."""


class Measurement(NamedTuple):
    seconds: float
    added_bytes: int
    loss: float | None


CASES: dict[str, Callable[[], bool]] = {}
"""Each prints its table, and returns whether dunsup's result was as good as each peer's."""


def case(name: str, make: Callable[[], Contest]) -> None:
    """Register a contest. `make` builds its data, and is called only if the case is run."""
    CASES[name] = lambda: _compare(name, make())


def report(name: str, lines: Callable[[], Iterator[str]]) -> None:
    """Register a measurement that has no peer."""

    def show() -> bool:
        print(f"\n{name}")
        for line in lines():
            print(f"  {line}", flush=True)
        return True

    CASES[name] = show


def _compare(name: str, contest: Contest) -> bool:
    found = {who: _measure(work, contest.loss) for who, work in contest.contenders.items()}
    ours, *_ = found.values()
    print(f"\n{name}\n  {'':28}{'seconds':>9}{'ratio':>8}{'added MB':>10}  loss")
    all_good = True
    for who, (seconds, added_bytes, loss) in found.items():
        verdict = ""
        if loss is not None and ours.loss is not None:
            good = ours.loss <= max(loss + contest.tolerance * abs(loss), contest.good_enough)
            verdict = f"{loss:.8g}{'' if good else '  BETTER THAN OURS'}"
            all_good &= good
        ratio = seconds / ours.seconds
        print(
            f"  {who:28}{seconds:9.3f}{ratio:7.2f}x{added_bytes / 1e6:10.0f}  {verdict}", flush=True
        )
    return all_good


def _measure(work: Callable[[], Any], loss: Callable[[Any], float] | None) -> Measurement:
    gc.collect()
    with peak_memory() as added:  # Watched in the warm-up, where watching costs no one time.
        seconds, result = _timed(work)
    quality = loss(result) if loss and result is not None else None
    del result
    if seconds < _LONG_RUN:
        time.sleep(0.3)  # Idle BLAS and OpenMP threads spin for a while.
        times: list[float] = []
        while sum(times) < _SECONDS_EACH and len(times) < _MOST_REPEATS:
            times.append(_timed(work)[0])
        seconds = min(times)
    return Measurement(seconds, added[0], quality)


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


@contextmanager
def peak_memory() -> Iterator[list[int]]:
    """Give a list that holds the most resident bytes that the body has added."""
    process, done = psutil.Process(), threading.Event()
    before, added = process.memory_info().rss, [0]

    def watch() -> None:
        while not done.wait(0.005):
            added[0] = max(added[0], process.memory_info().rss - before)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield added
    finally:
        done.set()
        watcher.join()
