"""From a job file and its `--set`s to a job, with every key checked before any work starts."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from dunsup.estimator import Transformer
from dunsup.io.columns import ReadOptions
from dunsup.wording import nearest, suggestion
from dunsup.workflow.jobs import keys
from dunsup.workflow.jobs.keys import Keys, dashed
from dunsup.workflow.labelling.guidance import Guidance
from dunsup.workflow.methods import methods
from dunsup.workflow.outputs import Outputs, plot_beside
from dunsup.workflow.recipes import Recipe
from dunsup.workflow.steps import Preparation
from dunsup.workflow.sweeping.grid import typed_grid


class Job(NamedTuple):
    """What a job file asks for. No model has been opened for the recipe's `start_from` yet."""

    recipe: Recipe
    outputs: Outputs
    run: dict[str, Any]
    """Those fields of `Run` that the file gives."""


class _Table(NamedTuple):
    """One table of the file, or one of its steps."""

    names: tuple[str, ...]
    """What `--set` may call it. Messages use the first."""
    known: Keys
    given: dict[str, Any]

    @property
    def label(self) -> str:
        return f"the step {self.names[0]}" if "method" in self.known else f"[{self.names[0]}]"


def parsed(path: Path) -> dict[str, Any]:
    """The content of a job file."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise FileNotFoundError(f"{path} does not exist.") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a TOML file in UTF-8: {error}.") from None


def job_of(content: Mapping[str, Any], changes: Sequence[str], typed_in: Path) -> Job:
    """The job of a file's content. Paths in the `changes` are relative to the folder `typed_in`."""
    tables = _tables(content)
    for change in changes:
        _change(tables, change, typed_in)
    input, output, report, run, *steps = (_checked(table, tables) for table in tables)
    recipe = _recipe(input, steps)
    if "model" not in output:
        raise ValueError(
            '[output] needs model = "model.zarr", where the job keeps what it has done.'
        )
    if report and "output" not in report:
        raise ValueError('[report] needs output = "report.html".')
    if not recipe.grid and (output.keys() & {"sweep", "plot"} or recipe.scores or recipe.choose):
        raise ValueError('sweep, plot, scores and choose need vary = "..." in the last step.')
    output.setdefault("plot", plot_beside(output.get("sweep")))
    extras, page = output.pop("with", ()), report.get("output")
    outputs = Outputs(**output, extras=extras, report=page, title=report.get("title"))
    recipe.check()
    outputs.check(recipe.steps[-1])
    return Job(recipe, outputs, run)


def _tables(content: Mapping[str, Any]) -> list[_Table]:
    known = keys.tables()
    for name, value in content.items():
        if name not in (*known, "steps"):
            homes = [f"[{table}]" for table in known if _plain(name) in known[table]]
            advice = f"It is a key of {homes[0]}." if homes else suggestion(name, [*known, "steps"])
            raise ValueError(f'A job has no table "{name}". {advice}')
        if not all(isinstance(part, dict) for part in _listed(value) if name == "steps"):
            raise ValueError("Each step is a table that starts with the line [[steps]].")
        if name != "steps" and not isinstance(value, dict):
            raise ValueError(f"{name} is a table, which starts with the line [{name}].")
    if not (steps := _listed(content.get("steps", []))):
        raise ValueError('A job needs at least one step: [[steps]], and then method = "kmeans".')
    tables = [_Table((name,), known[name], _given(content.get(name, {}))) for name in known]
    for number, step in enumerate(steps, 1):
        if (method := step.get("method")) is None and (key := nearest("method", step)):
            raise ValueError(f'There is no key "{key}" in step {number}. Did you mean method?')
        own = keys.step_keys(method, is_last=number == len(steps))
        tables.append(_Table((method, f"steps.{method}", f"steps.{number}"), own, _given(step)))
    return tables


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _plain(key: str) -> str:
    return key.strip().lstrip("-").replace("-", "_")


def _given(table: Mapping[str, Any]) -> dict[str, Any]:
    given = {_plain(key): value for key, value in table.items()}
    for key in table:
        if sum(_plain(other) == _plain(key) for other in table) > 1:
            raise ValueError(f"{dashed(key)} is given twice, in two spellings.")
    return given


