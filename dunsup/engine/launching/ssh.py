"""Workers over SSH. Each ends with its session, and so with this process, however that ends."""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import cycle, islice

from distributed.utils import get_ip

from dunsup.engine.launching import worker
from dunsup.engine.launching.config import Ssh
from dunsup.engine.launching.tls import Credentials

_SECONDS_TO_END = 10
# ssh keeps the first value that it gets for an option, so the user's own come before these.
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=15")


class Session:
    """One run of `ssh`. The credentials go through its input, where no process list shows them."""

    def __init__(self, config: Ssh, host: str, ticket: worker.Ticket, name: str) -> None:
        self.label = f"on {host}"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command = f"{config.python or shlex.quote(sys.executable)} -m {worker.__name__}"
        self._process = subprocess.Popen(
            [*_ssh(config), "-T", "--", host, command],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the client, which may still need the workers.
        )
        assert self._process.stdin
        self._input = self._process.stdin
        with suppress(BrokenPipeError):
            self._input.write(json.dumps(ticket._replace(name=name)._asdict()).encode() + b"\n")

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def stop(self) -> None:
        self._input.close()
        try:
            self._process.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._log.close()


def launchers(config: Ssh, scheduler: str, tls: Credentials) -> list[Callable[[str], Session]]:
    """A function that starts each worker. With more workers than hosts, the hosts take turns."""
    hosts = list(islice(cycle(config.hosts), config.workers or len(config.hosts)))
    shape = config.threads, config.memory, config.interface, config.dask or {}
    return [
        partial(Session, config, host, worker.Ticket(scheduler, "", hosts.count(host), *shape, tls))
        for host in hosts
    ]


def address_towards_hosts(config: Ssh) -> str:
    """This machine's address on the way to the first host."""
    command = [*_ssh(config), "-G", "--", config.hosts[0]]
    resolved = subprocess.run(command, capture_output=True, text=True, check=False)
    if resolved.returncode:
        raise ValueError(f"ssh refuses {config.hosts[0]}: {resolved.stderr.strip()}")
    options = dict(line.partition(" ")[::2] for line in resolved.stdout.splitlines())
    return get_ip(options["hostname"])


def _ssh(config: Ssh) -> list[str]:
    own = [word for line in config.ssh_options for word in shlex.split(line)]
    return ["ssh", *own, *(word for option in _OPTIONS for word in ("-o", option))]
