"""The methods that jobs can name, with options made from their signatures and docstrings."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import docstring_parser

from dunsup.estimator.parameters import alternatives, annotations_of, check_parameters
from dunsup.estimator.saving import public_estimators
from dunsup.workflow.lists import items

SEED = "random_state"
_DEFAULT_SEED = 0
# A job makes one fit, writes one result, and has a --standardize of its own.
_FOR_PYTHON = ("warm_start", "return_centers", "return_topics", "standardize")
_TYPED_WORDS: dict[Any, dict[str, Any]] = {
    type(None): {"none": None},
    bool: {"true": True, "false": False},
}


class Option(NamedTuple):
    """A parameter that can be typed."""

    name: str
    default: Any
    help: str
    kinds: tuple[Any, ...]
    """The types and literals that it allows, less those that cannot be typed, such as arrays."""

    @property
    def is_switch(self) -> bool:
        return self.kinds == (bool,)

    def parse(self, text: str) -> Any:
        """The value that `text` spells. If it spells none, the check will refuse the text."""
        for kind in self.kinds:
            if text.lower() in _TYPED_WORDS.get(kind, {}):
                return _TYPED_WORDS[kind][text.lower()]
        words = [word for kind in self.kinds if _is_literal(kind) for word in get_args(kind)]
        # Where there are names to choose from, a lone word is more likely a wrong one than a list.
        if list[str] in self.kinds and (not words or "," in text or text.startswith("@")):
            return items([text])
        for kind in self.kinds:
            if get_origin(kind) is tuple and ("," in text or int not in self.kinds):
                with suppress(ValueError):
                    return tuple(map(get_args(kind)[0], items([text])))
        for kind in (int, float):
            if kind in self.kinds:
                with suppress(ValueError):
                    return kind(text)
        with suppress(ValueError):
            if int in self.kinds and "e" in text.lower() and float(text).is_integer():
                return int(float(text))
        return text


class Method(NamedTuple):
    """An estimator's class, or a function that generates data."""

    make: Callable[..., Any]

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.make) or "").partition("\n")[0]

    @property
    def can_be_typed(self) -> bool:
        """Whether it needs nothing that only Python can give, such as an array."""
        parameters = inspect.signature(self.make).parameters
        needed = (name for name, given in parameters.items() if given.default is given.empty)
        return all(name in self.options for name in needed)

    @property
    def options(self) -> dict[str, Option]:
        """The parameters that can be typed. The seed defaults to 0, so that jobs repeat."""
        described = docstring_parser.numpydoc.parse(inspect.getdoc(self.make)).params
        helps = {
            name.strip(): " ".join((entry.description or "").split())
            for entry in described
            if entry.args[0] == "param"
            for name in entry.arg_name.split(",")
        }
        parameters, options = inspect.signature(self._function).parameters, {}
        for name, annotation in annotations_of(self._function).items():
            kinds = tuple(filter(_can_be_typed, map(_bare, alternatives(annotation))))
            default = _DEFAULT_SEED if name == SEED else parameters[name].default
            if set(kinds) - {type(None)} and name not in _FOR_PYTHON:
                options[name] = Option(name, default, helps.get(name, ""), kinds)
        return options

    def build(self, values: Mapping[str, Any], flags: Mapping[str, str] = {}) -> Any:
        """Call `make` with these values, of which text is parsed. Errors name options by flag."""
        options = self.options
        arguments = {SEED: _DEFAULT_SEED} if SEED in options else {}
        for name, value in values.items():
            arguments[name] = options[name].parse(value) if isinstance(value, str) else value
        try:
            check_parameters(self._function, arguments)
        except ValueError as error:
            name, _, rest = str(error).partition(" ")
            rest = re.sub(
                r" or (an array|a (Callable|RandomState|Generator|type|dtype|\w*set))", "", rest
            )
            raise ValueError(f"{flags.get(name, flag_of(name))} {rest}") from None
        return self.make(**arguments)

    @property
    def _function(self) -> Callable[..., Any]:
        return self.make.__init__ if isinstance(self.make, type) else self.make  # type: ignore[misc]


def methods() -> dict[str, Method]:
    """Every public estimator that can be made from typed options, by its name."""
    kinds = sorted(public_estimators().values(), key=lambda kind: kind.method)
    return {kind.method: Method(kind) for kind in kinds if Method(kind).can_be_typed}


def flag_of(parameter: str) -> str:
    """A parameter's name as it is typed."""
    return "--" + parameter.replace("_", "-")


def _bare(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def _can_be_typed(kind: Any) -> bool:
    if get_origin(kind) is tuple:
        return get_args(kind)[0] in (int, float)
    return kind in (int, float, str, list[str], *_TYPED_WORDS) or _is_literal(kind)


def _is_literal(kind: Any) -> bool:
    return get_origin(kind) is Literal
