"""What SSH runs on a host: a worker, until the input of the session ends."""

import asyncio
import json
import os
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple

import dask.config
import distributed
from dask.system import CPU_COUNT
from distributed.comm import get_address_host
from distributed.utils import get_ip, get_ip_interface

from dunsup.engine.launching.config import expanded
from dunsup.engine.launching.tls import Credentials
from dunsup.engine.local import LOOPBACK

_SECONDS_TO_CONNECT = 60


class Ticket(NamedTuple):
    """All that the worker is told, as one line of JSON."""

    scheduler: str
    name: str
    n_on_host: int
    """The workers that share this host's cores and memory."""
    threads: int | None
    memory: int | None
    interface: str | None
    settings: dict[str, Any]
    tls: Credentials


async def work(ticket: Ticket, folder: Path) -> None:
    """Run a nanny, which starts the worker again should it die."""
    loop, dismissed = asyncio.get_running_loop(), asyncio.Event()

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        loop.call_soon_threadsafe(dismissed.set)

    threading.Thread(target=watch, daemon=True).start()
    towards_scheduler = get_ip(get_address_host(ticket.scheduler))
    async with distributed.Nanny(
        ticket.scheduler,
        name=ticket.name,
        nthreads=ticket.threads or max(1, CPU_COUNT // ticket.n_on_host),
        memory_limit=ticket.memory or distributed.system.MEMORY_LIMIT // ticket.n_on_host,
        host=get_ip_interface(ticket.interface) if ticket.interface else towards_scheduler,
        security=Credentials(*ticket.tls).stored_in(folder),
        dashboard_address=f"{LOOPBACK}:0",
        death_timeout=_SECONDS_TO_CONNECT,
    ) as nanny:
        ends = map(asyncio.create_task, [nanny.finished(), dismissed.wait()])
        await asyncio.wait(list(ends), return_when=asyncio.FIRST_COMPLETED)


if __name__ == "__main__":
    given = Ticket(**json.loads(sys.stdin.buffer.readline()))
    if scratch := given.settings.get("temporary-directory"):
        given.settings["temporary-directory"] = expanded(scratch)
    with dask.config.set(given.settings), tempfile.TemporaryDirectory(prefix="dunsup-") as private:
        asyncio.run(work(given, Path(private)))
