"""Sparse rows as a Zarr group: CSR's `data`, `indices` and `indptr`, the `columns`, and the ids."""

from __future__ import annotations

from contextlib import closing
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from dunsup.engine import Block, Dataset
from dunsup.io.zarr import layout
from dunsup.numerics.arrays import Array
from dunsup.storage.locations import Location, zarr_store

# Blocks end within chunks, which are then decoded twice, so chunks are small.
_CHUNK_ENTRIES = 2**18
_CHUNK_ROWS = 2**13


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
