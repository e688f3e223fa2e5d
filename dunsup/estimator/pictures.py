"""Pictures as plain data, so that a family can say what to draw without drawing it.

An estimator adds its own to reports with a method `pictures`: see `Pictured`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from dunsup.engine import Dataset
from dunsup.engine.grid import Grid
from dunsup.numerics.arrays import Array, Rows

_MOST_STEPS, _MOST_DOTS, _MOST_PIXELS = 500, 40, 128


class Axis(NamedTuple):
    """One direction of a plot. Its range follows from what is drawn."""

    label: str = ""
    log: bool = False
    from_zero: bool = False
    percent: bool = False
    """Whether the values are shares, and 0.25 is written 25%."""
    names: Sequence[str] | None = None
    """What stands at 0, 1, 2, ... in the place of numbers. If it is empty, nothing does."""


class Line(NamedTuple):
    """Points that are joined in order. NaN breaks the line, so one can draw a whole dendrogram."""

    x: ArrayLike
    y: ArrayLike
    name: str = ""
    """Its entry in the legend."""
    dashed: bool = False
    """For what is no measurement, such as the ideal speed-up."""
    dots: bool = False


class Points(NamedTuple):
    """A dot for each of up to a few thousand rows."""

    x: ArrayLike
    y: ArrayLike
    labels: ArrayLike | None = None
    """Each dot's cluster, which has one colour in all pictures. Noise, at -1, is grey."""
    size: float = 4
    """The diameter in pixels."""


class Bars(NamedTuple):
    """Bars from zero, centred on evenly spaced places."""

    x: ArrayLike
    y: ArrayLike
    name: str = ""


class Shading(NamedTuple):
    """Values on an even grid, darker where they are higher. `values[0]` is the lowest row."""

    values: ArrayLike
    x: tuple[float, float]
    """The outer edges of the grid."""
    y: tuple[float, float]


class Tags(NamedTuple):
    """Short texts at places."""

    x: ArrayLike
    y: ArrayLike
    texts: Sequence[str]


class Threshold(NamedTuple):
    """A dashed line across the plot, at an `x` or at a `y`."""

    text: str
    x: float | None = None
    y: float | None = None


Layer: TypeAlias = Line | Points | Bars | Shading | Tags | Threshold


class Plot(NamedTuple):
    """Layers on two axes, the last on top. What is not finite, or cannot be logged, is left out."""

    title: str
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    caption: str = ""
    """How to read it, for someone who does not know the method."""
    wide: bool = False
    """Whether it takes the whole width of a report, and not half."""


class Gallery(NamedTuple):
    """Small images, such as components of pixels. Those with both signs get two colours."""

    title: str
    images: ArrayLike
    """Shape (count, height, width), with the top row first."""
    names: Sequence[str]
    caption: str = ""


Picture: TypeAlias = Plot | Gallery


@runtime_checkable
class Pictured(Protocol):
    """A fitted estimator that adds pictures to reports."""

    def pictures(self, data: Dataset, sample: Rows) -> Iterable[Picture]:
        """Pictures whose size does not grow with the rows.

        `data` is the report's input as this estimator takes it, and `sample` holds a few thousand
        of its rows.
        """


def upright(images: Array, grid: Grid) -> Array:
    """With north at the top if they are maps, and thinned out if they are large."""
    heights = grid.labels(grid.dimensions[0]) if grid.dimensions else None
    if heights is not None and grid.latitudes() is not None and heights[0] < heights[-1]:
        images = images[:, ::-1]
    step = -(-max(grid.shape) // _MOST_PIXELS)
    return images[:, ::step, ::step]


def convergence(values: ArrayLike, measure: Axis, caption: str, iterations: Any = None) -> Plot:
    """The history of a fit, with a value after each iteration or after these."""
    history = np.asarray(values, np.float64)
    shown = np.unique(np.linspace(0, len(history) - 1, min(len(history), _MOST_STEPS), dtype=int))
    places = shown + 1 if iterations is None else iterations[shown]
    line = Line(places, history[shown], dots=len(shown) <= _MOST_DOTS)
    caption = "The fit took a single iteration." if list(places) == [1] else caption
    return Plot("Convergence", Axis("iteration"), measure, [line], caption)
