"""What a model records of the files that it came from and went to."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import fsspec
import xxhash

from dunsup.io.files import File, without_secrets

# What file systems call the time of a file's last change, and their other signs of one.
_TIMES = ("mtime", "LastModified", "last_modified", "updated", "Last-Modified")
_SIGNS = (*_TIMES, "created", "ETag", "etag")


def input_stamps(files: Sequence[File | str]) -> list[dict[str, Any]]:
    """The `name`, `size`, time of change (`modified`) and `version` of each file or store.

    The version changes whenever the content may have. It is None if the system gives no sign.
    """
    return [
        _stamp_of(file)
        if isinstance(file, str)
        else _stamp(file.name, file.system, file.path, file.is_store)
        for file in files
    ]


def output_stamp(path: Any) -> list[Any]:
    """The size and the time of change of an output, which its draft has too."""
    stamp = _stamp_of(path)
    return [stamp["size"], stamp["modified"]]


def digest(*values: Any) -> str:
    """A short name for plain values."""
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True, default=str).encode())


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _stamp_of(path: Any) -> dict[str, Any]:
    return _stamp(without_secrets(str(path)), *fsspec.url_to_fs(str(path)))


def _stamp(name: str, system: Any, path: str, is_store: bool = False) -> dict[str, Any]:
    entries = [system.info(path)]
    if is_store or entries[0]["type"] == "directory":
        entries = [entry for _, entry in sorted(system.find(path, detail=True).items())]
    signs = [[entry[key] for key in _SIGNS if entry.get(key)] for entry in entries]
    sizes = [entry["size"] or 0 for entry in entries]
    times = [_time(entry[key]) for entry in entries for key in _TIMES if entry.get(key)]
    names = [without_secrets(entry["name"]) for entry in entries]
    return {
        "name": name,
        "size": sum(sizes),
        "modified": max(times, default=None),
        "version": digest(names, sizes, signs) if signs and all(signs) else None,
    }


def _time(value: Any) -> str:
    value = datetime.fromtimestamp(value, UTC) if isinstance(value, int | float) else value
    return value.isoformat(timespec="microseconds") if isinstance(value, datetime) else str(value)
