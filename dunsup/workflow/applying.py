"""Apply a stored model to files."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace

from dunsup.estimator.saving import read_model, steps_of
from dunsup.io.columns import ReadOptions, require_in_all
from dunsup.io.format import Input
from dunsup.io.reading import data_files, dataset_of, open_inputs
from dunsup.io.writing import writer_for
from dunsup.workflow.describing import feature_names
from dunsup.workflow.results import check_extras, results_of
from dunsup.workflow.running import Run, outputs, running


def apply_model(
    model_path: str,
    paths: Sequence[str],
    changes: dict[str, object],
    run: Run,
    *,
    results_path: str,
    extras: Sequence[str] = (),
) -> int:
    """Write the model's results for some files, and return the number of rows.

    The files are read as the model's own were, but for the `changes` to those `ReadOptions`.
    """
    model, stored = read_model(model_path)
    check_extras(steps_of(model)[-1][1], extras)
    write_results, files = writer_for(results_path), data_files(paths)
    with outputs([results_path], [*files, model_path], overwrite=run.overwrite) as (draft,):
        inputs = open_inputs(files, ReadOptions(**{**stored, **changes}))
        reading = _matched(ReadOptions(**stored), feature_names(model), inputs)
        with running(run):
            data = dataset_of(inputs, ReadOptions(**{**asdict(reading), **changes}))
            results = results_of(model, data, extras)
            write_results(results, draft)
            if not results.n_rows:
                raise ValueError("The input has no rows.")
            return results.n_rows


def _matched(stored: ReadOptions, names: list[str] | None, inputs: Sequence[Input]) -> ReadOptions:
    """How to find the model's columns: by name if both sides have names, and else by position."""
    general = ReadOptions(na_values=stored.na_values, header=stored.header)
    if names and inputs[0].named:
        columns = {input.file.name: input.columns for input in inputs}
        require_in_all(columns, names, " The model needs all columns that it was fitted on.")
        require_in_all(columns, stored.ids or (), " It is an id of the model's. Pass other --ids.")
        return replace(general, ids=stored.ids, columns=names)
    if names or inputs[0].named:
        bare = inputs[0].file.name if names else "The model"
        warnings.warn(
            f"{bare} has no column names, so the columns are matched by position.", stacklevel=2
        )
        return general
    weights = [] if stored.weights is None or stored.columns else [stored.weights]
    return replace(stored, weights=None, exclude=[*stored.exclude, *weights])
