"""Fit a model to files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from sklearn.pipeline import make_pipeline

from dunsup.estimator import Estimator
from dunsup.estimator.saving import ModelFile, write_model
from dunsup.io.columns import TEXT, ReadOptions
from dunsup.io.reading import data_files, dataset_of, open_inputs
from dunsup.io.writing import writer_for
from dunsup.text import CountVectorizer
from dunsup.workflow.results import check_extras, results_of
from dunsup.workflow.running import Run, outputs, running
from dunsup.workflow.steps import prepare, training_rows


def fit_files(
    steps: Sequence[Estimator],
    paths: Sequence[str],
    reading: ReadOptions,
    run: Run,
    *,
    model_path: str | None = None,
    results_path: str | None = None,
    extras: Sequence[str] = (),
) -> Any:
    """Fit the steps in turn, store the model and the rows' results, and return the model."""
    if results_path is not None:
        check_extras(steps[-1], extras)
        write_results = writer_for(results_path)
    elif extras:
        raise ValueError("--with adds columns to the results, so it needs --write.")
    if model_path is not None and not model_path.rstrip("/").lower().endswith(".zarr"):
        raise ValueError(
            f"-o names the model, which is a .zarr, and not {model_path}. The result for each row "
            "goes to --write."
        )
    others = reading.other_inputs
    if isinstance(steps[0], CountVectorizer):
        reading = replace(reading, text=reading.text or TEXT, vocabulary=None)
    files = data_files(paths, reading)
    targets = [path for path in (model_path, results_path) if path is not None]
    with outputs(targets, [*files, *others], overwrite=run.overwrite) as drafts:
        inputs = open_inputs(files, reading)
        with running(run):
            data = dataset_of(inputs, reading, with_ids=results_path is not None)
            rest, data = training_rows(steps, data, reused=results_path is not None)
            if rest:
                rest[-1].fit(prepare(rest[:-1], data))
            model = make_pipeline(*steps) if len(steps) > 1 else steps[0]
            if model_path is not None:
                stored = asdict(replace(reading, vocabulary=None))  # The model has the words.
                write_model(ModelFile(model, stored), drafts[0])
            if results_path is not None:
                write_results(results_of(rest, data, extras), drafts[-1])
    return model
