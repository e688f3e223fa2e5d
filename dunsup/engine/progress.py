"""Progress, as events for listeners."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

from dunsup.engine import settings


class Progress(NamedTuple):
    """A stage has done `done` of at most `total` blocks or iterations."""

    stage: str
    unit: str
    done: int
    total: int
    finished: bool = False


Listener: TypeAlias = Callable[[Progress], None]

_listeners: ContextVar[tuple[Listener, ...] | None] = ContextVar("listeners", default=None)


def _current_listeners() -> tuple[Listener, ...]:
    if (listeners := _listeners.get()) is not None:
        return listeners
    if not settings.progress():
        return ()
    from dunsup.engine.display import show

    return (show,)


@contextmanager
def listening(*listeners: Listener) -> Iterator[None]:
    """Send the progress of work started here to these listeners, and to no others."""
    token = _listeners.set(listeners)
    try:
        yield
    finally:
        _listeners.reset(token)


@contextmanager
def stage(name: str, unit: str, total: int, done: int = 0) -> Iterator[Callable[..., None] | None]:
    """Give a function to call after a step, or a number of them, or None if nobody listens."""
    listeners = _current_listeners()

    def announce(steps: int = 1, finished: bool = False) -> None:
        nonlocal done
        done += steps
        for listener in listeners:
            listener(Progress(name, unit, done, total, finished))

    announce(0)
    try:
        yield announce if listeners else None
    finally:
        announce(0, finished=True)
