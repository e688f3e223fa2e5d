"""Checkpoints: the states of a fit's loops, stored so that a killed fit can go on.

A fit's folder holds numbered generations. One counts once its `state.npz` is there, which is
written last and whole, so nothing has to be renamed and object storage serves as well as a disk.
"""

from __future__ import annotations

import errno
import itertools
import logging
import secrets
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import locket

from dunsup.engine import settings
from dunsup.engine.cluster import leaving
from dunsup.engine.dataset import Dataset
from dunsup.engine.held import FORMAT_VERSION, Held
from dunsup.engine.identity import identity_of
from dunsup.engine.schedulers import is_aside
from dunsup.engine.sharing import require_shared
from dunsup.stopping import stopping_cleanly
from dunsup.storage.locations import Location, is_local, is_storage_error, make_folder, remove
from dunsup.storage.patience import patiently

_STATE = "state.npz"
# By default checkpoints are a minute apart, and further if they would take over 1/30 of the time.
_USUAL_SECONDS, _WORK_FOR_EACH_SAVE = 60.0, 30

_log = logging.getLogger(__name__)
_current: ContextVar[Checkpoint | None] = ContextVar("checkpoint", default=None)
_job_end: ContextVar[ExitStack | None] = ContextVar("job_end", default=None)


class Checkpoint:
    """The seed of one fit and the latest state of each of its loops, by the loop's path."""

    def __init__(self, folder: Location, seed: int) -> None:
        self._folder, self._saved_at, self._save_seconds = folder, time.monotonic(), 0.0
        self.seed = seed
        self.loops: dict[str, dict[str, Any]] = {}
        self._generations = _generations(folder)
        if whole := [path for path in self._generations if (path / _STATE).exists()]:
            self._restore(whole[-1])
        self._saved = self.loops

    def update(self, path: str, **entry: Any) -> None:
        """Note that a loop has finished an iteration, and save if that is due."""
        others = {
            other: loop for other, loop in self.loops.items() if not other.startswith(f"{path}/")
        }
        self.loops = others | {path: {"path": path, **entry}}
        interval = settings.checkpoint_interval()
        if interval is None:
            interval = max(_USUAL_SECONDS, _WORK_FOR_EACH_SAVE * self._save_seconds)
        if time.monotonic() - self._saved_at >= interval:
            self.save(going_on=True)

    def save(self, *, going_on: bool) -> bool:
        """Store the latest state, and say whether it is stored. A failure does not end the fit."""
        started = time.monotonic()
        try:
            if self.loops is not self._saved:
                self._store(going_on)
        except Exception as error:
            if not is_storage_error(error):
                raise
            warnings.warn(
                f"No checkpoint could be written in {self._folder}: {error}", stacklevel=2
            )
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - started
        return bool(self.loops) and self.loops is self._saved

    def _store(self, going_on: bool) -> None:
        from dunsup.storage.records import write_packed

        older, held = self._generations, _held_within(self.loops)
        number = int(older[-1].name.partition("-")[0]) + 1 if older else 0
        generation = self._folder / f"{number:09}-{secrets.token_hex(4)}"

        def set_apart(value: Any) -> Any:
            is_held = isinstance(value, Held)
            return {"held": held.index(value), "length": len(value)} if is_held else value

        record = {"seed": self.seed, "loops": _replaced(list(self.loops.values()), set_apart)}
        with ExitStack() as undo:
            undo.callback(_discard, generation)
            make_folder(generation)
            for index, values in enumerate(held):
                values.store(generation / f"held-{index}")
            write_packed(generation / _STATE, record, kind="checkpoint", version=FORMAT_VERSION)
            undo.pop_all()
        self._saved, self._generations = self.loops, [*older, generation]
        for index, values in enumerate(held if going_on else ()):
            values.cut_history(generation / f"held-{index}")
        if going_on or not held:  # Else a worker that is lost would still go back to those.
            self._generations = [generation]
            for path in older:
                _discard(path)

    def _restore(self, generation: Location) -> None:
        from dunsup.storage.records import read_packed

        def restored(value: Any) -> Any:
            if not (isinstance(value, dict) and value.keys() == {"held", "length"}):
                return value
            return Held.restored(generation / f"held-{value['held']}", value["length"])

        try:
            record = patiently(
                lambda: read_packed(generation / _STATE, kind="checkpoint", version=FORMAT_VERSION)
            )
            loops = _replaced(record["loops"], restored)
        except (ValueError, FileNotFoundError) as error:
            raise ValueError(
                f"Cannot resume: {str(error).rstrip('.')}. To start afresh, delete {self._folder}."
            ) from None
        self.seed, self.loops = record["seed"], {loop["path"]: loop for loop in loops}
        _log.info("Resuming from a checkpoint, %s.", self.position())

    def position(self) -> str:
        """How far the fit has come, in words."""
        loop = list(self.loops.values())[-1]
        return f"after iteration {loop['n_iter']:,} of {loop['path'].rpartition('/')[2]}"


