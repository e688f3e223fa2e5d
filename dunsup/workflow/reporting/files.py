"""The report of a stored model on files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dunsup.estimator.saving import read_model
from dunsup.io.files import File
from dunsup.workflow.applying import ModelInput
from dunsup.workflow.reporting.page import check_report_name, page_of
from dunsup.workflow.running import Run, outputs, running


def report_files(
    model_path: str,
    paths: Sequence[str],
    changes: dict[str, Any],
    run: Run,
    *,
    target: str,
    title: str | None,
) -> None:
    """Write the report on some files, which are read as the model's own were but for `changes`."""
    check_report_name(target)
    file = read_model(model_path)
    reading = ModelInput(file, paths, changes)
    with outputs([target], [*reading.inputs, model_path], overwrite=run.overwrite) as (draft,):
        names = [input.name for input in reading.inputs if isinstance(input, File)]
        with running(run):
            page = page_of(file, reading.dataset(weights=True), title, names)
        draft.write_text(page, "utf-8")
