"""What a report shows of an autoencoder, beside its components."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from dunsup.engine.grid import Grid
from dunsup.estimator.pictures import Axis, Bars, Gallery, Plot, convergence, upright
from dunsup.numerics.arrays import Matrix, Vector

N_IMAGES = 20
_N_BINS = 40


def history(losses: Vector) -> Iterator[Plot]:
    """The loss at each check."""
    if len(losses) > 1:
        caption = "The loss on the watched rows. It drops at the end, as the steps get smaller."
        yield convergence(losses, Axis("loss"), caption)._replace(x=Axis("check"))


def errors(squares: Vector) -> Plot:
    """How the reconstruction errors of some rows are distributed."""
    counts, edges = np.histogram(np.sqrt(squares, dtype=np.float64), _N_BINS)
    bars = Bars((edges[:-1] + edges[1:]) / 2, counts / counts.sum())
    across, up = Axis("distance"), Axis("share of the rows", from_zero=True, percent=True)
    caption = "How far rows lie from their reconstructions. Those far to the right are outliers."
    return Plot("Reconstruction error", across, up, [bars], caption)


def pairs(rows: Matrix, rebuilt: Matrix, grid: Grid | None) -> Iterator[Gallery]:
    """Each image beside its reconstruction."""
    both = np.stack([rows, rebuilt.clip(rows.min(), rows.max())], axis=1).reshape(-1, rows.shape[1])
    caption = "Some rows, each followed by what the model rebuilds from its code."
    return gallery("Reconstructions", both, ["row", "rebuilt"] * len(rows), grid, caption)


def gallery(
    title: str, rows: Matrix, names: Sequence[str], grid: Grid | None, caption: str
) -> Iterator[Gallery]:
    """The rows as images, if that is what they are."""
    if grid is not None and len(grid.shape) == 2:
        yield Gallery(title, upright(grid.unflatten(rows), grid), names, caption)
