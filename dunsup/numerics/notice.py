"""The one line that explains why a first run is slow."""

import logging
import threading
from typing import Any

from numba.core import event

LOGGER = "dunsup.compiling"

_log = logging.getLogger(LOGGER)


def listen() -> None:
    """Say, once in this process, that a kernel of ours is being compiled."""
    event.register("numba:compile", _Listener())


class _Listener(event.Listener):
    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith("dunsup."):
            _log.warning("Compiling kernels, which takes some seconds. Later runs will reuse them.")

    def on_end(self, event: Any) -> None:
        pass


def _is_first_and_wanted(record: logging.LogRecord) -> bool:
    """It is shown by default, but not if the logger `dunsup` has been told to hide its notes."""
    return logging.getLogger("dunsup").level <= logging.INFO and _unsaid.acquire(blocking=False)


_unsaid = threading.Lock()
_log.addFilter(_is_first_and_wanted)
