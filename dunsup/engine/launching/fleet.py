"""Keeping a cluster's workers going: one that ends is started again, and all are released."""

from __future__ import annotations

import itertools
import logging
import time
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

from dunsup.engine.roster import UnfitWorkers

# A nanny brings a dead worker back within seconds. After this long, its host is taken to be gone.
_SECONDS_TO_RETURN = 60.0
_LINES_OF_LOG = 3

_log = logging.getLogger(__name__)


class Launched(Protocol):
    """A worker that has been asked for: an SSH session or a batch job."""

    label: str

    def has_ended(self) -> bool: ...

    def log(self) -> str: ...

    def stop(self) -> None: ...


@dataclass(eq=False)
class _Seat:
    launch: Callable[[str], Launched]
    name: str
    launched: Launched
    seen_at: float | None = None


class Fleet:
    """The workers that were booked. Each has a function that launches it under a given name."""

    def __init__(self, present: Callable[[], Collection[str]]) -> None:
        self._present, self._numbers = present, itertools.count()
        self._seats: list[_Seat] = []
        self.is_starting = True
        """Whether one worker that cannot start is an error, and not only the last."""

    def launch(self, launchers: Sequence[Callable[[str], Launched]]) -> None:
        for launch in launchers:
            name = f"dunsup-{next(self._numbers)}"
            self._seats.append(_Seat(launch, name, launch(name)))

    def supervise(self) -> None:
        """Replace the workers that have ended, and raise if those that are needed cannot start."""
        present, now = self._present(), time.monotonic()
        for seat in list(self._seats):
            if seat.name in present:
                seat.seen_at = now
            elif seat.launched.has_ended() or now - (seat.seen_at or now) > _SECONDS_TO_RETURN:
                self._replace(seat)

    def release(self) -> None:
        """Stop all workers, also if stopping one of them fails."""
        with ExitStack() as stops:
            while self._seats:
                stops.callback(self._seats.pop().launched.stop)

    def _replace(self, seat: _Seat) -> None:
        said = " ".join(seat.launched.log().strip().splitlines()[-_LINES_OF_LOG:])
        seat.launched.stop()
        self._seats.remove(seat)
        if seat.seen_at is not None:
            _log.info("The worker %s has ended. Starting another.", seat.launched.label)
            self.launch([seat.launch])
            return
        fault = f"The worker {seat.launched.label} did not start: {said or 'it left no log.'}"
        if self.is_starting or not self._seats:
            raise UnfitWorkers(fault)
        warnings.warn(f"{fault} The others go on.", stacklevel=2)
