"""The options that give a method its labels or its constraints."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sklearn.utils.validation import has_fit_parameter

from dunsup.engine import Block, Dataset
from dunsup.io.columns import ReadOptions, require_in_all
from dunsup.io.files import File, find_files
from dunsup.io.format import Input
from dunsup.io.formats import by_suffix
from dunsup.io.reading import open_inputs
from dunsup.io.sparse.rows import SparseInput
from dunsup.io.spelling import respelt
from dunsup.semi_supervised.base import Guided
from dunsup.semi_supervised.kmeans.constraints import Contradiction
from dunsup.workflow.labelling.classes import LABEL, LabelFile, labels_of
from dunsup.workflow.labelling.matching import InputRows
from dunsup.workflow.labelling.pairs import pairs_of
from dunsup.workflow.labelling.sheets import Sheet
from dunsup.workflow.methods import flag_of

_LINKS = ("must_link", "cannot_link")

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Guidance:
    """What is known of some rows. Each field is an option's value."""

    labels: Sequence[str] = ()
    """Columns of the input, and files."""
    must_link: str | None = None
    cannot_link: str | None = None

    @property
    def columns(self) -> list[str]:
        return [
            name
            for name in self.labels
            if not (by_suffix(name) or (os.access(name, os.F_OK) and "." in name))
        ]

    @property
    def links(self) -> dict[str, str]:
        return {name: path for name in _LINKS if (path := getattr(self, name)) is not None}

    def files(self) -> list[File]:
        """All that is read."""
        return [*self.label_files(), *(file for p in self.links.values() for file in _files([p]))]

    def label_files(self) -> list[File]:
        return _files([name for name in self.labels if name not in self.columns])

    def opened(self, files: Sequence[File], reading: ReadOptions) -> Sequence[Input]:
        """The inputs, with the columns of labels among what they offer."""
        return open_inputs(files, replace(reading, exclude=[*reading.exclude, *self.columns]))

    def check(self, last: Any) -> None:
        """Raise unless this is what the method needs."""
        if isinstance(last, Guided) and last.least_classes and not self.labels:
            raise ValueError(
                f"{last.method} needs --labels: a column with gaps, or a file of ids and labels. "
                "dunsup query writes one to fill in."
            )
        if not isinstance(last, Guided) and len(self.columns) < len(self.labels):
            raise ValueError(f"{last.method} takes no labels. seeded-kmeans and its kin do.")
        for name in self.links:
            if not has_fit_parameter(last, name):
                raise ValueError(f"{flag_of(name)} is for constrained-kmeans, not {last.method}.")


def is_guided(estimator: Any) -> bool:
    """Whether a method takes labels or constraints. It may be an estimator or its class."""
    return hasattr(estimator, "least_classes") or has_fit_parameter(estimator, _LINKS[0])


class Guide:
    """Guidance for some opened inputs: how to read them, and what to hand to `fit`."""

    def __init__(
        self, guidance: Guidance, inputs: Sequence[Input], reading: ReadOptions, last: Any
    ) -> None:
        self._guidance, self.columns = guidance, guidance.columns
        self._takes_labels = isinstance(last, Guided)
        self.is_needed = bool(guidance.links or (self._takes_labels and guidance.labels))
        self.files: list[LabelFile] = []
        self.reading = self.reading_with_labels = reading
        """The options by which no label is a feature, and those by which labels are ids too."""
        if not (guidance.labels or self._takes_labels):
            return
        inputs = respelt(inputs, [*reading.names, *self.columns])
        known = {input.file.name: input.columns for input in inputs}
        require_in_all(known, self.columns, " --labels takes a column, or a file.")
        for name in {*self.columns} & {*(reading.columns or ()), *reading.categorical}:
            raise ValueError(f'"{name}" holds the labels, so it cannot be a feature too.')
        first = inputs[0].columns
        sheets = (Sheet.read(file, header=True) for file in guidance.label_files())
        self.files = [LabelFile.of(sheet, first, self.columns, reading) for sheet in sheets]
        namesakes = {file.column for file in self.files} | (
            {LABEL} if self._takes_labels else set()
        )
        namesakes = (namesakes & {*first}) - {*self.columns, *reading.categorical, reading.weights}
        for name in namesakes:
            _log.info('The column "%s" is no feature. Add it to --labels to use its labels.', name)
        if reading.text is None and not isinstance(inputs[0], SparseInput):
            lone_keys = {file.lone_key for file in self.files if file.lone_key and not reading.ids}
            aside = [*self.columns, *sorted((namesakes | lone_keys) - {*(reading.columns or ())})]
            self.reading = replace(reading, exclude=[*dict.fromkeys([*reading.exclude, *aside])])
        ids = None if reading.ids is None else [*dict.fromkeys([*reading.ids, *self.columns])]
        self.reading_with_labels = replace(self.reading, ids=ids)

    def input_rows(self, data: Dataset, features: Sequence[str] = ()) -> InputRows:
        """The rows as the files are matched with them."""
        shown = [name for file in self.files for name in file.sheet.columns]
        return InputRows(data, [*dict.fromkeys([*features, *shown])])

    def labels(self, rows: InputRows) -> Any:
        return labels_of(rows, self.columns, self.files, self.reading.na_values)

    @contextmanager
    def arguments(self, data: Dataset) -> Iterator[dict[str, Any]]:
        """Give what `fit` takes beside the rows. Errors in the body name rows by their ids."""
        if not self.is_needed:
            yield {}
            return
        rows = self.input_rows(data)
        if self._takes_labels:
            yield {"y": self.labels(rows)}
            return
        links, key = self._guidance.links, rows.key(self.reading.ids, self.columns)
        try:
            yield {name: pairs_of(_files([path]), rows, key) for name, path in links.items()}
        except Contradiction as error:
            numbers = rows.as_read(error.rows)
            ids = rows.cells(numbers, [key])[key] if key else map(str, numbers)
            raise ValueError(
                error.worded(dict(zip(error.rows, ids, strict=True)).__getitem__)
            ) from None

    def without_labels(self, data: Dataset) -> Dataset:
        """The rows with only the ids that were asked for."""
        added = {*(self.reading_with_labels.ids or ())} - {*(self.reading.ids or ())}
        if not added or data.schema.ids is None:
            return data
        kept = [name for name in data.schema.ids.names if name not in added]
        ids = data.schema.ids.empty_table().select(kept).schema if kept else None
        schema = data.schema._replace(ids=ids)
        return Dataset(data.map(partial(_with_ids, kept), schema).source, schema)


def _files(paths: Sequence[str]) -> list[File]:
    return find_files(paths, lambda file: by_suffix(file.path) is not None) if paths else []


def _with_ids(names: list[str], block: Block) -> Block:
    return block._replace(ids=block.ids.select(names) if names and block.ids else None)
