"""From what a user types to the files that it means."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dunsup.storage.atomic import ZARR_MARKERS, PathLike

Paths: TypeAlias = PathLike | Iterable[PathLike]

# Such folders keep the files of deleted rows, and only their logs tell which those are.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
# Cell Ranger's files for one matrix, whose names may all start with that of their sample.
_OF_CELL_RANGER = re.compile(r"(.*)(matrix\.mtx|barcodes\.tsv|features\.tsv|genes\.tsv)(\.gz)?")
_SMALL_FETCH = 2**16


class File(NamedTuple):
    """A file, or the folder of a Zarr store, which any worker can open."""

    system: Any
    path: str
    """Absolute."""
    name: str
    """As messages give it."""
    size: int
    is_store: bool = False
    folder: str = ""
    """The path of the folder that was named as the input, if the file was found in one."""

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    def open(self, *, in_order: bool = True) -> IO[bytes]:
        """A stream. Unless it is read `in_order`, it fetches little more than it is asked for."""
        if self.is_local:
            return Path(self.path).open("rb")
        ahead = {} if in_order else {"block_size": _SMALL_FETCH}
        return self.system.open(self.path, "rb", **ahead)

    def read(self, start: int, stop: int) -> bytes:
        """The bytes of a range, as far as the file reached when it was found."""
        stop = min(stop, self.size)
        with self.reading():
            content = (
                self.system.cat_file(self.path, start=start, end=stop) if start < stop else b""
            )
        if len(content) < stop - start:
            raise self.damaged("it has become shorter since it was opened")
        return content

    def is_unchanged(self) -> bool:
        """Whether this process sees the file, and at the size at which it was found."""
        self.system.invalidate_cache()
        return self.system.exists(self.path) and (
            self.is_store or self.system.size(self.path) == self.size
        )

    def damaged(self, reason: object) -> ValueError:
        return ValueError(f"{self.name} is damaged or incomplete: {str(reason).rstrip('. ')}.")

    @contextmanager
    def reading(self, *damage: type[Exception]) -> Iterator[None]:
        """Name the file in the system's errors, and in these, by which a decoder shows damage."""
        caught: tuple[type[Exception], ...] = (OSError, *damage)
        try:
            yield
        except caught as error:
            if isinstance(error, OSError) and (error.errno or not damage):
                reason = os.strerror(error.errno) if error.errno else error
                raise type(error)(f"Cannot read {self.name}: {reason}.") from None
            if isinstance(error, MemoryError):
                raise
            raise self.damaged(error) from None


def find_files(paths: Paths, is_data: Callable[[File], bool]) -> list[File]:
    """The files that paths, globs and folders name, in natural order and each once.

    Within a folder, what `is_data` rejects is skipped with a warning.
    """
    typed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not typed:
        raise ValueError("No input is given.")
    found = {
        (file.system, file.path): file for path in typed for file in _find(os.fspath(path), is_data)
    }
    # The names of a matrix's cells and genes are no data of their own.
    for file in list(found.values()):
        for companion in companions(file).values():
            found.pop((companion.system, companion.path), None)
    return sorted(found.values(), key=_natural_order)


def companions(file: File) -> dict[str, File]:
    """The `barcodes` and `features` that stand beside a matrix, if it is one of Cell Ranger's."""
    path, name = _OF_CELL_RANGER.fullmatch(file.path), _OF_CELL_RANGER.fullmatch(file.name)
    if not (path and name and path[2] == "matrix.mtx"):
        return {}
    found = {}
    for kind, zipped in product(["barcodes", "genes", "features"], ["", ".gz"]):
        if file.system.isfile(beside := f"{path[1]}{kind}.tsv{zipped}"):
            size, shown = file.system.size(beside), f"{name[1]}{kind}.tsv{zipped}"
            found[kind.replace("genes", "features")] = File(file.system, beside, shown, size)
    return found


def without_secrets(url: str) -> str:
    """A URL without its user, password and signature, to be shown or stored."""
    return re.sub(r"(?<=://)[^/]*@", "", re.sub(r"(https?://[^?]*)\?.*", r"\1", url))


