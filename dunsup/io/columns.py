"""Which of an input's columns are features, which travel as ids, and which is the weight."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from dunsup.wording import listed, nearest

TEXT = "text"
"""The column of documents if none is named, and the name that plain text goes by."""
IN_ALL_FILES = " All files must have it, or pass --exclude."

# The levels of a categorical column travel among the ids until they are encoded. This key of a
# field's metadata marks them, and says whether the column is an id as well.
_LEVELS, _ONLY, _ALSO_ID = b"dunsup.levels", b"only", b"also an id"


@dataclass(frozen=True)
class ReadOptions:
    """How files are read. `dunsup.read` describes each field."""

    ids: Sequence[str] | None = None
    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    weights: str | None = None
    na_values: Sequence[str] = ()
    header: bool | None = None
    text: str | None = None
    document: str | None = None
    encoding: str | None = None
    vocabulary: str | Sequence[str] | None = None
    """A path or the words. Formats are given the words."""
    array: str | None = None
    separator: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    footer: bool | None = None
    where: str | None = None
    missing: str = "error"
    """Only "drop" changes what is read."""
    categorical: Sequence[str] = ()
    n_columns: int | None = None
    """The width of a sparse matrix whose file does not state it, if a model does."""

    @property
    def other_inputs(self) -> list[str]:
        """The files that the options name."""
        return [self.vocabulary] if isinstance(self.vocabulary, str) else []

    @property
    def names(self) -> list[str]:
        """The columns that the options name."""
        several = [*(self.ids or ()), *self.exclude, *self.categorical, *(self.columns or ())]
        return [*several, *filter(None, [self.weights, self.text])]

    @property
    def gap_numbers(self) -> tuple[float, ...]:
        """Those of `na_values` that are numbers, such as -999."""
        numbers = []
        for word in self.na_values:
            try:
                numbers.append(float(word))
            except ValueError:
                continue
        return tuple(numbers)


class Column(NamedTuple):
    """What a format knows of a column before it is read."""

    dtype: np.dtype[Any] | None
    """Its type as a feature, or None if it cannot be one."""
    id_type: pa.DataType | None
    """Its type as an id, or None if it cannot be one."""
    aside: str = ""
    """Why it is no feature unless it is asked for, as in "text" or "index"."""
    nullable: bool = False
    within: str = ""
    """The column of lists of which it is an entry."""
    is_guessed: bool = False
    """Whether later rows could show that `aside` is wrong, as it was told from the first."""


Columns: TypeAlias = Mapping[str, Column]
"""A file's columns by name. Those with no name go by their position, counted from 0."""


class Selection(NamedTuple):
    """The columns that are read from every file of a data set."""

    features: tuple[str, ...]
    dtypes: tuple[np.dtype[Any], ...]
    ids: pa.Schema
    weights: str | None = None
    gap_numbers: tuple[float, ...] = ()
    left_out: Mapping[str, str] = {}
    """For each column that is neither a feature nor the weight, the reason."""
    text: str | None = None
    drops_rows: bool = False
    """Whether rows with gaps will be left out."""
    guessed: tuple[str, ...] | None = None
    """The columns whose part is only guessed, so that reading has to check it.

    It is None if the features are named, and so do not depend on what the files hold.
    """

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype = np.result_type(*set(self.dtypes) or [np.float32])
        return np.result_type(dtype, np.float16) if self.gap_numbers else dtype

    @property
    def levels(self) -> list[str]:
        """The categorical columns, which travel among the ids."""
        return [field.name for field in self.ids if holds_levels(field)]

    @property
    def numbers(self) -> list[str]:
        """The columns that are read as numbers."""
        return list(dict.fromkeys([*self.features, *filter(None, [self.weights])]))

    @property
    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.numbers, *self.ids.names, *filter(None, [self.text])]))


