"""Values that stay in memory while there is room, and are set aside on disk beyond that.

Spill files have no name, so only this process can reach them, and the system frees them however
the process ends.
"""

import mmap
import os
import pickle
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask.config
import distributed

from dunsup.engine import meter
from dunsup.engine.ledger import LEDGER, Worth
from dunsup.numerics.arrays import size_of

# Blocks share a file, to stay under the limit on open files.
_FILE_BYTES = 2**32
_CACHE_LINE = 64


def _folder() -> str | None:
    """A worker's own scratch folder, or else Dask's temporary directory."""
    try:
        return distributed.get_worker().local_directory
    except ValueError:
        return dask.config.get("temporary-directory", None)


class _SpillFile:
    def __init__(self) -> None:
        folder = _folder()
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
        self.stream = tempfile.TemporaryFile(prefix="dunsup-", dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.stream.close)

    def append(self, buffer: memoryview, alignment: int) -> int:
        start = self.stream.seek(-(-self.stream.tell() // alignment) * alignment)
        while buffer:
            buffer = buffer[self.stream.write(buffer) :]
        return start

    def free(self, start: int, length: int) -> None:
        """Give a range's space back before the file is closed, where the system can."""
        with suppress(OSError, AttributeError, ValueError):
            mmap.mmap(self.stream.fileno(), length, offset=start).madvise(mmap.MADV_REMOVE)


class _Mapping(mmap.mmap):
    owner: Any
    """Keeps the range from being freed while an array still lies in it."""


# Each thread appends to a file of its own, since writers of one file would take turns.
_threads = threading.local()


def _current_file() -> _SpillFile:
    file = _threads.file() if hasattr(_threads, "file") else None
    if file is None or file.stream.tell() > _FILE_BYTES:
        file = _SpillFile()
        _threads.file = weakref.ref(file)
    return file


class Spilled:
    """A value whose arrays are on disk. Making one raises `OSError` if the disk is full."""

    def __init__(self, value: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        # The pickle itself never leaves memory: only the arrays' raw bytes do.
        self._outline = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        self._file = _current_file()
        self._start = self._file.append(memoryview(b"\0"), mmap.ALLOCATIONGRANULARITY)
        self._spans = []
        for buffer in map(pickle.PickleBuffer.raw, buffers):
            start = self._file.append(buffer, _CACHE_LINE) - self._start if buffer else 0
            self._spans.append(slice(start, start + len(buffer)))
        self._length = self._file.stream.tell() - self._start
        self._process = os.getpid()
        meter.add("spilled", self._length)

    def __del__(self) -> None:
        if getattr(self, "_process", None) == os.getpid():  # A forked child shares the file.
            self._file.free(self._start, self._length)

    def open(self) -> Any:
        """The value, mapped and not copied. It is resident only for as long as it is in use."""
        descriptor = self._file.stream.fileno()
        mapped = _Mapping(descriptor, self._length, access=mmap.ACCESS_READ, offset=self._start)
        mapped.owner = self
        view = memoryview(mapped)
        return pickle.loads(self._outline, buffers=[view[span] for span in self._spans])


class Kept:
    """Holds arrays in memory while the ledger has room, and then on disk.

    If the disk is full too, a value that can be made again is dropped, and any other stays.
    """

    def __init__(
        self, value: Any, worth: Worth, limit: int, *, droppable: bool, borrowed: int = 0
    ) -> None:
        self.value, self.nbytes, self._droppable = value, size_of(value), droppable
        if self.nbytes > borrowed:
            LEDGER.admit(self, self.nbytes - borrowed, worth, limit)

    def open(self) -> Any:
        """The value, or None if it was dropped."""
        value = self.value
        return value.open() if isinstance(value, Spilled) else value

    def evict(self) -> None:
        try:
            self.value = Spilled(self.value)
        except OSError:
            if self._droppable:
                self.value = None
