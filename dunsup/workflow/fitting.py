"""Fit a model to files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

from dunsup.engine import Dataset
from dunsup.estimator import Estimator
from dunsup.estimator.saving import ModelFile, write_model
from dunsup.io.columns import ReadOptions
from dunsup.io.reading import data_files, dataset_of, open_inputs
from dunsup.io.writing import writer_for
from dunsup.workflow.methods import SEED, methods
from dunsup.workflow.results import check_extras, results_of
from dunsup.workflow.running import Run, outputs, running


def build_steps(
    method: str, parameters: Mapping[str, Any], *, standardize: bool = False, pca: str | None = None
) -> list[Estimator]:
    """The unfitted steps that prepare the rows, and last the method's estimator."""
    known = methods()
    last = known[method].build(parameters)
    steps = [known["standardize"].build({})] if standardize else []
    if pca is not None:
        seed = {SEED: parameters[SEED]} if SEED in parameters else {}
        steps.append(known["pca"].build({"n_components": pca, **seed}, {"n_components": "--pca"}))
    return [*steps, last]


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
    files = data_files(paths)
    targets = [path for path in (model_path, results_path) if path is not None]
    with outputs(targets, files, overwrite=run.overwrite) as drafts:
        inputs = open_inputs(files, reading)
        with running(run):
            data = dataset_of(inputs, reading, with_ids=results_path is not None)
            # A lone iterative method keeps a cache of its own.
            if len(steps) > 1 or results_path is not None:
                data = (data if data.dtype == np.float16 else data.floats()).cache()
            model = _fitted(steps, data)
            if model_path is not None:
                write_model(ModelFile(model, asdict(reading)), drafts[0])
            if results_path is not None:
                write_results(results_of(model, data, extras), drafts[-1])
    return model


def _fitted(steps: Sequence[Any], data: Dataset) -> Any:
    for step in steps[:-1]:
        data = step.fit(data).transform(data)
    steps[-1].fit(data)
    return make_pipeline(*steps) if len(steps) > 1 else steps[0]
