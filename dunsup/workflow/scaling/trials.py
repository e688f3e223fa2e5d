"""Which fits an experiment makes, and making them."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from dunsup.engine import Dataset, settings
from dunsup.engine.hardware import machine
from dunsup.engine.identity import digest
from dunsup.engine.inputs import is_lazy
from dunsup.engine.launching.config import Config, Joined, Local, Remote, Ssh, resized
from dunsup.engine.launching.connecting import as_a_job
from dunsup.engine.leading import first_rows
from dunsup.engine.measuring import machines, measured
from dunsup.estimator import Estimator
from dunsup.estimator.saving import versions
from dunsup.workflow.methods import SEED, methods

# Hints and later steps have kernels of their own, which the first iteration does not compile.
_WARMING_ITERATIONS = 2
_ITERATIONS = 10

_log = logging.getLogger(__name__)


class Seating(NamedTuple):
    """Worker processes with some threads each. No workers stands for this process's threads."""

    workers: int
    threads: int

    @property
    def cores(self) -> int:
        return max(1, self.workers) * self.threads

    def __str__(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        return (
            f"{self.workers} worker{'s' * (self.workers > 1)} of {threads}"
            if self.workers
            else threads
        )


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """What is varied. Every combination is run."""

    worker_counts: Sequence[int] = ()
    thread_counts: Sequence[int] = ()
    row_counts: Sequence[int] = ()
    block_sizes: Sequence[int] = ()
    repeats: int = 3
    weak: bool = False
    """Whether the rows grow with the cores, up to `row_counts` on the most cores."""

    def seatings(self, config: Config | None) -> list[Seating]:
        """The clusters to start, from the fewest cores to the most."""
        if isinstance(config, Joined):
            resized(config, workers=1)  # It says why that cannot be.
        config = config or Local()
        assert isinstance(config, Local)
        threads, cores = self.thread_counts or [config.threads or 1], machine()["cores"]
        most = config.workers or (
            len(config.hosts) if isinstance(config, Ssh) else max(1, cores // max(threads))
        )
        workers = self.worker_counts or [*(2**power for power in range(most.bit_length())), most]
        seatings = sorted({Seating(*pair) for pair in product(workers, threads)}, key=_rank)
        if not isinstance(config, Remote) and seatings[-1].cores > cores:
            warnings.warn(
                f"This machine has {cores} cores, so {seatings[-1]} will have to share them.",
                stacklevel=2,
            )
        return seatings


def held_fixed(method: str, typed: Mapping[str, Any], most_cores: int) -> Estimator:
    """The method's estimator, with nothing left that would change the work from run to run."""
    known = methods()[method]
    fixed = {"max_iter": _ITERATIONS, "tol": 0.0, "max_no_improvement": None, "n_init": 1}
    given = {name: value for name, value in fixed.items() if name in known.options} | dict(typed)
    estimator = known.build(given)
    parameters = estimator.get_params()
    if parameters.get(SEED, 0) is None:
        raise ValueError("Runs can be compared only with one seed. Leave out --random-state none.")
    if parameters.get("learning_method") == "gibbs" and parameters["n_shards"] is None:
        estimator.set_params(n_shards=most_cores)
    return estimator


def trials(
    estimator: Estimator,
    read: Callable[[], Dataset],
    experiment: Experiment,
    config: Config | None,
    memory_limit: str | None,
) -> Generator[dict[str, Any], None, None]:
    """A record of each repeat. Each seating gets a new cluster, and its start is not timed."""
    seatings, start = experiment.seatings(config), None
    for seating in seatings:
        cluster = resized(config or Local(), **seating._asdict()) if seating.workers else None
        share = seating.cores / seatings[-1].cores if experiment.weak else 1
        with (
            as_a_job(cluster, memory_limit, everyone=True),
            settings.on_threads(seating.threads),
            settings.override(checkpoint_directory=None),
            closing(_problems(read, experiment, share)) as problems,
        ):
            scaling, constants = "weak" if experiment.weak else "strong", _constants()
            for problem, data in problems:
                start = start or _fitted(_briefly(estimator), None, data)
                head = {"method": estimator.method, "scaling": scaling, **seating._asdict()}
                for found in _repeats(estimator, start, data, experiment.repeats):
                    _log.info(
                        "%s, %s rows: %.3g s an iteration.",
                        *(seating, f"{data.n_rows:,}", found["iteration_seconds"]),
                    )
                    yield head | {"cores": seating.cores} | problem | found | constants


def _problems(
    read: Callable[[], Dataset], experiment: Experiment, share: float
) -> Generator[tuple[dict[str, int], Dataset], None, None]:
    for block_size in experiment.block_sizes or [settings.block_size()]:
        with settings.override(block_size=block_size):
            everything = read()
            for size in sorted(experiment.row_counts or [everything.n_rows]):
                data = first_rows(everything, max(1, round(size * share)))
                shape = {"size": size, "rows": data.n_rows, "columns": data.n_features}
                blocks = {"blocks": len(data.layout.parts), "block_bytes": data.layout.block_bytes}
                yield shape | {"block_size": block_size} | blocks, data


def _repeats(
    estimator: Estimator, start: Estimator, data: Dataset, count: int
) -> Iterator[dict[str, Any]]:
    _fitted(_briefly(estimator), start, data)  # It compiles on every worker.
    for repeat in range(1, count + 1):
        model = clone(estimator)
        found = measured(partial(_fitted, model, start, data), model.get_params().get("max_iter"))
        yield {"repeat": repeat, **found._asdict(), "result": _fingerprint(model)}


def _rank(seating: Seating) -> tuple[int, int]:
    return seating.cores, seating.workers


def _briefly(estimator: Estimator) -> Estimator:
    brief = clone(estimator)
    if max_iter := estimator.get_params().get("max_iter"):
        brief.set_params(max_iter=min(max_iter, _WARMING_ITERATIONS))
    return brief


def _fitted(model: Any, start: Estimator | None, data: Dataset) -> Estimator:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=ConvergenceWarning)
        if start and "max_iter" in model.get_params() and hasattr(model, "fit_from"):
            model.fit_from(start, data)
        else:
            model.fit(data)
    return model


def _fingerprint(model: Estimator) -> str:
    fitted = vars(model).items()
    return digest(
        sorted(item for item in fitted if item[0].endswith("_") and not is_lazy(item[1]))
    )[:12]


def _constants() -> dict[str, Any]:
    described = machines()
    hardware = {
        f"host_{key}": "; ".join(sorted({str(each[key]) for each in described}))
        for key in described[0]
        if key != "host"
    }
    releases = {f"{name.replace('-', '_')}_version": number for name, number in versions().items()}
    return {"hosts": len(described)} | hardware | releases
