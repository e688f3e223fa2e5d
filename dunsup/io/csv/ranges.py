"""A file's text in ranges of whole records, each of which a task can get by itself."""

from __future__ import annotations

import codecs
import threading
import uuid
import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from dunsup.engine import settings
from dunsup.io.csv.records import LONGEST_CELL, Dialect
from dunsup.io.files import File

LONGEST_RECORD = 2**26
UTF8 = "utf-8"

_GZIP_FORMAT = 16 + zlib.MAX_WBITS
# zlib copies what it has not yet used of its input at the end of each gzip member.
_FEED_BYTES = 2**16
# A range of a gzip file may turn out this many times larger than a block.
_GZIP_LEEWAY = 8


class Storage(NamedTuple):
    """How a file's bytes hold its text."""

    is_gzip: bool
    encoding: str = UTF8

    def as_utf8(self, file: File, stored: bytes, state: Any, *, is_last: bool) -> tuple[bytes, Any]:
        """Some unpacked bytes as UTF-8, and the decoder's state after them, given that before."""
        if self.encoding == UTF8:
            return stored, None
        decoder = codecs.getincrementaldecoder(self.encoding)()
        if state is not None:
            decoder.setstate(state)
        try:
            return decoder.decode(stored, is_last).encode(), decoder.getstate()
        except UnicodeError:
            raise ValueError(
                f"{file.name} is not text in {self.encoding}. Name its encoding in --encoding."
            ) from None


@dataclass(frozen=True)
class Ranges:
    """Range i ends with the last record that is whole after i + 1 steps through the file."""

    file: File
    dialect: Dialect
    skip: int
    """The bytes of text before the first row, with a header and a byte-order mark."""
    skipped_lines: int
    step: int

    def __len__(self) -> int:
        return -(-self.file.size // self.step)

    def text(self, index: int) -> bytes:
        return self.file.read(self._boundary(index), self._boundary(index + 1))

    def first_line(self, index: int) -> int:
        """The number of a range's first line. All before it is read, so this is for errors."""
        before = (self.text(earlier).count(self.dialect.newline) for earlier in range(index))
        return 1 + self.skipped_lines + sum(before)

    def _boundary(self, index: int) -> int:
        offset, look = index * self.step, LONGEST_CELL // 16
        if index == len(self):
            return self.file.size
        while offset - look > self.skip:
            if end := self.dialect.likely_end(self.file.read(offset - look, offset)):
                return offset - look + end
            if look > LONGEST_RECORD:
                raise too_long(self.file)
            look = max(2 * look, LONGEST_CELL + look)
        return self.skip + self.dialect.last_end(self.file.read(self.skip, offset))


class Inflater:
    """Decompresses a gzip file of any number of members, a slice at a time."""

    def __init__(self, file: File, member: Any = None) -> None:
        self._file, self._member = file, member

    def copy(self) -> Inflater:
        return Inflater(self._file, self._member and self._member.copy())

    def inflate(self, start: int, stop: int, most: int) -> list[bytes]:
        """The text that these bytes of the file add, of which there may be `most` bytes."""
        stored, texts = self._file.read(start, stop), []
        for first in range(0, len(stored), _FEED_BYTES):
            rest = stored[first : first + _FEED_BYTES]
            while rest := rest if self._member else rest.lstrip(b"\0"):
                member = self._member or zlib.decompressobj(_GZIP_FORMAT)
                with self._file.reading(zlib.error):
                    texts.append(member.decompress(rest))
                self._member, rest = (None, member.unused_data) if member.eof else (member, b"")
                most -= len(texts[-1])
            if most < 0:
                raise MemoryError(
                    f"A part of {self._file.name} is packed far more tightly than its start, and "
                    "would not fit a block. Unpack the file with gunzip first."
                )
        if stop >= self._file.size and self._member:
            raise self._file.damaged("its gzip stream breaks off")
        return texts


class _Snapshot(NamedTuple):
    """All that is needed to go on from the start of a range."""

    inflater: Inflater
    decoder_state: Any
    unfinished: bytes
    """The start of a record whose end is still to come."""
    skip: int


@dataclass(frozen=True)
class ForwardRanges(Ranges):
    """Ranges of a file that is gzipped or is not UTF-8. The steps are through its stored bytes.

    Such a file can only be read forwards. Each process keeps a snapshot of the decoders, about
    40 kB, at the start of every range that it has come to, so no range is decoded more than twice
    in the first pass and once in later ones, in whatever order the tasks run.
    """

    storage: Storage
    most_text: int
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def text(self, index: int) -> bytes:
        if len(self) == 1:
            return self._advance(self._start(), 0)[0]
        lock, snapshots = _snapshots(self.key)
        if index + 1 >= len(snapshots):
            with lock:
                if not snapshots:
                    snapshots.append(self._start())
                for frontier in range(len(snapshots) - 1, index + 1):
                    text, snapshot = self._advance(snapshots[frontier], frontier)
                    snapshots.append(snapshot)
                    if frontier == index:
                        return text
        return self._advance(snapshots[index], index)[0]

    def _start(self) -> _Snapshot:
        return _Snapshot(Inflater(self.file), None, b"", self.skip)

    def _advance(self, snapshot: _Snapshot, index: int) -> tuple[bytes, _Snapshot]:
        inflater, start = snapshot.inflater.copy(), index * self.step
        is_last, stop = index + 1 == len(self), start + self.step
        if self.storage.is_gzip:
            text = b"".join(inflater.inflate(start, stop, self.most_text))
        else:
            text = self.file.read(start, stop)
        text, state = self.storage.as_utf8(self.file, text, snapshot.decoder_state, is_last=is_last)
        text = snapshot.unfinished + text
        text, skip = text[snapshot.skip :], max(0, snapshot.skip - len(text))
        end = len(text) if is_last else self.dialect.last_end(text)
        if len(text) - end > LONGEST_RECORD:
            raise too_long(self.file)
        return text[:end], _Snapshot(inflater, state, text[end:], skip)


def ranges_of(
    file: File, dialect: Dialect, skip: int, skipped_lines: int, count: int, storage: Storage
) -> Ranges:
    """A file in about this many ranges."""
    step = max(1, -(-file.size // max(1, count)))
    if storage == Storage(is_gzip=False):
        return Ranges(file, dialect, skip, skipped_lines, step)
    most = _GZIP_LEEWAY * max(settings.block_size(), 2**25)
    return ForwardRanges(file, dialect, skip, skipped_lines, step, storage, most)


@lru_cache(maxsize=64)
def _snapshots(key: str) -> tuple[threading.Lock, list[_Snapshot]]:
    return threading.Lock(), []


def too_long(file: File) -> ValueError:
    """The error for a record whose end is not found."""
    return ValueError(
        f"{file.name} has a row of more than {LONGEST_RECORD // 2**20} MiB, or a quote that is "
        "never closed."
    )
