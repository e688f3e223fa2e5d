"""The labels of some rows, whatever kind of input they came in."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas
from sklearn.utils.validation import column_or_1d

from dunsup.engine import Block, Dataset, collections, require_memory
from dunsup.engine.inputs import as_dataset, as_documents, is_lazy
from dunsup.estimator.caller import users_level
from dunsup.numerics.arrays import Rows, Vector, canonical, require_finite, stack, take_rows
from dunsup.wording import listed

UNLABELLED = -1
MOST_CLASSES = 10_000

# A label's row, its class, and their copies while they are gathered.
_LABEL_BYTES = 32


@dataclass(frozen=True, eq=False)
class Labels:
    """The class of each labelled row. Its size follows the labels, and not the rows."""

    rows: Vector
    """The rows' numbers, ascending, as int64."""
    codes: Vector
    """Each one's place in `classes`, as int32."""
    classes: Vector
    """Sorted: whole numbers, or words in an array of objects."""
    n_rows: int | None = None
    """The number of all rows, if the labels came with a place for each."""
    may_be_signs: bool = False
    """Whether there were only -1 and +1, which were then most likely meant as two classes."""

    @classmethod
    def of(cls, y: Any) -> Labels:
        """Those of a column with a value for each row, or of a mapping from rows' numbers.

        A gap (NaN, None or empty text) is no label. Nor is -1, unless a column is mostly gaps.
        """
        if isinstance(y, Labels):
            return y
        if isinstance(y, Mapping):
            values = np.array(list(y.values()), object)
            labels = cls.of_rows(_row_numbers(y)[~(marks := _are_marks(values))], values[~marks])
            return replace(labels, may_be_signs=any(marks) and labels.classes.tolist() == [1])
        found = _found_in(y, keeps_marks=False)
        rows, values = found.joined()
        codes, classes = _encoded(values)
        if found.n_marks and minus_one_is_a_class({*classes.tolist()}, found.n_marks, found.n_gaps):
            return cls.of_rows(*_found_in(y, keeps_marks=True).joined(), found.n_rows)
        may_be_signs = found.n_marks > 0 and classes.tolist() == [1]
        return cls(rows, codes, classes, found.n_rows, may_be_signs)

    @classmethod
    def of_rows(cls, rows: Vector, values: Vector, n_rows: int | None = None) -> Labels:
        """Those of distinct rows in any order. Every value that is no gap is a class, -1 too."""
        order = np.flatnonzero(~_are_gaps(values))
        order = order[np.argsort(rows[order], kind="stable")]
        return cls(rows[order].astype(np.int64), *_encoded(values[order]), n_rows)

    @property
    def counts(self) -> Vector:
        """The number of labels in each class."""
        return np.bincount(self.codes, minlength=len(self.classes))

    def within(self, block: Block) -> tuple[Vector, Vector]:
        """The labelled rows of a block, counted from its start, and their codes."""
        return block.places_of(self.rows), self.codes[block.span_of(self.rows)]

    def gathered(self, data: Dataset) -> Block:
        """The labelled rows as one block of finite floats with their weights, from one pass."""
        self.require_rows(data.n_rows)
        return rows_at(data, self.rows, "labelled rows")

    def require_rows(self, n_rows: int) -> None:
        """Raise unless these can be the labels of so many rows."""
        if self.n_rows not in (None, n_rows):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {n_rows:,} and {self.n_rows:,}."
            )
        if len(self.rows) and self.rows[-1] >= n_rows:
            raise ValueError(f"Row {self.rows[-1]:,} has a label, but there are {n_rows:,} rows.")

    def require_classes(self, least: int) -> None:
        """Raise if there are fewer classes than 0, 1 or 2."""
        signs = (
            "The only labels are -1 and +1, and -1 marks an unlabelled row, which leaves one "
            "class. If they are two classes, write them as 0 and 1."
        )
        if self.may_be_signs and least > 1:
            raise ValueError(signs)
        if self.may_be_signs:
            warnings.warn(signs, stacklevel=users_level())
        if least and not len(self.classes):
            raise ValueError(
                "No row has a label. Label a few of each class: ActiveLearner, or dunsup query, "
                "picks the rows that are worth it."
            )
        if len(self.classes) < least:
            raise ValueError(
                f'All labels are of one class, "{self.classes[0]}". Label a few rows of another.'
            )


def aligned(y: Any, X: Any) -> Any:
    """A Series with some of a frame's index as those rows' labels. Others go by position."""
    if not (isinstance(y, pandas.Series) and isinstance(X, pandas.DataFrame) and X.index.is_unique):
        return y
    rows = X.index.get_indexer(y.index)
    if (rows < 0).any() or not y.index.is_unique or y.index.equals(X.index):
        return y
    if len(y) == len(X):
        raise ValueError(
            "y has the index of X in another order. Pass y.loc[X.index], or y.to_numpy() to match "
            "them by position."
        )
    return dict(zip(rows.tolist(), y, strict=True))


def minus_one_is_a_class(labels: set[Any], n_marks: int, n_gaps: int) -> bool:
    """Whether -1 is a class beside these labels, as it is among numbers if gaps mark the rest."""
    if not n_gaps or any(isinstance(label, str) for label in labels):
        return False
    if n_gaps <= n_marks:
        raise ValueError(
            f"{n_marks:,} labels are -1 and {n_gaps:,} are gaps, so -1 may be a class or no label. "
            "Mark all unlabelled rows in one way, or give the class another number."
        )
    if labels - {UNLABELLED} != {1}:
        warnings.warn(
            "The labels have gaps, which mark the unlabelled rows, so -1 is taken as a class.",
            stacklevel=users_level(),
        )
    return True


