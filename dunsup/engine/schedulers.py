"""Where graphs run: on this process's threads, or on the cluster of the active `Client`."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import dask
import distributed
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

from dunsup.engine import settings, threads
from dunsup.engine.progress import listening

Graph: TypeAlias = dict[Hashable, Any]

_stay_local: ContextVar[bool] = ContextVar("stay_local", default=False)


class Job(NamedTuple):
    """A graph to run."""

    graph: Graph
    keys: Sequence[Hashable]
    """The results that are wanted."""
    block_keys: Sequence[Hashable]
    """The tasks that each work on a block."""
    task_bytes: int
    """The memory that one of those needs."""
    in_order: bool
    """Whether those should start in their order. They need nothing else from the graph."""
    advance: Callable[[], None] | None
    """Called when one of those has finished."""
    homes: Mapping[Hashable, float] = {}
    """For tasks that should stay on one worker, a place from 0 to 1 in the line of workers."""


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

    def run(self, job: Job) -> Sequence[Any]:
        n_threads = min(self.n_threads(), self.memory_limit() // job.task_bytes)
        # Dask's own scheduler is needed for a user's graph, and for callbacks that watch tasks.
        if job.in_order and not Callback.active:
            return threads.run_in_order(job.graph, job.keys, job.block_keys, n_threads, job.advance)
        return threads.run_with_dask(job.graph, job.keys, job.block_keys, n_threads, job.advance)

    def hold(self, job: Job) -> Sequence[Any]:
        """Run the job, and return what stands for its results in later tasks."""
        return self.run(job)


@dataclass(frozen=True)
class Cluster:
    """A `distributed` cluster. Dask redoes the work of a worker that is lost."""

    client: distributed.Client

    def n_threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def n_processes(self) -> int:
        return max(1, len(self.client.nthreads()))

    def memory_limit(self) -> int:
        if limit := settings.memory_limit():
            return limit
        # The client's own copy, which costs no round trip, lists a few of the workers.
        workers = self.client.scheduler_info()["workers"].values()
        return min((w["memory_limit"] or MEMORY_LIMIT for w in workers), default=MEMORY_LIMIT) // 2

    def run(self, job: Job) -> Sequence[Any]:
        with self._started(job) as futures:
            return self.client.gather(futures)

    def hold(self, job: Job) -> Sequence[Any]:
        """Run the job, and return what stands for its results in later tasks."""
        with self._started(job) as futures:
            distributed.wait(futures)
            self.client.gather([future for future in futures if future.status == "error"])
            return futures

    @contextmanager
    def _started(self, job: Job) -> Iterator[Sequence[Any]]:
        watched = job.block_keys if job.advance else []
        with warnings.catch_warnings(), dask.annotate(**self._annotations(job)):
            # Rows in memory travel in the graph, since scattered data dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            wanted, pending = self.client.get(
                job.graph, [list(job.keys), list(watched)], sync=False
            )
        try:
            if job.advance:
                finishing = distributed.as_completed(pending, loop=self.client.loop)
                del pending  # A future that is held keeps its result on the worker.
                for future in finishing:
                    if future.status == "error":
                        break
                    job.advance()
            yield wanted
        except BaseException:
            self.client.cancel(wanted)
            raise

    def _annotations(self, job: Job) -> dict[str, Any]:
        ranks = {key: -rank for rank, key in enumerate(job.block_keys) if job.in_order}
        annotations: dict[str, Any] = {"priority": defaultdict(int, ranks).__getitem__}
        if job.homes and (workers := sorted(self.client.nthreads())):
            homes = {key: [workers[int(place * len(workers))]] for key, place in job.homes.items()}
            annotations |= {
                "workers": defaultdict(list, homes).__getitem__,
                "allow_other_workers": True,
            }
        return annotations


Scheduler: TypeAlias = Threads | Cluster


def current_scheduler() -> Scheduler:
    """The cluster if a `Client` is active, and this process's threads if not."""
    if _stay_local.get() or threads.in_task() or _current_worker():
        return Threads()
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return Cluster(client) if isinstance(client, distributed.Client) else Threads()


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
