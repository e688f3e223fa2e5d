"""Which candidate a sweep recommends, and why."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dunsup.numerics.arrays import Vector
from dunsup.wording import number
from dunsup.workflow.sweeping.scores import Score

# Rows with no clusters in them give ratios of up to 2 or so.
_CLEAR_KNEE = 3.0
# A held-out score is as good as the best if it lacks only this share of the gain from the smallest.
_AS_GOOD = 0.01
# Below this, rows are hardly nearer to their own cluster than to the next.
_WEAK_SILHOUETTE = 0.25
# With more noise than this, what is left are the dense specks within clusters, which score well.
_MOST_NOISE = 0.25


def recommend(
    table: pd.DataFrame,
    varied: Sequence[str],
    scores: Mapping[str, Score],
    choose: str | None,
    *,
    same_rows: bool,
) -> tuple[int | None, str]:
    """The row to recommend, if there is one, and a sentence or two on why.

    Without a score to `choose` by, a clear knee of the inertia decides, since the silhouette would
    take two clusters that lie close for one. Then comes the first score that has a peak.
    Unless the last steps took the `same_rows`, a score without a unit is preferred.
    """
    is_of_k = len(varied) == 1 and varied[0].endswith("n_clusters") and "inertia" in scores
    if is_of_k and not choose and (row := _knee(table[varied[0]], table["inertia"])) is not None:
        why = "the inertia falls steeply up to it and slowly beyond"
        return row, f"Recommended: {setting(table, varied, row)}, since {why}."
    if not (able := [name for name, score in scores.items() if score.best]):
        return None, "No score has a best value, so none is recommended."
    parameters = {name.rpartition("__")[2] for name in varied}
    if not choose and not (
        able := [n for n in able if parameters.isdisjoint(scores[n].defined_by)]
    ):
        return None, "The candidates' scores measure different things, so none is recommended."
    unfair = {name for name, score in scores.items() if not (same_rows or score.is_relative)}
    name = choose or min(able, key=lambda name: (name in unfair, scores[name].bends))
    row, reason = _best_by(name, scores[name], table, varied)
    caution = (
        " The candidates' rows were prepared differently, so their scores compare only roughly."
    )
    return row, reason + caution * (not same_rows)


def _best_by(
    name: str, score: Score, table: pd.DataFrame, varied: Sequence[str]
) -> tuple[int | None, str]:
    values = table[name].to_numpy(np.float64)
    merits, proviso = values * (1 if score.best == "highest" else -1), ""
    if name == "silhouette" and "noise" in table:  # Or it would pay to call most rows noise.
        merits, proviso = merits * (1 - table["noise"].to_numpy()), ", if noise counts as 0"
        if (np.isfinite(merits) & (is_kept := table["noise"].to_numpy() <= _MOST_NOISE)).any():
            merits = np.where(is_kept, merits, np.nan)
            proviso += f", of those with at most {_MOST_NOISE:.0%} noise"
    rows = np.flatnonzero(np.isfinite(merits))
    if not len(rows):
        return None, f"No candidate has a {name}, so none is recommended."
    places = table[varied[0]].to_numpy()[rows]
    is_curve = len(varied) == 1 and places.dtype.kind in "iuf" and len(set(places)) > 2
    if score.bends and is_curve:
        best = rows[_bend(places, merits[rows])]
        why = f"{name} ({number(values[best])}) levels off there"
    elif score.holds_out and is_curve and places.dtype.kind != "f":
        shortfalls = merits[rows].max() - merits[rows]
        level = shortfalls <= _AS_GOOD * shortfalls[places.argmin()]
        best = rows[level][places[level].argmin()]
        why = f"it is the smallest with about the {score.best} {name} ({number(values[best])})"
    else:
        best = rows[np.argmax(merits[rows])]
        why = f"it has the {score.best} {name} ({number(values[best])}){proviso}"
    reason = f"Recommended: {setting(table, varied, best)}, since {why}."
    if is_curve and table[varied[0]].iloc[best] == places.max():
        reason += " That is the largest value tried, so a larger one may be better."
    if name == "silhouette" and not proviso and values[best] < _WEAK_SILHOUETTE:
        reason += " So low a silhouette means that the clusters overlap much."
    return int(best), reason


def setting(table: pd.DataFrame, varied: Sequence[str], row: int) -> str:
    """A candidate's parameters in words."""
    return ", ".join(f"{name} = {table[name].iloc[row]}" for name in varied)


def _knee(counts: pd.Series, inertias: pd.Series) -> int | None:
    """The row up to which the inertia falls several times as steeply as anywhere beyond it."""
    counts = counts[inertias > 0].drop_duplicates().sort_values()
    if len(counts) < 3:
        return None
    slopes = -np.diff(np.log(inertias[counts.index])) / np.diff(np.log(counts.astype(float)))
    beyond = np.maximum.accumulate(slopes[::-1])[::-1][1:]
    ratios = np.divide(slopes[:-1], beyond, out=np.zeros(len(beyond)), where=beyond > 0)
    return int(counts.index[1 + ratios.argmax()]) if ratios.max() >= _CLEAR_KNEE else None


def _bend(places: Vector, merits: Vector) -> int:
    """The point that lies farthest above the line from the first to the last."""
    ends = [places.argmin(), places.argmax()]
    return int(np.argmax(merits - np.interp(places, places[ends], merits[ends])))