def rows_at(data: Dataset, rows: Vector, noun: str) -> Block:
    """The rows of these ascending numbers as one block of finite floats, from one pass."""
    data.lengths()
    nbytes = 2 * len(rows) * data.floats().layout.row_bytes
    require_memory(nbytes, f"Holding the {len(rows):,} {noun}", "Give fewer")
    values, weights = data.floats().sum(_taken, rows)
    return Block(
        canonical(stack(values)), np.concatenate(weights) if data.schema.weighted else None
    )


def _taken(block: Block, rows: Vector) -> tuple[list[Rows], list[Vector]]:
    places = block.places_of(rows)
    values = take_rows(block.values, places)
    if not np.isfinite(values if isinstance(values, np.ndarray) else values.data).all():
        require_finite(block.values)
    return [values], [] if block.weights is None else [block.weights[places]]


class _Found(NamedTuple):
    """What some blocks of a column hold. Marks are its values of -1."""

    pieces: list[tuple[int, Vector, Vector]]
    """Each block's length, and the places and values of its labels."""
    n_gaps: int
    n_marks: int

    @property
    def n_rows(self) -> int:
        return sum(length for length, _, _ in self.pieces)

    def joined(self) -> tuple[Vector, Vector]:
        lengths, places, values = zip(*self.pieces, strict=True)
        starts = np.cumsum([0, *lengths[:-1]])
        require_memory(_LABEL_BYTES * sum(map(len, places)), "Holding the labels", "Give fewer")
        return np.concatenate(list(map(np.add, places, starts))), np.concatenate(values)


def _found_in(y: Any, *, keeps_marks: bool) -> _Found:
    if not is_lazy(y):
        column = np.asarray(y)
        if column.ndim != 1:
            column = column_or_1d(column, warn=True)
        return _found(column, keeps_marks)
    is_text = collections.is_collection(y) and y.ndim == 1 and y.dtype.kind in "OUT"
    data = as_documents(y) if is_text else as_dataset(y)
    if not data.schema.text and data.n_features != 1:
        raise ValueError(f"y should have one label for each row, not {data.n_features} columns.")
    return data.sum(_found_in_block, data.schema.classes, keeps_marks)


def _found_in_block(block: Block, classes: tuple[str, ...] | None, keeps_marks: bool) -> _Found:
    if block.text is not None:
        return _found(np.asarray(block.text, object), keeps_marks)
    column = np.asarray(block.values).reshape(-1)
    return _found(np.array(classes, object)[column] if classes else column, keeps_marks)


def _found(column: Vector, keeps_marks: bool) -> _Found:
    gaps, marks = _are_gaps(column), _are_marks(column)
    places = np.flatnonzero(~gaps if keeps_marks else ~(gaps | marks))
    n_gaps, n_marks = np.count_nonzero(gaps), np.count_nonzero(marks)
    return _Found([(len(column), places, column[places])], int(n_gaps), int(n_marks))


def _are_gaps(values: Vector) -> Vector:
    gaps = pandas.isna(values)
    return gaps | _are_among(values, ["", "nan"]) if values.dtype.kind in "OUT" else gaps


def _are_marks(values: Vector) -> Vector:
    if values.dtype.kind in "OUT":
        return _are_among(values, [UNLABELLED, "-1", "-1.0"])
    return values == UNLABELLED


def _are_among(values: Vector, wanted: list[Any]) -> Vector:
    return pandas.Series(values, dtype=object).isin(wanted).to_numpy()


def _encoded(values: Vector) -> tuple[Vector, Vector]:
    """The code of each value, and the classes."""
    codes, distinct = pandas.factorize(
        values.astype(object) if values.dtype.kind in "UT" else values
    )
    if distinct.dtype.hasobject and not all(isinstance(value, str) for value in distinct):
        are_numbers = all(isinstance(value, numbers.Real | np.bool_) for value in distinct)
        distinct = (
            np.array(distinct.tolist()) if are_numbers else distinct.astype(str).astype(object)
        )
    if distinct.dtype.kind not in "biufO":
        raise ValueError(
            f"Unknown label type: {distinct.dtype}. Labels are whole numbers or words."
        )
    if distinct.dtype.kind == "f":
        if len(odd := distinct[~np.isfinite(distinct) | (distinct != np.round(distinct))]):
            raise ValueError(
                f"The labels look like a continuous measurement: {listed(map(str, odd[:3]))}. "
                "Classes are whole numbers or words."
            )
        distinct = distinct.astype(np.int64)
    if len(distinct) > MOST_CLASSES:
        raise ValueError(
            f"The labels have {len(distinct):,} classes, and the limit is {MOST_CLASSES:,}. "
            "Are they ids, or a measurement?"
        )
    classes, places = np.unique(distinct, return_inverse=True)
    return places.astype(np.int32)[codes], classes


def _row_numbers(labels: Mapping[Any, Any]) -> Vector:
    for row in labels:
        if not isinstance(row, numbers.Integral) or row < 0:
            raise ValueError(f"The keys of y are rows' numbers, counted from 0, and not {row!r}.")
    return np.fromiter(labels, np.int64, len(labels))
