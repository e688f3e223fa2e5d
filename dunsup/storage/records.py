"""Records: nested dictionaries, lists, scalars and arrays, stored without pickles.

A header holds the kind of record, its format version, and the record as JSON, in which
`{"$array": name}` stands for an array, and `{"$rows": name}` for one that may exceed memory.
A record that people look into is a Zarr group, with the
header in its attribute `dunsup`. One that is written often is packed into a single npz file.
"""

import json
import math
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import xxhash
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from dunsup.storage.locations import Location, PathLike, locate, whole_file, zarr_store

# Models have few large arrays, and Zarr's own guess would cut them into many small files.
_CHUNK_BYTES = 2**26
_STREAMED_CHUNK_BYTES = 2**21
_MOST_STRINGS_INLINE = 1000
_HEADER = "dunsup"
# What Zarr, NumPy and JSON raise for metadata that make no sense.
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError)
# Zstandard packs no more bytes than this into one.
_TIGHTEST_PACKING = 2**15


class Streamed(NamedTuple):
    """An array that is written a few rows at a time. It is read back as `StoredRows`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: Iterable[np.ndarray]


class StoredRows:
    """A streamed array, left in its group. Reading a slice checks that it still is what it was."""

    def __init__(self, array: zarr.Array) -> None:
        self.shape, self.dtype, self.chunks = array.shape, array.dtype, array.chunks
        self.nbytes, self._place, self._digest = (
            array.nbytes,
            array.store_path,
            array.attrs["digest"],
        )

    def __getitem__(self, rows: slice) -> Any:
        # An array that was opened earlier would read zeros from a group that is gone.
        try:
            with suppress(FileNotFoundError):
                array = zarr.open_array(self._place, mode="r")
                if array.attrs.get("digest") == self._digest:
                    return array[rows]
        except _DAMAGE as error:
            raise _damaged(self._place, error) from error
        raise ValueError(
            f"The model's rows are read from {self._place}, which has been removed or replaced, "
            "or which a worker cannot see."
        )


def write_record(path: Location, record: dict[str, Any], *, kind: str, version: int) -> None:
    """Write a new group at `path`. Raises `TypeError` for a value that a record cannot hold."""
    header, arrays = _taken_apart(record, kind, version)
    group = zarr.create_group(zarr_store(path), attributes={_HEADER: header})
    for name, array in arrays.items():
        if isinstance(array, Streamed):
            stored, start = _create_array(group, name, array, _STREAMED_CHUNK_BYTES), 0
            digest = xxhash.xxh3_128()
            for piece in array.pieces:
                digest.update(piece.data)
                stored[start : start + len(piece)] = piece
                start += len(piece)
            stored.attrs["digest"] = digest.hexdigest()
        else:
            _create_array(group, name, array, _CHUNK_BYTES)[...] = array


def read_record(path: PathLike, *, kind: str, version: int) -> dict[str, Any]:
    """Read a whole record of this kind, or raise a `ValueError` that says what is wrong."""
    if not (folder := locate(path)).exists():
        raise FileNotFoundError(f"{path} does not exist.")
    try:
        group = zarr.open_group(zarr_store(folder, read_only=True), mode="r")
        header = group.attrs[_HEADER]
    except (FileNotFoundError, NotADirectoryError, *_DAMAGE):
        raise ValueError(f"{path} is not a dunsup {kind}.") from None
    return _put_together(path, header, partial(_open_array, group), kind, version)


def write_packed(path: Location, record: dict[str, Any], *, kind: str, version: int) -> None:
    """Write a record as one file, which is whole or absent."""
    header, arrays = _taken_apart(record, kind, version)
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with whole_file(path) as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def read_packed(path: Location, *, kind: str, version: int) -> dict[str, Any]:
    """Read what `write_packed` has written."""
    with path.open("rb") as stream:
        try:
            arrays = dict(np.load(stream, allow_pickle=False))
            header = json.loads(arrays[_HEADER].tobytes())
        except (zipfile.BadZipFile, EOFError, ValueError, KeyError) as error:
            raise _damaged(path, error) from error
    return _put_together(path, header, arrays.__getitem__, kind, version)


def _taken_apart(record: dict[str, Any], kind: str, version: int) -> tuple[Any, dict[str, Any]]:
    arrays: dict[str, Any] = {}
    return {"kind": kind, "version": version, "record": _encode(record, "", arrays)}, arrays


def _put_together(
    path: PathLike, header: Any, array: Callable[[str], Any], kind: str, version: int
) -> dict[str, Any]:
    if not isinstance(header, dict) or header.get("kind") != kind:
        raise ValueError(f"{path} is not a dunsup {kind}.")
    if header.get("version") != version:
        raise ValueError(
            f"{path} has format version {header.get('version')}, and this dunsup reads version "
            f"{version}. Upgrade dunsup."
        )
    try:
        return _decode(header["record"], array)
    except (OSError, *_DAMAGE) as error:
        raise _damaged(path, error) from error


def _damaged(place: object, error: Exception) -> ValueError:
    return ValueError(f"{place} is damaged: {str(error).rstrip('.')}.")


def _encode(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    def children(items: Any) -> dict[Any, Any]:
        prefix = f"{name}." if name else ""
        return {key: _encode(item, f"{prefix}{key}", arrays) for key, item in items}

    match value:
        case Streamed():
            arrays[name] = value
            return {"$rows": name}
        case np.ndarray() if value.dtype.kind in "biuf":
            arrays[name] = value
            return {"$array": name}
        case np.ndarray() if value.ndim == 1 and all(isinstance(item, str) for item in value):
            if len(value) <= _MOST_STRINGS_INLINE:
                return {"$strings": value.tolist()}
            arrays[name] = np.frombuffer(json.dumps(value.tolist()).encode(), np.uint8)
            return {"$strings": name}
        case scipy.sparse.csr_array():
            parts = value.data, value.indices, value.indptr, list(map(int, value.shape))
            return {"$csr": list(children(enumerate(parts)).values())}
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


def _decode(document: Any, array: Callable[[str], Any]) -> Any:
    match document:
        case {"$csr": parts}:
            *entries, shape = _decode(parts, array)
            rows = scipy.sparse.csr_array(tuple(entries), tuple(shape))
            rows.check_format(full_check=True)
            return rows
        case {"$array": str(name)}:
            return np.asarray(array(name)[...])
        case {"$rows": str(name)}:
            return StoredRows(array(name))
        case {"$strings": list(strings)}:
            return np.array(strings, dtype=object)
        case {"$strings": str(name)}:
            return np.array(json.loads(array(name)[...].tobytes()), dtype=object)
        case {"$scalar": [str(dtype), number]} if np.dtype(dtype).kind in "biuf":
            return np.dtype(dtype).type(_decode(number, array))
        case {"$float": str(number)}:
            return float(number)
        case {"$tuple": list(items)}:
            return tuple(_decode(items, array))
        case list():
            return [_decode(item, array) for item in document]
        case dict():
            return {key: _decode(item, array) for key, item in document.items()}
    return document


def _create_array(group: zarr.Group, name: str, like: Any, chunk_bytes: int) -> zarr.Array:
    chunks = [max(1, length) for length in like.shape]
    if chunks:
        n_chunks = 1 + math.prod(like.shape) * like.dtype.itemsize // chunk_bytes
        chunks[0] = max(1, chunks[0] // n_chunks)
    return group.create_array(
        name,
        shape=like.shape,
        dtype=like.dtype,
        chunks=tuple(chunks),
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
        config={"write_empty_chunks": True},
    )


def _open_array(group: zarr.Group, name: str) -> zarr.Array:
    array = group.get(name)
    if not isinstance(array, zarr.Array):
        raise ValueError(f"the array {name} is missing")
    # Zarr would read a missing chunk as zeros, and takes any shape on trust.
    n_bytes = array.nbytes_stored()
    is_plausible = array.nchunks <= n_bytes and array.nbytes <= _TIGHTEST_PACKING * n_bytes
    if not is_plausible or array.nchunks_initialized < array.nchunks:
        raise ValueError(f"the array {name} is missing in part")
    return array