def _find(typed: str, is_data: Callable[[File], bool]) -> list[File]:
    if not typed:
        raise ValueError("An input's name is empty.")
    shown = without_secrets(typed)
    try:
        system, path = fsspec.url_to_fs(typed)
    except ImportError as error:
        advice = ' Install the extra "s3" of dunsup.' * typed.startswith("s3")
        raise ValueError(f"Cannot read {shown}: {str(error).rstrip('.')}.{advice}") from None
    system.invalidate_cache()  # An object store's client remembers listings.
    if system.exists(path):  # A name with brackets in it is a name before it is a pattern.
        matches = [path]
    elif re.search(r"[*?[]", path):
        depth = len(path[: re.split(r"[*?[]", path)[0].rfind("/") + 1])
        matches = [
            match for match in system.glob(path) if not _is_hidden(match[depth:], path[depth:])
        ]
        if not matches:
            raise FileNotFoundError(f"No file matches {shown}.")
    else:
        raise FileNotFoundError(f"{shown} does not exist.")

    def name_of(path: str) -> str:
        if not isinstance(system, LocalFileSystem):
            return without_secrets(system.unstrip_protocol(path))
        is_below = not Path(typed).is_absolute() and Path(path).is_relative_to(Path.cwd())
        return str(Path(path).relative_to(Path.cwd())) if is_below else path

    files: list[File] = []
    skipped: list[File] = []
    for match in matches:
        for file in _walk(system, match, name_of):
            is_marker = file.size == 0 and _is_hidden(file.path.rpartition("/")[2])
            if not is_marker:  # A shell's glob hands over _SUCCESS with the parts.
                file = file if file.path == match.rstrip("/") else file._replace(folder=match)
                (files if not file.folder or is_data(file) else skipped).append(file)
    if skipped and not files:
        return skipped  # Opening these says what is wrong with them.
    if skipped:
        warnings.warn(
            f"Skipped {len(skipped):,} of the files in {shown}, such as {skipped[0].name}: "
            "their format is not one that dunsup reads.",
            stacklevel=2,
        )
    if not files and system.isdir(path):
        raise FileNotFoundError(f"The folder {shown} holds no data files.")
    return files


def _walk(system: Any, path: str, name_of: Callable[[str], str]) -> Iterator[File]:
    path = path.rstrip("/")
    file = File(system, path, name_of(path), 0)
    with file.reading():
        details = system.info(path)
    if details["type"] == "other" or (details["type"] == "file" and details["size"] is None):
        raise ValueError(f"{file.name} is a stream of unknown length. Save it as a file first.")
    if details["type"] != "directory":
        yield file._replace(size=details["size"])
    elif path.lower().endswith(".zarr") or any(system.exists(f"{path}/{m}") for m in ZARR_MARKERS):
        yield file._replace(is_store=True)
    else:
        with file.reading():
            entries = system.ls(path, detail=False)
        for entry in entries:
            name = entry.rstrip("/").rpartition("/")[2]
            if name in _TABLE_LOGS:
                raise ValueError(
                    f"{file.name} is a {_TABLE_LOGS[name]} table, whose files may hold deleted "
                    "rows. Export it as plain Parquet."
                )
            if not _is_hidden(name):
                yield from _walk(system, entry, name_of)


def _is_hidden(path: str, pattern: str = "") -> bool:
    """Whether a part of the path starts with . or _, unless the pattern asks for such a name."""
    if any(part.startswith((".", "_")) for part in pattern.split("/")):
        return False
    # A partition's folder, such as _day=1, is data.
    return any(part.startswith((".", "_")) and "=" not in part for part in path.split("/"))


def _natural_order(file: File) -> tuple[list[list[str | int]], str]:
    def key(name: str) -> list[str | int]:
        runs = re.split(r"([0-9]+)", name)
        return [int(run) if index % 2 else run for index, run in enumerate(runs)]

    return list(map(key, file.path.split("/"))), file.path
