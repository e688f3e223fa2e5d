"""Time every estimator through every door, and rank the cells by their ratio to the best peer."""

import argparse
import contextlib
import fnmatch
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import distributed
import pandas as pd

from benchmarks.harness import peak_memory
from benchmarks.matrix import inputs
from benchmarks.matrix.cells import VARIANTS, Job
from benchmarks.matrix.entries import ENTRIES
from dunsup.engine.local import local_cluster

# Work is repeated until it has had this long, and at least once after its warm-up.
_SECONDS_EACH, _MOST_REPEATS = 0.08, 7
# A peer's warm-up is its only run if it is this long, and this many times as long as ours.
_LONG_RUN, _FAR_BEHIND = 0.2, 2
_EXTRA_SECONDS_IF_SMALL, _SLACK_OF_PRODUCTS = 0.01, 1.25
_STEEP_GROWTH = 15


@dataclass
class Cell:
    method: str
    variant: str
    way: str
    seconds: float
    added_MB: float
    peer: str = ""
    peer_seconds: float = math.inf

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def is_slow(self) -> bool:
        slack = _SLACK_OF_PRODUCTS if self.way in ENTRIES[self.method].products else 1
        extra = _EXTRA_SECONDS_IF_SMALL if self.variant == "1k-rows" else 0
        return self.seconds > slack * self.peer_seconds + extra

    def __str__(self) -> str:
        name = f"{self.method}/{self.variant}"
        line = f"{name:30}{self.way:18}{self.seconds:8.4f} s{self.added_MB:6.0f} MB"
        return line + f"  {self.peer:19}{self.peer_seconds:8.4f} s{self.ratio:8.2f}x" * bool(
            self.peer
        )


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.matrix", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'pca/*' or '*/csr'")
    parser.add_argument("-o", "--output", help="a CSV of all cells")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    cells: list[Cell] = []
    for variant in VARIANTS:
        names = [
            name
            for name in ENTRIES
            if any(fnmatch.fnmatch(f"{name}/{variant}", each) for each in arguments.patterns)
        ]
        with _workers() if variant == "cluster" and names else contextlib.nullcontext():
            for cell in _measured(names, variant):
                cells.append(cell)
                print(cell, flush=True)
        inputs.forget()
        if arguments.output:
            table = pd.DataFrame(asdict(cell) | {"ratio": cell.ratio} for cell in cells)
            table.replace(math.inf, None).to_csv(arguments.output, index=False)
    _show_growth(cells)
    slow = sorted((cell for cell in cells if cell.is_slow), key=lambda cell: cell.ratio)
    n_compared = sum(bool(cell.peer) for cell in cells)
    print(f"\n{len(cells)} cells, {n_compared} with a peer, {len(slow)} slower:", *slow, sep="\n")
    return int(bool(slow))


def _measured(names: Sequence[str], variant: str) -> Iterator[Cell]:
    """The peers come after all of ours, since their idle threads spin for a while."""
    jobs = {name: job for name in names if (job := Job.of(ENTRIES[name], variant))}
    found = {name: dict(_ours(name, job)) for name, job in jobs.items()}
    for name, job in jobs.items():
        for peer, ways in job.peers():
            for way, work in ways:
                cell, seconds = found[name][way], _once(work)
                if seconds < max(_LONG_RUN, _FAR_BEHIND * cell.seconds):
                    seconds = min(seconds, _least(work))
                if seconds < cell.peer_seconds:
                    cell.peer, cell.peer_seconds = peer, seconds
        yield from found[name].values()


def _ours(name: str, job: Job) -> Iterator[tuple[str, Cell]]:
    for way, work in job.ours():
        with peak_memory() as added:
            seconds = _once(work)
        yield way, Cell(name, job.variant, way, min(seconds, _least(work)), added[0] / 1e6)


def _once(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _least(work: Callable[[], Any]) -> float:
    times = [_once(work)]
    if times[0] < _LONG_RUN:  # A pause of the machine or the garbage collector is as long.
        times.append(_once(work))
    while sum(times) < _SECONDS_EACH and len(times) < _MOST_REPEATS:
        times.append(_once(work))
    return min(times)


def _show_growth(cells: Sequence[Cell]) -> None:
    usual = {(cell.method, cell.way): cell.seconds for cell in cells if cell.variant == "usual"}
    for cell in cells:
        growth = cell.seconds / usual.get((cell.method, cell.way), math.inf)
        if cell.variant == "10x-rows" and growth > _STEEP_GROWTH:
            print(f"{cell.method} {cell.way}: ten times the rows take {growth:.0f} times as long")


@contextlib.contextmanager
def _workers() -> Iterator[None]:
    with local_cluster(2) as cluster, distributed.Client(cluster):
        yield


if __name__ == "__main__":
    sys.exit(main())
