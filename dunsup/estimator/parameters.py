"""Parameters are checked against their annotations, so each one's rule is written once."""

import inspect
import math
import numbers
import types
from collections.abc import Callable
from functools import cache
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypeAlias,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np


class Rule(NamedTuple):
    """A condition on a number, in words and as a test."""

    words: str
    holds: Callable[[Any], bool]


Count: TypeAlias = Annotated[int, Rule("of at least 1", lambda n: n >= 1)]
CountOrZero: TypeAlias = Annotated[int, Rule("of at least 0", lambda n: n >= 0)]
NonNegative: TypeAlias = Annotated[float, Rule("of at least 0", lambda x: 0 <= x < math.inf)]
Positive: TypeAlias = Annotated[float, Rule("above 0", lambda x: 0 < x < math.inf)]
Share: TypeAlias = Annotated[float, Rule("between 0 and 1", lambda x: 0 < x < 1)]
Fraction: TypeAlias = Annotated[float, Rule("from 0 to 1", lambda x: 0 <= x <= 1)]
Seed: TypeAlias = CountOrZero | np.random.RandomState | np.random.Generator | None

_WORDS = {
    int: "an integer",
    float: "a number",
    bool: "True or False",
    str: "a string",
    type(None): "None",
    np.ndarray: "an array",
}


@cache
def annotations_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The annotation of each parameter of a function."""
    hints = get_type_hints(function, include_extras=True)
    return {name: hints[name] for name in inspect.signature(function).parameters if name in hints}


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or the annotation alone."""
    is_union = get_origin(annotation) in (Union, types.UnionType)
    return get_args(annotation) if is_union else (annotation,)


def check_parameters(function: Callable[..., Any], values: dict[str, Any]) -> None:
    """Raise a `ValueError` for the first value that its annotation in `function` does not allow."""
    for name, annotation in annotations_of(function).items():
        options = alternatives(annotation)
        if name in values and not any(_allows(option, values[name]) for option in options):
            allowed = " or ".join(map(_describe, options))
            raise ValueError(f"{name} must be {allowed}, not {values[name]!r}.")


def draw_seed(random_state: Any) -> int:
    """The seed that all of a fit's random streams come from."""
    if isinstance(random_state, numbers.Integral):
        return int(random_state) % 2**63
    # As in scikit-learn, None draws from NumPy's global generator.
    draw = np.random.bytes if random_state is None else random_state.bytes
    return int.from_bytes(draw(7))


def _allows(option: Any, value: Any) -> bool:
    origin, arguments = get_origin(option), get_args(option)
    if origin is Annotated:
        return _allows(arguments[0], value) and arguments[1].holds(value)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if isinstance(value, bool | np.bool_):
        return option is bool
    if option is np.ndarray:
        return isinstance(value, list | tuple) or np.ndim(value) > 0
    return isinstance(
        value, {int: numbers.Integral, float: numbers.Real}.get(option, origin or option)
    )


def _describe(option: Any) -> str:
    origin, arguments = get_origin(option), get_args(option)
    if origin is Annotated:
        return f"{_describe(arguments[0])} {arguments[1].words}"
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    return _WORDS.get(option) or f"a {(origin or option).__name__}"
