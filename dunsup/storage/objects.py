"""Publishing on object storage, where one object appears whole but no folder can be renamed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from dunsup.storage.locations import Location, is_local
from dunsup.storage.patience import patiently

INCOMPLETE = "part-incomplete.parquet"
"""It lies in a folder while that is being filled, and is no Parquet, so any reader stops at it."""

# A Zarr store is none without these, so they are the first to go and the last to come.
_METADATA = "zarr.json"


class Upload(NamedTuple):
    """A finished draft: a local file, or a folder in the target's own store."""

    draft: Location
    target: Location
    names: list[str]
    """Those of a folder's files."""

    @classmethod
    def of(cls, draft: Location, target: Location) -> Upload:
        if is_local(draft) and not draft.is_file():
            raise IsADirectoryError(f"Cannot write {target}: the output is not a single file.")
        return cls(draft, target, [] if is_local(draft) else _files_within(draft))


def require_bucket(location: Location) -> None:
    """Raise unless the location lies within a bucket that exists."""
    bucket, _, key = location.path.lstrip("/").partition("/")
    if not key:
        raise ValueError(f"{location} is a bucket. Name something within it.")
    if set("*?[") & set(key):  # fsspec would take it for a pattern, and delete what matches.
        raise ValueError(f"Cannot write {location}: a URL with *, ? or [ in it is a pattern.")
    try:
        location.fs.info(bucket)
    except FileNotFoundError:
        raise FileNotFoundError(f"Cannot write {location}: there is no bucket {bucket}.") from None
    except PermissionError:  # Rights are often given for one folder of a bucket.
        pass


def require_deleting(file: Location) -> None:
    """Raise unless objects can be deleted here. s3fs says nothing when that is denied."""
    file.write_bytes(b"")
    file.unlink()
    if file.exists():
        raise PermissionError("the right to delete objects is missing")


def holds_output(location: Location) -> bool:
    """Whether anything is there, other than what a writer left when it was killed."""
    if (location / INCOMPLETE).exists():
        return False
    return location.is_file() or bool(_files_within(location))


def publish(uploads: Sequence[Upload]) -> None:
    """Replace each target. The folders count as incomplete until all have been filled."""
    folders = [upload for upload in uploads if not is_local(upload.draft)]
    for _, target, _ in folders:
        (target / INCOMPLETE).write_text("The job that wrote this folder has not finished.\n")
    for draft, target, names in folders:
        patiently(partial(_clear, target))
        _copy(draft, target, [name for name in names if not name.endswith(_METADATA)])
    for draft, target, _ in uploads:
        if is_local(draft):
            patiently(partial(target.fs.put_file, str(draft), target.path))
            _clear(target)
    for draft, target, names in folders:
        _copy(draft, target, [name for name in names if name.endswith(f"/{_METADATA}")])
        _copy(draft, target, [name for name in names if name == _METADATA])
    for _, target, _ in folders:
        (target / INCOMPLETE).unlink()


def _files_within(folder: Location) -> list[str]:
    prefix = f"{folder.path}/"
    return [p.removeprefix(prefix) for p in folder.fs.find(folder.path) if p.startswith(prefix)]


def _clear(folder: Location) -> None:
    names = set(_files_within(folder)) - {INCOMPLETE}
    metadata = {name for name in names if name.endswith((_METADATA, ".zarray", ".zgroup"))}
    for group in filter(None, [metadata, names - metadata]):
        folder.fs.rm([f"{folder.path}/{name}" for name in group])


def _copy(source: Location, target: Location, names: Sequence[str]) -> None:
    if names:
        sources, targets = ([f"{f.path}/{name}" for name in names] for f in (source, target))
        patiently(partial(target.fs.copy, sources, targets, on_error="raise"))
