"""An experiment on files, with its table and plot written."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from dunsup.engine import Dataset
from dunsup.io.columns import ReadOptions
from dunsup.io.reading import data_files, dataset_of, open_inputs
from dunsup.workflow.drawing import svg_file
from dunsup.workflow.running import Run, outputs
from dunsup.workflow.scaling import findings
from dunsup.workflow.scaling.trials import Experiment, held_fixed, trials
from dunsup.workflow.summary import Passage

_log = logging.getLogger(__name__)


def scale_files(
    method: str,
    parameters: Mapping[str, Any],
    paths: Sequence[str],
    reading: ReadOptions,
    experiment: Experiment,
    run: Run,
    *,
    table_path: str,
    show: Callable[[Sequence[Passage]], None],
) -> None:
    """Run the experiment. What has been measured is written also if a later run fails."""
    if not table_path.lower().endswith(".csv"):
        raise ValueError(f"-o names the table, which is a .csv, and not {table_path}.")
    if run.workers is not None:
        raise ValueError("Here the numbers of workers are given by --worker-counts.")
    config, plot_path = run.config(), f"{table_path[: -len('.csv')]}.svg"
    estimator = held_fixed(method, parameters, experiment.seatings(config)[-1].cores)
    files, failure = data_files(paths, reading), None
    records: list[dict[str, Any]] = []
    with outputs([table_path, plot_path], files, overwrite=run.overwrite) as (of_table, of_plot):
        inputs = open_inputs(files, reading)

        def read() -> Dataset:
            return dataset_of(inputs, reading, with_ids=False)

        try:
            with closing(trials(estimator, read, experiment, config, run.memory_limit)) as found:
                records.extend(found)
        except BaseException as error:
            if not records:
                raise
            failure = error
        table = findings.table_of(records)
        table.to_csv(of_table, index=False, float_format="%.5g")
        of_plot.write_text(svg_file(findings.plots(table)), "utf-8")
    show(list(findings.passages(table)))
    _log.info("Wrote %s and %s.", table_path, plot_path)
    if failure:
        raise failure
    if not table["agrees"].all():
        raise ValueError(
            "Runs on the same rows and blocks gave different results: see the column agrees. Are "
            "the workers' processors and library versions all the same?"
        )
