"""Apply a stored model to files."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dunsup.engine import Dataset
from dunsup.estimator.saving import read_model, steps_of
from dunsup.io.columns import TEXT, Columns, ReadOptions, require_in_all
from dunsup.io.format import Input
from dunsup.io.formats import PLAIN, format_of
from dunsup.io.reading import data_files, dataset_of, open_inputs
from dunsup.io.sparse.rows import SparseInput
from dunsup.io.sparse.words import with_words
from dunsup.io.writing import writer_for
from dunsup.text import CountVectorizer
from dunsup.workflow.describing import feature_names
from dunsup.workflow.results import check_extras, results_of
from dunsup.workflow.running import Run, outputs, running

_ID_ADVICE = " It is an id of the model's. Pass other --ids."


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
    model, reading = file.model, file.reading
    steps, stored = [step for _, step in steps_of(model)], ReadOptions(**reading)
    check_extras(steps[-1], extras)
    write_results = writer_for(results_path)
    if isinstance(steps[0], CountVectorizer):
        stored = _for_text(stored, paths)
    elif "text" in changes:
        raise ValueError("The model was fitted on numbers, so --text does not apply.")
    elif not (stored.columns or stored.exclude):
        stored = replace(stored, n_columns=steps[0].n_features_in_)
    options = replace(stored, weights=None, **changes)
    files = data_files(paths, options)
    others = [model_path, *options.other_inputs]
    with outputs([results_path], [*files, *others], overwrite=run.overwrite) as (draft,):
        inputs = open_inputs(files, options)
        with running(run):
            if options.text is not None:
                require_in_all(
                    _columns(inputs), options.ids or (), _ID_ADVICE * ("ids" not in changes)
                )
                data = dataset_of(inputs, options)
            elif isinstance(inputs[0], SparseInput):
                data = _counts(inputs, options, feature_names(model))
            else:
                matched = _matched(stored, feature_names(model), inputs)
                data = dataset_of(inputs, replace(matched, **changes))
            results = results_of(steps, data, extras)
            write_results(results, draft)
            if not results.n_rows:
                raise ValueError("The input has no rows.")
            return results.n_rows


def _for_text(stored: ReadOptions, paths: Sequence[str]) -> ReadOptions:
    """How the model's plain text was read does not apply to a table."""
    general = replace(stored, text=stored.text or TEXT, document=None, encoding=None)
    is_plain = format_of(data_files(paths, general)[0], general) is PLAIN
    return replace(stored, text=general.text) if is_plain else general


def _counts(inputs: Sequence[Any], options: ReadOptions, words: list[str] | None) -> Dataset:
    """A sparse matrix, matched by word if both sides have words, and else by position."""
    if words and inputs[0].words:
        return with_words(dataset_of(inputs, ReadOptions(options.ids)), words)
    if words and (options.columns or options.exclude):
        raise ValueError("The model uses only some of its input's words. Pass --vocabulary.")
    return dataset_of(inputs, options)


def _columns(inputs: Sequence[Input]) -> dict[str, Columns]:
    return {input.file.name: input.columns for input in inputs}


def _matched(stored: ReadOptions, names: list[str] | None, inputs: Sequence[Input]) -> ReadOptions:
    """How to find the model's columns: by name if both sides have names, and else by position."""
    general = ReadOptions(na_values=stored.na_values, header=stored.header, array=stored.array)
    if names and inputs[0].named:
        columns = _columns(inputs)
        require_in_all(columns, names, " The model needs all columns that it was fitted on.")
        require_in_all(columns, stored.ids or (), _ID_ADVICE)
        return replace(general, ids=stored.ids, columns=names)
    if names or inputs[0].named:
        bare = inputs[0].file.name if names else "The model"
        warnings.warn(
            f"{bare} has no column names, so the columns are matched by position.", stacklevel=2
        )
        return general
    weights = [] if stored.weights is None or stored.columns else [stored.weights]
    return replace(stored, weights=None, exclude=[*stored.exclude, *weights])
