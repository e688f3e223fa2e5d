"""Commands whose options are made from the parameters of an estimator or a generator."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import App, Parameter

from dunsup import ActiveLearner
from dunsup.cli.options import METHOD, TEXT
from dunsup.wording import as_typed
from dunsup.workflow.converting import GENERATOR_FLAGS, GENERATORS
from dunsup.workflow.documents import text_options
from dunsup.workflow.labelling.guidance import is_guided
from dunsup.workflow.methods import Method, Option, flag_of, methods

# They keep a method's parameters and the vectorizer's apart from the command's own in a signature.
_OF_METHOD, _OF_TEXT = "method_", "vectorizer_"
# --weights is the column of the rows' weights.
_FLAGS = {"weights": "--weights-of-columns"}
_KIND_WORDS = {
    int: "INTEGER",
    float: "NUMBER",
    str: "TEXT",
    list[str]: "LIST",
    tuple[int, int]: "LEAST,MOST",
}


def add_methods(app: App, command: Callable[..., None], typed: Sequence[str]) -> None:
    """Add a command for each method, which calls `command(name, parameters, ...)`.

    One with the parameter `text` gets the vectorizer's options there, as its third.
    """
    known, takes_text = methods(), "text" in inspect.signature(command).parameters
    if not takes_text:
        known = {name: m for name, m in known.items() if name != "count" and not is_guided(m.make)}
    _add(app, command, _wanted(known, typed), _FLAGS, text_options() if takes_text else None)


def add_query(app: App, command: Callable[..., None], rank: int) -> None:
    """Add the command that has the options of the active learner, and no method to choose."""
    groups = {_OF_METHOD: Method(ActiveLearner).options, _OF_TEXT: text_options()}
    run = _specialised(command, ActiveLearner.method, groups, {})
    app.command(run, name=command.__name__, help=command.__doc__, sort_key=rank)


def add_generators(app: App, command: Callable[..., None], typed: Sequence[str]) -> None:
    """Add a command for each generator, which calls `command(name, parameters, ...)`."""
    _add(app, command, _wanted(GENERATORS, typed), GENERATOR_FLAGS)


def _wanted(makers: Mapping[str, Method], typed: Sequence[str]) -> Mapping[str, Method]:
    """The one that was typed, since making each takes time, or all for the help and for errors."""
    return {name: makers[name] for name in typed if name in makers} or makers


def _add(
    app: App,
    command: Callable[..., None],
    makers: Mapping[str, Method],
    flags: Mapping[str, str] = {},
    text: Mapping[str, Option] | None = None,
) -> None:
    for name, method in makers.items():
        groups = {_OF_METHOD: method.options}
        if text is not None:
            is_vectorizer = text.keys() <= groups[_OF_METHOD].keys()
            groups = {_OF_METHOD: {} if is_vectorizer else groups[_OF_METHOD], _OF_TEXT: dict(text)}
        app.command(_specialised(command, name, groups, flags), name=name, help=method.summary)


def _specialised(
    command: Callable[..., None],
    name: str,
    groups: Mapping[str, Mapping[str, Option]],
    flags: Mapping[str, str],
) -> Callable[..., None]:
    def run(*args: Any, **kwargs: Any) -> None:
        typed = [
            {key: kwargs.pop(prefix + key) for key in options if prefix + key in kwargs}
            for prefix, options in groups.items()
        ]
        command(name, *typed, *args, **kwargs)

    parameters = list(inspect.signature(command).parameters.values())[1 + len(groups) :]
    for prefix, options in groups.items():
        parameters += [_parameter(prefix, option, flags) for option in options.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameter(prefix: str, option: Option, flags: Mapping[str, str]) -> inspect.Parameter:
    words = [
        word for kind in option.kinds if get_origin(kind) is Literal for word in get_args(kind)
    ]
    words += ["true", "false"] * (bool in option.kinds and bool(words))
    numbers = [word for kind, word in _KIND_WORDS.items() if kind in option.kinds]
    described = Parameter(
        name=flags.get(option.name, flag_of(option.name)),
        group=METHOD if prefix == _OF_METHOD else TEXT,
        help=option.help + (f" [choices: {', '.join(words)}]" if words and not numbers else ""),
        metavar=None if option.is_switch else (numbers or ["WORD"])[-1],
        show_default=option.default is not None,
    )
    return inspect.Parameter(
        prefix + option.name,
        inspect.Parameter.KEYWORD_ONLY,
        # It is only shown. Where pydantic is loaded, it is checked against the annotation too.
        default=option.default if option.is_switch else as_typed(option.default),
        annotation=Annotated[bool if option.is_switch else str, described],
    )
