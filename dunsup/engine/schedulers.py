"""Where graphs run: on this process's threads, or on the cluster of the active `Client`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import dask
import distributed
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

from dunsup.engine import meter, settings, threads
from dunsup.engine.cluster import Cluster
from dunsup.engine.job import Job
from dunsup.engine.progress import listening

Result = TypeVar("Result")

_stay_local: ContextVar[bool] = ContextVar("stay_local", default=False)
_in_local_pass: ContextVar[bool] = ContextVar("in_local_pass", default=False)


@dataclass(frozen=True)
class Threads:
    """The threads of this process."""

    def n_threads(self) -> int:
        if threads.in_task() or _current_worker() is not None:
            return 1
        if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
            return 1
        return dask.config.get("num_workers", None) or CPU_COUNT

    def n_processes(self) -> int:
        return 1

    def memory_limit(self) -> int:
        return process_limit(settings.memory_limit())

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count the body as the time of a pass, and not as the driver's own."""
        # To ask Dask for its scheduler takes as long as a small block's work.
        token = _in_local_pass.set(True)
        try:
            with meter.timing("waiting"):
                yield
        finally:
            _in_local_pass.reset(token)

    def longest_run(self, nbytes: int) -> int:
        return 1

    def runs(
        self, homes: Sequence[str | None], block_bytes: int, statistic_bytes: int
    ) -> list[list[int]]:
        """The blocks of each task of a pass. Here a task costs next to nothing."""
        return [[block] for block in range(len(homes))]

    def merges_in_driver(self, n_tasks: int, statistic_bytes: int) -> bool:
        return False

    def share(self, calls: Mapping[int, Any], n_tasks: int) -> None:
        """Threads share a model as it is."""

    def run(self, job: Job) -> Sequence[Any]:
        n_threads = min(self.n_threads(), self.memory_limit() // job.task_bytes)
        # Dask's own scheduler is needed for a user's graph, and for callbacks that watch tasks.
        is_ours = job.in_order and not Callback.active
        run = threads.run_in_order if is_ours else threads.run_with_dask
        with self.waiting():
            return run(job.graph, job.keys, job.block_keys, n_threads, job.advance)

    def hold(self, job: Job) -> Sequence[Any]:
        """Run the job, and return what stands for its results in later tasks."""
        return self.run(job)


Scheduler: TypeAlias = Threads | Cluster


def current_scheduler() -> Scheduler:
    """The cluster if a `Client` is active, and this process's threads if not."""
    if _stay_local.get() or _in_local_pass.get() or threads.in_task() or _current_worker():
        return Threads()
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if not isinstance(client, distributed.Client):
        return Threads()
    return Cluster(client, client.generation)


def despite_restarts(work: Callable[[], Result]) -> Result:
    """`work()`, from its start again if the whole cluster is restarted and forgets all it held."""
    while True:
        scheduler = current_scheduler()
        try:
            return work()
        except CancelledError:
            if current_scheduler() == scheduler:
                raise


@contextmanager
def aside() -> Iterator[None]:
    """Do a small part of a fit, such as work on a sample, in this process.

    It shows no progress and its loops are not checkpointed.
    """
    token = _stay_local.set(True)
    try:
        with listening():
            yield
    finally:
        _stay_local.reset(token)


def is_aside() -> bool:
    """Whether the caller is within `aside`."""
    return _stay_local.get()


def process_limit(setting: int | None) -> int:
    """The bytes that the library may hold in this process, given `dunsup.memory-limit`."""
    if setting:
        return setting
    worker = _current_worker()
    return ((worker and worker.memory_manager.memory_limit) or MEMORY_LIMIT) // 2


def n_threads(*, here: bool = False) -> int:
    """The tasks that run at once: in all, or `here` in this process."""
    return (Threads() if here else current_scheduler()).n_threads()


def memory_limit(*, here: bool = False) -> int:
    """The bytes that the library may hold in each process that works, or `here` in this one."""
    return (Threads() if here else current_scheduler()).memory_limit()


def is_on_cluster() -> bool:
    """Whether tasks run in other processes, which may not see this one's files."""
    return current_scheduler() != Threads()


def room_for_hints() -> int:
    """The bytes of hints that can be counted on. A method may choose its kind of hint by this."""
    scheduler = current_scheduler()
    return scheduler.memory_limit() * scheduler.n_processes() // 2


def require_memory(nbytes: float, work: str, advice: str) -> None:
    """Refuse work that cannot fit under the memory limit, before it starts."""
    limit = current_scheduler().memory_limit()
    if nbytes > limit:
        raise MemoryError(
            f"{work} needs about {settings.format_size(nbytes)}, and the memory limit leaves "
            f"{settings.format_size(limit)}. {advice}, or raise --memory-limit "
            "(the setting dunsup.memory-limit in Python)."
        )


def _current_worker() -> Any:
    try:
        return distributed.get_worker()
    except ValueError:
        return None
