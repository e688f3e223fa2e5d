"""The `dunsup.*` settings, which are Dask settings."""

from collections.abc import Callable
from typing import Any

import dask.config
from dask.utils import parse_bytes, parse_timedelta

from dunsup.storage.locations import Location, locate

NAMES = [
    f"dunsup.{name}"
    for name in (
        "memory-limit",
        "block-size",
        "checkpoint-directory",
        "checkpoint-interval",
        "progress",
    )
]


def override(**settings: Any) -> Any:
    """A context manager that changes settings, as in `override(block_size="8MB")`."""
    changes = {f"dunsup.{name.replace('_', '-')}": value for name, value in settings.items()}
    return dask.config.set(changes)


def on_threads(count: int) -> Any:
    """A context manager that gives this process so many threads for tasks."""
    return dask.config.set(num_workers=count)


def memory_limit() -> int | None:
    """The bytes that the library may add to a process, if the user has said."""
    return _parsed("memory-limit", None, parse_size)


def block_size() -> int:
    """The bytes of a large input's blocks."""
    # A task on a cluster costs over a millisecond, and several blocks are in memory at once.
    return _parsed("block-size", 2**25, parse_size)


def checkpoint_directory() -> Location | None:
    """Where iterative fits keep their checkpoints, if they do."""
    return _parsed("checkpoint-directory", None, locate)


def checkpoint_interval() -> float | None:
    """The least number of seconds between two checkpoints, if the user has said."""
    return _parsed("checkpoint-interval", None, parse_timedelta)


def progress() -> bool:
    """Whether progress is shown on standard error."""
    return bool(dask.config.get("dunsup.progress", False))


def parse_size(size: str | float) -> int:
    """The bytes in a size such as "4GB" or "512MiB"."""
    try:
        nbytes = parse_bytes(size)
    except (ValueError, OverflowError):
        nbytes = 0
    if nbytes <= 0:
        raise ValueError(f"{size!r} is not a size. Write it like 4GB or 512MiB.")
    return nbytes


def format_size(nbytes: float) -> str:
    """A size as people write it."""
    for unit, scale in [("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)]:
        if nbytes >= scale:
            return f"{nbytes / scale:,.1f} {unit}"
    return f"{nbytes:.0f} bytes"


def _parsed(name: str, default: Any, parse: Callable[[Any], Any]) -> Any:
    value = dask.config.get(f"dunsup.{name}", None)
    try:
        return default if value is None else parse(value)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"The setting dunsup.{name} cannot be {value!r}: {error}") from None
