"""Running a graph on one pool of threads, which all fits of the process share."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from dask.callbacks import Callback
from dask.local import get_async, get_sync

_SECONDS_ASLEEP = 0.1
# Just under the most that glibc will learn to keep.
_RECYCLED_BYTES = 31 * 2**20

_this_thread = threading.local()


def in_task() -> bool:
    """Whether the caller is a thread of the pool, and so must not wait for the pool."""
    return getattr(_this_thread, "in_pool", False)


def run_with_dask(
    graph: dict[Hashable, Any],
    keys: Sequence[Hashable],
    counted: Sequence[Hashable],
    n_threads: int,
    advance: Callable[[], None] | None,
) -> Sequence[Any]:
    """Run any graph, in the order that Dask finds best. `advance` follows each counted task."""
    callbacks, watched = list(Callback.active), set(counted)
    if advance:
        callbacks.append((None, None, None, lambda key, *_: key in watched and advance(), None))
    if n_threads <= 1:
        return get_sync(graph, list(keys), callbacks=callbacks)
    with _submitting(n_threads) as submit:
        return get_async(submit, n_threads, graph, list(keys), callbacks=callbacks)


def run_in_order(
    graph: dict[Hashable, Any],
    keys: Sequence[Hashable],
    leaves: Sequence[Hashable],
    n_threads: int,
    advance: Callable[[], None] | None,
) -> Sequence[Any]:
    """Run a forest of tasks. Each thread takes the next leaf, and then the parents it completes.

    With no scheduler thread to wake between two tasks, a pass costs a tenth of what Dask's would.
    """
    _recycle_memory()
    parents = {child: key for key, task in graph.items() for child in task.dependencies}
    missing = {key: len(task.dependencies) for key, task in graph.items()}
    results: dict[Hashable, Any] = {}
    waiting, lock = list(reversed(leaves)), threading.Lock()

    def next_task(finished: Hashable | None) -> Hashable | None:
        with lock:
            if advance and finished is not None and not graph[finished].dependencies:
                advance()
            if (parent := parents.get(finished)) is not None:
                missing[parent] -= 1
                if missing[parent] == 0:
                    return parent
            return waiting.pop() if waiting else None

    def work() -> None:
        key = None
        try:
            while (key := next_task(key)) is not None:
                results[key] = graph[key]({k: results.pop(k) for k in graph[key].dependencies})
        finally:
            stop()

    def stop() -> None:
        with lock:
            waiting.clear()

    if min(n_threads, len(leaves)) <= 1:
        work()
    else:
        with _submitting(n_threads) as submit:
            try:
                workers = [submit(work) for _ in range(min(n_threads, len(leaves)))]
                # A signal that the system hands to another thread is seen only on waking.
                while wait(workers, _SECONDS_ASLEEP).not_done:
                    pass
                for worker in workers:
                    worker.result()
            finally:
                stop()
    return [results[key] for key in keys]


@cache
def _recycle_memory() -> None:
    """Have glibc keep the arrays that a pass frees for the next, which would fault them in anew.

    It keeps those up to the size of the largest that it has seen freed. This one is never touched.
    """
    np.empty(_RECYCLED_BYTES, np.uint8)


@cache
def _pool(n_threads: int) -> Executor:
    def mark() -> None:
        _this_thread.in_pool = True

    return ThreadPoolExecutor(n_threads, "dunsup", initializer=mark)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@contextmanager
def _submitting(n_threads: int) -> Iterator[Callable[..., Future[Any]]]:
    """Give the pool's `submit`, and leave no task running after an error or Ctrl-C."""
    unfinished: set[Future[Any]] = set()

    def submit(*args: Any) -> Future[Any]:
        future = _pool(n_threads).submit(*args)
        unfinished.add(future)
        future.add_done_callback(unfinished.discard)
        return future

    try:
        yield submit
    finally:
        wait([future for future in unfinished.copy() if not future.cancel()])
