"""Sparse rows as a Zarr group: CSR's `data`, `indices` and `indptr`, the `columns`, and the ids."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import zarr
from zarr.codecs import ZstdCodec

from dunsup.engine import Block, Dataset
from dunsup.engine.block import RowNumbers
from dunsup.io.columns import Selection
from dunsup.io.files import File
from dunsup.io.format import Piece
from dunsup.io.sparse.rows import Span, SparseInput, checked_rows
from dunsup.io.zarr import layout
from dunsup.io.zarr.chunks import DAMAGE, Store, read_rows
from dunsup.numerics.arrays import Array
from dunsup.storage.locations import Location, zarr_store

# Blocks end within chunks, which are then decoded twice, so chunks are small.
_CHUNK_ENTRIES = 2**18
_CHUNK_ROWS = 2**13


class SparseZarrInput(SparseInput):
    """One group."""

    def __init__(self, file: File, arrays: dict[str, Any], description: dict[str, Any]) -> None:
        self.file = file
        with file.reading(*DAMAGE):
            ids, data = layout.ids_of(description), arrays["data"]
            self._store = Store(file, data, (), ids, arrays, is_ours=True)
            self.dtype, self.n_entries = data.dtype, data.shape[0]
            self.n_rows, self.n_columns = arrays["indptr"].shape[0] - 1, description["n_columns"]
            if description["named"]:
                self.words = tuple(_read(self._store, "columns", 0, self.n_columns).tolist())
        self.columns = layout.id_columns(file.name, ids)

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        ends = (
            _read(self._store, "indptr", start, min(start + _CHUNK_ENTRIES, self.n_rows + 1))
            for start in range(1, self.n_rows + 1, _CHUNK_ENTRIES)
        )
        for span in self.spans(ends, selection, block_bytes):
            load = partial(_load, self._store, self.n_columns, selection, span)
            yield Piece(load, span.stop - span.start, self.span_bytes(span, selection))


class _Growing:
    """An array that is written from its start, a whole chunk at a time."""

    def __init__(self, store: Any, name: str, dtype: Any, chunk: int) -> None:
        self._array = zarr.create_array(
            store,
            name=name,
            shape=(0,),
            chunks=(chunk,),
            dtype=str if np.dtype(dtype).hasobject else dtype,
            compressors=ZstdCodec(level=1, checksum=True),
            config={"write_empty_chunks": True},
        )
        self._rest = np.empty(0, dtype)

    def extend(self, values: Array) -> None:
        self._rest = np.concatenate([self._rest, values], dtype=self._rest.dtype)
        self._write(len(self._rest) - len(self._rest) % self._array.chunks[0])

    def finish(self) -> None:
        self._write(len(self._rest))

    def _write(self, count: int) -> None:
        if count:
            self._array.append(self._rest[:count])
            self._rest = self._rest[count:].copy()


def write(data: Dataset, path: Location) -> None:
    """Write the rows in order."""
    schema = data.schema
    description = layout.describe(schema._replace(names=None, column_dtypes=None))
    description |= {layout.SPARSE: "csr", "n_columns": data.n_features, "named": bool(schema.names)}
    store = zarr_store(path)
    zarr.create_group(store, attributes={layout.ATTRIBUTE: description})
    index_type = np.int32 if data.n_features < 2**31 else np.int64
    kinds: dict[str, tuple[Any, int]] = {
        "data": (data.dtype, _CHUNK_ENTRIES),
        "indices": (index_type, _CHUNK_ENTRIES),
        "indptr": (np.int64, _CHUNK_ROWS),
    }
    if schema.names:
        kinds["columns"] = object, _CHUNK_ENTRIES
    if schema.ids is not None:
        samples = layout.encode_ids(schema.ids.empty_table())
        kinds |= {name: (sample.dtype, _CHUNK_ROWS) for name, sample in samples.items()}
    arrays = {name: _Growing(store, name, *kind) for name, kind in kinds.items()}
    if schema.names:
        arrays["columns"].extend(np.array(schema.names, object))
    arrays["indptr"].extend(np.zeros(1, np.int64))
    n_entries = 0
    with closing(data.stream(_arrays)) as blocks:
        for block in blocks:
            block["indptr"] += n_entries
            n_entries += len(block["data"])
            for name, values in block.items():
                arrays[name].extend(values)
    for array in arrays.values():
        array.finish()


def _arrays(block: Block) -> dict[str, Array]:
    rows: Any = block.values
    ids = {} if block.ids is None else layout.encode_ids(block.ids)
    ends = rows.indptr[1:].astype(np.int64)
    return {"data": rows.data, "indices": rows.indices, "indptr": ends, **ids}


def _read(store: Store, name: str, start: int, stop: int) -> Array:
    with store.file.reading(*DAMAGE):
        if name not in store.id_arrays:
            raise ValueError(f"the array {name} is missing")
        array = store.id_arrays[name]
        step = array.chunks[0]
        first, last = start - start % step, min(stop + -stop % step, array.shape[0])
        return read_rows(store, array, first, last)[start - first : stop - first].copy()


def _load(store: Store, n_columns: int, selection: Selection, span: Span) -> Block:
    entries = (
        _read(store, name, span.first_entry, span.last_entry) for name in ("data", "indices")
    )
    indptr = _read(store, "indptr", span.start, span.stop + 1)
    rows = checked_rows(store.file, next(entries), next(entries), indptr, n_columns)
    read_ids = partial(_read, store, start=span.start, stop=span.stop)
    ids = [layout.decode_id(store.ids, name, read_ids) for name in selection.ids.names]
    table = pa.Table.from_arrays(ids, schema=selection.ids) if ids else None
    return Block(rows, ids=table, origin=RowNumbers(span.start, store.file.name))
