"""Trying again after an error that may pass."""

import errno
import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from dunsup.storage.locations import is_storage_error

Result = TypeVar("Result")

# Half a minute in all, which outlasts the restart of a file server or a gateway.
_PAUSES = (0.1, 0.5, 2, 4, 8, 16)
_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_LASTING_NUMBERS = (errno.EINVAL, errno.ENOSPC, errno.ELOOP, errno.ENAMETOOLONG)

_log = logging.getLogger(__name__)


def patiently(work: Callable[[], Result]) -> Result:
    """`work()`, again after a pause if a disk, a network or a storage service has failed."""
    for pause in _PAUSES:
        try:
            return work()
        except Exception as error:
            if not _may_pass(error):
                raise
            _log.info("%s. Trying again in %s s.", str(error).rstrip("."), pause)
        time.sleep(pause)
    return work()


def _may_pass(error: BaseException) -> bool:
    causes = list(filter(is_storage_error, _chain(error)))
    if any(isinstance(cause, _LASTING) for cause in causes):
        return False
    # Decoders show damage by an OSError with no number.
    return any(
        isinstance(cause, ConnectionError | TimeoutError)
        or getattr(cause, "errno", 0) not in (None, *_LASTING_NUMBERS)
        for cause in causes
    )


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those that led to it, since readers put their own words in front."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
