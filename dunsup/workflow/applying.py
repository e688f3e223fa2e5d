"""Apply a stored model to files."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dunsup.engine import Dataset
from dunsup.engine.cells import on_grid
from dunsup.estimator.saving import ModelFile, read_model, steps_of
from dunsup.io import gaps
from dunsup.io.columns import TEXT, Columns, ReadOptions, require_in_all
from dunsup.io.csv.reading import CsvInput
from dunsup.io.files import File
from dunsup.io.format import Input
from dunsup.io.formats import PLAIN, format_of
from dunsup.io.reading import data_files, dataset_of, for_format_of, open_inputs
from dunsup.io.sparse.rows import SparseInput
from dunsup.io.spelling import respelt
from dunsup.io.writing import writer_for
from dunsup.preprocessing import OneHotEncoder, SimpleImputer
from dunsup.text import CountVectorizer
from dunsup.workflow.describing import feature_names
from dunsup.workflow.results import check_extras, results_of
from dunsup.workflow.running import Run, outputs, running

_ID_ADVICE = " It is an id of the model's. Pass other --ids."

_log = logging.getLogger(__name__)


def apply_model(
    model_path: str,
    paths: Sequence[str],
    changes: dict[str, Any],
    run: Run,
    *,
    results_path: str,
    extras: Sequence[str] = (),
) -> int:
    """Write the model's results for some files, and return the number of rows.

    The files are read as the model's own were, but for the `changes` to those `ReadOptions`.
    """
    file = read_model(model_path)
    steps = [step for _, step in steps_of(file.model)]
    check_extras(steps[-1], extras)
    write_results, source = writer_for(results_path), ModelInput(file, paths, changes)
    with (
        outputs([results_path], [*source.inputs, model_path], overwrite=run.overwrite) as (draft,),
        running(run, results_path),
    ):
        data = source.dataset()
        results = results_of(steps, data, extras)
        if gaps.drops_rows(data):
            gaps.tell_dropped(results := results.cache(), data.schema)
            results = gaps.with_dropped_rows(results)
        write_results(results, draft)
        if not results.n_rows:
            raise ValueError("The input has no rows.")
        return results.n_rows


class ModelInput:
    """Files that are read as a model's own were, but for some `changes` to those `ReadOptions`."""

    def __init__(self, file: ModelFile, paths: Sequence[str], changes: Mapping[str, Any]) -> None:
        self._steps = [step for _, step in steps_of(file.model)]
        first, stored = self._steps[0], ReadOptions(**file.reading)
        if isinstance(first, CountVectorizer):
            stored = _for_text(stored, paths)
        elif "text" in changes:
            raise ValueError("The model was fitted on numbers, so --text does not apply.")
        elif not (stored.columns or stored.exclude):
            stored = replace(stored, n_columns=first.n_features_in_)
        fills = any(isinstance(step, SimpleImputer) for step in self._steps)
        if changes.get("missing") == ("error" if fills else "mean"):
            what = "fills gaps with its means" if fills else "has no means to fill gaps with"
            raise ValueError(f"The model {what}. Fit it again with --missing {changes['missing']}.")
        if stored.where is not None and "where" not in changes:
            _log.info(
                "The fit took the rows where %s. Without --where, all are read now.", stored.where
            )
        self._files = data_files(paths, replace(stored, **changes))
        self._stored = for_format_of(self._files, replace(stored, where=None), changes)
        self._changes = changes
        self.inputs: list[File | str] = [*self._files, *replace(stored, **changes).other_inputs]
        """All that is read."""

    def dataset(self, *, weights: bool = False) -> Dataset:
        """The rows as the model's first step takes them, with their ids.

        With `weights`, they have the column of weights that the fit had, if the files have it.
        """
        first, stored = self._steps[0], self._stored
        options = replace(stored, weights=None, **self._changes)
        inputs, names = open_inputs(self._files, options), feature_names(first)
        for input in inputs:
            if isinstance(input, CsvInput):
                self._require_saved_alike(input)
        if isinstance(inputs[0], SparseInput):
            data = _counts(inputs, replace(options, missing="error"), names)
        else:
            inputs = respelt(inputs, [*options.names, *(names or ())])
            columns = {input.file.name: input.columns for input in inputs}
            if "ids" not in self._changes and (options.text or (names and inputs[0].named)):
                require_in_all(columns, stored.ids or (), _ID_ADVICE)
            if options.text is None:
                options = replace(self._matched(names, inputs[0], columns), **self._changes)
            if weights and all(stored.weights in of_file for of_file in columns.values()):
                exclude = [name for name in options.exclude if name != stored.weights]
                options = replace(options, weights=stored.weights, exclude=exclude)
            data = dataset_of(inputs, replace(options, missing="error"))
        if options.missing != "drop":
            return data
        return gaps.complete_rows(on_grid(data, first.grid))

    def _require_saved_alike(self, input: CsvInput) -> None:
        """Raise if an option that only the model's own files needed would lose rows or ids."""
        stored, changes, name = self._stored, self._changes, input.file.name
        if stored.skip_rows and "skip_rows" not in changes and input.has_skipped_rows():
            raise ValueError(
                f"The fit had --skip-rows {stored.skip_rows}, but {name} seems to start with rows. "
                f"Pass --skip-rows 0 to read them, or --skip-rows {stored.skip_rows} again."
            )
        if stored.encoding and "encoding" not in changes and input.has_garbled_utf8():
            raise ValueError(
                f"The fit had --encoding {stored.encoding}, but {name} seems to be UTF-8. Pass "
                f"--encoding utf-8, or --encoding {stored.encoding} again."
            )

    def _matched(
        self, names: list[str] | None, input: Input, columns: Mapping[str, Columns]
    ) -> ReadOptions:
        """How to find the model's columns: by name if both sides have names, else by position."""
        first, stored = self._steps[0], self._stored
        general = replace(stored, ids=None, columns=None, exclude=(), weights=None, categorical=())
        if names and input.named:
            require_in_all(columns, names, " The model needs all columns that it was fitted on.")
            levels = list(first.encoded_) if isinstance(first, OneHotEncoder) else []
            return replace(general, ids=stored.ids, columns=names, categorical=levels)
        if names or input.named:
            bare = input.file.name if names else "The model"
            warnings.warn(
                f"{bare} has no column names, so the columns are matched by position.", stacklevel=2
            )
            return general
        weights = [] if stored.weights is None or stored.columns else [stored.weights]
        return replace(stored, weights=None, exclude=[*stored.exclude, *weights])


def _for_text(stored: ReadOptions, paths: Sequence[str]) -> ReadOptions:
    """How the model's plain text was read does not apply to a table."""
    general = replace(stored, text=stored.text or TEXT, document=None)
    is_plain = format_of(data_files(paths, general)[0], general) is PLAIN
    return replace(stored, text=general.text) if is_plain else general


def _counts(inputs: Sequence[Any], options: ReadOptions, words: list[str] | None) -> Dataset:
    """A sparse matrix, matched by word if both sides have words, and else by position."""
    if words and inputs[0].words:
        return dataset_of(inputs, ReadOptions(options.ids), wanted_words=words)
    if words and (options.columns or options.exclude):
        raise ValueError("The model uses only some of its input's words. Pass --vocabulary.")
    return dataset_of(inputs, options)
