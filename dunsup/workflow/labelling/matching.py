"""Which row of the input each entry of a sheet means, also after a spreadsheet has saved it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dunsup.engine import Block, Dataset, Schema
from dunsup.io import gaps, places
from dunsup.io.columns import is_id
from dunsup.numerics.arrays import Rows, Vector, dense
from dunsup.wording import listed
from dunsup.workflow.labelling.sheets import Sheet, as_cells

NUMBER = "number from 0"
"""What a sheet's column of the rows' numbers is renamed to, if it has one."""
UNKNOWN = -1

# A spreadsheet shows a number of more digits as 1.23457E+11, and saves what it shows.
_MOST_DIGITS, _SHOWN_PRECISION = 11, 1e-5
_WHOLE_NUMBER = r"^\+?0*([0-9]+)(?:[.,]0*)?$"
_LIKE_A_DATE = re.compile(r"(?i)(\d+|[a-z]{3,9})([-/.:, t]*(\d+|[a-z]{3,9})){1,6} ?([ap]m|z)?")


class InputRows:
    """All of the input's rows with their ids, also those that were dropped for a gap."""

    def __init__(self, data: Dataset, features: Sequence[str] = ()) -> None:
        """Of the `features`, those that `data` has can be looked up as the ids can."""
        names = () if data.schema.sparse else data.schema.names or ()  # Words are not shown.
        positions = {name: index for index, name in enumerate(names)}
        self.features = [name for name in features if name in positions]
        kernel = partial(_some_columns, [positions[name] for name in self.features])
        schema = Schema((len(self.features),), np.dtype(np.float64))
        self.data = gaps.with_dropped_rows(data.map(kernel, schema))
        self.data.lengths()
        if settle := places.settler(self.data):
            self.data = self.data.map(settle, self.data.schema)
        self.id_names: list[str] = data.schema.ids.names if data.schema.ids else []
        self._dropped = np.empty(0, np.int64)
        if gaps.drops_rows(data):
            self._dropped = np.concatenate(self.data.sum(_dropped_rows))

    def key(self, asked: Sequence[str] | None, labelling: Sequence[str]) -> str | None:
        """The one id by which pairs name rows, or None if they go by their numbers."""
        ids = [f.name for f in self.data.schema.ids or () if is_id(f) and f.name not in labelling]
        if asked is None:
            ids = [] if ids == ["file", "row"] else sorted(ids, key=lambda n: n.lower() != "id")[:1]
        if len(ids) > 1:
            raise ValueError(f"A pair names each row by one id, and --ids has {listed(ids)}.")
        return ids[0] if ids else None

    def kept(self, rows: Vector) -> Vector:
        """The numbers that these rows have among those that were kept, or `UNKNOWN`."""
        before = np.searchsorted(self._dropped, rows)
        return np.where(np.isin(rows, self._dropped), UNKNOWN, rows - before)

    def as_read(self, kept: Vector) -> Vector:
        """The inverse of `kept`."""
        return kept + np.searchsorted(self._dropped - np.arange(len(self._dropped)), kept, "right")

    def cells(self, rows: Vector, ids: Sequence[str]) -> dict[str, list[str]]:
        """These ids and the features of some rows, as text, from one pass."""
        if not (ids or self.features) or not len(rows):
            return {name: [] for name in [*ids, *self.features]}
        distinct, order = np.unique(rows, return_inverse=True)
        table = pa.concat_tables(self.data.sum(_cells_at, distinct, ids, self.features))
        return table.take(order).to_pydict()

    def matched(self, sheet: Sheet, keys: Sequence[str]) -> Vector:
        """Each entry's row, or `UNKNOWN`. `keys` are the ids that the sheet has.

        A row's number counts if the row still has the entry's ids and features.
        Other entries are sought by their ids: as they are, and then in a plain form.
        """
        rows = self._by_number(sheet, keys)
        for form in (as_cells, _plain) if keys else ():
            if len(open_entries := np.flatnonzero(rows == UNKNOWN)):
                rows[open_entries] = self._by_id(sheet.taken(open_entries.tolist()), keys, form)
        return rows

    def _by_number(self, sheet: Sheet, keys: Sequence[str]) -> Vector:
        rows = np.full(len(sheet), UNKNOWN)
        for entry, cell in enumerate(sheet.columns.get(NUMBER, ())):
            if (found := re.fullmatch(_WHOLE_NUMBER, cell)) and int(found[1]) < self.data.n_rows:
                rows[entry] = int(found[1])
        entries = np.flatnonzero(rows != UNKNOWN)
        stored = self.cells(rows[entries], keys)
        features = [name for name in self.features if name in sheet.columns]
        for place, entry in enumerate(entries.tolist()):
            has_ids = all(_is_saved_as(stored[n][place], sheet.columns[n][entry]) for n in keys)
            has_values = all(
                _is_shown_as(stored[n][place], sheet.columns[n][entry]) for n in features
            )
            if len(features) > 1 and has_values and not has_ids:
                raise ValueError(
                    f"{sheet.place(entry)} has {described(sheet, keys, entry)}, but the number and "
                    f'the values of "{stored[keys[0]][place]}". Was one column sorted on its own?'
                )
            rows[entry] = rows[entry] if has_ids and has_values else UNKNOWN
        return rows

    def _by_id(self, sheet: Sheet, keys: Sequence[str], form: Any) -> list[int]:
        wanted = {key: form(pa.array(sheet.columns[key], pa.string())) for key in keys}
        found: dict[tuple[str, ...], list[int]] = {}
        for row, *cells in self.data.sum(_rows_among, wanted, form):
            found.setdefault(tuple(cells), []).append(row)
        rows = []
        for entry, id in enumerate(
            zip(*(cells.to_pylist() for cells in wanted.values()), strict=True)
        ):
            if len(matches := found.get(id, [UNKNOWN])) > 1:
                raise ValueError(
                    f"{sheet.place(entry)}: {len(matches):,} rows of the input have "
                    f"{described(sheet, keys, entry)}. Name in --ids what tells rows apart."
                )
            rows += matches
        return rows


