"""Time every estimator through every door, and rank the cells by their ratio to the best peer."""

import argparse
import contextlib
import fnmatch
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import distributed
import pandas as pd

from benchmarks.harness import peak_memory
from benchmarks.matrix.cells import VARIANTS, cells
from benchmarks.matrix.entries import ENTRIES
from dunsup.engine.local import local_cluster

# Work is repeated until it has had this long. A run of over a second is its own warm-up.
_SECONDS_EACH, _MOST_REPEATS, _LONG_RUN = 0.25, 7, 1.0
_MOST_EXTRA_SECONDS_IF_SMALL = 0.01


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.matrix", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'pca/*' or '*/csr'")
    parser.add_argument("-o", "--output", help="a CSV of all cells")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    records = []
    for variant in VARIANTS:
        names = [
            n
            for n in ENTRIES
            if any(fnmatch.fnmatch(f"{n}/{variant}", p) for p in arguments.patterns)
        ]
        with _workers() if variant == "cluster" and names else contextlib.nullcontext():
            for name in names:
                for record in _measured(name, variant):
                    records.append(record)
                    print(_line(record), flush=True)
    table = pd.DataFrame(records).assign(ratio=lambda t: t["peer"] / t["seconds"])
    if arguments.output:
        table.to_csv(arguments.output, index=False, float_format="%.4g")
    allowance = _MOST_EXTRA_SECONDS_IF_SMALL * (table["variant"] == "1k-rows")
    slower = table[table["seconds"] > table["peer"] + allowance].sort_values("ratio")
    print(f"\n{len(slower)} of {len(table)} cells are slower than a peer:")
    print(*map(_line, slower.to_dict("records")), sep="\n")
    return int(len(slower) > 0)


def _measured(name: str, variant: str) -> Iterator[dict[str, Any]]:
    for way, ours, peers in cells(ENTRIES[name], variant):
        with peak_memory() as added:
            ours()
        # On ten times the rows the question is how our own time and memory grow.
        others = [] if variant == "10x-rows" else peers
        yield {
            "method": name,
            "variant": variant,
            "way": way,
            "seconds": _seconds(ours),
            "added_MB": added[0] / 1e6,
            "peer": min(map(_seconds, others), default=float("nan")),
        }


def _seconds(work: Callable[[], Any]) -> float:
    times: list[float] = []
    while not times or (
        times[0] < _LONG_RUN and sum(times[1:]) < _SECONDS_EACH and len(times) < _MOST_REPEATS
    ):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _line(record: dict[str, Any]) -> str:
    cell = f"{record['method']}/{record['variant']}"
    return (
        f"{cell:34}{record['way']:19}{record['seconds']:9.4f} s {record['added_MB']:6.0f} MB"
        f"  peer {record['peer']:9.4f} s {record['peer'] / record['seconds']:8.2f}x"
    )


@contextlib.contextmanager
def _workers() -> Iterator[None]:
    with local_cluster(2) as cluster, distributed.Client(cluster):
        yield


if __name__ == "__main__":
    sys.exit(main())
