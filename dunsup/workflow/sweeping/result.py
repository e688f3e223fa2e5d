"""What a sweep gives."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dunsup.engine import Dataset
from dunsup.estimator.pictures import Axis, Layer, Line, Plot, Threshold
from dunsup.io.frames import rows_of
from dunsup.storage.atomic import PathLike, staged
from dunsup.wording import as_typed, number
from dunsup.workflow.drawing import svg_file
from dunsup.workflow.summary import Passage, Table
from dunsup.workflow.sweeping.choosing import setting

# Values that are this many times apart are drawn on a logarithmic axis.
_WIDE_RANGE = 100


@dataclass(frozen=True, eq=False)
class Sweep:
    """The candidates of a sweep, their scores, and the one that is recommended."""

    table: pd.DataFrame
    """A row for each candidate: its parameters, its scores, `recommended` and `error`."""
    models: list[Any]
    """For each row its fitted model, or None if the fit failed."""
    best: Any
    """The recommended model, which no row was held out from. None if none has the score."""
    reason: str
    varied: list[str]
    scores: Mapping[str, str | None]
    """Whether each score is best at its "highest" or "lowest", if at either."""

    @property
    def best_params(self) -> dict[str, Any]:
        """The recommended values of the varied parameters."""
        chosen = self.table.loc[self.table["recommended"], self.varied]
        return next(iter(chosen.to_dict("records")), {})

    def plot(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write an SVG file with a plot of each score."""
        check_plot_name(path)
        with staged(path, overwrite=overwrite) as (draft,):
            draft.write_text(self.svg(), "utf-8")

    def svg(self) -> str:
        """The text of that file."""
        return svg_file(self._plots())

    _repr_svg_ = svg

    def rows(self) -> Dataset:
        """The table as a file takes it: the parameters, any errors, and then the scores."""
        table = self.table if any(self.table["error"]) else self.table.drop(columns="error")
        mixed = [name for name in self.varied if table[name].dtype.kind not in "biuf"]
        table = table.assign(**{name: table[name].map(as_typed) for name in mixed})
        return rows_of(table.set_index(self.varied))

    def _plots(self) -> list[Plot]:
        """Each score against the parameter with the most values, with a line for the others'."""
        across = max(self.varied, key=lambda name: self.table[name].astype(str).nunique())
        others = [name for name in self.varied if name != across]
        names = np.array([setting(self.table, others, row) for row in range(len(self.table))])
        places, axis = _along(self.table[across])
        order = np.argsort(places, kind="stable")
        plots = []
        for score, best in self.scores.items():
            values = self.table[score].to_numpy(np.float64)
            lines = ((name, order[names[order] == name]) for name in dict.fromkeys(names))
            layers: list[Layer] = [
                *(Line(places[rows], values[rows], name, dots=True) for name, rows in lines),
                *(Threshold("recommended", x) for x in places[self.table["recommended"]]),
            ]
            title = score + (f" ({best.replace('est', 'er')} is better)" if best else "")
            plots.append(Plot(title, axis, Axis(score), layers))
        return plots

    def passages(self) -> Iterator[Passage]:
        """The table and the recommendation, for a terminal."""
        rows = [
            [
                *(str(row[name]) for name in self.varied),
                *("-" if pd.isna(row[name]) else number(row[name]) for name in self.scores),
                "failed" if row["error"] else "recommended" if row["recommended"] else "",
            ]
            for row in self.table.to_dict("records")
        ]
        yield Table([*self.varied, *self.scores, ""], rows)
        yield self.reason

    def __repr__(self) -> str:
        return f"{self.table.to_string()}\n{self.reason}"


def check_plot_name(path: PathLike) -> None:
    """Raise unless the path can be that of a plot."""
    if not str(path).lower().endswith(".svg"):
        raise ValueError(f"A plot is written as SVG, so its name must end in .svg, unlike {path}.")


def _along(values: pd.Series) -> tuple[np.ndarray, Axis]:
    if values.dtype.kind in "iuf" and values.notna().all():
        is_wide = 0 < values.min() <= values.max() / _WIDE_RANGE
        return values.to_numpy(np.float64), Axis(values.name, log=is_wide)
    places, names = pd.factorize(values.map(str))
    return places.astype(np.float64), Axis(values.name, names=list(names))
