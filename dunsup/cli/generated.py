"""Commands whose options are made from the parameters of an estimator or a generator."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import App, Parameter

from dunsup.cli.options import METHOD
from dunsup.workflow.methods import Method, Option, flag_of

# It keeps a method's parameters apart from the command's own in one signature.
_PREFIX = "method_"
_KIND_WORDS = {int: "INTEGER", float: "NUMBER", str: "TEXT"}


def add_methods(
    app: App,
    command: Callable[..., None],
    methods: Mapping[str, Method],
    flags: Mapping[str, str] = {},
    hidden: Collection[str] = (),
) -> None:
    """Add a command for each method, which calls `command(name, parameters, ...)`."""
    for name, method in methods.items():
        options = [option for option in method.options.values() if option.name not in hidden]
        app.command(_specialised(command, name, options, flags), name=name, help=method.summary)


def _specialised(
    command: Callable[..., None], name: str, options: list[Option], flags: Mapping[str, str]
) -> Callable[..., None]:
    def run(*args: Any, **kwargs: Any) -> None:
        typed = [key for key in kwargs if key.startswith(_PREFIX)]
        parameters = {key.removeprefix(_PREFIX): kwargs.pop(key) for key in typed}
        command(name, parameters, *args, **kwargs)

    own = list(inspect.signature(command).parameters.values())[2:]
    parameters = [*own, *(_parameter(option, flags) for option in options)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameter(option: Option, flags: Mapping[str, str]) -> inspect.Parameter:
    words = [
        word for kind in option.kinds if get_origin(kind) is Literal for word in get_args(kind)
    ]
    numbers = [word for kind, word in _KIND_WORDS.items() if kind in option.kinds]
    described = Parameter(
        name=flags.get(option.name, flag_of(option.name)),
        group=METHOD,
        help=option.help + (f" [choices: {', '.join(words)}]" if words and not numbers else ""),
        metavar=None if option.is_switch else (numbers or ["WORD"])[-1],
    )
    return inspect.Parameter(
        _PREFIX + option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=option.default,
        annotation=Annotated[bool if option.is_switch else str, described],
    )
