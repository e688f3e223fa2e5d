"""Where graphs run: on this process's threads, or on the cluster of the active `Client`."""

from __future__ import annotations

import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import dask
import distributed
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

from dunsup.engine import settings, threads
from dunsup.engine.progress import listening

Graph: TypeAlias = dict[Hashable, Any]

_LARGE_MODEL = 2**19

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

    def share(self, calls: Mapping[int, Any]) -> None:
        """Threads share a model as it is."""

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

    def share(self, calls: Mapping[int, Any]) -> distributed.Future | None:
        """A future of `calls.get`, if the calls hold a large model that each task would copy."""
        buffers: list[Any] = []
        first = next(iter(calls.values()))
        outline = distributed.protocol.pickle.dumps(first, buffer_callback=buffers.append)
        nbytes = len(outline) + sum(memoryview(buffer).nbytes for buffer in buffers)
        if len(calls) < 2 or nbytes < _LARGE_MODEL:
            return None
        # Dask would send a dictionary item by item, each with its own copy.
        with _large_graphs():
            getter = partial(getattr, calls, "get")
            return self.client.submit(getter, key=f"model-{uuid.uuid4().hex}")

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
        with _large_graphs(), dask.annotate(**self._annotations(job)):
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
        if homes := self._homes(job):
            by_key = defaultdict(list, homes).__getitem__
            annotations |= {"workers": by_key, "allow_other_workers": True}
        return annotations

    def _homes(self, job: Job) -> dict[Hashable, list[str]]:
        if job.homes and (workers := sorted(self.client.nthreads())):
            return {key: [workers[int(place * len(workers))]] for key, place in job.homes.items()}
        # A task that needs a shared model and a cached block belongs where the block is.
        needs = {key: _futures_of(job.graph[key]) for key in job.block_keys}
        slots = {
            key: futures[1]
            for key, futures in needs.items()
            if len(futures) > 1 and _is_model(futures[0])
        }
        holders = self.client.who_has(list(slots.values())) if slots else {}
        return {key: list(holders.get(slot.key, ())) for key, slot in slots.items()}


def _futures_of(task: Any) -> list[distributed.Future]:
    return [argument for argument in task.args if isinstance(argument, distributed.Future)]


def _is_model(future: distributed.Future) -> bool:
    return str(future.key).startswith("model-")


@contextmanager
def _large_graphs() -> Iterator[None]:
    """Rows and models travel in the graph, since scattered data dies with its worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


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
