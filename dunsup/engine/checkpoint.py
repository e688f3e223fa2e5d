"""Checkpoints: the states of a fit's loops, stored so that a killed fit can go on."""

from __future__ import annotations

import itertools
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import locket
import numpy as np
import xxhash

from dunsup.engine import settings
from dunsup.engine.block import Block
from dunsup.engine.dataset import Dataset
from dunsup.engine.held import FORMAT_VERSION, Held
from dunsup.engine.schedulers import is_aside
from dunsup.storage.atomic import staged

_current: ContextVar[Checkpoint | None] = ContextVar("checkpoint", default=None)


class Checkpoint:
    """The seed of one fit and the latest state of each of its loops, by the loop's path."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._folder, self._saved_at = folder.absolute(), time.monotonic()
        self.seed = seed
        self.loops: dict[str, dict[str, Any]] = {}
        if stored := self.stored():
            from dunsup.storage.records import read_record

            record = read_record(stored[-1], kind="checkpoint", version=FORMAT_VERSION)
            loops = _replaced(record["loops"], lambda value: _restored(value, stored[-1]))
            self.seed, self.loops = record["seed"], {loop["path"]: loop for loop in loops}

    def update(self, path: str, **entry: Any) -> None:
        """Note that a loop has finished an iteration, and save if that is due."""
        self.loops = {
            other: loop for other, loop in self.loops.items() if not other.startswith(f"{path}/")
        }
        self.loops[path] = {"path": path, **entry}
        if time.monotonic() - self._saved_at >= settings.checkpoint_interval():
            self.save()

    def save(self) -> None:
        """Store a new checkpoint whole, and only then remove the older ones."""
        from dunsup.storage.records import write_record

        older = self.stored()
        number = int(older[-1].stem) + 1 if older else 0
        held: list[Held] = []

        def set_apart(value: Any) -> Any:
            if not isinstance(value, Held):
                return value
            held.append(value)
            return {"held": len(held) - 1, "length": len(value)}

        record = {"seed": self.seed, "loops": _replaced(list(self.loops.values()), set_apart)}
        with staged(target := self._folder / f"{number:09}.zarr") as (draft,):
            write_record(draft, record, kind="checkpoint", version=FORMAT_VERSION)
            for index, values in enumerate(held):
                values.store(draft / f"held-{index}")
        for index, values in enumerate(held):
            values.cut_history(target / f"held-{index}")
        for path in older:
            shutil.rmtree(path, ignore_errors=True)
        self._saved_at = time.monotonic()

    def remove(self) -> None:
        """Delete what this fit has stored."""
        # The rename takes all out of use at once, should the process be killed while deleting.
        if self._folder.exists():
            finished = self._folder.with_name(f".{self._folder.name}.finished")
            shutil.rmtree(finished, ignore_errors=True)
            shutil.rmtree(self._folder.rename(finished), ignore_errors=True)

    def stored(self) -> list[Path]:
        """The whole checkpoints in the folder, the newest last."""
        return sorted(self._folder.glob("[0-9]*.zarr"))


@contextmanager
def checkpointed(name: str, parameters: dict[str, Any], data: Dataset, seed: int) -> Iterator[int]:
    """Checkpoint the loops of the body, if `dunsup.checkpoint-directory` is set.

    Gives the seed to use, which is that of the fit being resumed if there is one. Only a fit of
    the same name and parameters, on the same values and weights in the same blocks, is resumed.
    """
    directory = settings.checkpoint_directory()
    if directory is None or is_aside():
        yield seed
        return
    identity = _digest([sorted(parameters.items()), data.sum(_fingerprint)])
    with _own_folder(directory, f"{name}-{identity}") as folder:
        checkpoint = Checkpoint(folder, seed)
        token = _current.set(checkpoint)
        try:
            yield checkpoint.seed
        except BaseException:
            if not checkpoint.stored():
                checkpoint.remove()
            raise
        finally:
            _current.reset(token)
        checkpoint.remove()


@contextmanager
def _own_folder(directory: Path, name: str) -> Iterator[Path]:
    """The folder of this name or, while the same fit is running elsewhere, one beside it."""
    for number in itertools.count():
        folder = directory / f"{name}-{number}"
        folder.mkdir(parents=True, exist_ok=True)
        lock = locket.lock_file(str(folder / "lock"), timeout=0)
        with suppress(locket.LockError, FileNotFoundError):
            lock.acquire()
            break
    try:
        yield folder
    finally:
        lock.release()


def current_checkpoint() -> Checkpoint | None:
    """The checkpoint of the running fit, if it has one."""
    return None if is_aside() else _current.get()


def _replaced(tree: Any, replace: Callable[[Any], Any]) -> Any:
    tree = replace(tree)
    if isinstance(tree, dict):
        return {key: _replaced(value, replace) for key, value in tree.items()}
    return [_replaced(value, replace) for value in tree] if isinstance(tree, list) else tree


def _restored(value: Any, path: Path) -> Any:
    if isinstance(value, dict) and value.keys() == {"held", "length"}:
        return Held.restored(path / f"held-{value['held']}", value["length"])
    return value


def _fingerprint(block: Block) -> list[str]:
    values: Any = block.values
    arrays = (
        [values] if isinstance(values, np.ndarray) else [values.data, values.indices, values.indptr]
    )
    return [_digest([values.shape, *arrays, block.weights])]


def _digest(value: Any) -> str:
    if isinstance(value, list | tuple):
        return xxhash.xxh3_128_hexdigest(",".join(map(_digest, value)).encode())
    if hasattr(value, "__array__"):
        array = np.ascontiguousarray(value)
        content = xxhash.xxh3_128_hexdigest(array.reshape(-1).view(np.uint8).data)
        return _digest([array.shape, array.dtype.str, content])
    return xxhash.xxh3_128_hexdigest(repr(value).encode())