def described(sheet: Sheet, keys: Sequence[str], entry: int) -> str:
    """What an entry says of its row."""
    return ", ".join(f'the {key} "{sheet.columns[key][entry]}"' for key in keys or [NUMBER])


def require_known(sheet: Sheet, keys: Sequence[str], rows: Vector) -> None:
    """Raise for the entries that match no row."""
    for entry in (unknown := np.flatnonzero(rows == UNKNOWN))[:1].tolist():
        problem = f"no row of the input has {described(sheet, keys, entry)}"
        if not keys and len(sheet.columns) > 2:
            problem += " and this entry's values. Has the input changed?"
        elif any(re.fullmatch(r"[\d.,]+E\+\d+", sheet.columns[key][entry]) for key in keys):
            problem += ". A spreadsheet has rounded it: format that column as text."
        more = f" {len(unknown):,} entries match no row." * (len(unknown) > 1)
        raise ValueError(f"{sheet.place(entry)}: {problem}{'.' * (problem[-1] not in '.?')}{more}")


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Ids in lower case, and whole numbers with no leading zeros and no decimals."""
    return pc.replace_substring_regex(pc.utf8_lower(as_cells(column)), _WHOLE_NUMBER, r"\1")


def _is_saved_as(id: str, cell: str) -> bool:
    """Whether a spreadsheet may have made this cell of that id."""
    if cell.casefold().split() in (
        form.casefold().split() for form in (id, id.encode("cp1252", "replace").decode("cp1252"))
    ):
        return True
    number, saved = _number(id), _number(cell)
    if number is not None and saved is not None:
        is_long = sum(map(str.isdigit, id)) > _MOST_DIGITS
        is_rounded = not cell.isdigit() or (len(cell) > 15 and not cell[15:].strip("0"))
        return (
            _is_shown_as(id, cell)
            if is_long and is_rounded
            else Decimal(id.replace(",", ".")) == Decimal(cell.replace(",", "."))
        )
    has_digits = all(any(map(str.isdigit, text)) for text in (id, cell))
    are_dates = has_digits and _LIKE_A_DATE.fullmatch(id) and _LIKE_A_DATE.fullmatch(cell)
    return bool(are_dates) and shape_of(id) != shape_of(cell)


def _is_shown_as(value: str, cell: str) -> bool:
    """Whether a cell can be a number with fewer digits."""
    number, shown = _number(value), _number(cell)
    if number is None or shown is None or np.isnan(number):
        return not cell or value == cell
    decimals = len(re.split("[.,]", cell)[1]) if re.fullmatch(r"-?\d*[.,]\d+", cell) else np.inf
    return abs(number - shown) <= max(_SHOWN_PRECISION * abs(number), 0.51 * 10.0**-decimals)


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(cell.replace(",", "."))
    return None


def shape_of(cell: str) -> str:
    """Where a cell has letters and digits. Ids of one kind mostly have one shape."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", cell))


def _some_columns(positions: list[int], block: Block) -> Rows:
    return dense(block.values[:, positions]).astype(np.float64)


def _dropped_rows(block: Block) -> list[Vector]:
    is_dropped = () if block.dropped is None else block.dropped.is_dropped
    return [block.start + np.flatnonzero(is_dropped)]


def _cells_at(block: Block, rows: Vector, ids: list[str], features: list[str]) -> list[pa.Table]:
    own = block.places_of(rows)
    table: Any = block.ids
    values = (pa.array(column, from_pandas=True) for column in block.values[own].T)
    columns = [*(table[name].take(own) for name in ids), *values]
    return [pa.table(list(map(as_cells, columns)), [*ids, *features])]


def _rows_among(block: Block, wanted: dict[str, pa.Array], form: Any) -> list[tuple[Any, ...]]:
    table: Any = block.ids
    columns = [form(table[key]) for key in wanted]
    rows = pc.indices_nonzero(reduce(pc.and_, map(pc.is_in, columns, wanted.values())))
    cells = (column.take(rows).to_pylist() for column in columns)
    return list(zip((block.start + row for row in rows.to_pylist()), *cells, strict=True))
