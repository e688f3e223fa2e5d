"""Where things are stored: at a local path, or at a URL of object storage."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias
from uuid import uuid4

PathLike: TypeAlias = str | os.PathLike[str]
Location: TypeAlias = Any
"""A `Path`, or for a URL a `upath.UPath`, which has the same methods. Both go to workers."""

# The packages behind fsspec whose errors are not the system's.
_CLIENTS = ("botocore", "aiobotocore", "aiohttp")


def locate(typed: PathLike) -> Location:
    """The absolute location that a user's path or URL names."""
    if hasattr(typed, "protocol"):
        return typed
    name = os.fspath(typed).removeprefix("file://")
    if "://" not in name:
        return Path(name).expanduser().absolute()
    from upath import UPath

    try:
        # Other processes write here too, so no listing is remembered.
        (location := UPath(name.rstrip("/"), use_listings_cache=False)).fs  # noqa: B018
    except (ImportError, ValueError) as error:
        advice = ' Install the extra "s3" of dunsup.' * name.startswith("s3")
        raise ValueError(f"Cannot use {name}: {str(error).rstrip('.')}.{advice}") from None
    return location


def is_local(location: Location) -> bool:
    """Whether it is a path of this machine's file system."""
    return isinstance(location, Path)


def is_storage_error(error: BaseException) -> bool:
    """Whether a file system or the client of an object store has raised this."""
    return isinstance(error, OSError) or type(error).__module__.partition(".")[0] in _CLIENTS


def zarr_store(location: Location, *, read_only: bool = False) -> Any:
    """The Zarr store at a location."""
    from zarr.storage import FsspecStore, LocalStore

    if is_local(location):
        return LocalStore(location, read_only=read_only)
    return FsspecStore.from_mapper(location.fs.get_mapper(location.path), read_only=read_only)


def make_folder(location: Location) -> None:
    """Make a local folder. Object stores have none, and s3fs might try to make the bucket."""
    if is_local(location):
        location.mkdir(parents=True, exist_ok=True)


def remove(location: Location) -> None:
    """Delete a file, or a folder with all that it holds, as far as that can be done."""
    import fsspec

    system = fsspec.filesystem("file") if is_local(location) else location.fs
    with suppress(OSError):
        system.rm(str(location) if is_local(location) else location.path, recursive=True)


@contextmanager
def whole_file(location: Location) -> Iterator[IO[bytes]]:
    """Give a stream whose bytes replace the file once the body has succeeded, and not before."""
    if not is_local(location):
        stream = location.fs.open(location.path, "wb", autocommit=False)
        try:
            with stream:
                yield stream
        except BaseException:
            stream.discard()
            raise
        stream.commit()
        return
    draft = location.with_name(f".{uuid4().hex}.partial")
    try:
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(location)
    finally:
        draft.unlink(missing_ok=True)
