"""Pointing a warning at the user's own line."""

import inspect
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

_PACKAGE = Path(__file__).parents[1]


def users_level() -> int:
    """The `stacklevel` of the nearest frame outside this package, however deep the fit is."""
    level, frame = 0, inspect.currentframe()
    while frame and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        level, frame = level + 1, frame.f_back
    return level


def warn_unconverged(what: str, max_iter: int, or_else: str = "raise tol") -> None:
    """Say that a fit has ended at its limit. `or_else` is the other thing to try."""
    message = f"{what} has not converged with max_iter={max_iter}. Raise it, or {or_else}."
    warnings.warn(message, ConvergenceWarning, stacklevel=users_level())