def _change(tables: list[_Table], change: str, typed_in: Path) -> None:
    """Apply one `--set`. An empty value removes the key."""
    name, is_whole, text = change.partition("=")
    if not is_whole:
        raise ValueError(f'--set needs a key and a value, as in n-clusters=8, not "{change}".')
    prefix, _, key = name.strip().rpartition(".")
    key = _plain(key)
    homes = [t for t in tables if key in t.known and prefix in ("", *t.names)]
    if not homes:
        spellings = [f"{t.names[0]}." * bool(prefix) + dashed(k) for t in tables for k in t.known]
        raise ValueError(
            f'--set: the job has no key "{name}". {suggestion(dashed(name), spellings)}'
        )
    if len(homes := [home for home in homes if key in home.given] or homes) > 1:
        is_twin = len({home.names[0] for home in homes}) < len(homes)
        meant = " or ".join(f"{home.names[-is_twin]}.{dashed(key)}" for home in homes)
        raise ValueError(f"--set {name} could mean {meant}. Say which.")
    (home,) = homes
    if key == "method":
        tables[tables.index(home)] = home._replace(
            known=keys.step_keys(text, is_last=home is tables[-1])
        )
    is_path = key in keys.PATHS or (key in ("cluster", "labels") and (typed_in / text).is_file())
    home.given[key] = _typed(text, typed_in if is_path else None)
    if not text:
        del home.given[key]


def _typed(text: str, folder: Path | None) -> Any:
    """TOML's switches, lists and quoted strings. The rest is text, as on the command line."""
    value: Any = text
    if text in ("true", "false") or text.startswith(("[", '"', "'")):
        with suppress(ValueError, RecursionError):
            value = tomllib.loads(f"value = {text}")["value"]
    if folder is None:
        return value
    paths = [path if "://" in path else _within(folder, path) for path in map(str, _listed(value))]
    return paths if isinstance(value, list) else paths[0]


def _within(folder: Path, path: str) -> str:
    """A path that was typed in a folder, from the current one. A last slash means something."""
    full = folder / Path(path).expanduser()
    is_below = full.is_relative_to(Path.cwd())
    return str(full.relative_to(Path.cwd()) if is_below else full) + "/" * path.endswith("/")


def _checked(table: _Table, tables: Sequence[_Table]) -> dict[str, Any]:
    for key in table.given:
        if key not in table.known:
            homes = [other.label for other in tables if key in other.known]
            near = suggestion(dashed(key), map(dashed, table.known))
            advice = f"It belongs in {homes[-1]}." if homes else near
            raise ValueError(f'There is no key "{dashed(key)}" in {table.label}. {advice}')
    return {key: keys.value_of(key, table.known[key], value) for key, value in table.given.items()}


def _recipe(input: dict[str, Any], steps: list[dict[str, Any]]) -> Recipe:
    def taken(table: dict[str, Any], names: Keys) -> dict[str, Any]:
        return {name: table.pop(name) for name in names if name in table}

    if not (paths := input.pop("files", None)):
        raise ValueError('[input] needs files = "...", or a list of them.')
    reading = ReadOptions(**taken(input, keys.READING))
    preparation = Preparation(**taken(input, keys.PREPARING))
    guidance = Guidance(**taken(input, keys.GUIDING))
    fitting, names = taken(steps[-1], keys.FITTING), [step.pop("method") for step in steps]
    if "count" in names and len(names) > 1:
        raise ValueError("text in [input] counts the words, and the options of count go there too.")
    recipe = Recipe.of(names[0], steps[0], paths, reading, preparation, input)
    later = [methods()[name].build(step) for name, step in zip(names[1:], steps[1:], strict=True)]
    built = [*recipe.steps, *later]
    for step in built[len(recipe.steps) - 1 : -1]:
        if not isinstance(step, Transformer):
            raise ValueError(
                f"{step.method} gives no rows for another step, so it must be the last."
            )
    grid = typed_grid(fitting.pop("vary", ()), built, steps[-1])
    return replace(recipe, steps=built, guidance=guidance, grid=grid, **fitting)
