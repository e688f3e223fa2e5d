"""A sparse matrix that is stored as the three arrays of CSR or CSC."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dunsup.engine import Block
from dunsup.engine.block import RowNumbers
from dunsup.io.arrays.stored import Stored, Tree
from dunsup.io.columns import Selection
from dunsup.io.files import File
from dunsup.io.format import Piece
from dunsup.io.sparse.rows import Entries, Span, SparseInput, checked_rows
from dunsup.numerics.arrays import Vector

_POINTERS_AT_ONCE = 2**18
_ENTRIES_AT_ONCE = 2**21


class Layout(NamedTuple):
    """A matrix's shape, and whether it is CSC."""

    shape: tuple[int, ...]
    by_columns: bool = False


class _Arrays(NamedTuple):
    data: Stored
    indices: Stored
    indptr: Stored


class CompressedInput(SparseInput):
    """The arrays `data`, `indices` and `indptr` of one group."""

    def __init__(self, tree: Tree, path: str, layout: Layout) -> None:
        shape, by_columns = layout
        self.file, self._by_columns = tree.file, by_columns
        arrays = _Arrays(*(tree.needed(f"{path}/{n}".lstrip("/")) for n in _Arrays._fields))
        self._arrays, self.dtype = arrays, arrays.data.dtype.newbyteorder("=")
        if self.dtype.kind not in "biuf":
            raise ValueError(f"{self.file.name} holds {self.dtype}, not real numbers.")
        (self.n_rows, self.n_columns), (self.n_entries,) = shape, arrays.data.shape
        n_pointers = 1 + (self.n_columns if by_columns else self.n_rows)
        if (arrays.indices.shape, arrays.indptr.shape) != ((self.n_entries,), (n_pointers,)):
            raise self.file.damaged("its arrays' lengths do not agree")

    def first_values(self, count: int) -> Vector:
        """Some of the entries."""
        return self._arrays.data.rows(0, min(count, self.n_entries))

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        if self._by_columns:
            entries = partial(_entries, self.file, self._arrays, self.n_rows)
            yield from self.gathered_pieces(entries, selection, block_bytes)
            return
        ends = (
            self._arrays.indptr.rows(start, min(start + _POINTERS_AT_ONCE, self.n_rows + 1))
            for start in range(1, self.n_rows + 1, _POINTERS_AT_ONCE)
        )
        for span in self.spans((chunk.astype(np.int64) for chunk in ends), selection, block_bytes):
            load = partial(_load, self.file, self._arrays, self.n_columns, span)
            yield Piece(load, span.stop - span.start, self.span_bytes(span, selection))


def layout_of(tree: Tree, path: str) -> Layout | None:
    """That of a group which AnnData has marked as a sparse matrix."""
    marks = tree.group(path) or {}
    kind = str(marks.get("encoding-type", marks.get("h5sparse_format"))).removesuffix("_matrix")
    if kind not in ("csr", "csc"):
        return None
    shape = np.ravel(marks.get("shape", marks.get("h5sparse_shape", ())))
    if len(shape) != 2:
        raise tree.file.damaged(f"the matrix {path} has no shape")
    return Layout((int(shape[0]), int(shape[1])), kind == "csc")


def _load(file: File, arrays: _Arrays, n_columns: int, span: Span) -> Block:
    data, indices = (array.rows(span.first_entry, span.last_entry) for array in arrays[:2])
    indptr = arrays.indptr.rows(span.start, span.stop + 1)
    rows = checked_rows(file, data, indices, indptr, n_columns)
    return Block(rows, origin=RowNumbers(span.start, file.name))


def _entries(file: File, arrays: _Arrays, n_rows: int) -> Iterator[Entries]:
    indptr, (n_entries,) = arrays.indptr.whole().astype(np.int64), arrays.data.shape
    if indptr[0] or indptr[-1] != n_entries or np.diff(indptr).min(initial=0) < 0:
        raise file.damaged("its columns' pointers do not ascend to its number of entries")
    columns = np.arange(len(indptr) - 1, dtype=np.int32)
    for start in range(0, n_entries, _ENTRIES_AT_ONCE):
        stop = min(start + _ENTRIES_AT_ONCE, n_entries)
        rows = arrays.indices.rows(start, stop)
        if rows.min() < 0 or rows.max() >= n_rows:
            raise file.damaged("it has entries outside its rows")
        lengths = np.diff(indptr.clip(start, stop))
        yield rows, np.repeat(columns, lengths), arrays.data.rows(start, stop)
