"""What the density estimators share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import DensityMixin

from dunsup.engine import Block, Dataset, Schema, aside
from dunsup.engine.inputs import weighted
from dunsup.estimator import Estimator, RowFunction
from dunsup.estimator.base import Result
from dunsup.estimator.pictures import Axis, Bars, Line, Picture, Plot, Shading
from dunsup.estimator.results import single
from dunsup.numerics.arrays import Matrix, Rows, Vector, dense

LOG_DENSITY = single("log_density", np.float64)

_PLACES_ON_A_LINE, _PLACES_ON_A_SIDE, _BARS = 400, 64, 40
# A picture spans all rows but this share at each end, and a tenth more.
_OUTLYING = 0.002


class Density(DensityMixin, Estimator):
    """An estimator whose result is `log_density`. A subclass writes `_log_density`."""

    def score_samples(self, X: Any) -> Any:
        """The log of the density at each row of `X`. The result is lazy if `X` is."""
        return self._apply(X, self._log_density)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The log-likelihood of `X`: the weighted sum of `score_samples`, in one pass."""
        data, results = self.row_results(weighted(self._matched(X), sample_weight))
        return results["log_density"].on(data).sum(_weighted_sum)

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        rows = dense(sample).astype(np.float64)
        names = list(getattr(self, "feature_names_in_", ["column 0", "column 1"]))
        low, high = np.quantile(rows, [_OUTLYING, 1 - _OUTLYING], axis=0)
        margin = np.where(high > low, (high - low) / 20, 0.5)
        low, high = np.clip([low - margin, high + margin], *self._bounds())
        if self.n_features_in_ == 1:
            x = np.linspace(low, high, _PLACES_ON_A_LINE)
            axes = Axis(names[0]), Axis("density", from_zero=True)
            caption = "The area under the curve between two values is the share of rows there."
            yield Plot("Density", *axes, [Line(x[:, 0], np.exp(self._at(x)))], caption)
        elif self.n_features_in_ == 2:
            x, y = (
                low + np.outer(np.arange(0.5, _PLACES_ON_A_SIDE), high - low) / _PLACES_ON_A_SIDE
            ).T
            grid = self._at(np.dstack(np.meshgrid(x, y)).reshape(-1, 2)).reshape(len(y), len(x))
            spans = list(zip(low, high, strict=True))
            if getattr(self, "is_of_places", False):
                grid, spans, names = grid.T, spans[::-1], names[::-1]
            shading = Shading(np.exp(grid - max(grid.max(), -1e300)), *spans)
            caption = "The darker a place, the more rows lie around it."
            yield Plot("Density", Axis(names[0]), Axis(names[1]), [shading], caption)
        logs = self._at(rows)
        counts, edges = np.histogram(logs[np.isfinite(logs)], _BARS)
        yield Plot(
            "How usual the rows are",
            Axis("log density"),
            Axis("rows", from_zero=True, percent=True),
            [Bars((edges[:-1] + edges[1:]) / 2, counts / len(logs))],
            "Rows at the far left lie where few others do, and are the likeliest outliers.",
        )

    def _bounds(self) -> tuple[Any, Any]:
        """The least and the greatest values that have a density."""
        return -np.inf, np.inf

    def _at(self, rows: Matrix) -> Vector:
        with aside():
            return self.score_samples(rows)

    def _results(self) -> dict[str, Result]:
        return {"log_density": self._log_density}

    def _log_density(self, schema: Schema) -> RowFunction:
        raise TypeError(f"{type(self).__name__} does not define _log_density.")


def counted_rows(weight: float, typical_weight: float) -> float:
    """How many rows a rule of thumb counts. Weights too small to be counts are scaled up."""
    return weight / min(1.0, typical_weight)


def _weighted_sum(block: Block) -> float:
    weights = block.weights_or_ones()
    return float(weights[weights > 0] @ block.values[weights > 0])
