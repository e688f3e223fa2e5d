"""Fit a model to files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

from dunsup.engine import Dataset
from dunsup.estimator import Estimator
from dunsup.estimator.saving import ModelFile, write_model
from dunsup.io.columns import TEXT, ReadOptions
from dunsup.io.reading import data_files, dataset_of, open_inputs
from dunsup.io.writing import writer_for
from dunsup.text import CountVectorizer
from dunsup.workflow.documents import count_words, is_text_step, is_topic_model, vectorizer
from dunsup.workflow.methods import SEED, methods
from dunsup.workflow.results import check_extras, results_of
from dunsup.workflow.running import Run, outputs, running


def build_steps(
    method: str,
    parameters: Mapping[str, Any],
    *,
    text: Mapping[str, Any] | None = None,
    vocabulary: str | None = None,
    tfidf: bool | None = None,
    standardize: bool = False,
    pca: str | None = None,
) -> list[Estimator]:
    """The unfitted steps that prepare the rows, and last the method's estimator.

    `text` holds the vectorizer's options, if the input is text.
    """
    known = methods()
    if method == CountVectorizer.method:
        if tfidf or standardize or pca is not None:
            raise ValueError("count takes text, so no step can come before it.")
        return [vectorizer({**(text or {}), **parameters}, vocabulary, is_last=True)]
    last = known[method].build(parameters)
    steps = [] if text is None else [vectorizer(text, vocabulary, is_last=False)]
    if tfidf or (tfidf is None and steps and not (is_topic_model(last) or is_text_step(last))):
        steps.append(known["tfidf"].build({}))
    if standardize:
        steps.append(known["standardize"].build({}))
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
    others = reading.other_inputs
    if isinstance(steps[0], CountVectorizer):
        reading = replace(reading, text=reading.text or TEXT, vocabulary=None)
    files = data_files(paths, reading)
    targets = [path for path in (model_path, results_path) if path is not None]
    with outputs(targets, [*files, *others], overwrite=run.overwrite) as drafts:
        inputs = open_inputs(files, reading)
        with running(run):
            data = dataset_of(inputs, reading, with_ids=results_path is not None)
            rest = steps
            if isinstance(steps[0], CountVectorizer):
                data, rest = count_words(steps[0], data), steps[1:]
            # A lone iterative method keeps a cache of its own.
            elif len(steps) > 1 or results_path is not None:
                data = (data if data.dtype == np.float16 else data.floats()).cache()
            _fit_in_turn(rest, data)
            model = make_pipeline(*steps) if len(steps) > 1 else steps[0]
            if model_path is not None:
                stored = asdict(replace(reading, vocabulary=None))  # The model has the words.
                write_model(ModelFile(model, stored), drafts[0])
            if results_path is not None:
                write_results(results_of(rest, data, extras), drafts[-1])
    return model


def _fit_in_turn(steps: Sequence[Any], data: Dataset) -> None:
    for step in steps:
        step.fit(data)
        data = data if step is steps[-1] else step.transform(data)
