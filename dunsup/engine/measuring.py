"""Where the time and memory of a fit go, on threads or on a cluster."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import distributed
import psutil

from dunsup.engine import meter, progress
from dunsup.engine.cluster import Cluster
from dunsup.engine.hardware import machine
from dunsup.engine.schedulers import current_scheduler

_SECONDS_BETWEEN_SAMPLES = 0.02


class Measurement(NamedTuple):
    """One fit. A method of one pass counts as one iteration."""

    fit_seconds: float
    iterations: int
    iteration_seconds: float
    """The sum of the next three."""
    reading_seconds: float
    """A thread's share of getting blocks, from the input or the cache."""
    computing_seconds: float
    """A thread's share of the kernels, and the driver's own work between passes."""
    scheduling_seconds: float
    """The rest: sending tasks and results, merging, and waiting for the last thread."""
    peak_memory_bytes: int
    """The most that any one process had resident."""
    spilled_bytes: int
    moved_bytes: int
    """What workers sent to each other and to the driver."""


def measured(fit: Callable[[], Any], max_iter: int | None) -> Measurement:
    """Run `fit`. Its iterations are those of the loops that have this `max_iter`."""
    _everywhere(_PEAK.begin)
    whole, loops = _Stopwatch(), _Loops(max_iter)
    try:
        with progress.listening(loops.listen):
            whole.start()
            fit()
            whole.stop()
    finally:
        peak = max(_everywhere(_PEAK.end))
    spent, count = (loops.watch.spent, loops.count) if loops.count else (whole.spent, 1)
    n_threads = current_scheduler().n_threads()
    reading, working = spent["loading"] / n_threads, spent["working"] / n_threads
    scheduling = max(0, spent["waiting"] - working)
    return Measurement(
        fit_seconds=whole.spent["clock"] - loops.watch.overhead,
        iterations=count,
        iteration_seconds=spent["clock"] / count,
        reading_seconds=reading / count,
        computing_seconds=(spent["clock"] - scheduling - reading) / count,
        scheduling_seconds=scheduling / count,
        peak_memory_bytes=peak,
        spilled_bytes=int(whole.spent["spilled"]),
        moved_bytes=int(whole.spent["moved"]),
    )


def machines() -> list[dict[str, Any]]:
    """A description of each machine that runs tasks."""
    described = _everywhere(machine)
    return list({each["host"]: each for each in described[1:] or described}.values())


class _Stopwatch:
    """Adds up what happens between each start and stop. Its own readings are left out."""

    def __init__(self) -> None:
        self.spent: Counter[str] = Counter()
        self.overhead = 0.0

    def start(self) -> None:
        self.spent.subtract(self._reading(at_its_end=True))

    def stop(self) -> None:
        self.spent.update(self._reading(at_its_end=False))

    def _reading(self, at_its_end: bool) -> dict[str, Any]:
        before = time.perf_counter()
        own, *workers = _everywhere(_totals)
        totals: Counter[str] = Counter()
        for each in workers or [own]:
            totals.update(each)
        # On a cluster, what the driver does on its own threads is its own work.
        totals["waiting"] = own.get("waiting for cluster" if workers else "waiting", 0)
        after = time.perf_counter()
        self.overhead += after - before
        return {**totals, "clock": after if at_its_end else before}


class _Loops:
    """Times the outermost loops of some length, from the end of their starts."""

    def __init__(self, max_iter: int | None) -> None:
        self._max_iter, self._depth = max_iter, 0
        self.watch, self.count = _Stopwatch(), 0

    def listen(self, event: progress.Progress) -> None:
        if event.unit != "iterations" or event.total != self._max_iter:
            return
        if event.finished:
            self._depth -= 1
            if self._depth == 0:
                self.watch.stop()
                self.count += event.done
        elif event.done == 0:
            self._depth += 1
            if self._depth == 1:
                self.watch.start()


class _Peak:
    """Watches this process's resident memory. Pickled, it stands for the receiver's own."""

    def begin(self) -> None:
        self._most, self._done = 0, threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def end(self) -> int:
        if not hasattr(self, "_done"):
            raise ChildProcessError("A worker was replaced during a timed fit. Run it again.")
        self._done.set()
        self._thread.join()
        return self._most

    def _watch(self) -> None:
        process = psutil.Process()
        self._most = process.memory_info().rss
        while not self._done.wait(_SECONDS_BETWEEN_SAMPLES):
            self._most = max(self._most, process.memory_info().rss)

    def __reduce__(self) -> str:
        return "_PEAK"


_PEAK = _Peak()


def _totals(dask_worker: distributed.Worker | None = None) -> dict[str, float]:
    moved = dask_worker.transfer_outgoing_bytes_total if dask_worker else 0
    return {**meter.totals(), "moved": moved}  # type: ignore[dict-item]


def _everywhere(function: Callable[[], Any]) -> list[Any]:
    """The function's result in this process, and then on each worker."""
    scheduler = current_scheduler()
    on_workers = scheduler.client.run(function) if isinstance(scheduler, Cluster) else {}
    return [function(), *on_workers.values()]
