"""The commands. Each hands its arguments to a job of `dunsup.workflow`, and shows the result."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter, validators

import dunsup
from dunsup.cli import terminal
from dunsup.cli.options import (
    OUTPUT,
    RUN,
    Extras,
    Files,
    Preparing,
    Reading,
    ReadingToFit,
    ReadingWithText,
    Switch,
    Target,
)
from dunsup.cli.running import Running
from dunsup.workflow.lists import items

_AS_USUAL, _UNPREPARED, _ON_THREADS = ReadingToFit(), Preparing(), Running()


def build_app(tokens: Sequence[str]) -> App:
    """The program. Its methods are looked up only if these arguments call for them."""
    app = App(
        name="dunsup",
        help="Unsupervised learning for data larger than memory. Try: dunsup demo",
        version=dunsup.__version__,
        help_format="plaintext",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
        result_action="return_none",
    )
    fitting = App(name="fit", help="Fit a model to files.", sort_key=0)
    generating = App(name="generate", help="Write generated data of any size.", sort_key=4)
    app.command(fitting)
    app.command(generating)
    ranks: dict[Any, int] = {apply: 1, show: 2, convert: 3, demo: 5}
    for command, rank in ranks.items():
        app.command(command, sort_key=rank)

    if "fit" in tokens[:2]:
        from dunsup.cli.generated import add_methods
        from dunsup.workflow.documents import text_options
        from dunsup.workflow.methods import methods

        add_methods(fitting, fit, methods(), text=text_options())
    if "generate" in tokens[:2]:
        from dunsup.cli.generated import add_methods
        from dunsup.workflow.converting import GENERATOR_FLAGS, GENERATORS

        add_methods(generating, generate, GENERATORS, GENERATOR_FLAGS)
    return app


def fit(
    method: str,
    parameters: dict[str, Any],
    text: dict[str, Any],
    *files: Files,
    output: Annotated[
        str | None,
        Parameter(
            name=["--output", "-o"], metavar="MODEL", group=OUTPUT, help="The model, a .zarr."
        ),
    ] = None,
    write: Annotated[
        str | None,
        Parameter(
            metavar="FILE",
            group=OUTPUT,
            help="The result for each row: .csv, .parquet, .zarr, .npy or .npz.",
        ),
    ] = None,
    extras: Extras = None,
    reading: ReadingToFit = _AS_USUAL,
    preparing: Preparing = _UNPREPARED,
    running: Running = _ON_THREADS,
    checkpoint: Annotated[
        str | None,
        Parameter(
            metavar="DIR",
            group=RUN,
            help="A folder of checkpoints, from which a killed fit goes on.",
        ),
    ] = None,
) -> None:
    """Fit a model to files."""
    from dunsup.workflow.fitting import fit_files
    from dunsup.workflow.steps import build_steps
    from dunsup.workflow.summary import summarize

    options = reading.options()
    model = fit_files(
        build_steps(method, parameters, preparing.record(), options, text),
        files,
        options,
        running.start(checkpoint),
        model_path=output,
        results_path=write,
        extras=items(extras),
    )
    terminal.show(summarize(model))
    if written := " and ".join(filter(None, [output, write])):
        terminal.log.info("Wrote %s.", written)
    else:
        terminal.log.info("Nothing was kept. -o stores the model, and --write each row's result.")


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
    from dunsup.workflow import describing, summary

    if (export is None) != (output is None):
        raise ValueError("--export and -o go together, as in --export centres -o centres.csv.")
    if export is not None and output is not None:
        what = export.replace("centers", "centres")
        describing.export(model, what, output, overwrite=overwrite, n_words=words)
        terminal.log.info("Wrote %s.", output)
    words = words or describing.WORDS_SHOWN
    if as_json:
        print(json.dumps(describing.describe(dunsup.load(model), words), indent=2))
    elif export is None:
        terminal.show(summary.summarize(dunsup.load(model), in_full=True, n_words=words))


def convert(
    *files: Files, output: Target, reading: Reading = _AS_USUAL, running: Running = _ON_THREADS
) -> None:
    """Write files in another format, with their ids. Zarr is the quickest to fit."""
    from dunsup.workflow import converting

    options = reading.options()
    _tell_written(converting.convert(files, options, running.start(), target=output), output)


def generate(
    kind: str, parameters: dict[str, Any], *, output: Target, running: Running = _ON_THREADS
) -> None:
    """Write generated data."""
    from dunsup.workflow import converting

    _tell_written(converting.generate(kind, parameters, running.start(), target=output), output)


def demo() -> None:
    """Cluster a small real data set, and show how to do the same with yours."""
    from dunsup.workflow.demo import demo

    terminal.show(demo(_ON_THREADS.start()))


def _tell_written(data: Any, output: str) -> None:
    terminal.log.info(
        "Wrote %s rows x %s columns to %s.", f"{data.n_rows:,}", f"{data.n_features:,}", output
    )
