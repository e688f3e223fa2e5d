"""Turning a request to stop into an exception, so that jobs save and clean up on the way out."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_REQUESTS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Terminated(SystemExit):
    """A signal has asked the process to end. Its `code` is the status that a shell would report."""


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Have SIGTERM unwind the body as Ctrl-C does, unless the program handles or ignores it."""

    def stop(number: int, _: object) -> None:
        # Batch systems and `timeout` send it more than once, which must not cut the saving short.
        for each in heeded:
            signal.signal(each, lambda *_: None)
        raise Terminated(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    heeded = [n for n in _REQUESTS if is_main and signal.getsignal(n) == signal.SIG_DFL]
    for number in heeded:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in heeded:
            signal.signal(number, signal.SIG_DFL)
