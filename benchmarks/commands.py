"""Whole commands, start-up included."""

import subprocess
import sys
import time

# The peak of any process of a command. A process that this one started would inherit its peak.
WATCHER = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


def command(line, folder):
    """Run `dunsup`, and say how long it took and the most that any of its processes held."""
    start = time.perf_counter()
    words = [sys.executable, "-c", WATCHER, sys.executable, "-m", "dunsup", *line.split()]
    peak = subprocess.run(words, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    return f"{line}: {time.perf_counter() - start:.1f} s, peak {int(peak) / 1e6:.0f} MB"
