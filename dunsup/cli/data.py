"""The commands that write data, and the demonstration."""

from typing import Any

from dunsup.cli import terminal
from dunsup.cli.options import Files, Reading, Target
from dunsup.cli.running import Running

_AS_USUAL, _ON_THREADS = Reading(), Running()


def convert(
    *files: Files, output: Target, reading: Reading = _AS_USUAL, running: Running = _ON_THREADS
) -> None:
    """Write files in another format, with their ids. Zarr is the quickest to fit."""
    from dunsup.workflow import converting

    options = reading.options()
    _tell_written(converting.convert(files, options, running.start(), target=output), output)


def generate(
    kind: str, parameters: dict[str, Any], *, output: Target, running: Running = _ON_THREADS
) -> None:
    """Write generated data of any size."""
    from dunsup.workflow import converting

    _tell_written(converting.generate(kind, parameters, running.start(), target=output), output)


def demo() -> None:
    """Cluster a small real data set, and show how to do the same with yours."""
    from dunsup.workflow.demo import demo

    terminal.show(demo(_ON_THREADS.start()))


def _tell_written(data: Any, output: str) -> None:
    terminal.log.info(
        "Wrote %s rows x %s columns to %s.", f"{data.n_rows:,}", f"{data.n_features:,}", output
    )
