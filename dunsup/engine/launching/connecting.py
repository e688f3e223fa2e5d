"""`connect`: start or join the cluster of a configuration, and release it at the end."""

from __future__ import annotations

import importlib
import logging
import os
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.config
import distributed
import platformdirs
import psutil
from dask.system import CPU_COUNT
from distributed.utils import get_ip_interface

from dunsup.engine import local, settings
from dunsup.engine.launching import batch, ssh
from dunsup.engine.launching.config import (
    Batch,
    Config,
    Joined,
    Local,
    Remote,
    Ssh,
    expanded,
    read_config,
)
from dunsup.engine.launching.fleet import Fleet
from dunsup.engine.launching.tls import Credentials
from dunsup.engine.roster import Roster
from dunsup.numerics import notice
from dunsup.stopping import stopping_cleanly

# Dask takes a worker's data to disk at this share of its memory, and pauses it a little above.
_USABLE_SHARE = 0.7
# Once a worker is here, the others get this long before the work starts without them.
_SECONDS_FOR_THE_REST = 20.0
_SECONDS_ASLEEP, _SECONDS_BEFORE_A_NOTE = 0.2, 10.0

_log = logging.getLogger(__name__)


@contextmanager
def connect(config: str | os.PathLike[str] | Mapping[str, Any]) -> Iterator[distributed.Client]:
    """Start or join a cluster, run the body on it, and give its `Client`.

    It waits for a first worker, and names those that lack dunsup or have another version. What it
    has started is released at the end, also after an error, Ctrl-C or SIGTERM.

    Parameters
    ----------
    config : path, address or mapping
        A YAML file like those of `cluster_configs/`, a mapping with the same keys, or the address
        of a running scheduler, such as `"tls://host:8786"`.

    Examples
    --------
    >>> with connect({"kind": "local", "workers": 1, "threads": 2}) as client:
    ...     list(client.nthreads().values())
    [2]
    """
    with connected(read_config(config)) as client:
        yield client


@contextmanager
def as_a_job(
    config: Config | None = None, memory_limit: str | None = None, *, everyone: bool = False
) -> Iterator[None]:
    """Run the body as the command line does: on this cluster, or with none on threads.

    Here the limit bounds each process's resident memory, interpreter included. It defaults to
    `dunsup.memory-limit`, and then to half of this machine or most of what a worker has booked.
    """
    limit = settings.parse_size(memory_limit) if memory_limit else settings.memory_limit()
    own_limit = limit or local.default_limit(1)
    room = local.room_within(own_limit)
    with (
        local.capped(own_limit),
        settings.override(memory_limit=room)
        if config is None
        else connected(config, process_limit=limit, everyone=everyone),
    ):
        yield


@contextmanager
def connected(
    config: Config, *, process_limit: int | None = None, everyone: bool = False
) -> Iterator[distributed.Client]:
    """As `connect`, with a bound on each worker's resident memory, or waiting for all workers."""
    with stopping_cleanly(), ExitStack() as stack:
        if not isinstance(config, Joined):
            config = replace(config, dask=_own_settings(config) | (config.dask or {}))
        stack.enter_context(dask.config.set(config.dask or {}))
        if isinstance(config, Joined):
            client = stack.enter_context(_joined(config))
            _wait_for_workers(client, 1, config.wait)
            if process_limit:
                room = local.room_within(process_limit)
                stack.enter_context(settings.override(memory_limit=room))
        elif isinstance(config, Remote):
            client = _start_across_hosts(config, stack, everyone)
            booked = Roster.of(client).least_memory()
            _bound_memory(client, stack, int(booked * _USABLE_SHARE), process_limit)
        else:
            client = _start_here(config, stack)
            share = local.default_limit(len(Roster.of(client).threads()))
            _bound_memory(client, stack, config.memory or process_limit or share, process_limit)
        if not isinstance(config, Joined):
            client.forward_logging(notice.LOGGER)
        yield client


def _own_settings(config: Local) -> dict[str, Any]:
    n_workers = config.workers or (len(config.hosts) if isinstance(config, Ssh) else CPU_COUNT)
    return {
        # Dask blames a task for every worker that dies with it queued, and all may end together.
        "distributed.scheduler.allowed-failures": 2 * n_workers + 3,
        # Blocks spill by themselves. Dask would take them to its own disk first, in every pass.
        "distributed.worker.memory.target": False,
        # Dask would have the allocator map and fault in every large array anew.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
        # These wake every process up to a hundred times a second, for a dashboard's sake.
        "distributed.worker.profile.enabled": config.dashboard is not None,
        "distributed.admin.system-monitor.gil.enabled": config.dashboard is not None,
        "distributed.admin.tick.interval": "20ms" if config.dashboard else "500ms",
    }