def select(
    inputs: Mapping[str, Columns], options: ReadOptions, *, has_features: bool = True
) -> Selection:
    """Give each column of some files, which go by their names, its part.

    The columns beside text or a sparse matrix have no features among them.
    """
    # Thousands of files mostly have one set of columns, which is then looked at once.
    layouts: dict[str, Columns] = {}
    for file, columns in inputs.items():
        if columns not in layouts.values():
            layouts[file] = columns
    if has_features and (whole := _whole_array(layouts, options)):
        return whole
    known = {name: column for columns in layouts.values() for name, column in columns.items()}
    options = _with_entries(options, known)
    weights, levels = [*filter(None, [options.weights])], list(dict.fromkeys(options.categorical))
    if options.text is not None:
        _require_text(layouts, options)
    require_in_all(layouts, [*(options.columns or ()), *(options.ids or ()), *weights, *levels])
    for name in set(options.exclude) - set(known):
        raise _no_column(next(iter(layouts)), [name], known)
    for name in set(options.exclude) & set(levels):
        raise ValueError(f'"{name}" is named in --exclude and in --categorical. Choose one.')

    reasons = {name: _reason_aside(name, layouts.values()) for name in known}
    if not has_features:
        reasons = {name: "id" for name in known if name != options.text}
    elif options.columns is not None:
        reasons = {name: reason or "not chosen" for name, reason in reasons.items()}
        reasons |= dict.fromkeys(options.ids or (), "id") | dict.fromkeys(options.columns, "")
    else:
        reasons |= dict.fromkeys(options.ids or (), "id") | dict.fromkeys(weights, "weight")
    reasons |= dict.fromkeys(options.exclude, "excluded") | dict.fromkeys(levels, "categorical")
    if options.columns is None:
        reasons |= _beside_embeddings({n: known[n] for n, reason in reasons.items() if not reason})
    features = [name for name in dict.fromkeys(options.columns or reasons) if not reasons[name]]
    aside = {known[n].within or n: why for n, why in reasons.items() if why and n not in levels}
    left_out = {name: reason for name, reason in aside.items() if name not in weights}
    if has_features and not features and not levels:
        found = listed(f'"{name}" ({reason})' for name, reason in left_out.items())
        raise ValueError(f"{next(iter(layouts))} has no column of numbers to use. It has {found}.")
    require_in_all(layouts, features, IN_ALL_FILES)

    ids = options.ids
    if ids is None:
        ids = [name for name in aside if _travels(name, layouts.values())]
    fields = {name: _id_field(name, layouts) for name in [*ids, *levels]}
    for name in levels:
        role = {_LEVELS: _ALSO_ID if name in ids else _ONLY}
        fields[name] = fields[name].with_nullable(True).with_metadata(role)
    dtypes = {name: _feature_type(name, layouts) for name in [*features, *weights]}
    settled = {*options.names, *(name for name in known if name.lower() == "id")}
    guessed = tuple(n for n, column in known.items() if column.is_guessed and n not in settled)
    return Selection(
        tuple(features),
        tuple(dtypes[name] for name in features),
        pa.schema(fields.values()),
        options.weights,
        options.gap_numbers,
        left_out,
        options.text,
        options.missing == "drop",
        guessed if has_features and options.columns is None else None,
    )


def holds_levels(field: pa.Field) -> bool:
    """Whether a column among the ids is a categorical feature."""
    return _LEVELS in (field.metadata or {})


def is_id(field: pa.Field) -> bool:
    """Whether a column among the ids belongs in the results."""
    return (field.metadata or {}).get(_LEVELS) != _ONLY


def require_distinct(file: str, names: Sequence[str]) -> None:
    """Raise if two columns have one name."""
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f'{file} has {count} columns named "{name}". Rename all but one.')


def _whole_array(layouts: Mapping[str, Columns], options: ReadOptions) -> Selection | None:
    """All columns of an array, after its ids, if no option names any. There may be millions."""
    columns, *others = layouts.values()
    ids = list(takewhile(lambda name: columns[name].aside == "id", columns))
    features = tuple(islice(columns, len(ids), None))
    if others or options.names or len(features) < 2 or "id" in columns:
        return None
    first, rest = columns[features[0]], islice(columns.values(), len(ids), None)
    if first.dtype is None or first.aside or not all(column is first for column in rest):
        return None
    fields = pa.schema([_id_field(name, layouts) for name in ids if options.ids is None])
    dtypes, left_out = (first.dtype,) * len(features), dict.fromkeys(ids, "id")
    return Selection(features, dtypes, fields, None, options.gap_numbers, left_out)


