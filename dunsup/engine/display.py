"""Progress on standard error: bars on a terminal, and a line now and then in a batch log."""

import sys
import threading
import time

import rich.console
import rich.progress

from dunsup.engine.progress import Progress

_SECONDS_BETWEEN_LINES = 10.0


class _Bars:
    def __init__(self) -> None:
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.completed:,}/{task.total:,} {task.fields[unit]}"),
            rich.progress.TimeElapsedColumn(),
            console=rich.console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )

    def show(self, event: Progress) -> None:
        if event.stage not in self._tasks:
            self._bars.start()
            task = self._bars.add_task(event.stage, total=event.total, unit=event.unit)
            self._tasks[event.stage] = task
        self._bars.update(self._tasks[event.stage], completed=event.done)
        if event.finished:
            self._bars.remove_task(self._tasks.pop(event.stage))
        if not self._tasks:
            self._bars.stop()


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def show(self, event: Progress) -> None:
        if event.done and time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            line = f"{event.stage}: {event.done:,}/{event.total:,} {event.unit}"
            print(time.strftime("%H:%M:%S"), line, file=sys.stderr, flush=True)


_lock = threading.Lock()
_bars, _lines = _Bars(), _Lines()


def show(event: Progress) -> None:
    """The listener that `dunsup.progress` switches on."""
    with _lock:
        (_bars if sys.stderr.isatty() else _lines).show(event)
