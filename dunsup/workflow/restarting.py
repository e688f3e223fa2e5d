"""`--start-from`: keep a model's preprocessing, and fit its last step anew from where it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from dunsup.engine import Dataset
from dunsup.estimator.saving import ModelFile, read_model, steps_of
from dunsup.io.columns import ReadOptions
from dunsup.io.reading import data_files, for_format_of
from dunsup.wording import as_typed, listed
from dunsup.workflow.describing import feature_names
from dunsup.workflow.documents import text_options
from dunsup.workflow.methods import SEED, flag_of
from dunsup.workflow.recipes import Recipe, given_fields, require_refittable
from dunsup.workflow.steps import Preparation

# A model cannot go on from one that differs in these.
_SHAPING = ("n_clusters", "n_components", "covariance_type", "metric")
# These options of reading make steps too.
_MAKING_STEPS = {"missing", "categorical"}


def typed_restart(
    path: str,
    method: str,
    parameters: Mapping[str, Any],
    paths: Sequence[str],
    changes: Mapping[str, Any],
    preparation: Preparation,
    text: Mapping[str, Any],
) -> Recipe:
    """The recipe of a command, in which every option that is not typed is the model's."""
    file = read_model(path)
    *kept, earlier = _steps(file, path, method)
    recorded, typed = file.making.get("settings", {}), given_fields(preparation)
    names = {field.name for field in fields(Preparation)}
    stored = ReadOptions(**file.reading)
    stored = for_format_of(data_files(paths, replace(stored, **changes)), stored, changes)
    recipe = Recipe.of(
        method,
        parameters,
        paths,
        replace(stored, **changes),
        Preparation(**{name: recorded[name] for name in names & recorded.keys()} | typed),
        {name: recorded[name] for name in text_options() if name in recorded} | dict(text),
    )
    *preparing, last = recipe.steps
    last = clone(earlier).set_params(**{name: getattr(last, name) for name in parameters})
    is_typed = typed or text or _MAKING_STEPS & changes.keys()
    return restarted(replace(recipe, steps=[*(preparing if is_typed else kept), last]), file, path)


def restarted(recipe: Recipe, file: ModelFile, path: str) -> Recipe:
    """A recipe with the fitted preparing steps of a model, which must be made as it asks."""
    *preparing, last = recipe.steps
    *kept, earlier = _steps(file, path, last.method)
    if (has := _in_words(kept)) != (asked := _in_words(preparing)):
        raise ValueError(
            f"{path} prepares its rows by {has}, and this fit asks for {asked}. A fit that starts "
            "from a model keeps its preprocessing."
        )
    for old, new in zip(kept, preparing, strict=True):
        _require_alike(old, new, [name for name in new.get_params() if name != SEED], path)
    _require_alike(earlier, last, [name for name in _SHAPING if hasattr(last, name)], path)
    return replace(recipe, steps=[*kept, last], n_kept=len(kept), earlier=earlier, start_from=path)


def require_same_columns(data: Dataset, first: Any, path: str) -> None:
    """Raise unless the rows have the columns of this first step, in any order, and no others."""
    known, names = feature_names(first), data.feature_names
    if data.schema.text:
        return
    if known and names:
        levels = list(getattr(first, "encoded_", ()))  # These may travel among the ids.
        sides = ("lacks", known, {*names, *levels}), ("also has", names, set(known))
        parts = [(verb, [name for name in own if name not in other]) for verb, own, other in sides]
        if difference := " and ".join(f"{verb} {listed(odd)}" for verb, odd in parts if odd):
            raise ValueError(
                f"{path} was fitted on other columns: the input {difference}. Choose the model's "
                "with --columns or --exclude, or fit afresh."
            )
    elif (
        not (data.schema.grid or hasattr(first, "encoded_"))
        and data.n_features != first.n_features_in_
    ):
        raise ValueError(
            f"{path} was fitted on {first.n_features_in_:,} columns, and the input has "
            f"{data.n_features:,}."
        )


def _steps(file: ModelFile, path: str, method: str) -> list[Any]:
    steps = [step for _, step in steps_of(file.model)]
    if steps[-1].method != method:
        raise ValueError(f"{path} is a model of {steps[-1].method}, and this fit is of {method}.")
    require_refittable(steps[-1])
    return steps


def _in_words(steps: Sequence[Any]) -> str:
    return ", then ".join(step.method for step in steps) or "no step"


def _require_alike(old: Any, new: Any, names: Sequence[str], path: str) -> None:
    for name in names:
        had, asked = getattr(old, name), getattr(new, name)
        is_as_found = name == "n_components" and asked == getattr(old, "n_components_", had)
        is_left = name in ("vocabulary", "columns") and asked is None
        if not (is_as_found or is_left or np.array_equal(had, asked)):
            raise ValueError(
                f"The {old.method} of {path} has {flag_of(name)} {as_typed(had)}, and this fit "
                f"asks for {as_typed(asked)}. A fit that starts from a model cannot change that."
            )
