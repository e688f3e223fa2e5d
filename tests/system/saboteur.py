"""Kills a job's processes at chosen moments. Copied as `sitecustomize`, it runs in each of them.

A moment is the renaming of a file whose new path matches a pattern, which is how checkpoints and
chunks of outputs are finished, or some seconds after that. Each moment comes once.
"""

import json
import os
import re
import signal
import sys
import threading
from pathlib import Path


def strike():
    import psutil

    children = psutil.Process(CLIENT).children()
    # The process that is writing comes last, so that it is the victim and lives to kill the rest.
    workers = sorted(
        (c.pid for c in children if c.status() != "zombie" and "spawn_main" in str(c.cmdline())),
        key=lambda pid: pid == os.getpid(),
    )
    victims = {"a worker": workers[-1:], "all workers": workers, "the client": [CLIENT]}
    for pid in victims.get(PLAN["victim"], []):
        os.kill(pid, signal.SIGKILL)
    if PLAN["victim"] == "the client" and os.getpid() != CLIENT:
        threading.Event().wait()
    if PLAN["victim"] == "the whole job":  # As a batch system does at the time limit.
        for pid in *workers, CLIENT:
            os.kill(pid, signal.SIGTERM)


def watch(event, arguments):
    for name, (pattern, delay) in PLAN["moments"].items() if event == "os.rename" else ():
        if re.search(pattern, str(arguments[1])):
            try:
                Path(PLAN["log"], name).touch(exist_ok=False)
            except FileExistsError:
                continue
            threading.Timer(delay, strike).start() if delay else strike()


if __name__ == "sitecustomize":
    PLAN = json.loads(os.environ["SABOTAGE"])
    CLIENT = int(os.environ.setdefault("SABOTAGED_CLIENT", str(os.getpid())))
    sys.addaudithook(watch)
