"""Running graphs on a `distributed` cluster. Dask redoes the work of a worker that is lost."""

from __future__ import annotations

import asyncio
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import distributed
from dask.task_spec import Task
from dask.tokenize import normalize_token

from dunsup.engine import meter, placement, settings
from dunsup.engine.job import Home, Job, Probe, unique
from dunsup.engine.roster import Roster

# A model is sent apart from the tasks if their copies would take longer than a task of its own.
_LARGE_MODEL, _ALL_COPIES = 2**16, 2**21
# How often progress is counted, and how long a signal may go unseen.
_SECONDS_ASLEEP = 0.25
# Dask pauses for 10 ms after a message, so a pass is freed only once the next has been sent.
_SECONDS_KEPT = 0.03
# Blocks that have to be read take unequal times, so threads need several tasks to end together.
_READING_TASKS = 8
_FEW_TASKS = 8
# The share of the memory limit that may be under way to one worker.
_TRAVELLING_SHARE = 1 / 4
_INPUT_ADVICE = "Every worker needs the input at the same path, or as a URL that it may read."

_is_leaving: ContextVar[bool] = ContextVar("is_leaving", default=False)


class _Unique(dict[Hashable, Any]):
    """A graph like no other. Dask would hash it by pickling each task, which outlasts a pass."""


normalize_token.register(_Unique, lambda _: unique("graph"))


