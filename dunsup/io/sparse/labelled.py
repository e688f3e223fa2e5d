"""A sparse matrix with ids for its rows and names for its columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa

from dunsup.engine import Block
from dunsup.io.arrays.stored import Labels
from dunsup.io.columns import Selection
from dunsup.io.format import Piece
from dunsup.io.sparse.rows import SparseInput
from dunsup.numerics.arrays import Vector


class LabelledInput(SparseInput):
    """Another input's rows, or only the `kept` columns of them."""

    def __init__(
        self,
        matrix: SparseInput,
        labels: Mapping[str, Labels],
        words: tuple[str, ...] | None,
        kept: Vector | None = None,
    ) -> None:
        self._matrix, self._labels, self._kept = matrix, labels, kept
        self.file, self.dtype, self.words = matrix.file, matrix.dtype, words
        self.n_rows, self.n_entries = matrix.n_rows, matrix.n_entries
        self.n_columns = matrix.n_columns if kept is None else len(kept)
        self.columns = {name: entry.column for name, entry in labels.items()}

    def label_first(self, name: str, labels: Labels) -> None:
        """Put another id before the others."""
        self.columns = {name: labels.column, **self.columns}
        self._labels = {name: labels, **self._labels}

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        readers, start = [self._labels[name].read for name in selection.ids.names], 0
        for piece in self._matrix.pieces(selection, block_bytes):
            load = partial(_load, piece.load, self._kept, selection.ids, readers, start)
            yield piece._replace(load=load)
            start += piece.n_rows


def _load(
    load: Callable[[], Block],
    kept: Vector | None,
    ids: pa.Schema,
    readers: Sequence[Callable[[int, int], pa.Array]],
    start: int,
) -> Block:
    block = load()
    columns = [read(start, start + block.n_rows) for read in readers]
    return block._replace(
        values=block.values if kept is None else block.values[:, kept],
        ids=pa.Table.from_arrays(columns, schema=ids) if columns else None,
    )
