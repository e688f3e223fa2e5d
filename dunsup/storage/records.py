"""Records: nested dictionaries, lists, scalars and arrays, stored as a Zarr group without pickles.

The group's attribute `dunsup` holds the kind of record, its format version, and the record as
JSON, in which `{"$array": name}` stands for an array of the group.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from dunsup.storage.atomic import PathLike

# Models have few large arrays, and Zarr's own guess would cut them into many small files.
_CHUNK_BYTES = 2**26
_MOST_STRINGS_INLINE = 1000


def write_record(path: Path, record: dict[str, Any], *, kind: str, version: int) -> None:
    """Write a new group at `path`. Raises `TypeError` for a value that a record cannot hold."""
    arrays: dict[str, np.ndarray] = {}
    document = _encode(record, "", arrays)
    header = {"kind": kind, "version": version, "record": document}
    group = zarr.create_group(path, attributes={"dunsup": header})
    for name, array in arrays.items():
        chunks = [max(1, length) for length in array.shape]
        if chunks:
            chunks[0] = max(1, chunks[0] // (1 + array.nbytes // _CHUNK_BYTES))
        group.create_array(
            name,
            data=array,
            chunks=tuple(chunks),
            compressors=[ZstdCodec(level=1), Crc32cCodec()],
            config={"write_empty_chunks": True},
        )


def read_record(path: PathLike, *, kind: str, version: int) -> dict[str, Any]:
    """Read a whole record of this kind, or raise a `ValueError` that says what is wrong."""
    folder = Path(path).expanduser()
    if not folder.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    try:
        group = zarr.open_group(folder, mode="r")
        header: Any = group.attrs["dunsup"]
        found_kind, found_version = header["kind"], header["version"]
    except (OSError, ValueError, KeyError, TypeError):
        found_kind = found_version = None
    if found_kind != kind:
        raise ValueError(f"{path} is not a dunsup {kind}.")
    if found_version != version:
        raise ValueError(
            f"{path} has format version {found_version}, and this dunsup reads version "
            f"{version}. Upgrade dunsup."
        )
    try:
        return _decode(header["record"], group)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    def children(items: Any) -> dict[Any, Any]:
        prefix = f"{name}." if name else ""
        return {key: _encode(item, f"{prefix}{key}", arrays) for key, item in items}

    match value:
        case np.ndarray() if value.dtype.kind in "biuf":
            arrays[name] = value
            return {"$array": name}
        case np.ndarray() if value.ndim == 1 and all(isinstance(item, str) for item in value):
            if len(value) <= _MOST_STRINGS_INLINE:
                return {"$strings": value.tolist()}
            arrays[name] = np.frombuffer(json.dumps(value.tolist()).encode(), np.uint8)
            return {"$strings": name}
        case np.generic() if value.dtype.kind in "biuf":
            return {"$scalar": [value.dtype.name, _encode(value.item(), name, arrays)]}
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return list(children(enumerate(value)).values())
        case tuple():
            return {"$tuple": list(children(enumerate(value)).values())}
        case dict() if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return children(value.items())
    raise TypeError(f"{name.rpartition('.')[2]} is a {type(value).__name__}")


def _decode(document: Any, group: zarr.Group) -> Any:
    match document:
        case {"$array": str(name)}:
            return _read_array(group, name)
        case {"$strings": list(strings)}:
            return np.array(strings, dtype=object)
        case {"$strings": str(name)}:
            return np.array(json.loads(_read_array(group, name).tobytes()), dtype=object)
        case {"$scalar": [str(dtype), number]}:
            return np.dtype(dtype).type(_decode(number, group))
        case {"$float": str(number)}:
            return float(number)
        case {"$tuple": list(items)}:
            return tuple(_decode(items, group))
        case list():
            return [_decode(item, group) for item in document]
        case dict():
            return {key: _decode(item, group) for key, item in document.items()}
    return document


def _read_array(group: zarr.Group, name: str) -> np.ndarray:
    array = group.get(name)
    # Zarr would read a missing chunk as zeros.
    if not isinstance(array, zarr.Array) or array.nchunks_initialized < array.nchunks:
        raise ValueError(f"the array {name} is missing, in whole or in part.")
    return np.asarray(array[...])
