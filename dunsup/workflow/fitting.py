"""Fit a model to files: the one job behind `fit`, `sweep` and `run`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from sklearn.pipeline import make_pipeline

from dunsup.engine import Dataset
from dunsup.estimator.refitting import Moves
from dunsup.estimator.saving import ModelFile, steps_of, versions, write_model
from dunsup.io.files import without_secrets
from dunsup.io.reading import dataset_of
from dunsup.io.writing import writer_for
from dunsup.workflow.labelling.guidance import Guide
from dunsup.workflow.making import input_stamps, now, output_stamp
from dunsup.workflow.outputs import Outputs
from dunsup.workflow.recipes import Recipe
from dunsup.workflow.reporting.page import page_of
from dunsup.workflow.restarting import require_same_columns
from dunsup.workflow.results import results_of
from dunsup.workflow.running import Run, outputs, running
from dunsup.workflow.steps import prepare, training_rows
from dunsup.workflow.sweeping.comparing import sweep
from dunsup.workflow.sweeping.result import Sweep
from dunsup.workflow.training import fitting_sample


class Fitted(NamedTuple):
    """A new model, the sweep that chose it if there was one, and the outputs."""

    file: ModelFile
    sweep: Sweep | None
    written: list[str]


def fit_files(recipe: Recipe, wanted: Outputs, run: Run, record: Mapping[str, Any] = {}) -> Fitted:
    """Fit the steps in turn, decoding the files once, and write all outputs or none.

    `record` adds to, or replaces, what the model says of its making.
    """
    recipe.check()
    wanted.check(last := recipe.steps[-1])
    reading, targets = recipe.read_options, wanted.paths
    files, others = recipe.files(), recipe.other_inputs()
    with outputs(list(targets.values()), [*files, *others], overwrite=run.overwrite) as staged:
        drafts = dict(zip(targets, staged, strict=True))
        making: dict[str, Any] = {
            "versions": versions(),
            "time": now(),
            "settings": recipe.settings(),
        }
        making |= record
        if "inputs" not in making and (wanted.model or wanted.report):
            making["inputs"] = input_stamps([*files, *others])
        inputs = recipe.guidance.opened(files, reading)
        guide = Guide(recipe.guidance, inputs, reading, last)
        is_reused = bool(wanted.write or wanted.report) or guide.is_needed
        with running(run, wanted.write):
            with_ids = is_reused or getattr(last, "keeps_ids", False)
            data = dataset_of(inputs, guide.reading_with_labels, with_ids=with_ids)
            if data.schema.text and (wanted.report or recipe.varies_words):
                data = data.cache()
            first, rows = _decoded(recipe, data, is_reused)
            with guide.arguments(rows) as guidance:
                rows = guide.without_labels(rows)
                steps, moves, swept = _fitted(recipe, first, rows, guidance)
            if swept and swept.best is None and targets.keys() - {"sweep", "plot"}:
                raise ValueError(
                    f"{swept.reason} Choose a value from these scores, and fit that.\n"
                    f"{swept.table.drop(columns='recommended').to_string(index=False)}"
                )
            if moves:
                making["moves"] = moves._asdict() | {"distances": moves.distances.tolist()}
            stored = asdict(replace(guide.reading, vocabulary=None))  # The model has the words.
            file = ModelFile(_model_of(steps), stored, making)

            if wanted.write:
                is_of_fit = recipe.fit_rows is None and recipe.n_kept < len(steps)
                results = results_of(steps[first:], rows, wanted.extras, training=is_of_fit)
                writer_for(wanted.write)(results, drafts["write"])
            if wanted.report:
                shown, counts = (data, rows) if first else (rows, None)
                page = page_of(file, shown, wanted.title, [f.name for f in files], counts)
                drafts["report"].write_text(page, "utf-8")
            if swept and wanted.sweep:
                writer_for(wanted.sweep)(swept.rows(), drafts["sweep"])
            if swept and wanted.plot:
                drafts["plot"].write_text(swept.svg(), "utf-8")
            if wanted.model:
                done = [kind for kind in targets if kind != "model"]
                stamps = {without_secrets(targets[k]): output_stamp(drafts[k]) for k in done}
                making["outputs"] = making.get("outputs", {}) | stamps
                write_model(file, drafts["model"])
    return Fitted(file, swept, list(map(without_secrets, targets.values())))


def _decoded(recipe: Recipe, data: Dataset, is_reused: bool) -> tuple[int, Dataset]:
    """The first step that is still to see the rows, and its input. Text is counted on the way."""
    steps = recipe.steps
    if recipe.start_from is not None:
        require_same_columns(data, steps[0] if recipe.n_kept else recipe.earlier, recipe.start_from)
    if recipe.varies_words:
        return 0, data
    if data.schema.text and recipe.n_kept:
        return 1, steps[0].transform(data).cache()
    is_counted_first = recipe.fit_rows is not None and data.layout.lengths is None
    rest, rows = training_rows(steps, data, reused=is_reused or is_counted_first)
    return len(steps) - len(rest), rows


def _fitted(
    recipe: Recipe, first: int, data: Dataset, guidance: Mapping[str, Any]
) -> tuple[Sequence[Any], Moves | None, Sweep | None]:
    """The fitted steps, with how far the last moved or the sweep that chose it."""
    steps, n_done, n_shared = recipe.steps, max(first, recipe.n_kept), recipe.n_shared
    if n_done == len(steps):
        return steps, None, None
    for step in steps[first:n_done]:
        data = step.transform(data)
    data = prepare(steps[n_done:n_shared], data)
    if recipe.grid:
        varied, ways = _model_of(steps[n_shared:]), recipe.scores
        swept = sweep(
            varied,
            data,
            recipe.grid,
            scores=ways,
            choose=recipe.choose,
            fit_rows=recipe.fit_rows,
            **guidance,
        )
        best = steps_of(varied if swept.best is None else swept.best)
        return [*steps[:n_shared], *(step for _, step in best)], None, swept
    data = fitting_sample(data, recipe.fit_rows, steps[-1])
    if recipe.earlier is None:
        steps[-1].fit(data, **guidance)
        return steps, None, None
    in_its_order, _ = recipe.earlier.row_results(data)
    return steps, steps[-1].fit_from(recipe.earlier, in_its_order, **guidance), None


def _model_of(steps: Sequence[Any]) -> Any:
    return make_pipeline(*steps) if len(steps) > 1 else steps[0]
