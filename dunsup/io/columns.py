"""Which of an input's columns are features, which travel as ids, and which is the weight."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

TEXT = "text"
"""The column of documents if none is named, and the name that plain text goes by."""

_NAMES_SHOWN = 16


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
    n_columns: int | None = None
    """The width of a sparse matrix whose file does not state it, if a model does."""

    @property
    def other_inputs(self) -> list[str]:
        """The files that the options name."""
        return [self.vocabulary] if isinstance(self.vocabulary, str) else []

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

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype = np.result_type(*set(self.dtypes) or [np.float32])
        return np.result_type(dtype, np.float16) if self.gap_numbers else dtype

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
    known = {name: None for columns in layouts.values() for name in columns}
    weights = [] if options.weights is None else [options.weights]
    if options.text is not None:
        _require_text(layouts, options)
    require_in_all(layouts, [*(options.columns or ()), *(options.ids or ()), *weights])
    for name in set(options.exclude) - set(known):
        raise _no_column(next(iter(layouts)), [name], list(known))

    reasons = {name: _reason_aside(name, layouts.values()) for name in known}
    if not has_features:
        reasons = {name: "id" for name in known if name != options.text}
        known = dict.fromkeys(reasons)
    elif options.columns is not None:
        reasons = {name: reason or "not chosen" for name, reason in reasons.items()}
        reasons |= dict.fromkeys(options.ids or (), "id") | dict.fromkeys(options.columns, "")
    else:
        reasons |= dict.fromkeys(options.ids or (), "id") | dict.fromkeys(weights, "weight")
    reasons |= dict.fromkeys(options.exclude, "excluded")
    features = [name for name in dict.fromkeys(options.columns or known) if not reasons[name]]
    if has_features and not features:
        found = listed(f'"{name}" ({reason})' for name, reason in reasons.items())
        raise ValueError(f"{next(iter(layouts))} has no column of numbers to use. It has {found}.")
    require_in_all(layouts, features, " All files must have it, or pass --exclude.")

    ids = options.ids
    if ids is None:
        ids = [name for name in known if reasons[name] and _travels(name, layouts.values())]
    dtypes = {name: _feature_type(name, layouts) for name in [*features, *weights]}
    return Selection(
        tuple(features),
        tuple(dtypes[name] for name in features),
        pa.schema([_id_field(name, layouts) for name in dict.fromkeys(ids)]),
        options.weights,
        options.gap_numbers,
        {name: reason for name, reason in reasons.items() if reason and name not in weights},
        options.text,
    )


def require_distinct(file: str, names: Sequence[str]) -> None:
    """Raise if two columns have one name."""
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f'{file} has {count} columns named "{name}". Rename all but one.')


def listed(items: Iterable[str]) -> str:
    """The first few items, and how many follow."""
    items = list(items)
    rest = len(items) - _NAMES_SHOWN
    return ", ".join(items[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def _require_text(layouts: Mapping[str, Columns], options: ReadOptions) -> None:
    name = str(options.text)
    require_in_all(layouts, [name], " Name the column of the documents in --text.")
    for file, columns in layouts.items():
        if columns[name].id_type not in (pa.string(), pa.binary()):
            holds = columns[name].aside or "numbers"
            raise ValueError(
                f'{file}: the column "{name}" holds {holds}, not text. Name another in --text.'
            )
    if options.columns is not None or options.exclude:
        raise ValueError(
            "With --text the words are the features, so --columns and --exclude do not apply. "
            "--ids chooses the columns that travel."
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
            raise _no_column(file, missing, list(columns), advice)


def _no_column(file: str, missing: list[str], known: list[str], advice: str = "") -> ValueError:
    by_spelling = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(missing[0].casefold(), by_spelling, n=1, cutoff=0.75)
    hint = f"Its columns are {listed(known)}."
    if near and len(missing) == 1:
        hint = f'The nearest name is "{by_spelling[near[0]]}".'
    names = listed(f'"{name}"' for name in missing)
    return ValueError(f"{file} has no column {names}. {hint}{advice}")


def _feature_type(name: str, layouts: Mapping[str, Columns]) -> np.dtype[Any]:
    dtypes = set()
    for file, columns in layouts.items():
        if (dtype := columns[name].dtype) is None:
            raise ValueError(
                f'{file}: the column "{name}" holds {columns[name].aside}, not numbers. '
                "Leave it out."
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
