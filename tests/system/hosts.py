import os
import shlex
import subprocess
import sys
import time

DUNSUP = f"{shlex.quote(sys.executable)} -m dunsup"
PYTHON = shlex.quote(sys.executable)


def wait_until(holds, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return found


class Host:
    """A network namespace named localhost, with a folder in which its commands run."""

    def __init__(self, name, folder, ending):
        self.name, self.folder, self._ending = name, folder, ending
        self.environment = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}

    def start(self, line, *namespaces, before="true", **options):
        script = f"hostname localhost && {before} && exec {line}"
        enter = f"setpriv --pdeathsig KILL ip netns exec {self.name} unshare --uts".split()
        process = subprocess.Popen(
            [*enter, *namespaces, "sh", "-c", script],
            cwd=self.folder,
            env=self.environment,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )
        self._ending.callback(process.wait)
        self._ending.callback(process.kill)
        return process

    def serve(self, line, before="true"):
        """Start a server with mounts of its own. Its children end with it."""
        with (self.folder / "servers.log").open("a") as log:
            own = "--pid", "--fork", "--kill-child", "--mount-proc"
            return self.start(line, *own, before=before, stdout=log, stderr=log)

    def run(self, line, status=0):
        """The output and the errors of a command, which must end with this status, if any."""
        process = self.start(line)
        out, errors = process.communicate(timeout=240)
        assert status in (None, process.returncode), errors
        return out + errors

    def python(self, code):
        return self.run(f"{PYTHON} -c {shlex.quote(code)}")

    def listening(self):
        """The address and port of each TCP socket that listens here."""
        return [line.split()[3] for line in self.run("ss -Hltn").splitlines()]
