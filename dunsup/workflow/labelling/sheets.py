"""Small files that people fill in, as tables of text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from dunsup.engine import require_memory, settings
from dunsup.io.columns import ReadOptions, select
from dunsup.io.files import File
from dunsup.io.formats import CSV, format_of
from dunsup.io.reading import open_inputs
from dunsup.io.spelling import spelling

# What a byte of such a file becomes in Python's strings and tables.
_GROWTH = 20


@dataclass(frozen=True)
class Sheet:
    """Each cell is text without surrounding spaces, and empty for a gap."""

    name: str
    columns: dict[str, list[str]]
    place: Callable[[int], str]
    """Says where an entry stands in the file."""

    @classmethod
    def read(cls, file: File, *, header: bool) -> Sheet:
        require_memory(_GROWTH * file.size, f"Holding {file.name}", "Make it a column of the input")
        options = ReadOptions(
            header=header, footer=False if format_of(file, ReadOptions()) is CSV else None
        )
        try:
            (input,) = open_inputs([file], options)
        except ValueError as error:
            note = " Such options are for the input alone, so mend this file." * (
                "--" in str(error)
            )
            raise ValueError(f"{error}{note}") from None
        selection = select({file.name: input.columns}, options, has_features=False)
        columns: dict[str, list[str]] = {name: [] for name in selection.ids.names}
        blocks = [piece.load() for piece in input.pieces(selection, settings.block_size())]
        for block in blocks:
            for name, cells in columns.items():
                cells += as_cells(block.ids[name]).to_pylist()  # type: ignore[index]

        def place(entry: int) -> str:
            for block in blocks:
                if entry < block.n_rows:
                    break
                entry -= block.n_rows
            return block.origin(entry)

        return cls(file.name, columns, place)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def spelt_as(self, names: Iterable[str]) -> Sheet:
        """The sheet with these names for columns that differ from them only in case or spaces."""
        known = {spelling(name): name for name in names}
        columns = {known.get(spelling(name), name): cells for name, cells in self.columns.items()}
        return replace(self, columns=columns) if len(columns) == len(self.columns) else self

    def taken(self, entries: list[int]) -> Sheet:
        """These of the entries."""
        columns = {name: [cells[i] for i in entries] for name, cells in self.columns.items()}
        return Sheet(self.name, columns, lambda entry: self.place(entries[entry]))


def as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of any type as the cells that a CSV would have."""
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")