@contextmanager
def checkpointed(name: str, parameters: dict[str, Any], data: Dataset, seed: int) -> Iterator[int]:
    """Checkpoint the loops of the body, if `dunsup.checkpoint-directory` is set.

    Gives the seed to use, which is that of the fit being resumed if there is one. Only a fit of
    the same name and parameters, on the same values and weights in the same blocks, is resumed.
    Ctrl-C, SIGTERM and a failure of storage or of the cluster save the last finished iteration.
    """
    directory = settings.checkpoint_directory()
    if directory is None or is_aside():
        yield seed
        return
    with ExitStack() as ending, stopping_cleanly():
        folder = ending.enter_context(
            _own_folder(directory, f"{name}-{identity_of(parameters, data)}")
        )
        checkpoint = Checkpoint(folder, seed)
        token = _current.set(checkpoint)
        try:
            yield checkpoint.seed
        except (KeyboardInterrupt, SystemExit, CancelledError, OSError):
            with leaving():
                is_saved = checkpoint.save(going_on=False)
            if is_saved:
                _log.info("Saved a checkpoint, %s. Run this again to go on.", checkpoint.position())
            raise
        finally:
            _current.reset(token)
        if job_end := _job_end.get():
            checkpoint.save(going_on=False)
            job_end.enter_context(ending.pop_all())


@contextmanager
def kept_to_the_end() -> Iterator[None]:
    """Keep the last checkpoint of each fit until the body has succeeded, outputs and all."""
    with ExitStack() as job_end:
        token = _job_end.set(job_end)
        try:
            yield
        finally:
            _job_end.reset(token)


def require_shared_directory() -> None:
    """Raise unless the workers see the checkpoint directory. Call it first if state is `Held`."""
    if directory := settings.checkpoint_directory():
        make_folder(directory)
        require_shared(directory, f"the checkpoint directory {directory}")


def current_checkpoint() -> Checkpoint | None:
    """The checkpoint of the running fit, if it has one."""
    return None if is_aside() else _current.get()


@contextmanager
def _own_folder(directory: Location, name: str) -> Iterator[Location]:
    """The folder of this name or, while the same fit is running elsewhere, one beside it.

    It is removed if the body succeeds, or leaves nothing to resume.
    """
    with ExitStack() as locks:
        for number in itertools.count():
            if _claim(folder := directory / f"{name}-{number}", locks):
                break
        try:
            yield folder
        except BaseException:
            with suppress(OSError):
                if not _generations(folder):
                    remove(folder)
            raise
        for generation in _generations(folder):
            _discard(generation)
        remove(folder)


def _claim(folder: Location, locks: ExitStack) -> bool:
    """Lock the folder where its storage has locks, and show that it can be written."""
    if not is_local(folder):
        (folder / "lock").write_bytes(b"")
        return True
    folder.mkdir(parents=True, exist_ok=True)
    try:
        locks.enter_context(locket.lock_file(str(folder / "lock"), timeout=0))
    except (locket.LockError, FileNotFoundError):
        return False
    except OSError as error:  # Lustre is often mounted without locks.
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    return True


def _generations(folder: Location) -> list[Location]:
    paths = folder.iterdir() if folder.exists() else ()
    return sorted((path for path in paths if path.name[:9].isdecimal()), key=str)


def _discard(generation: Location) -> None:
    remove(generation / _STATE)  # Should the process be killed next, what is left does not count.
    remove(generation)


def _held_within(tree: Any) -> list[Held]:
    found: list[Held] = []
    _replaced(tree, lambda value: found.append(value) if isinstance(value, Held) else value)
    return found


def _replaced(tree: Any, replace: Callable[[Any], Any]) -> Any:
    tree = replace(tree)
    if isinstance(tree, dict):
        return {key: _replaced(value, replace) for key, value in tree.items()}
    return [_replaced(value, replace) for value in tree] if isinstance(tree, list) else tree
