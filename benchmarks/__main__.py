"""The command that runs the benchmarks."""

import argparse
import fnmatch
import importlib
import os
import pkgutil
import subprocess
import sys
from importlib.metadata import version

import threadpoolctl

from benchmarks import cases, harness


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="cases to run, such as 'pca*'")
    parser.add_argument("--list", action="store_true", help="name the cases and run none")
    arguments = parser.parse_args()

    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"{cases.__name__}.{module.name}")
    names = [n for n in harness.CASES if any(fnmatch.fnmatch(n, p) for p in arguments.patterns)]
    if arguments.list or not names:
        print(*(names or harness.CASES), sep="\n")
        return 0 if names else 2

    if len(names) > 1:  # Each gets a process of its own, with no memory left over from another.
        runs = [subprocess.run([sys.executable, "-m", "benchmarks", name]) for name in names]
        return max(run.returncode != 0 for run in runs)

    kernels = {pool.get("architecture") for pool in threadpoolctl.threadpool_info()} - {None}
    libraries = ["dunsup", "numpy", "numba", "dask", "scikit-learn", "dask-ml"]
    print(f"{os.cpu_count()} cores, BLAS kernels {', '.join(sorted(kernels))}")
    print(", ".join(f"{library} {version(library)}" for library in libraries))
    return 0 if harness.CASES[names[0]]() else 1


if __name__ == "__main__":
    sys.exit(main())