def _with_entries(options: ReadOptions, known: Columns) -> ReadOptions:
    """The options with the entries of each column of lists in the place of its name."""
    entries: dict[str, list[str]] = {}
    for name, column in known.items():
        entries.setdefault(column.within, []).append(name)
    entries.pop("", None)

    def expanded(names: Sequence[str]) -> list[str]:
        return [entry for name in names for entry in entries.get(name, [name])]

    others = [*(options.ids or ()), *options.categorical, options.weights, options.text]
    for name in filter(None, others):
        if name in entries or (name in known and known[name].within):
            raise ValueError(f'"{name}" is or stands in a list of numbers, so it is only features.')
    columns = options.columns and expanded(options.columns)
    return replace(options, columns=columns, exclude=expanded(options.exclude))


def _beside_embeddings(numbers: Columns) -> dict[str, str]:
    """Reasons to leave out all other numbers where there are lists of floats, which they swamp."""
    others = [n for n, c in numbers.items() if not (c.within and np.dtype(c.dtype).kind == "f")]
    return dict.fromkeys(others, "beside an embedding") if len(others) < len(numbers) else {}


def _require_text(layouts: Mapping[str, Columns], options: ReadOptions) -> None:
    name = str(options.text)
    require_in_all(layouts, [name], " Name the column of the documents in --text.")
    for file, columns in layouts.items():
        if columns[name].id_type not in (pa.string(), pa.binary()):
            holds = columns[name].aside or "numbers"
            raise ValueError(
                f'{file}: the column "{name}" holds {holds}, not text. Name another in --text.'
            )
    if options.columns is not None or options.exclude or options.categorical:
        raise ValueError(
            "With --text the words are the features, so --columns and --exclude do not apply, nor "
            "does --categorical. --ids chooses the columns that travel."
        )


def _reason_aside(name: str, layouts: Iterable[Columns]) -> str:
    reasons = [columns[name].aside for columns in layouts if name in columns]
    # Numbers in one file and text in another are an error later, and never a column dropped.
    return reasons[0] if all(reasons) else "id" if name.lower() == "id" else ""


def _travels(name: str, layouts: Iterable[Columns]) -> bool:
    return all(name in columns and columns[name].id_type is not None for columns in layouts)


def require_in_all(layouts: Mapping[str, Columns], names: Sequence[str], advice: str = "") -> None:
    """Raise if one of the files, which go by their names, lacks one of these columns."""
    for file, columns in layouts.items():
        if missing := [name for name in names if name not in columns]:
            raise _no_column(file, missing, columns, advice)


def _no_column(file: str, missing: list[str], columns: Columns, advice: str = "") -> ValueError:
    known = dict.fromkeys(column.within or name for name, column in columns.items())
    hint = f"Its columns are {listed(known)}."
    if len(missing) == 1 and (near := nearest(missing[0], known, 0.75)):
        hint = f'The nearest name is "{near}".'
    names = listed(f'"{name}"' for name in missing)
    return ValueError(f"{file} has no column {names}. {hint}{advice}")


def _feature_type(name: str, layouts: Mapping[str, Columns]) -> np.dtype[Any]:
    dtypes = set()
    for file, columns in layouts.items():
        if (dtype := columns[name].dtype) is None:
            raise ValueError(
                f'{file}: the column "{name}" holds {columns[name].aside}, not numbers. '
                "Leave it out, or name it in --categorical."
            )
        dtypes.add(dtype)
    return np.result_type(*dtypes)


def _id_field(name: str, layouts: Mapping[str, Columns]) -> pa.Field:
    schemas = []
    for file, columns in layouts.items():
        if (column := columns[name]).id_type is None:
            raise ValueError(
                f'{file}: the column "{name}" holds {column.aside}, and cannot be an id.'
            )
        schemas.append(pa.schema([pa.field(name, column.id_type, column.nullable)]))
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException:
        return pa.field(name, pa.string())
