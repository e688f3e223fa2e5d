"""Workers as jobs of SLURM or PBS. dask-jobqueue writes, submits and cancels them."""

from __future__ import annotations

import asyncio
import getpass
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask.config
import yaml
from distributed.security import Security

from dunsup.engine.launching.config import Batch, Slurm
from dunsup.engine.local import LOOPBACK

# The queue is asked less and less often while jobs wait, since that costs its controller.
_LEAST_PAUSE, _MOST_PAUSE, _PAUSE_SHARE = 2.0, 60.0, 1 / 20


class Queue:
    """The user's jobs that wait or run."""

    def __init__(self, config: Batch) -> None:
        user = getpass.getuser()
        is_slurm = isinstance(config, Slurm)
        self._command = (
            ["squeue", "--all", "-h", "-o", "%i", "-u", user]
            if is_slurm
            else ["qselect", "-u", user]
        )
        self._began = self._asked_at = self._answered_at = time.monotonic()
        self._ids: set[str] = set()

    def lacks(self, job_id: str, submitted_at: float) -> bool:
        """Whether the job is known to have left."""
        now = time.monotonic()
        pause = min(max(_LEAST_PAUSE, (now - self._began) * _PAUSE_SHARE), _MOST_PAUSE)
        if now - self._asked_at > pause:
            self._asked_at = now
            with suppress(subprocess.SubprocessError):  # A busy controller has told us nothing.
                listed = subprocess.check_output(
                    self._command, stderr=subprocess.DEVNULL, text=True, timeout=_MOST_PAUSE
                )
                self._ids = {name.partition(".")[0] for name in listed.split()}
                self._answered_at = now
        return self._answered_at > submitted_at and job_id not in self._ids


class Submitted:
    """One job."""

    def __init__(self, make: Callable[..., Any], queue: Queue, logs: Path, name: str) -> None:
        self._job, self._queue, self._logs = make(name=name), queue, logs
        program = shlex.split(self._job.submit_command)[0]
        if not shutil.which(program):
            raise FileNotFoundError(f"There is no {program} here. Run this on a login node.")
        try:
            _completed(self._job.start())
        except RuntimeError as error:
            said = str(error).rpartition("stderr:")[2]
            raise ValueError(f"{program} refuses the job: {' '.join(said.split())}") from None
        except BaseException:  # After Ctrl-C, the job may have been submitted all the same.
            self.stop()
            raise
        self.label, self._submitted_at = f"of job {self._job.job_id}", time.monotonic()

    def has_ended(self) -> bool:
        return self._queue.lacks(self._job.job_id, self._submitted_at)

    def log(self) -> str:
        files = [file for file in self._logs.iterdir() if self._job.job_id in file.name]
        return "".join(file.read_text(errors="replace") for file in sorted(files, reverse=True))

    def stop(self) -> None:
        _completed(self._job.close())


def launchers(
    config: Batch, scheduler: str, security: Security, folder: Path
) -> list[Callable[[str], Submitted]]:
    """A function that submits each worker. The nodes must see `folder`, which is private."""
    logs = Path(config.logs).expanduser().absolute() if config.logs else folder / "logs"
    make = job_maker(config, scheduler, security, folder, logs)
    return [partial(Submitted, make, Queue(config), logs)] * (config.workers or 1)


def job_maker(
    config: Batch, scheduler: str, security: Security, folder: Path, logs: Path
) -> Callable[..., Any]:
    """A function from a worker's `name` to dask-jobqueue's job."""
    try:
        from dask_jobqueue.pbs import PBSJob
        from dask_jobqueue.slurm import SLURMJob
    except ImportError:
        raise ValueError('Batch jobs need the extra "cluster" of dunsup. Install it.') from None
    kind = SLURMJob if isinstance(config, Slurm) else PBSJob

    def site(setting: str) -> list[str]:
        return list(dask.config.get(f"jobqueue.{kind.config_name}.{setting}", None) or ())

    settings = folder / "dask.yaml"
    settings.write_text(yaml.safe_dump(dask.config.set(config.dask, config={}).config))
    files = security.get_tls_config_for_role("worker")
    tls = [
        f"--tls-{n.replace('_', '-')}={shlex.quote(files[n])}" for n in ("ca_file", "cert", "key")
    ]
    return partial(
        kind,
        scheduler,
        job_name="dunsup",
        cores=config.threads,
        memory=f"{config.memory}B",
        processes=1,
        queue=config.queue,
        account=config.account,
        walltime=config.walltime,
        python=config.python,
        interface=config.interface,
        # The node's shell expands it, so that it may be a variable such as $TMPDIR.
        local_directory=config.scratch,
        log_directory=str(logs),
        job_extra_directives=[*site("job-extra-directives"), *config.directives],
        job_script_prologue=[
            *site("job-script-prologue"),
            *config.setup,
            f"export DASK_CONFIG={shlex.quote(str(settings))}",
        ],
        worker_extra_args=[
            *site("worker-extra-args"),
            *tls,
            "--no-dashboard",
            f"--dashboard-address={LOOPBACK}:0",
        ],
    )


def _completed(coroutine: Any) -> None:
    # A notebook's thread already runs an event loop, and Ctrl-C must wait for a job's number.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(int).result()  # A thread that is interrupted as it starts is not waited for.
        thread.submit(asyncio.run, coroutine).result()
