"""Write rows that come from other files, or from a generator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dunsup import datasets
from dunsup.engine import Dataset
from dunsup.io.columns import ReadOptions
from dunsup.io.reading import data_files, dataset_of, open_inputs
from dunsup.io.writing import writer_for
from dunsup.workflow.methods import Method
from dunsup.workflow.running import Run, outputs, running

GENERATORS = {
    "blobs": Method(datasets.make_blobs),
    "low-rank": Method(datasets.make_low_rank),
    "corpus": Method(datasets.make_corpus),
}
GENERATOR_FLAGS = {"n_samples": "--rows", "n_features": "--columns"}


def convert(paths: Sequence[str], reading: ReadOptions, run: Run, *, target: str) -> Dataset:
    """Write the features and ids of some files in another format, and return them."""
    write_rows, files = writer_for(target), data_files(paths, reading)
    with outputs([target], [*files, *reading.other_inputs], overwrite=run.overwrite) as (draft,):
        inputs = open_inputs(files, reading)
        with running(run, target):
            data = dataset_of(inputs, reading, with_places=False)
            write_rows(data, draft)
            if not data.n_rows:
                raise ValueError("The input has no rows.")
    return data


def generate(kind: str, parameters: Mapping[str, Any], run: Run, *, target: str) -> Dataset:
    """Write generated rows, and return them."""
    write_rows = writer_for(target)
    with outputs([target], [], overwrite=run.overwrite) as (draft,), running(run, target):
        made = GENERATORS[kind].build(parameters, GENERATOR_FLAGS)
        data = made if isinstance(made, Dataset) else made[0]
        write_rows(data, draft)
    return data
