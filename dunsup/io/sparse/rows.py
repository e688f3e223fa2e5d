"""Pieces of sparse rows, from decoders that go forwards and from entries in any order."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import scipy.sparse

from dunsup.engine import Block
from dunsup.engine.block import RowNumbers
from dunsup.io import forward
from dunsup.io.columns import Columns, Selection
from dunsup.io.files import File
from dunsup.io.format import Piece, even_spans, row_bytes
from dunsup.numerics.arrays import Vector

Entries: TypeAlias = tuple[Vector, Vector, Vector]
"""Rows, columns and values. Rows and columns count from 0, and are within the matrix."""

MOST_COLUMNS = 2**31 - 1
_MOST_EMPTY_ROWS, _MOST_ROWS_AN_ENTRY = 10**7, 1000
# Deflate packs no more bytes than this into one.
_TIGHTEST_PACKING = 1032


class Span(NamedTuple):
    """Some rows, and the positions of their entries. Those may be estimates."""

    start: int
    stop: int
    first_entry: int
    last_entry: int


class SparseInput:
    """A file of a sparse matrix. Its `columns` are only the ids that it stores."""

    named, flat, counted = True, False, True
    raw_counts = False
    columns: Columns = {}  # noqa: RUF012

    file: File
    dtype: np.dtype[Any]
    n_rows: int
    n_columns: int
    n_entries: int
    words: tuple[str, ...] | None = None

    def pieces(self, selection: Selection, block_bytes: int) -> Iterable[Piece]:
        """All rows in order."""
        raise TypeError(f"{type(self).__name__} does not define pieces.")

    def require_plausible_shape(self) -> None:
        """Raise for a stated shape that nothing in the file bears out."""
        most_rows = _MOST_EMPTY_ROWS + _MOST_ROWS_AN_ENTRY * self.n_entries
        if not 0 <= self.n_entries <= _TIGHTEST_PACKING * self.file.size:
            raise self.file.damaged(f"it is too short for {self.n_entries:,} entries")
        if not (0 <= self.n_rows <= most_rows and 0 <= self.n_columns <= MOST_COLUMNS):
            raise ValueError(
                f"{self.file.name} says that it has {self.n_rows:,} rows and {self.n_columns:,} "
                f"columns. With its {self.n_entries:,} entries, the limits are {most_rows:,} and "
                f"{MOST_COLUMNS:,}. Number the rows and columns without gaps."
            )

    @property
    def entry_bytes(self) -> int:
        return self.dtype.itemsize + 4

    def nbytes(self, selection: Selection) -> int:
        return self.span_bytes(Span(0, self.n_rows, 0, self.n_entries), selection)

    def span_bytes(self, span: Span, selection: Selection) -> int:
        of_rows = (span.stop - span.start) * (4 + row_bytes(selection))
        return of_rows + (span.last_entry - span.first_entry) * self.entry_bytes

    def spans(self, ends: Iterable[Vector], selection: Selection, size: int) -> Iterator[Span]:
        """Cut the rows into pieces of about this size, given CSR's `indptr[1:]` in chunks."""
        start = stop = first = last = number = 0
        for chunk in ends:
            if np.diff(chunk, prepend=last).min(initial=0) < 0:
                raise self.file.damaged("its rows' pointers do not ascend")
            firsts = np.concatenate([[last], chunk[:-1]], dtype=np.int64)
            of_rows = (stop + np.arange(len(chunk))) * (4 + row_bytes(selection))
            numbers = (firsts * self.entry_bytes + of_rows) // size
            for row in np.flatnonzero(np.diff(numbers, prepend=number)).tolist():
                yield Span(start, stop + row, first, int(firsts[row]))
                start, first = stop + row, int(firsts[row])
            stop, last, number = stop + len(chunk), int(chunk[-1]), numbers[-1]
        if (stop, last) != (self.n_rows, self.n_entries):
            raise self.file.damaged("its arrays' lengths do not agree")
        if stop:
            yield Span(start, stop, first, last)

    def forward_pieces(
        self, spans: Sequence[Span], decode: Callable[[], Iterator[Any]], selection: Selection
    ) -> Iterator[Piece]:
        """The pieces of a picklable decoder, which gives each span's rows in turn as CSR."""
        take = partial(forward.take, uuid.uuid4().hex, partial(_tables, decode), len(spans))
        for index, span in enumerate(spans):
            load = partial(_load, take, index, self.file, span, self.n_columns)
            yield Piece(load, span.stop - span.start, self.span_bytes(span, selection))

    def gathered_pieces(
        self, entries: Callable[[], Iterator[Entries]], selection: Selection, size: int
    ) -> Iterator[Piece]:
        """The pieces of a picklable decoder, which gives chunks of entries in any order."""
        count = max(1, -(-self.nbytes(selection) // size))
        density = self.n_entries / max(1, self.n_rows)
        spans = [
            Span(start, stop, int(start * density), int(stop * density))
            for start, stop in even_spans(self.n_rows, -(-self.n_rows // count))
        ]
        decode = partial(_gathered, entries, spans, self.n_columns, self.dtype)
        return self.forward_pieces(spans, decode, selection)


def checked_rows(file: File, data: Vector, indices: Vector, indptr: Vector, n_columns: int) -> Any:
    """CSR rows of stored arrays, which kernels would otherwise trust."""
    if len(indices) and (indices.min() < 0 or indices.max() >= n_columns):
        raise file.damaged("it has entries outside its columns")
    with file.reading(ValueError):
        shape = len(indptr) - 1, n_columns
        index_type = np.int32 if max(len(data), *shape) < 2**31 else np.int64
        arrays = indices.astype(index_type, copy=False), (indptr - indptr[0]).astype(index_type)
        rows = scipy.sparse.csr_array((data, *arrays), shape)
        rows.check_format()
    return rows


def _gathered(
    entries: Callable[[], Iterator[Entries]], spans: Sequence[Span], n_columns: int, dtype: Any
) -> Iterator[Any]:
    """Each span's rows. The entries wait on disk, each chunk in the order of its rows."""
    edges = [0, *(span.stop for span in spans)]
    waiting: list[tuple[Callable[[], pa.Table], Vector]] = []
    for chunk in entries():
        if (np.diff(chunk[0]) < 0).any():
            order = np.argsort(chunk[0], kind="stable")
            chunk = chunk[0][order], chunk[1][order], chunk[2][order]
        table = pa.table(list(chunk), ["row", "column", "value"])
        bring = forward.set_aside(table) if len(spans) > 1 else partial(pa.table, table)
        waiting.append((bring, np.searchsorted(chunk[0], edges)))
    for index, span in enumerate(spans):
        shape = span.stop - span.start, n_columns
        found = [
            bring()[at[index] : at[index + 1]] for bring, at in waiting if at[index + 1] > at[index]
        ]
        if not found:
            yield scipy.sparse.csr_array(shape, dtype=dtype)
            continue
        index_type = np.int32 if max(shape) < 2**31 else np.int64
        rows, columns, values = (column.to_numpy() for column in pa.concat_tables(found).columns)
        del found
        rows, columns = (rows - span.start).astype(index_type), columns.astype(index_type)
        matrix = scipy.sparse.csr_array((values, (rows, columns)), shape)
        del rows, columns, values
        yield matrix


def _tables(decode: Callable[[], Iterator[Any]]) -> Iterator[pa.Table]:
    for rows in decode():
        lists = (pa.LargeListArray.from_arrays(rows.indptr, a) for a in (rows.data, rows.indices))
        yield pa.table(list(lists), ["data", "indices"])


def _load(
    take: Callable[[int], pa.Table], index: int, file: File, span: Span, n_columns: int
) -> Block:
    table = take(index)
    if len(table) != span.stop - span.start:
        raise file.damaged("its rows are not as many as it said")
    lists = [column.chunk(0) for column in table.columns]
    data, indices = (column.values.to_numpy(zero_copy_only=False) for column in lists)
    rows = checked_rows(file, data, indices, lists[0].offsets.to_numpy(), n_columns)
    return Block(rows, origin=RowNumbers(span.start, file.name))
