"""Zarr stores as pieces."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import zarr

from dunsup.engine import Block, Schema
from dunsup.engine.block import RowNumbers
from dunsup.io.columns import Columns, ReadOptions, Selection, listed
from dunsup.io.files import File
from dunsup.io.format import Piece, row_bytes
from dunsup.io.tables import block_of_array, number_column, numbered_columns
from dunsup.io.zarr import layout
from dunsup.io.zarr.chunks import DAMAGE, Store, read_rows
from dunsup.io.zarr.sparse import SparseZarrInput
from dunsup.numerics.arrays import Array

# A shard up to this many blocks in size is read whole, in one request.
_BLOCKS_IN_A_WHOLE_SHARD = 2
# Attributes by which xarray and netCDF say that the stored numbers are not the values.
_ENCODINGS = ("scale_factor", "add_offset", "missing_value")


class ZarrInput:
    """One array, or one group that we wrote."""

    counted = True

    def __init__(self, file: File, others: dict[str, Any], description: dict[str, Any]) -> None:
        if (values := others.pop(layout.VALUES, None)) is None:
            raise file.damaged("its values are missing")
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
        with file.reading(*DAMAGE):
            if self.named:
                dtypes = description.get("column_dtypes", [schema.dtype] * schema.n_columns)
                kinds = map(number_column, map(np.dtype, dtypes))
                columns = dict(zip(description["columns"], kinds, strict=True))
            ids = layout.ids_of(description)
        self._store = Store(file, values, tuple(columns), ids, others, bool(description))
        stored_ids = layout.id_columns(file.name, ids)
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


def open_files(files: Sequence[File], options: ReadOptions) -> list[ZarrInput | SparseZarrInput]:
    """Read the metadata of each store."""
    return [
        (SparseZarrInput if layout.SPARSE in description else ZarrInput)(file, arrays, description)
        for file, (arrays, description) in zip(files, map(_open, files), strict=True)
    ]


def _open(file: File) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays by their names in our layout, and our description if the store has one."""
    if not file.is_store:
        raise ValueError(f"{file.name} is a file, and a Zarr store is a folder. Unpack it.")
    store = (
        zarr.storage.LocalStore(file.path, read_only=True)
        if file.is_local
        else zarr.storage.FsspecStore.from_mapper(file.system.get_mapper(file.path), read_only=True)
    )
    with file.reading(*DAMAGE), warnings.catch_warnings():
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
        return arrays, description
    if len(arrays) != 1:
        raise ValueError(
            f"{file.name} is a group of {len(arrays)} arrays ({listed(sorted(arrays))}). "
            f"Give the path of one, as in {file.name}/{min(arrays, default='NAME')}."
        )
    return {layout.VALUES: arrays.popitem()[1]}, {}


def _load(store: Store, selection: Selection, start: int, stop: int) -> Block:
    def read_id_array(name: str) -> Array:
        if name not in store.id_arrays:
            raise ValueError(f"the array {name} is missing")
        return read_rows(store, store.id_arrays[name], start, stop)

    with store.file.reading(*DAMAGE):
        values = read_rows(store, store.values, start, stop)
        wanted = [name for name in selection.ids.names if name in store.ids.names]
        ids = {name: layout.decode_id(store.ids, name, read_id_array) for name in wanted}
    return block_of_array(values, store.names, selection, RowNumbers(start, store.file.name), ids)
