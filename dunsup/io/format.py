"""What the module of each format provides."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from dunsup.engine import Block, Dataset
from dunsup.io.columns import Columns, ReadOptions, Selection
from dunsup.io.files import File

# What an id of text is taken to need, with its offset, where blocks are sized.
_TEXT_BYTES = 32
# A categorical column is taken to become 32 columns of float64.
_LEVELS_BYTES = 256


class Piece(NamedTuple):
    """Rows of one file that are read in one go. Small pieces are joined into a block."""

    load: Callable[[], Block]
    """Picklable."""
    n_rows: int
    """An estimate, if the input is not `counted`."""
    nbytes: int
    """The size of the decoded rows."""
    scratch: int = 0
    """The memory that decoding needs, beyond two more copies of the rows."""


class Input(Protocol):
    """A file whose description has been read, and none of its rows."""

    file: File
    columns: Columns
    named: bool
    """Whether the columns have names of their own."""
    flat: bool
    """Whether it is a 1-D array."""
    counted: bool
    """Whether the number of rows is known."""

    def nbytes(self, selection: Selection) -> int:
        """About the size of the decoded rows."""

    def pieces(self, selection: Selection, block_bytes: int) -> Iterable[Piece]:
        """All rows in order, in pieces of at most about this size where the format allows."""


class Format(NamedTuple):
    """How one kind of file is recognised, read and written."""

    name: str
    suffixes: tuple[str, ...]
    open: Callable[[Sequence[File], ReadOptions], Sequence[Input]]
    write: Callable[[Dataset, Path], None] | None = None
    """Writes dense rows to a path that does not exist yet."""
    write_parts: Callable[[Dataset, Path], None] | None = None
    """Writes a folder of ordered parts, if the format has such a form."""
    holds_ids: bool = True
    write_sparse: Callable[[Dataset, Path], None] | None = None
    has_arrays: bool = False
    """Whether a file may hold several, of which `ReadOptions.array` names one."""


def row_bytes(selection: Selection) -> int:
    """About the size of a decoded row with its ids and weight, but for its text or entries."""
    extras = _TEXT_BYTES * len(selection.ids) + 8 * (selection.weights is not None)
    extras += _LEVELS_BYTES * len(selection.levels)
    return len(selection.features) * selection.dtype.itemsize + extras


def even_spans(n_rows: int, most: int) -> list[tuple[int, int]]:
    """The fewest runs of rows that have at most this length, all about equally long."""
    count = -(-n_rows // max(1, most))
    return [(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]
