"""The commands that take a stored model."""

import json
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from dunsup.cli import terminal
from dunsup.cli.options import OUTPUT, Extras, Files, ReadingWithText, Switch, Target
from dunsup.cli.running import Running
from dunsup.workflow.lists import items

_AS_USUAL, _ON_THREADS = ReadingWithText(), Running()


def apply(
    model: str,
    /,
    *files: Files,
    output: Target,
    extras: Extras = None,
    reading: ReadingWithText = _AS_USUAL,
    running: Running = _ON_THREADS,
) -> None:
    """Write a model's result for each row of some files.

    They are read and prepared as the model's own were. Columns are matched by name.

    Parameters
    ----------
    model
        A model that fit has stored.
    """
    from dunsup.workflow.applying import apply_model

    n_rows = apply_model(
        model, files, reading.given(), running.start(), results_path=output, extras=items(extras)
    )
    terminal.log.info("Wrote %s rows to %s.", f"{n_rows:,}", output)


def show(
    model: str,
    /,
    *,
    as_json: Annotated[Switch, Parameter(name="--json")] = False,
    export: Literal["centres", "centers", "components", "topics"] | None = None,
    words: Annotated[int | None, Parameter(metavar="N", validator=validators.Number(gte=1))] = None,
    output: Annotated[str | None, Parameter(name=["--output", "-o"], metavar="FILE")] = None,
    overwrite: Switch = False,
) -> None:
    """Show what a model found, or export its centres, components or topics.

    Parameters
    ----------
    model
        A model that fit has stored.
    as_json
        Print one JSON object.
    export
        Write the centres, in the input's units and with their sizes, the components or the topics.
    words
        The words of each topic (default: 10, and 100 in an export).
    output
        The file for --export.
    overwrite
        Replace that file if it exists.
    """
    from dunsup.estimator.saving import read_model
    from dunsup.workflow import describing, summary

    if (export is None) != (output is None):
        raise ValueError("--export and -o go together, as in --export centres -o centres.csv.")
    if export is not None and output is not None:
        what = export.replace("centers", "centres")
        describing.export(model, what, output, overwrite=overwrite, n_words=words)
        terminal.log.info("Wrote %s.", output)
    words = words or describing.WORDS_SHOWN
    if as_json:
        file = read_model(model)
        description = describing.describe(file.model, words) | {"making": file.making}
        print(json.dumps(description, indent=2))
    elif export is None:
        terminal.show(summary.summarize(read_model(model), in_full=True, n_words=words))


def report(
    model: str,
    /,
    *files: Files,
    output: Annotated[
        str, Parameter(name=["--output", "-o"], metavar="FILE", group=OUTPUT, help="A .html.")
    ],
    title: Annotated[
        str | None, Parameter(metavar="TEXT", group=OUTPUT, help="The heading of the page.")
    ] = None,
    reading: ReadingWithText = _AS_USUAL,
    running: Running = _ON_THREADS,
) -> None:
    """Write what a model finds in some files as one web page.

    They are read and prepared as the model's own were.

    Parameters
    ----------
    model
        A model that fit has stored.
    """
    from dunsup.workflow.reporting.files import report_files

    report_files(model, files, reading.given(), running.start(), target=output, title=title)
    terminal.log.info("Wrote %s.", output)
