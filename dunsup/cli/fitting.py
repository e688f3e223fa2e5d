"""The commands that fit models."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from cyclopts import Group, Parameter

from dunsup.cli import terminal
from dunsup.cli.options import (
    METHOD,
    OUTPUT,
    RUN,
    Extras,
    Files,
    Guiding,
    Labelling,
    List,
    Preparing,
    ReadingToFit,
)
from dunsup.cli.running import Running
from dunsup.workflow.lists import items

if TYPE_CHECKING:
    from dunsup.workflow.fitting import Fitted

_AS_USUAL, _UNPREPARED, _ON_THREADS = ReadingToFit(), Preparing(), Running()
_UNGUIDED, _UNLABELLED = Guiding(), Labelling()
_SWEEP = Group("Sweep", sort_key=0)


def _path(help: str, *names: str, metavar: str = "FILE") -> Parameter:
    return Parameter(name=names or None, metavar=metavar, group=OUTPUT, help=help)


Write: TypeAlias = Annotated[
    str | None, _path("The result for each row: .csv, .parquet, .zarr, .npy or .npz.")
]
Report: TypeAlias = Annotated[str | None, _path("A report of the model, a .html.")]
FitRows: TypeAlias = Annotated[
    int | None,
    Parameter(
        metavar="N", group=METHOD, help="Fit on a seeded sample. Results are still of every row."
    ),
]
Checkpoint: TypeAlias = Annotated[
    str | None,
    Parameter(
        metavar="DIR", group=RUN, help="A folder of checkpoints, from which a killed fit goes on."
    ),
]


def fit(
    method: str,
    parameters: dict[str, Any],
    text: dict[str, Any],
    *files: Files,
    output: Annotated[
        str | None, _path("The model, a .zarr.", "--output", "-o", metavar="MODEL")
    ] = None,
    write: Write = None,
    extras: Extras = None,
    report: Report = None,
    start_from: Annotated[
        str | None,
        Parameter(
            metavar="MODEL",
            group=METHOD,
            help="Keep this model's options and preprocessing, and the numbers of what it found.",
        ),
    ] = None,
    fit_rows: FitRows = None,
    reading: ReadingToFit = _AS_USUAL,
    guiding: Guiding = _UNGUIDED,
    preparing: Preparing = _UNPREPARED,
    running: Running = _ON_THREADS,
    checkpoint: Checkpoint = None,
) -> None:
    """Fit a model to files."""
    from dunsup.workflow.fitting import fit_files
    from dunsup.workflow.outputs import Outputs
    from dunsup.workflow.recipes import Recipe
    from dunsup.workflow.restarting import typed_restart

    if start_from is None:
        recipe = Recipe.of(method, parameters, files, reading.options(), preparing.record(), text)
    else:
        changes = reading.given(), preparing.record(), text
        recipe = typed_restart(start_from, method, parameters, files, *changes)
    wanted = Outputs(model=output, write=write, extras=items(extras), report=report)
    recipe = replace(recipe, guidance=guiding.record(), fit_rows=fit_rows)
    _show(fit_files(recipe, wanted, running.start(checkpoint)))
    if not wanted.paths:
        terminal.log.info("Nothing was kept. -o stores the model, and --write each row's result.")


def sweep(
    method: str,
    parameters: dict[str, Any],
    text: dict[str, Any],
    *files: Files,
    vary: Annotated[
        list[str],
        Parameter(
            metavar="NAME=VALUES",
            group=_SWEEP,
            negative=(),
            json_list=False,
            help="Such as n-clusters=2:20, n-clusters=10:100:10 or metric=euclidean,cosine. "
            "Repeat it to try every combination.",
        ),
    ],
    scores: Annotated[
        List, Parameter(group=_SWEEP, help="More scores, such as davies_bouldin or aic.")
    ] = None,
    choose: Annotated[
        str | None, Parameter(metavar="SCORE", group=_SWEEP, help="The score that recommends.")
    ] = None,
    output: Annotated[str | None, _path("The table, such as a .csv.", "--output", "-o")] = None,
    plot: Annotated[str | None, _path("The plot, a .svg (default: beside the table).")] = None,
    model: Annotated[str | None, _path("The recommended model, a .zarr.", metavar="MODEL")] = None,
    write: Write = None,
    extras: Extras = None,
    report: Report = None,
    fit_rows: FitRows = None,
    reading: ReadingToFit = _AS_USUAL,
    guiding: Guiding = _UNGUIDED,
    preparing: Preparing = _UNPREPARED,
    running: Running = _ON_THREADS,
    checkpoint: Checkpoint = None,
) -> None:
    """Score several values of a parameter, and recommend one."""
    from dunsup.workflow.fitting import fit_files
    from dunsup.workflow.outputs import Outputs, plot_beside
    from dunsup.workflow.recipes import Recipe
    from dunsup.workflow.sweeping.grid import typed_grid

    recipe = Recipe.of(method, parameters, files, reading.options(), preparing.record(), text)
    grid = typed_grid(vary, recipe.steps, parameters)
    recipe = replace(recipe, guidance=guiding.record())
    recipe = replace(recipe, grid=grid, scores=items(scores), choose=choose, fit_rows=fit_rows)
    of_best = Outputs(model=model, write=write, extras=items(extras), report=report)
    wanted = replace(of_best, sweep=output, plot=plot or plot_beside(output))
    _show(fit_files(recipe, wanted, running.start(checkpoint)), with_model=bool(of_best.paths))


def query(
    method: str,
    parameters: dict[str, Any],
    text: dict[str, Any],
    *files: Files,
    output: Annotated[str, _path("The rows to label, a .csv.", "--output", "-o")],
    count: Annotated[
        int, Parameter(name=["--n-rows", "-n"], metavar="N", group=METHOD, help="How many to pick.")
    ] = 50,
    reading: ReadingToFit = _AS_USUAL,
    labelling: Labelling = _UNLABELLED,
    preparing: Preparing = _UNPREPARED,
    running: Running = _ON_THREADS,
) -> None:
    """Pick the rows that are most worth labelling, and write them as a file to fill in."""
    from dunsup.workflow.labelling.querying import query_files
    from dunsup.workflow.recipes import Recipe

    recipe = Recipe.of(method, parameters, files, reading.options(), preparing.record(), text)
    recipe = replace(recipe, guidance=(guidance := labelling.record()))
    count, column = query_files(recipe, count, running.start(), target=output)
    terminal.log.info(
        'Wrote %s to %s. Fill in its column "%s", and pass --labels %s to query or to fit.',
        f"{count:,} row{'s' * (count != 1)}",
        output,
        column,
        ",".join([*guidance.labels, output]),
    )


def run(
    job: str,
    /,
    *,
    changes: Annotated[
        list[str] | None,
        Parameter(name="--set", metavar="KEY=VALUE", negative=(), json_list=False),
    ] = None,
    running: Running = _ON_THREADS,
) -> None:
    """Run a job file, and skip what is up to date.

    Parameters
    ----------
    job
        A .toml. Its paths are relative to its folder.
    changes
        Override a key of the file, as in n-clusters=8 or input.files=today.csv.
    """
    from dunsup.workflow.jobs.running import run_job

    if fitted := run_job(job, changes or (), running.start()):
        _show(fitted)


def _show(fitted: "Fitted", *, with_model: bool = True) -> None:
    from dunsup.workflow.summary import summarize

    if fitted.sweep:
        terminal.show(fitted.sweep.passages())
    if with_model:
        terminal.show(summarize(fitted.file))
    if fitted.written:
        *others, last = fitted.written
        terminal.log.info("Wrote %s.", " and ".join(filter(None, [", ".join(others), last])))