@dataclass(frozen=True)
class Cluster:
    """The cluster of a client, between two restarts of its scheduler."""

    client: distributed.Client
    generation: int

    @property
    def roster(self) -> Roster:
        return Roster.of(self.client)

    def n_threads(self) -> int:
        """Those that were booked if that is known, so that no default follows a late worker."""
        return self.roster.booked_threads or max(1, sum(self.roster.threads().values()))

    def n_processes(self) -> int:
        return max(1, len(self.roster.threads()))

    def memory_limit(self) -> int:
        return settings.memory_limit() or self.roster.least_memory() // 2

    def waiting(self) -> AbstractContextManager[None]:
        """Count the body as the time of a pass, and not as the driver's own."""
        return meter.timing("waiting for cluster")

    def longest_run(self, nbytes: int) -> int:
        """The most values of this size for one task, which may have to be sent to a worker."""
        return max(1, int(self.memory_limit() * _TRAVELLING_SHARE // max(1, nbytes)))

    def runs(
        self, homes: Sequence[str | None], block_bytes: int, statistic_bytes: int
    ) -> list[list[int]]:
        """The blocks of each task of a pass. A task costs as much as a small kernel on a block."""
        longest = self.longest_run(block_bytes)
        if None in homes:
            count = max(_READING_TASKS * self.n_threads(), -(-len(homes) // longest))
            return placement.divided(range(len(homes)), count)
        # Blocks with a gap between them leave their statistics unmerged.
        most_gaps = max(1, self.memory_limit() // 64 // max(1, statistic_bytes))
        return placement.runs_at_home(
            list(map(str, homes)), self.roster.threads(), longest, most_gaps
        )

    def merges_in_driver(self, n_tasks: int, statistic_bytes: int) -> bool:
        """Whether to fetch the tasks' statistics as they are, which saves a task and a transfer."""
        return n_tasks <= _FEW_TASKS and n_tasks * statistic_bytes <= _ALL_COPIES

    def share(self, calls: Mapping[int, Any], n_tasks: int) -> distributed.Future | None:
        """A future of `calls.get`, if the calls hold a large model that each task would copy."""
        if n_tasks < 2:
            return None
        first, *_, last = calls.values()
        common = _pickled_size(first) + _pickled_size(last) - _pickled_size((first, last))
        if common < _LARGE_MODEL or common * n_tasks < _ALL_COPIES:
            return None
        # Dask would send a dictionary item by item, each with its own copy.
        with _large_graphs():
            return self.client.submit(partial(getattr, calls, "get"), key=unique("model"))

    def spread(self, held: list[Any], nbytes: int) -> list[str | None]:
        """Even out these futures over the workers, in place, and say where each is."""
        self._wait(held)
        threads, holders = self.roster.threads(fresh=True), self.client.who_has(held)
        found = [next((w for w in sorted(holders[f.key]) if w in threads), "") for f in held]
        if not all(found):  # A worker has come or gone this very moment.
            return [None] * len(held)
        homes, arriving = placement.balanced(found, threads), defaultdict(list)
        for index, (before, after) in enumerate(zip(found, homes, strict=True)):
            if before != after:
                arriving[after].append(index)
        step = self.longest_run(nbytes)
        for first in range(0, max(map(len, arriving.values()), default=0), step):
            name = unique("move")
            keys = [(name, i) for each in arriving.values() for i in each[first : first + step]]
            graph: Any = {key: Task(key, _unchanged, held[key[1]]) for key in keys}
            job = Job(graph, keys, [], 1, False, None, {key: homes[key[1]] for key in keys})
            for (_, index), future in zip(keys, self.hold(job), strict=True):
                held[index] = future
        return list(homes)

    def run(self, job: Job) -> Sequence[Any]:
        return self.fetch(self.hold(job))

    def fetch(self, futures: Sequence[Any]) -> Sequence[Any]:
        """The values of what `hold` has returned."""
        with self.waiting(), self._explained():
            results = self.client.gather(futures)
        self.client.loop.add_callback(_keep_a_moment, futures)
        return results

    @meter.timing("waiting for cluster")
    def hold(self, job: Job) -> Sequence[Any]:
        """Run the job, and return what stands for its results in later tasks."""
        self.roster.threads()
        self.roster.require_visible(job.probes, _INPUT_ADVICE)
        with _large_graphs(), dask.annotate(**self._annotations(job)):
            watched = list(job.block_keys) if job.advance else []
            wanted, pending = self.client.get(
                _Unique(job.graph), [list(job.keys), watched], sync=False
            )
        try:
            self._wait(wanted, job.probes, partial(_count_off, pending, job.advance))
        except BaseException:
            for future in (*wanted, *pending):  # The traceback would keep their tasks going.
                future.release()
            raise
        _count_off(pending, job.advance, everything=True)
        return wanted

    def _wait(
        self,
        wanted: Sequence[Any],
        probes: Sequence[Probe] = (),
        tick: Callable[[], None] | None = None,
    ) -> None:
        """Wait until all have finished, or raise as soon as one has failed."""
        while not (failed := _failed(wanted)) and (left := [f for f in wanted if not f.done()]):
            # Each future that is waited for costs the event loop a task, and the last ends last.
            try:
                with self.client.as_current():
                    distributed.wait(left[-1], _SECONDS_ASLEEP)
                continue
            except (TimeoutError, CancelledError) as error:
                # Its frames form a cycle, which would keep futures until garbage is collected.
                error.__traceback__ = error.__context__ = error.__cause__ = None
            if tick:
                tick()
            if not self.roster.threads() and _is_leaving.get():
                raise ConnectionError("the workers have gone.")
        if failed:
            if failed[0].status == "error":  # The cause may be a worker that has just joined.
                self.roster.threads(fresh=True)
                self.roster.require_visible(probes, _INPUT_ADVICE)
            with self._explained():
                failed[0].result()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker as error:
            raise ChildProcessError(
                f"{error.allowed_failures + 1} workers died on the same task, the last at "
                f"{error.last_worker.address}. If they ran out of memory, give them more, or "
                "lower --memory-limit (the setting dunsup.memory-limit in Python)."
            ) from None
        except CancelledError as error:
            if "scheduler-connection-lost" in str(error):
                raise ConnectionError("The connection to the scheduler was lost.") from None
            raise

    def _annotations(self, job: Job) -> dict[str, Any]:
        ranks = {key: -rank for rank, key in enumerate(job.block_keys) if job.in_order}
        annotations: dict[str, Any] = {"priority": defaultdict(int, ranks).__getitem__}
        seats = [worker for worker, count in self.roster.threads().items() for _ in range(count)]
        if job.homes and seats:
            homes: dict[Hashable, list[str]] = defaultdict(list)
            homes.update((key, [_address(home, seats)]) for key, home in job.homes.items())
            annotations |= {"workers": homes.__getitem__, "allow_other_workers": True}
        return annotations


@contextmanager
def leaving() -> Iterator[None]:
    """The body is the last work before an exit, which does not wait for new workers."""
    token = _is_leaving.set(True)
    try:
        yield
    finally:
        _is_leaving.reset(token)


def _address(home: Home, seats: Sequence[str]) -> str:
    return home if isinstance(home, str) else seats[int(home * len(seats))]


async def _keep_a_moment(futures: Sequence[Any]) -> None:
    await asyncio.sleep(_SECONDS_KEPT)


def _failed(futures: Sequence[Any]) -> list[Any]:
    return [future for future in futures if future.status in ("error", "cancelled")]


def _count_off(pending: list[Any], advance: Any, *, everything: bool = False) -> None:
    """Count the tasks that have finished, and let go of them, or their results would be kept."""
    left = [] if everything else [future for future in pending if not future.done()]
    for _ in range(len(pending) - len(left)):
        advance()
    pending[:] = left


def _pickled_size(value: Any) -> int:
    buffers: list[Any] = []
    outline = distributed.protocol.pickle.dumps(value, buffer_callback=buffers.append)
    return len(outline) + sum(memoryview(buffer).nbytes for buffer in buffers)


def _unchanged(value: Any) -> Any:
    return value


@contextmanager
def _large_graphs() -> Iterator[None]:
    """Rows and models travel in the graph, since scattered data dies with its worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
