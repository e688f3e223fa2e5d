"""Rows of a Zarr array, decoded with as few copies as its codecs allow."""

from __future__ import annotations

from typing import Any, NamedTuple

import numcodecs
import numpy as np
import pyarrow as pa
import zarr
from zarr.codecs import BytesCodec, ZstdCodec

from dunsup.io.files import File
from dunsup.numerics.arrays import Array

DAMAGE = (ValueError, RuntimeError, TypeError, KeyError, EOFError, AttributeError)
_END_MARK = np.frombuffer(b"\xa5unfilled\x5a", np.uint8)


class Store(NamedTuple):
    """What a task needs to read rows."""

    file: File
    values: zarr.Array
    names: tuple[str, ...]
    ids: pa.Schema
    id_arrays: dict[str, Any]
    is_ours: bool
    """We write every chunk. In others' stores, one that is absent stands for the fill value."""


def read_rows(store: Store, array: zarr.Array, start: int, stop: int) -> Array:
    """Rows of an array, in a buffer of their own."""
    step, codec = (array.shards or array.chunks)[0], _sole_codec(array)
    if codec and store.file.is_local and start % step == 0:
        return _decoded_in_place(store, array, codec, start, stop)
    for index in range(start // step, -(-stop // step)) if store.is_ours else ():
        if not store.file.system.exists(_chunk_path(store, array, index)):
            raise _missing_chunk(index, step)
    values = np.asarray(array[start:stop])
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def _sole_codec(array: zarr.Array) -> Any:
    """The codec that turns a stored chunk into whole rows as NumPy has them, if one does."""
    if array.dtype.kind not in "biuf" or not array.dtype.isnative:
        return None
    if array.shards or array.filters or array.chunks[1:] != array.shape[1:]:
        return None
    if array.metadata.zarr_format == 2:
        return array.compressors[0] if array.compressors and array.order == "C" else None
    serializer, kinds = array.serializer, list(map(type, array.compressors))
    is_plain = isinstance(serializer, BytesCodec) and "big" not in str(serializer.to_dict())
    return numcodecs.Zstd() if is_plain and np.little_endian and kinds == [ZstdCodec] else None


def _decoded_in_place(store: Store, array: zarr.Array, codec: Any, start: int, stop: int) -> Array:
    # Zarr would hold three copies of the rows, and make the last on the one thread that it has.
    step = array.chunks[0]
    values = np.empty((stop - start, *array.shape[1:]), array.dtype)
    for top in range(start, stop, step):
        rows = values[top - start : top - start + step]
        try:
            stored = store.file.system.cat_file(_chunk_path(store, array, top // step))
        except FileNotFoundError:
            if store.is_ours or not store.file.system.exists(store.file.path):
                raise _missing_chunk(top // step, step) from None
            stored = None
        if stored is None or len(rows) < step or not _fills(codec, stored, rows):
            rows[...] = array[top : top + len(rows)]
    return values


def _fills(codec: Any, stored: bytes, rows: Array) -> bool:
    """Decode a chunk into `rows`. Codecs say nothing when it is too short to fill them."""
    buffer = rows.reshape(-1).view(np.uint8)
    end = buffer[-len(_END_MARK) :]
    end[:] = _END_MARK[: len(end)]
    codec.decode(stored, out=buffer)
    return not np.array_equal(end, _END_MARK[: len(end)])


def _chunk_path(store: Store, array: zarr.Array, index: int) -> str:
    key = array.metadata.encode_chunk_key((index, 0)[: array.ndim])
    return "/".join(filter(None, [store.file.path, array.path, key]))


def _missing_chunk(index: int, step: int) -> ValueError:
    return ValueError(f"the chunk that starts at row {index * step:,} is missing")
