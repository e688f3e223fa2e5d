"""Zarr stores as pieces."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numcodecs
import numpy as np
import pyarrow as pa
import zarr
from zarr.codecs import BytesCodec, ZstdCodec

from dunsup.engine import Block, Schema
from dunsup.engine.block import RowNumbers
from dunsup.io.columns import Columns, ReadOptions, Selection, listed
from dunsup.io.files import File
from dunsup.io.format import Piece, row_bytes
from dunsup.io.tables import block_of_array, columns_of, number_column, numbered_columns
from dunsup.io.zarr import layout
from dunsup.numerics.arrays import Array

# A shard up to this many blocks in size is read whole, in one request.
_BLOCKS_IN_A_WHOLE_SHARD = 2
_DAMAGE = (ValueError, RuntimeError, TypeError, KeyError, EOFError, AttributeError)
# Attributes by which xarray and netCDF say that the stored numbers are not the values.
_ENCODINGS = ("scale_factor", "add_offset", "missing_value")
_END_MARK = np.frombuffer(b"\xa5unfilled\x5a", np.uint8)


class _Store(NamedTuple):
    """What a task needs to read rows."""

    file: File
    values: zarr.Array
    names: tuple[str, ...]
    ids: pa.Schema
    id_arrays: dict[str, Any]
    is_ours: bool
    """We write every chunk. In others' stores, one that is absent stands for the fill value."""


class ZarrInput:
    """One array, or one group that we wrote."""

    counted = True

    def __init__(self, file: File) -> None:
        values, others, description = _open(file)
        try:
            self._schema = schema = Schema.of(values.shape, values.dtype)
        except ValueError as error:
            raise ValueError(f"{file.name}: {error}") from None
        if encodings := [name for name in _ENCODINGS if name in values.attrs]:
            raise ValueError(
                f"{file.name} has the attribute {encodings[0]}, so its stored numbers are not its "
                "values. Decode it with xarray, and save the values."
            )
        self.file, self.flat, self.named = file, values.ndim == 1, "columns" in description
        columns: Columns = numbered_columns(schema.n_columns, schema.dtype)
        with file.reading(*_DAMAGE):
            if self.named:
                dtypes = description.get("column_dtypes", [schema.dtype] * schema.n_columns)
                kinds = map(number_column, map(np.dtype, dtypes))
                columns = dict(zip(description["columns"], kinds, strict=True))
            ids = layout.ids_of(description)
        self._store = _Store(file, values, tuple(columns), ids, others, bool(description))
        stored_ids = {
            name: column._replace(dtype=None, aside="id")
            for name, column in columns_of(file.name, ids, ()).items()
        }
        self.columns = {**stored_ids, **columns} if stored_ids else columns

    def nbytes(self, selection: Selection) -> int:
        return self._store.values.shape[0] * self._row_bytes(selection)

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        values, size = self._store.values, self._row_bytes(selection)
        n_rows, chunk = values.shape[0], max(1, values.chunks[0])
        shard = (values.shards or values.chunks)[0] or 1
        if shard * size <= _BLOCKS_IN_A_WHOLE_SHARD * block_bytes:
            step = outer = shard * max(1, block_bytes // (shard * size))
        else:
            step, outer = chunk * max(1, block_bytes // (chunk * size)), shard
        for top in range(0, n_rows, outer):
            for start in range(top, min(top + outer, n_rows), step):
                stop = min(start + step, top + outer, n_rows)
                load = partial(_load, self._store, selection, start, stop)
                yield Piece(load, stop - start, (stop - start) * size)

    def _row_bytes(self, selection: Selection) -> int:
        return max(self._schema.row_bytes, row_bytes(selection))


def open_files(files: Sequence[File], options: ReadOptions) -> list[ZarrInput]:
    """Read the metadata of each store."""
    return list(map(ZarrInput, files))


def _open(file: File) -> tuple[zarr.Array, dict[str, Any], dict[str, Any]]:
    """The array of values, the arrays of ids, and our description if the store has one."""
    if not file.is_store:
        raise ValueError(f"{file.name} is a file, and a Zarr store is a folder. Unpack it.")
    store = (
        zarr.storage.LocalStore(file.path, read_only=True)
        if file.is_local
        else zarr.storage.FsspecStore.from_mapper(file.system.get_mapper(file.path), read_only=True)
    )
    with file.reading(*_DAMAGE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        try:
            node = zarr.open(store, mode="r")
        except FileNotFoundError:
            raise ValueError("it has no Zarr metadata") from None
        description: Any = node.attrs.get(layout.ATTRIBUTE, {})
        kind, version = description.get("kind"), description.get("version")
        arrays = {layout.VALUES: node} if isinstance(node, zarr.Array) else dict(node.arrays())
    if description and kind != layout.KIND:
        raise ValueError(f"{file.name} is a dunsup {kind}, not data.")
    if description and version != layout.FORMAT_VERSION:
        raise ValueError(f"{file.name} has format version {version}. Upgrade dunsup to read it.")
    if description:
        if layout.VALUES not in arrays:
            raise file.damaged("its values are missing")
        return arrays.pop(layout.VALUES), arrays, description
    if len(arrays) != 1:
        raise ValueError(
            f"{file.name} is a group of {len(arrays)} arrays ({listed(sorted(arrays))}). "
            f"Give the path of one, as in {file.name}/{min(arrays, default='NAME')}."
        )
    return arrays.popitem()[1], {}, {}


def _load(store: _Store, selection: Selection, start: int, stop: int) -> Block:
    def read_id_array(name: str) -> Array:
        if name not in store.id_arrays:
            raise ValueError(f"the array {name} is missing")
        return _rows(store, store.id_arrays[name], start, stop)

    with store.file.reading(*_DAMAGE):
        values = _rows(store, store.values, start, stop)
        wanted = [name for name in selection.ids.names if name in store.ids.names]
        ids = {name: layout.decode_id(store.ids, name, read_id_array) for name in wanted}
    return block_of_array(values, store.names, selection, RowNumbers(start, store.file.name), ids)


def _rows(store: _Store, array: zarr.Array, start: int, stop: int) -> Array:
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


def _decoded_in_place(store: _Store, array: zarr.Array, codec: Any, start: int, stop: int) -> Array:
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


def _chunk_path(store: _Store, array: zarr.Array, index: int) -> str:
    key = array.metadata.encode_chunk_key((index, 0)[: array.ndim])
    return "/".join(filter(None, [store.file.path, array.path, key]))


def _missing_chunk(index: int, step: int) -> ValueError:
    return ValueError(f"the chunk that starts at row {index * step:,} is missing")