def _joined(config: Joined) -> distributed.Client:
    if (config.address or "").startswith("gateway://"):
        with suppress(ImportError):  # Without it, Dask says that it does not know the scheme.
            importlib.import_module("dask_gateway")
    file = config.scheduler_file and Path(config.scheduler_file).expanduser()
    if file and not file.exists():
        raise FileNotFoundError(f"The scheduler file {file} does not exist.")
    try:
        return distributed.Client(config.address, scheduler_file=file and str(file))
    except (OSError, TypeError, RuntimeError) as error:
        cause = str(error.__cause__ or error).rstrip(".")
        raise ConnectionError(
            f"Cannot join the scheduler {config.address or file}: {cause}. See that it runs and, "
            "if it uses TLS, that the settings distributed.comm.tls name its certificates."
        ) from None


def _start_here(config: Local, stack: ExitStack) -> distributed.Client:
    if config.scratch:
        stack.enter_context(dask.config.set({"temporary-directory": expanded(config.scratch)}))
    workers = config.workers or max(1, CPU_COUNT // (config.threads or 1))
    threads = config.threads or max(1, CPU_COUNT // workers)
    cluster = stack.enter_context(local.local_cluster(workers, threads, config.dashboard))
    client = stack.enter_context(distributed.Client(cluster))
    Roster.of(client).booked_threads = workers * threads
    return client


def _start_across_hosts(config: Remote, stack: ExitStack, everyone: bool) -> distributed.Client:
    folder, tls = _private_folder(config, stack), Credentials.new()
    security = tls.stored_in(folder)
    cluster = stack.enter_context(
        distributed.SpecCluster(
            scheduler={
                "cls": distributed.Scheduler,
                "options": {
                    "host": _scheduler_host(config),
                    "port": 0,
                    "protocol": "tls",
                    "security": security,
                    **local.dashboard_options(config.dashboard),
                },
            },
            security=security,
            silence_logs=logging.CRITICAL,
        )
    )
    fleet = Fleet(lambda: {worker.name for worker in list(cluster.scheduler.workers.values())})
    stack.callback(fleet.release)
    client = stack.enter_context(distributed.Client(cluster, security=security))
    launchers: Any
    if isinstance(config, Ssh):
        scratch = {"temporary-directory": config.scratch} if config.scratch else {}
        config = replace(config, dask=(config.dask or {}) | scratch)
        launchers = ssh.launchers(config, cluster.scheduler_address, tls)
    else:
        assert isinstance(config, Batch)
        launchers = batch.launchers(config, cluster.scheduler_address, security, folder)
    fleet.launch(launchers)
    (roster := Roster.of(client)).supervise = fleet.supervise
    _wait_for_workers(client, len(launchers), config.wait, everyone or isinstance(config, Ssh))
    fleet.is_starting = False
    present = roster.threads().values()
    roster.booked_threads = config.threads * len(launchers) if config.threads else sum(present)
    return client


def _scheduler_host(config: Remote) -> str:
    if config.scheduler_host or config.interface:
        return config.scheduler_host or get_ip_interface(config.interface)
    if isinstance(config, Ssh):
        return ssh.address_towards_hosts(config)
    # Debian gives a host's own name a loopback address, which no other host could reach.
    named, interfaces = socket.gethostbyname(socket.gethostname()), psutil.net_if_addrs().values()
    others = [each.address for all in interfaces for each in all if each.family == socket.AF_INET]
    return next((ip for ip in (named, *others) if not ip.startswith("127.")), named)


def _private_folder(config: Remote, stack: ExitStack) -> Path:
    parent = None
    if isinstance(config, Batch):
        parent = Path(expanded(config.shared_folder or platformdirs.user_cache_dir())).absolute()
        parent.mkdir(parents=True, exist_ok=True)
    folder = tempfile.TemporaryDirectory(prefix="dunsup-", dir=parent, ignore_cleanup_errors=True)
    return Path(stack.enter_context(folder))


def _wait_for_workers(
    client: distributed.Client, count: int, limit: float | None, everyone: bool = False
) -> None:
    began, first_at, has_told = time.monotonic(), None, False
    while (present := len(Roster.of(client).threads(fresh=True))) < count:
        waited = time.monotonic() - began
        first_at = first_at or (waited if present else None)
        if first_at and not everyone and waited > first_at + _SECONDS_FOR_THE_REST:
            _log.info("Starting with %s of %s workers. The others may join.", present, count)
            return
        if limit is not None and waited > limit and (everyone or not present):
            raise TimeoutError(
                f'{present} of {count} workers have come in {limit:,.0f} s, the "wait" of the '
                f"configuration. They must be able to reach {client.scheduler.address}."
            )
        if waited > _SECONDS_BEFORE_A_NOTE and not has_told:
            _log.info("Waiting for workers: %s of %s are here.", present, count)
            has_told = True
        time.sleep(_SECONDS_ASLEEP)


def _bound_memory(
    client: distributed.Client, stack: ExitStack, usable: int, process_limit: int | None
) -> None:
    """Keep each worker's resident memory within what it may use, and within the user's limit."""
    limit = min(usable, process_limit or usable)
    room = local.room_within(limit)
    if not process_limit:
        room = min(room, settings.memory_limit() or room)
    stack.enter_context(settings.override(memory_limit=room))
    local.cap_workers(client, limit)
