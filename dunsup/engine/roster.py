"""The workers of a cluster. Each is checked when it is first seen, and named if it is unfit."""

from __future__ import annotations

import asyncio
import pkgutil
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import distributed
from distributed.system import MEMORY_LIMIT

from dunsup.engine.job import Probe
from dunsup.storage.patience import patiently

# A look costs a round trip, and a pass may take little more than that.
_SECONDS_BETWEEN_LOOKS = 1.0
_MOST_NAMED = 5
_VERSION = "dunsup:__version__"

_rosters: weakref.WeakKeyDictionary[distributed.Client, Roster] = weakref.WeakKeyDictionary()


class UnfitWorkers(OSError):
    """Some of a cluster's processes cannot do the work."""


class Roster:
    """Who works for one client."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = weakref.proxy(client)
        self._threads: dict[str, int] = {}
        self._looked_at = -float("inf")
        self._least_memory = MEMORY_LIMIT
        self._fit: set[str] = set()
        self._seeing: dict[str, set[str]] = defaultdict(set)
        self.booked_threads: int | None = None
        """Those of all workers that were asked for, whether or not they are here now."""
        self.supervise: Callable[[], None] = lambda: None
        """Called with each look. It replaces workers that have ended, or raises if none can."""

    @classmethod
    def of(cls, client: distributed.Client) -> Roster:
        if client not in _rosters:
            _rosters[client] = cls(client)
        return _rosters[client]

    def threads(self, *, fresh: bool = False) -> dict[str, int]:
        """The number of threads at each worker's address, in a steady order."""
        if fresh or time.monotonic() - self._looked_at > _SECONDS_BETWEEN_LOOKS:
            self.supervise()
            threads = dict(sorted(self._client.nthreads().items()))
            self._require_our_version(threads.keys() - self._fit)
            if threads.keys() != self._threads.keys() and (known := self._details().values()):
                self._least_memory = min(each["memory_limit"] or MEMORY_LIMIT for each in known)
            self._threads, self._looked_at = threads, time.monotonic()
        return self._threads

    def least_memory(self) -> int:
        """The bytes that the smallest worker has."""
        self.threads()
        return self._least_memory

    def require_visible(self, probes: Sequence[Probe], advice: str) -> None:
        """Raise unless every worker finds these files."""
        for path, name, is_there in probes:
            answers = self._ask(self.threads().keys() - self._seeing[path], _look, is_there)
            self._seeing[path] |= {worker for worker, seen in answers.items() if seen is True}
            if blind := {worker: seen for worker, seen in answers.items() if seen is not True}:
                reason = next((f" ({seen})" for seen in blind.values() if seen), "")
                raise UnfitWorkers(f"{self._named(blind)} cannot see {name}{reason}. {advice}")

    def _require_our_version(self, workers: set[str]) -> None:
        if not workers:
            return
        ours, faults = pkgutil.resolve_name(_VERSION), defaultdict(list)
        answers = self._ask(workers, pkgutil.resolve_name, _VERSION)
        for worker, version in answers.items():
            if version != ours:
                faults[_fault(version)].append(worker)
        sentences = [f"{self._named(unfit)}: {fault}." for fault, unfit in faults.items()]
        if not self._fit and (version := self._version_of_scheduler()) != ours:
            sentences.append(f"The scheduler {self._client.scheduler.address}: {_fault(version)}.")
        if sentences:
            raise UnfitWorkers(f"{' '.join(sentences)} Install dunsup {ours} there, as it is here.")
        if not self._fit:
            self._client.register_plugin(_AnyWorkerWillDo())
        self._fit |= answers.keys()

    def _version_of_scheduler(self) -> Any:
        try:
            return self._client.run_on_scheduler(pkgutil.resolve_name, _VERSION)
        except (ImportError, AttributeError) as error:
            return error

    def _ask(self, workers: set[str], function: Callable[..., Any], *args: Any) -> dict[str, Any]:
        """The answers or errors of the workers, but for those that have just gone."""
        if not workers:
            return {}
        answers = self._client.run(function, *args, workers=list(workers), on_error="return")
        return {w: answer for w, answer in answers.items() if not isinstance(answer, OSError)}

    def _details(self) -> dict[str, Any]:
        return self._client.scheduler_info(n_workers=-1)["workers"]

    def _named(self, workers: Iterable[str]) -> str:
        addresses, known = sorted(workers), self._details()
        names = [
            address if (name := known.get(address, {}).get("name", address)) == address
            else f"{name} at {address}"
            for address in addresses[:_MOST_NAMED]
        ]  # fmt: skip
        more = f" and {len(addresses) - _MOST_NAMED} more" * (len(addresses) > _MOST_NAMED)
        return f"The worker{'s' * (len(addresses) > 1)} {', '.join(names)}{more}"


class _AnyWorkerWillDo(distributed.SchedulerPlugin):
    """Frees a task from its home once it finds no worker at all.

    Dask hands such a task to a new worker only if that is the one it named, which is dead.
    """

    name, idempotent = "dunsup-any-worker-will-do", True

    def start(self, scheduler: distributed.Scheduler) -> None:
        self._scheduler = scheduler

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "no-worker" and self._scheduler.tasks[key].loose_restrictions:
            self._scheduler.set_restrictions({key: None})


def _fault(version: Any) -> str:
    if isinstance(version, Exception):
        return f"dunsup cannot be imported ({version})"
    return f"dunsup has version {version}"


async def _look(is_there: Callable[[], bool]) -> bool | str:
    try:
        return bool(await asyncio.to_thread(patiently, is_there))
    except Exception as error:  # Whatever a storage client raises is the answer.
        return str(error)
