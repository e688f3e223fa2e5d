"""The command `scale`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter, validators

from dunsup.cli import terminal
from dunsup.cli.options import OUTPUT, Files, List, Reading, Switch
from dunsup.cli.running import Running
from dunsup.workflow.lists import items

if TYPE_CHECKING:
    from dunsup.workflow.scaling.trials import Experiment


@Parameter(name="*", group=Group("Experiment", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class Varying:
    """What a scaling experiment varies."""

    worker_counts: List = None
    """Numbers of workers (default: 1, 2, 4 and so on to all). 0 is this process's threads."""
    thread_counts: List = None
    """Numbers of threads for each worker (default: 1, or that of --cluster)."""
    row_counts: List = None
    """Numbers of rows, taken from the start of the input (default: all)."""
    block_sizes: List = None
    """Values of dunsup.block-size, such as 4MB,32MB."""
    repeats: Annotated[int, Parameter(metavar="N", validator=validators.Number(gte=1))] = 3
    """The timed fits of each combination."""
    weak: Switch = False
    """Give each run rows in proportion to its cores, and not the same rows."""

    def experiment(self) -> "Experiment":
        from dunsup.engine.settings import parse_size
        from dunsup.workflow.scaling.trials import Experiment

        return Experiment(
            worker_counts=_each(self.worker_counts, _count("--worker-counts", 0)),
            thread_counts=_each(self.thread_counts, _count("--thread-counts", 1)),
            row_counts=_each(self.row_counts, _count("--row-counts", 1)),
            block_sizes=_each(self.block_sizes, parse_size),
            repeats=self.repeats,
            weak=self.weak,
        )


_CORES_ALONE, _AS_USUAL, _HERE = Varying(), Reading(), Running()


def scale(
    method: str,
    parameters: dict[str, Any],
    *files: Files,
    output: Annotated[
        str,
        Parameter(
            name=["--output", "-o"],
            metavar="FILE",
            group=OUTPUT,
            help="A .csv with a row for each repeat. The plot goes beside it, as a .svg.",
        ),
    ],
    varying: Varying = _CORES_ALONE,
    reading: Reading = _AS_USUAL,
    running: Running = _HERE,
) -> None:
    """Time a method on more and more workers."""
    from dunsup.workflow.scaling.job import scale_files

    scale_files(
        method,
        parameters,
        files,
        reading.options(),
        varying.experiment(),
        running.start(),
        table_path=output,
        show=terminal.show,
    )


def _each(typed: list[str] | None, parse: Callable[[str], int]) -> list[int]:
    return list(dict.fromkeys(map(parse, items(typed))))


def _count(flag: str, least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            number = float(text)
        except ValueError:
            number = -1.0
        if not number.is_integer() or number < least:
            raise ValueError(f"{flag} takes whole numbers from {least}, and not {text!r}.")
        return int(number)

    return parse
