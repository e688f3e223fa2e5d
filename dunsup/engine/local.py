"""Workers on this machine, and keeping each process's peak memory under a limit."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.config
import distributed
from distributed.system import MEMORY_LIMIT

from dunsup.engine import settings
from dunsup.engine.ledger import LEDGER

LOOPBACK = "127.0.0.1"

# The interpreter with the libraries loaded and the kernels compiled, and the allocator's slack.
_INTERPRETER_BYTES = 520_000_000
_LEAST_ROOM = 30_000_000
# Memory is looked at when a task starts, and a worker may be receiving data at any time.
_SAFE_SHARE = 0.92
# Ctrl-C and a batch system's SIGTERM reach all of a job's processes. They are for the client,
# which may need the workers for a last checkpoint, and then stops them.
_LEAVE_SIGNALS_TO_CLIENT = """import os, signal
os.setpgid(0, 0)
signal.signal(signal.SIGTERM, signal.SIG_IGN)"""
_SETTINGS = {
    # Dask would leave these in the environment of this process. Our tasks limit BLAS anyway.
    "distributed.nanny.pre-spawn-environ": {},
    # Dask would give up for good a worker that is absent 15 s after a death, even its second one.
    "distributed.deploy.lost-worker-timeout": "365d",
}


@contextmanager
def local_cluster(
    n_workers: int, threads_per_worker: int = 1, dashboard: int | None = None
) -> Iterator[distributed.LocalCluster]:
    """Worker processes that listen on loopback only, and to no other user of the machine."""
    options = dashboard_options(dashboard)
    preloads = [_LEAVE_SIGNALS_TO_CLIENT] if hasattr(os, "setpgid") else []
    with (
        dask.config.set(_SETTINGS),
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads_per_worker,
            host=LOOPBACK,
            security=distributed.Security.temporary(),
            dashboard_address=options.pop("dashboard_address"),
            worker_dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs=options,
            memory_limit=None,  # The ledger of each worker keeps the limit.
            silence_logs=logging.CRITICAL,
            preload=[*preloads, *dask.config.get("distributed.worker.preload")],
        ) as cluster,
    ):
        yield cluster


def dashboard_options(port: int | None) -> dict[str, Any]:
    """A scheduler's options for a dashboard at this port, or none. It opens a port either way."""
    return {"dashboard": port is not None, "dashboard_address": f"{LOOPBACK}:{port or 0}"}


def default_limit(n_processes: int) -> int:
    """Half of the machine's memory, divided among processes."""
    return MEMORY_LIMIT // 2 // n_processes


def room_within(process_limit: int) -> int:
    """What the interpreter leaves of a process's limit for the library."""
    if process_limit < (least := _INTERPRETER_BYTES + _LEAST_ROOM):
        raise MemoryError(
            f"A process needs at least {settings.format_size(least)}, most of it for Python and "
            f"its libraries, and may use {settings.format_size(process_limit)}. Raise "
            "--memory-limit, or the memory of the cluster's workers."
        )
    return process_limit - _INTERPRETER_BYTES


@contextmanager
def capped(process_limit: int) -> Iterator[None]:
    """Keep this process's resident memory under a limit. The library must be all that it runs."""
    before, LEDGER.ceiling = LEDGER.ceiling, int(process_limit * _SAFE_SHARE)
    try:
        yield
    finally:
        LEDGER.ceiling = before


def cap_workers(client: distributed.Client, process_limit: int) -> None:
    """Do the same for every worker, also those that join later."""
    client.register_plugin(_Ceiling(int(process_limit * _SAFE_SHARE)))


class _Ceiling(distributed.WorkerPlugin):
    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes

    def setup(self, worker: distributed.Worker) -> None:
        LEDGER.ceiling = self.nbytes
