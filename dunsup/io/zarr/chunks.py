"""A Zarr array, decoded with as few copies as its codecs allow."""

from __future__ import annotations

import base64
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BytesCodec, ZstdCodec

from dunsup.io.arrays.stored import Index, Stored
from dunsup.io.files import File
from dunsup.numerics.arrays import Array

DAMAGE = (ValueError, RuntimeError, TypeError, KeyError, EOFError, AttributeError)
_DIMENSIONS = "_ARRAY_DIMENSIONS"
_END_MARK = np.frombuffer(b"\xa5unfilled\x5a", np.uint8)


class ZarrArray(Stored):
    """One array of a store.

    We write every chunk of our own. In others' stores, an absent one stands for the fill value.
    """

    def __init__(self, file: File, array: zarr.Array, *, is_ours: bool = False) -> None:
        self._file, self._array, self._is_ours = file, array, is_ours
        self.shape, self.dtype, self.chunks = array.shape, array.dtype, array.chunks
        self.shard_rows = array.shards[0] if array.shards else None
        self.attributes = attributes = dict(array.attrs)
        names: Any = attributes.get(_DIMENSIONS) or getattr(array.metadata, "dimension_names", None)
        self.dimensions = (
            tuple(names) if names and all(names) and len(names) == array.ndim else None
        )
        # xarray keeps the mark of a missing value as version 2's fill value, or packs it as bytes.
        if array.metadata.zarr_format == 2 and self.dimensions and array.fill_value is not None:
            attributes.setdefault("_FillValue", array.fill_value)
        elif self.dtype.kind == "f" and isinstance(fill := attributes.get("_FillValue"), str):
            attributes["_FillValue"] = np.frombuffer(base64.b64decode(fill), "<f8")[0]

    def read(self, index: Index) -> Array:
        (start, stop), step = (index[0].start, index[0].stop), self.shard_rows or self.chunks[0]
        codec = _sole_codec(self._array) if self._file.is_local else None
        with self._file.reading(*DAMAGE):
            if codec and index[1:] == tuple(slice(0, size) for size in self.shape[1:]):
                return self._decoded_in_place(codec, start, stop)
            for number in range(start // step, -(-stop // step)) if start < stop else ():
                self._require_ours(number)
            return np.asarray(self._array[index])

    def _decoded_in_place(self, codec: Any, start: int, stop: int) -> Array:
        # Zarr would hold three copies of the rows, and make the last on the one thread that it has.
        step, values = self.chunks[0], np.empty((stop - start, *self.shape[1:]), self.dtype)
        for top in range(start - start % step, stop, step) if start < stop else ():
            first, last = max(start, top), min(stop, top + step)
            rows = values[first - start : last - start]
            chunk = rows if len(rows) == step else np.empty(self.chunks, self.dtype)
            try:
                stored = self._file.system.cat_file(self._path(top // step))
            except FileNotFoundError:
                self._require_ours(top // step)
                stored = None
            if stored is None or not _fills(codec, stored, chunk):
                rows[...] = self._array[first:last]
            elif chunk is not rows:
                rows[...] = chunk[first - top : last - top]
        return values

    def _require_ours(self, number: int) -> None:
        """Raise if a chunk of ours is missing, or if a local store has gone."""
        file = self._file
        if (self._is_ours or file.is_local) and not file.system.exists(
            self._path(number) if self._is_ours else file.path
        ):
            first = number * (self.shard_rows or self.chunks[0])
            raise ValueError(f"the chunk that starts at row {first:,} is missing")

    def _path(self, number: int) -> str:
        key = self._array.metadata.encode_chunk_key((number,) + (0,) * (len(self.shape) - 1))
        return "/".join(filter(None, [self._file.path, self._array.path, key]))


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


def _fills(codec: Any, stored: bytes, rows: Array) -> bool:
    """Decode a chunk into `rows`. Codecs say nothing when it is too short to fill them."""
    buffer = rows.reshape(-1).view(np.uint8)
    end = buffer[-len(_END_MARK) :]
    end[:] = _END_MARK[: len(end)]
    codec.decode(stored, out=buffer)
    return not np.array_equal(end, _END_MARK[: len(end)])
