"""Running on this machine, with each process's peak memory under a limit."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dask.config
import distributed
from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

from dunsup.engine import settings
from dunsup.engine.ledger import LEDGER

# The interpreter with the libraries loaded and the kernels compiled, and the allocator's slack.
_INTERPRETER_BYTES = 520_000_000
_LEAST_ROOM = 30_000_000
# Memory is looked at when a task starts, and a worker may be receiving data at any time.
_SAFE_SHARE = 0.92

_LOOPBACK = "127.0.0.1"


@contextmanager
def local_cluster(
    n_workers: int, threads_per_worker: int = 1
) -> Iterator[distributed.LocalCluster]:
    """Worker processes that listen on loopback only."""
    with (
        # Dask would leave these in the environment of this process. Our tasks limit BLAS anyway.
        dask.config.set({"distributed.nanny.pre-spawn-environ": {}}),
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads_per_worker,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,  # The ledger of each worker keeps the limit.
            silence_logs=logging.CRITICAL,
            # Ctrl-C goes to a whole process group. It is for the client, which stops the workers.
            preload=["import os\nos.setpgid(0, 0)"] if hasattr(os, "setpgid") else [],
        ) as cluster,
    ):
        yield cluster


@contextmanager
def on_this_machine(
    *, workers: int | None = None, memory_limit: str | None = None
) -> Iterator[None]:
    """Run the body on threads or on worker processes, as the command line does.

    Here the limit bounds each process's resident memory, interpreter included. It defaults to
    `dunsup.memory-limit`, and then to half of the machine's memory, divided among the workers.
    """
    if workers is not None and workers < 1:
        raise ValueError(f"--workers must be at least 1, not {workers}.")
    limit = settings.parse_size(memory_limit) if memory_limit else settings.memory_limit()
    limit = limit or MEMORY_LIMIT // 2 // (workers or 1)
    if limit < (least := _INTERPRETER_BYTES + _LEAST_ROOM):
        raise MemoryError(
            f"A process needs at least {settings.format_size(least)}, most of it for Python and "
            f"its libraries, and the limit is {settings.format_size(limit)}. Raise --memory-limit."
        )
    with ExitStack() as stack:
        stack.enter_context(settings.override(memory_limit=limit - _INTERPRETER_BYTES))
        ceiling = int(limit * _SAFE_SHARE)
        stack.callback(_set_ceiling, LEDGER.ceiling)
        _set_ceiling(ceiling)
        if workers:
            cluster = stack.enter_context(local_cluster(workers, max(1, CPU_COUNT // workers)))
            stack.enter_context(distributed.Client(cluster)).register_plugin(_Ceiling(ceiling))
        yield


def _set_ceiling(nbytes: int | None) -> None:
    LEDGER.ceiling = nbytes


class _Ceiling(distributed.WorkerPlugin):
    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes

    def setup(self, worker: distributed.Worker) -> None:
        _set_ceiling(self.nbytes)
