"""Run a job, but for the steps and outputs that its model shows to be up to date.

A step's key is a digest of the input files' versions, the reading options, and the parameters of
the steps up to it. The model holds the keys of its steps, and those of the outputs made with it.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import chdir, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sklearn.base import clone

from dunsup.engine import settings
from dunsup.estimator import Estimator
from dunsup.estimator.saving import ModelFile, read_model, steps_of, versions
from dunsup.io.files import without_secrets
from dunsup.storage.atomic import check_target
from dunsup.storage.locations import locate
from dunsup.wording import as_typed
from dunsup.workflow.fitting import Fitted, fit_files
from dunsup.workflow.jobs.reading import Job, job_of, parsed
from dunsup.workflow.making import digest, input_stamps, output_stamp
from dunsup.workflow.outputs import Outputs
from dunsup.workflow.recipes import Recipe
from dunsup.workflow.restarting import restarted
from dunsup.workflow.running import Run
from dunsup.workflow.sweeping.grid import place_of

_log = logging.getLogger(__name__)


def run_job(path: str, changes: Sequence[str], typed: Run) -> Fitted | None:
    """Run a job file in its folder. Returns None if there was nothing to do.

    `changes` are as for `--set`, and what is `typed` overrides the file's `[run]`.
    """
    file, typed_in = Path(path).expanduser(), Path.cwd()
    content = parsed(file)
    if isinstance(typed.cluster, str) and Path(typed.cluster).exists():
        typed = typed._replace(cluster=str(Path(typed.cluster).absolute()))
    with chdir(file.parent):
        try:
            job = job_of(content, changes, typed_in)
            run = _merged(job.run, typed)
            run.config()  # A cluster's keys are checked too.
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        try:
            return _run(job, run)
        except FileNotFoundError as error:
            if Path.cwd() == typed_in:
                raise
            raise FileNotFoundError(f"{error} The job's paths start in {file.parent}.") from None


def _merged(of_file: Mapping[str, Any], typed: Run) -> Run:
    given = {name: value for name, value in typed._asdict().items() if value is not None}
    return Run(
        **{**of_file, **given, "overwrite": typed.overwrite or of_file.get("overwrite", False)}
    )


def _run(job: Job, run: Run) -> Fitted | None:
    recipe, wanted = job.recipe, job.outputs
    before = _own_model(wanted, run.overwrite)
    journal = before.making["job"] if before else {"steps": [], "outputs": {}}
    start = recipe.start_from
    is_own_start = start is not None and _is_same(start, str(wanted.model))
    others = [*recipe.other_inputs(), *([] if start is None or is_own_start else [start])]
    inputs = input_stamps([*recipe.files(), *others])
    keys = _step_keys(recipe, inputs)
    if start is not None and (not is_own_start or _stamp(start)):
        recipe = _from_model(recipe, read_model(start), start)
        wanted = replace(wanted, sweep=None, plot=None)
    elif start is not None:
        _log.info("There is no %s to start from yet, so this run starts afresh.", start)
        recipe = replace(recipe, start_from=None)

    output_keys = _output_keys(wanted, keys[-1])
    record = {"inputs": inputs, "job": {"steps": keys, "outputs": journal["outputs"] | output_keys}}
    if before and all(stamp["version"] for stamp in inputs):
        stale = _stale(wanted, output_keys, before.making)
        if keys == journal["steps"] and not stale.paths.keys() - {"model"}:
            _log.info("Nothing to do: the inputs and the parameters are unchanged.")
            return None
        n_kept = _n_kept(recipe, keys, journal["steps"], stale)
        if n_kept == len(keys):
            wanted, record = stale, {**before.making, **record}
        if n_kept > recipe.n_kept:
            kept = [step for _, step in steps_of(before.model)][:n_kept]
            _log.info("Skipped, as unchanged: %s.", ", ".join(step.method for step in kept))
            recipe = replace(recipe, steps=[*kept, *recipe.steps[n_kept:]], n_kept=n_kept)
    record["outputs"] = before.making["outputs"] if before else {}
    return fit_files(recipe, wanted, run._replace(overwrite=True), record)


def _is_same(path: str, other: str) -> bool:
    return locate(path).resolve() == locate(other).resolve()


def _own_model(wanted: Outputs, overwrite: bool) -> ModelFile | None:
    """The model of an earlier run. Without `overwrite`, a job replaces only what it wrote."""
    before = None
    with suppress(FileNotFoundError, ValueError):
        before = read_model(str(wanted.model))
    before = before if before and "job" in before.making else None
    for kind, path in wanted.paths.items():
        is_own = before and (kind == "model" or without_secrets(path) in before.making["outputs"])
        check_target(path, overwrite=overwrite or bool(is_own))
    return before


def _step_keys(recipe: Recipe, inputs: Sequence[Mapping[str, Any]]) -> list[str]:
    of_files = [(stamp["name"], stamp["version"]) for stamp in inputs]
    general = versions(), settings.block_size(), recipe.start_from is None
    keys = [digest(general, of_files, asdict(recipe.reading), asdict(recipe.guidance))]
    choosing = recipe.grid, recipe.scores, recipe.choose, recipe.fit_rows, len(recipe.steps)
    for index, step in enumerate(recipe.steps):
        chosen = digest(choosing, [s.get_params() for s in recipe.steps[index:]])
        is_shared = index < recipe.n_shared
        keys.append(digest(keys[-1], step.method, step.get_params(), None if is_shared else chosen))
    return keys[1:]


def _output_keys(wanted: Outputs, model_key: str) -> dict[str, str]:
    options = {"write": list(wanted.extras), "report": wanted.title}
    return {
        without_secrets(path): digest(model_key, kind, options.get(kind))
        for kind, path in wanted.paths.items()
    }


def _stale(wanted: Outputs, keys: Mapping[str, str], making: Mapping[str, Any]) -> Outputs:
    """The model, and the outputs that are missing, changed, or made in another way."""

    def is_fresh(path: str) -> bool:
        name = without_secrets(path)
        is_alike = making["job"]["outputs"].get(name) == keys[name]
        return is_alike and name in making["outputs"] and making["outputs"][name] == _stamp(path)

    fresh: dict[str, Any] = {kind: None for kind, path in wanted.paths.items() if is_fresh(path)}
    return replace(wanted, **fresh, extras=() if "write" in fresh else wanted.extras)


def _stamp(path: str) -> list[Any] | None:
    try:
        return output_stamp(path)
    except FileNotFoundError:
        return None


def _n_kept(recipe: Recipe, keys: Sequence[str], earlier: Sequence[str], stale: Outputs) -> int:
    """How many of the first steps need no new fit."""
    n_same = sum(ours == theirs for ours, theirs in zip(keys, earlier, strict=False))
    # A model file holds neither a sweep's table nor results that only the training rows have.
    is_transductive = type(recipe.steps[-1]).results_table is not Estimator.results_table
    if n_same < len(keys) or stale.sweep or stale.plot or is_transductive:
        return recipe.cut_at(min(n_same, recipe.n_shared))
    return n_same


def _from_model(recipe: Recipe, file: ModelFile, path: str) -> Recipe:
    """The recipe that goes on from a model. What its sweep chose once stays so."""
    fitted = [step for _, step in steps_of(file.model)]
    steps = list(map(clone, recipe.steps))
    is_alike = [step.method for step in steps] == [step.method for step in fitted]
    for name, values in recipe.grid.items() if is_alike else ():
        index, parameter = place_of(name, [(step.method, step) for step in steps])
        if (value := getattr(fitted[index], parameter)) not in values:
            raise ValueError(
                f"{path} has {name} = {as_typed(value)}, which vary leaves out. A fit that starts "
                "from a model cannot change that."
            )
        steps[index].set_params(**{parameter: value})
    return restarted(replace(recipe, steps=steps, grid={}, scores=(), choose=None), file, path)
