"""Pointing a warning at the user's own line."""

import inspect
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def users_level() -> int:
    """The `stacklevel` of the nearest frame outside this package, however deep the fit is."""
    level, frame = 0, inspect.currentframe()
    while frame and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        level, frame = level + 1, frame.f_back
    return level
