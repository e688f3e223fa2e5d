"""The files that a fit can leave."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dunsup.estimator import Estimator
from dunsup.io.writing import writer_for
from dunsup.workflow.reporting.page import check_report_name
from dunsup.workflow.results import check_extras
from dunsup.workflow.sweeping.result import check_plot_name


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Paths, each of which may be left out, and what goes into them."""

    model: str | None = None
    write: str | None = None
    """The result for each row."""
    report: str | None = None
    sweep: str | None = None
    """A sweep's table."""
    plot: str | None = None
    """A sweep's plot."""
    extras: Sequence[str] = ()
    """More results for each row."""
    title: str | None = None
    """The report's."""

    @property
    def paths(self) -> dict[str, str]:
        """Those that are given, by the names of their fields."""
        return {kind: path for kind in _CHECKS if (path := getattr(self, kind)) is not None}

    def check(self, last: Estimator) -> None:
        """Raise unless a model that ends in this step can give them all."""
        if self.write is not None:
            check_extras(last, self.extras)
        elif self.extras:
            raise ValueError("--with adds columns to the results, so it needs --write.")
        for kind, path in self.paths.items():
            _CHECKS[kind](path)


def plot_beside(table: str | None) -> str | None:
    """Where a sweep's plot goes by default."""
    return table and re.sub(r"\.\w+(\.gz)?/?$", ".svg", table)


def _check_model_name(path: str) -> None:
    if not path.rstrip("/").lower().endswith(".zarr"):
        raise ValueError(
            f"The model is a .zarr, and not {path}. The result for each row goes to --write."
        )


_CHECKS: dict[str, Callable[[str], object]] = {
    "model": _check_model_name,
    "write": writer_for,
    "report": check_report_name,
    "sweep": writer_for,
    "plot": check_plot_name,
}
