"""`report`: the findings, and how the model was made, as one page."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Dataset, settings
from dunsup.estimator.pictures import Axis, Bars, Gallery, Plot
from dunsup.estimator.refitting import Moves
from dunsup.estimator.saving import ModelFile, read_model, steps_of, versions
from dunsup.storage.atomic import PathLike, staged
from dunsup.wording import as_typed, number, printable, shortened
from dunsup.workflow.drawing import svg_element
from dunsup.workflow.drawing.colours import colour_of, image_address
from dunsup.workflow.methods import Method
from dunsup.workflow.reporting.findings import findings_of
from dunsup.workflow.reporting.subject import Subject
from dunsup.workflow.summary import INEXACT
from dunsup.workflow.training import input_of

_MOST_BARS = 200


def report(
    model: Any, X: Any, path: PathLike, *, title: str | None = None, overwrite: bool = False
) -> None:
    """Write what a model finds in some rows as one HTML file, which needs nothing else.

    It shows a map of a sample, the clusters, topics or components, the variance explained, the
    convergence, and how the model was made. Sizes and means are of all rows. The input is decoded
    once, and the file does not grow with it. A report on text quotes a few documents.

    Parameters
    ----------
    model : fitted estimator, `Pipeline` of them, or the path of a stored one
        A model that the command line has stored also knows its inputs and settings.
    X : any input that the model takes
    path : path
        It ends in `.html`.
    title : str, optional
    overwrite : bool
        Whether a file that exists is replaced.

    Examples
    --------
    >>> import dunsup as du
    >>> X, _ = du.make_blobs(500, 4, centers=3, random_state=0)
    >>> path = getfixture("tmp_path") / "report.html"
    >>> du.report(du.KMeans(3, random_state=0).fit(X), X, path, title="Three blobs")
    """
    check_report_name(path)
    with staged(path, overwrite=overwrite) as (draft,):
        is_stored = isinstance(model, str | os.PathLike)
        file = read_model(model) if is_stored else ModelFile(model, {}, {"versions": versions()})
        for _, step in steps_of(file.model):
            check_is_fitted(step)
        draft.write_text(page_of(file, input_of(file.model, X), title), "utf-8")


def check_report_name(path: PathLike) -> None:
    """Raise unless the path can be that of a report."""
    if not os.fspath(path).lower().endswith((".html", ".htm")):
        raise ValueError(f"A report is a web page, so its name must end in .html, unlike {path}.")


def page_of(
    file: ModelFile,
    data: Dataset,
    title: str | None,
    shown: Sequence[str] = (),
    counts: Dataset | None = None,
) -> str:
    """The HTML. `shown` names the files of `data`, and `counts` are those of its words if known."""
    steps = [step for _, step in steps_of(file.model)]
    findings = findings_of(Subject(steps, data, counts))
    if moves := file.making.get("moves"):
        findings.pictures.append(_moves_plot(Moves(**moves)))
    kinds = [deck.plural for deck in findings.decks]
    return _template().render(
        title=title or (kinds[0].capitalize() if kinds else "Rows") + _of(shown),
        findings=findings,
        steps=[(step.method, _summary(step), _parameters(step)) for step in steps],
        making=file.making,
        shown=shown,
    )


def _moves_plot(moves: Moves) -> Plot:
    """A bar for each part or, if there are very many, for the farthest of each run."""
    firsts = np.arange(0, len(moves.distances), -(-len(moves.distances) // _MOST_BARS))
    bars = Bars(firsts, np.maximum.reduceat(moves.distances, firsts))
    caption = f"The fit started from an earlier model, so each {moves.part} has kept its number."
    return Plot("Change since the last fit", Axis(moves.part), Axis(moves.measure), [bars], caption)


def _of(names: Sequence[str]) -> str:
    """The end of a default title."""
    if not names:
        return ""
    more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return f" of {shortened(names[0].rstrip('/').rpartition('/')[2], 60)}{more}"


def _summary(step: Any) -> str:
    return Method(type(step)).summary + ("" if getattr(step, "exact_", True) else f" {INEXACT}")


def _parameters(step: Any) -> Mapping[str, str]:
    return {name: as_typed(v) for name, v in step.get_params(deep=False).items() if v is not None}


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) in (str, np.str_) else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "svg": lambda plot: Markup(svg_element(plot)),
        "image": lambda values: image_address(np.asarray(values, np.float64)),
        "colour": colour_of,
        "number": number,
        "percent": lambda share: f"{share:.1%}" if not 0 < share < 0.001 else "<0.1%",
        "size": settings.format_size,
        "short": lambda text: shortened(str(text), 80),
        "moment": lambda time: re.sub(r"T(\d\d:\d\d).*\+00:00", r" \1 UTC", time),
        "typed": as_typed,
    }
    environment.tests["gallery"] = lambda picture: isinstance(picture, Gallery)
    return environment.get_template("page.html")
