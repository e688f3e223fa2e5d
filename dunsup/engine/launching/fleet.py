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
# Between the tries to replace a worker: long enough in all for a host or a controller to restart.
_PAUSES = (10, 30, 120, 480)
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
    """The place of one worker, which one process after another may fill."""

    launch: Callable[[str], Launched]
    name: str = ""
    launched: Launched | None = None
    seen_at: float | None = None
    failures: int = 0
    """The launches in a row that gave no worker."""
    due_at: float = 0


class Fleet:
    """The workers that were booked. Each has a function that launches it under a given name."""

    def __init__(self, present: Callable[[], Collection[str]]) -> None:
        self._present, self._numbers = present, itertools.count()
        self._seats: list[_Seat] = []
        self.is_starting = True
        """Whether a worker that cannot start is an error at once."""

    def launch(self, launchers: Sequence[Callable[[str], Launched]]) -> None:
        self._seats = list(map(_Seat, launchers))
        self.supervise()

    def supervise(self) -> None:
        """Replace the workers that have ended, and raise if those that are needed cannot start."""
        present, now = self._present(), time.monotonic()
        for seat in list(self._seats):
            if seat.name in present:
                seat.seen_at, seat.failures = now, 0
            elif seat.launched and (
                seat.launched.has_ended() or now - (seat.seen_at or now) > _SECONDS_TO_RETURN
            ):
                self._vacate(seat, seat.launched)
            if seat.launched is None and seat in self._seats and now >= seat.due_at:
                self._fill(seat)

    def release(self) -> None:
        """Stop all workers, also if stopping one of them fails."""
        with ExitStack() as stops:
            while self._seats:
                if launched := self._seats.pop().launched:
                    stops.callback(launched.stop)

    def _fill(self, seat: _Seat) -> None:
        seat.name, seat.seen_at = f"dunsup-{next(self._numbers)}", None
        try:
            seat.launched = seat.launch(seat.name)
        except (OSError, ValueError) as error:
            self._failed(seat, str(error))

    def _vacate(self, seat: _Seat, ended: Launched) -> None:
        said = " ".join(ended.log().strip().splitlines()[-_LINES_OF_LOG:]) or "it left no log."
        ended.stop()
        seat.launched = None
        if seat.seen_at is None:
            self._failed(seat, f"The worker {ended.label} did not start: {said}")
        else:
            _log.info("The worker %s has ended. Starting another.", ended.label)

    def _failed(self, seat: _Seat, fault: str) -> None:
        if seat.failures == len(_PAUSES):
            self._seats.remove(seat)
        if self.is_starting or not self._seats:
            raise UnfitWorkers(fault)
        if seat in self._seats:
            seat.due_at, seat.failures = (
                time.monotonic() + _PAUSES[seat.failures],
                seat.failures + 1,
            )
        plan = "It will be tried again." if seat in self._seats else "The others go on without it."
        warnings.warn(f"{fault.rstrip('.')}. {plan}", stacklevel=2)
