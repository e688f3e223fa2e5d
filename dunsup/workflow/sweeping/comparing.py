"""`sweep`: fit and score the candidates."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from dunsup.engine import Dataset, progress
from dunsup.engine.inputs import is_lazy
from dunsup.estimator.caller import users_level
from dunsup.estimator.parameters import Count, check_parameters
from dunsup.estimator.saving import steps_of
from dunsup.semi_supervised.labels import Labels
from dunsup.workflow.steps import prepare, training_rows
from dunsup.workflow.sweeping.choosing import recommend, setting
from dunsup.workflow.sweeping.grid import Place, combinations, place_of
from dunsup.workflow.sweeping.result import Sweep
from dunsup.workflow.sweeping.scores import Score, Trial, chosen_scores
from dunsup.workflow.training import fitting_sample, input_of


@dataclass(eq=False)
class _Candidate:
    last: Any
    preparing: list[Any]
    trial: Trial | None = None
    scores: dict[str, float] = field(default_factory=dict)
    error: Exception | None = None

    @property
    def is_fitted(self) -> bool:
        return hasattr(self.last, "n_rows_")


def sweep(
    estimator: Any,
    X: Any,
    grid: Mapping[str, Iterable[Any]],
    *,
    scores: Sequence[str] | Mapping[str, Callable[[Any, Dataset], float]] = (),
    choose: str | None = None,
    fit_rows: Count | None = None,
    **guidance: Any,
) -> Sweep:
    """Fit a model for each combination of some parameters' values, score each, and recommend one.

    The input is decoded once. Candidates share the steps that are not varied, and those of k-means
    share their passes. One that fails gets a row with its error, and the others go on.

    Parameters
    ----------
    estimator : estimator, or `Pipeline` of them
        It is left as it is.
    X : any input that `estimator` takes
    grid : mapping from a parameter's name to its values
        In a pipeline a name is `step__parameter`, or else that of the last step that has it.
    scores : names, or mapping from a name to a function
        More scores than those that suit the method. A function is called with a fitted last step
        and the `Dataset` that it was fitted on, and returns a number of which more is better.
    choose : str, optional
        The score that recommends. By default a clear knee of the inertia does, or else the first
        that the method has of BIC, held-out log-likelihood, silhouette, coherence and variance.
    fit_rows : int, optional
        Fit and score the last step on a seeded sample of this many rows.
    **guidance
        What the last step's `fit` takes beside the rows: `y`, or `must_link` and `cannot_link`.

    Returns
    -------
    Sweep
        With `table`, `best`, `best_params`, `reason`, `models` and `plot(path)`.

    Examples
    --------
    >>> import dunsup as du
    >>> X, _ = du.make_blobs(1000, 8, centers=4, random_state=0)
    >>> du.sweep(du.KMeans(random_state=0), X, {"n_clusters": range(2, 8)}).best_params
    {'n_clusters': 4}
    """
    check_parameters(sweep, {"fit_rows": fit_rows})
    if guidance and fit_rows is not None:
        raise ValueError("A sample would lose the rows that guide the fit. Leave out fit_rows.")
    if guidance.get("y") is not None:
        guidance["y"] = Labels.of(guidance["y"])
    estimator = clone(estimator)
    data, steps = input_of(estimator, X), steps_of(estimator)
    settings, varied = combinations(grid), list(grid)
    places = {name: place_of(name, steps) for name in varied}
    candidates = _candidates([step for _, step in steps], places, settings)
    measures = chosen_scores([c.last for c in candidates], scores, choose)
    groups = {id(candidate.preparing): candidate.preparing for candidate in candidates}.values()
    data = data.cache() if len(groups) > 1 else data
    with progress.stage("sweep", "candidates", len(candidates)) as tick:
        for preparing in groups:
            group = [candidate for candidate in candidates if candidate.preparing is preparing]
            with _noting_failure(group):
                trial = Trial(_prepared(group[0], data, fit_rows), guidance)
                _compare(group, trial, measures, tick)

    table = _table(settings, candidates, measures)
    row, reason = recommend(table, varied, measures, choose, same_rows=len(groups) == 1)
    table.insert(len(table.columns) - 1, "recommended", table.index == row)
    models = [_model(estimator, c.preparing, c.last) if c.is_fitted else None for c in candidates]
    best = None
    if row is not None:
        last = _finished(candidates[row], measures, is_in_memory=not is_lazy(X))
        best = _model(estimator, candidates[row].preparing, last)
    directions = {name: score.best for name, score in measures.items()}
    return Sweep(table, models, best, reason, varied, directions)


def _candidates(
    steps: Sequence[Any], places: Mapping[str, Place], settings: Sequence[Mapping[str, Any]]
) -> list[_Candidate]:
    """Unfitted copies of the steps. Candidates that are prepared alike have one list for that."""
    shared: dict[tuple[int, ...], list[Any]] = {}
    candidates = []
    for values in settings:
        *preparing, last = copies = list(map(clone, steps))
        for name, (index, parameter) in places.items():
            copies[index].set_params(**{parameter: values[name]})
        early = tuple(id(values[name]) for name in places if places[name].step < len(preparing))
        candidates.append(_Candidate(last, shared.setdefault(early, preparing)))
    return candidates


def _prepared(candidate: _Candidate, data: Dataset, fit_rows: int | None) -> Dataset:
    if candidate.preparing or (fit_rows is not None and data.layout.lengths is None):
        rest, data = training_rows([*candidate.preparing, candidate.last], data, reused=True)
        data = prepare(rest[:-1], data)
    return fitting_sample(data, fit_rows, candidate.last).cache()


def _compare(
    group: Sequence[_Candidate],
    trial: Trial,
    measures: Mapping[str, Score],
    tick: Callable[[], None] | None,
) -> None:
    """Fit and score candidates that take the same rows."""
    rows = trial.training if _holds_out(measures) else trial.data
    fit_together = getattr(type(group[0].last), "fit_together", None)
    if fit_together and not trial.guidance:
        with suppress(ValueError, MemoryError):  # The loop finds the one that is to blame.
            fit_together([candidate.last for candidate in group], rows)
    for candidate in group:
        candidate.trial = trial
        with _noting_failure([candidate]):
            if not candidate.is_fitted:
                candidate.last.fit(rows, **trial.guidance)
        if tick:
            tick()
    fitted = [candidate for candidate in group if candidate.is_fitted]
    trial.models = [candidate.last for candidate in fitted]
    for candidate in fitted:
        for name, score in measures.items():
            with _noting_failure([candidate]):
                candidate.scores[name] = score.measure(candidate.last, trial)


def _holds_out(measures: Mapping[str, Score]) -> bool:
    return any(score.holds_out for score in measures.values())


@contextmanager
def _noting_failure(candidates: Sequence[_Candidate]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        for candidate in candidates:
            candidate.error = error


def _table(
    settings: Sequence[Mapping[str, Any]], candidates: Sequence[_Candidate], scores: Iterable[str]
) -> pd.DataFrame:
    """The parameters, scores and errors. Raises the first error if there is no score at all."""
    if not any(candidate.scores for candidate in candidates):
        raise next(candidate.error for candidate in candidates if candidate.error)
    table = pd.DataFrame({name: _column([s[name] for s in settings]) for name in settings[0]})
    for name in scores:
        table[name] = [candidate.scores.get(name, np.nan) for candidate in candidates]
    table["error"] = ["" if c.error is None else str(c.error) or repr(c.error) for c in candidates]
    for row in np.flatnonzero(table["error"] != "").tolist():
        failed = setting(table, list(settings[0]), row)
        warnings.warn(
            f"The candidate with {failed} failed: {table['error'][row]}", stacklevel=users_level()
        )
    return table


def _column(values: list[Any]) -> pd.Series:
    """Values of several types stay as they are, since 1 and 1.0 may be a count and a share."""
    return pd.Series(values, dtype=None if len(set(map(type, values))) == 1 else object)


def _finished(candidate: _Candidate, measures: Mapping[str, Score], *, is_in_memory: bool) -> Any:
    """The last step as a plain `fit` leaves it."""
    assert candidate.trial is not None
    last, trial = candidate.last, candidate.trial
    if _holds_out(measures):
        last = clone(last).fit(trial.data, **trial.guidance)
    for name, value in vars(last).items() if is_in_memory else ():
        if name.endswith("_") and is_lazy(value) and name not in last.model_rows:
            setattr(last, name, np.asarray(value))
    return last


def _model(estimator: Any, preparing: Sequence[Any], last: Any) -> Any:
    if not isinstance(estimator, Pipeline):
        return last
    names = [name for name, _ in steps_of(estimator)]
    return Pipeline(list(zip(names, [*preparing, last], strict=True)))
