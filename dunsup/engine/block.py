"""A block of rows, and what all the blocks of a data set have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine.grid import Grid
from dunsup.numerics.arrays import Array, BadValue, Rows, Vector, stack

if TYPE_CHECKING:
    import pyarrow


@dataclass(frozen=True)
class RowNumbers:
    """Names the rows of a block that starts at row `first` of an array or a file."""

    first: int = 0
    source: str = ""

    def __call__(self, row: int) -> str:
        place = f"row {self.first + row:,}"
        return f"{self.source}, {place}" if self.source else place


class Block(NamedTuple):
    """Consecutive rows with all that travels with them. A kernel never sees an empty one."""

    values: Rows
    """Shape (rows, columns), or (rows,) for results such as labels. Canonical in a kernel."""
    weights: Vector | None = None
    """float64, finite and not negative. None stands for ones."""
    ids: pyarrow.Table | None = None
    origin: Callable[[int], str] = RowNumbers()
    """Says where a row of the block stands in the input, for error messages."""
    start: int = -1
    """The number of the first row in the data set. Set by the engine once lengths are known."""
    text: Any = None
    """The rows' documents, as an Arrow array of large strings with no nulls or a list of the
    user's own, or the terms that a vectorizer has found in them. `values` then has no columns."""
    dropped: Any = None
    """Which of the input's rows were left out for their gaps, so that results get them back."""

    beside: Any = None
    """What a pass brings to the block from elsewhere: another data set's values, or held state."""

    @classmethod
    def of_text(cls, documents: Any, **others: Any) -> Block:
        """A block with a document in each row."""
        return cls(np.empty((len(documents), 0), np.float32), text=documents, **others)

    @property
    def n_rows(self) -> int:
        return self.values.shape[0]

    def span_of(self, rows: Vector) -> slice:
        """Which of some ascending numbers of rows are of this block."""
        assert self.start >= 0, "the rows are counted first"
        return slice(*np.searchsorted(rows, [self.start, self.start + self.n_rows]))

    def places_of(self, rows: Vector) -> Vector:
        """Those rows, counted from the block's start."""
        return rows[self.span_of(rows)] - self.start

    def weights_or_ones(self) -> Vector:
        """The weights as a read-only array."""
        weights = np.ones(self.n_rows) if self.weights is None else self.weights.view()
        weights.flags.writeable = False
        return weights

    def call(self, names: Sequence[str] | None, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(*args)`, and give a `BadValue` in this block its place in the input."""
        try:
            return function(*args)
        except BadValue as fault:
            place = self.origin(fault.row)
            if fault.column is not None:
                column = f'"{names[fault.column]}"' if names else fault.column
                place += f", column {column}"
            raise ValueError(f"{place}: {fault.problem}") from None


def join_blocks(blocks: Sequence[Block]) -> Block:
    """One block of the rows of several."""
    if len(blocks) == 1:
        return blocks[0]
    weights = ids = text = None
    if any(block.weights is not None for block in blocks):
        weights = np.concatenate([block.weights_or_ones() for block in blocks])
    if blocks[0].ids is not None:
        import pyarrow

        ids = pyarrow.concat_tables([block.ids for block in blocks])
    if blocks[0].text is not None:
        import pyarrow

        text = pyarrow.concat_arrays([block.text for block in blocks])
    origin = partial(_joined_origin, [(block.n_rows, block.origin) for block in blocks])
    return Block(stack([block.values for block in blocks]), weights, ids, origin, text=text)


def _joined_origin(pieces: list[tuple[int, Callable[[int], str]]], row: int) -> str:
    for n_rows, origin in pieces:
        if row < n_rows:
            return origin(row)
        row -= n_rows
    raise IndexError(row)


class Schema(NamedTuple):
    """What is known of the rows without reading them."""

    row_shape: tuple[int, ...]
    """(columns,), or () where a row is one value."""
    dtype: np.dtype[Any]
    names: tuple[str, ...] | None = None
    sparse: bool = False
    ids: pyarrow.Schema | None = None
    weighted: bool = False
    column_dtypes: tuple[np.dtype[Any], ...] | None = None
    """Each column's type in a table, where they differ: a label beside a distance."""
    text: bool = False
    """Whether each row is a document, and has no columns."""
    sparse_row_bytes: int | None = None
    """About the size of a sparse row, for the result of a map whose input is not sparse."""
    grid: Grid | None = None
    """The shape that a row had, and its coordinates, if it was an image or a map."""
    raw_counts: bool = False
    """Whether the rows are cells' counts of molecules, as they were measured."""
    classes: tuple[str, ...] | None = None
    """The words that the numbers of the first column stand for, if it holds labels."""

    @classmethod
    def of_text(cls, **others: Any) -> Schema:
        """The schema of documents."""
        return cls((0,), np.dtype(np.float32), text=True, **others)

    @classmethod
    def of(cls, shape: tuple[int, ...], dtype: np.dtype[Any], *, sparse: bool = False) -> Schema:
        """The schema of an array of numbers. Rows of several dimensions are laid flat."""
        if not shape:
            raise ValueError(f"Expected an array of rows and columns, not one of shape {shape}.")
        if dtype.kind not in "biuf":
            raise ValueError(f"Expected real numbers, not values of type {dtype}.")
        grid = Grid(tuple(shape[1:])) if len(shape) > 2 else None
        row_shape = (grid.size,) if grid else tuple(shape[1:])
        return cls(row_shape, dtype.newbyteorder("="), sparse=sparse, grid=grid)

    @property
    def n_columns(self) -> int:
        return self.row_shape[0] if self.row_shape else 1

    @property
    def row_bytes(self) -> int:
        """The size of a dense row, unless that of a sparse one is known."""
        if self.sparse and self.sparse_row_bytes is not None:
            return self.sparse_row_bytes
        return self.n_columns * self.dtype.itemsize

    def flat(self, values: Array) -> Array:
        """Rows of the array that this is the schema `of`, laid flat."""
        return values.reshape(len(values), *self.row_shape)

    def worded(self, values: Rows) -> Rows:
        """The values as users get them: a column of labels has the words of its `classes`."""
        return (
            np.array(self.classes, object)[values] if self.classes and values.ndim == 1 else values
        )

    def no_rows(self) -> Rows:
        """The values of an empty block."""
        shape = (0, *self.row_shape)
        if self.sparse:
            return scipy.sparse.csr_array(shape, dtype=self.dtype)
        return np.empty(shape, self.dtype)
